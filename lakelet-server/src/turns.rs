//! Lets a few statements run at a time. One whose client does not read makes way for the others.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use lakelet_core::{Error, ErrorKind, Result};
use lakelet_engine::config::ServerConfig;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::metrics::Metrics;

/// How long a statement may wait for its client, in all, before it gives up its slot. If any wait
/// did that, every query would start at once and share the memory.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each keeps its memory.
const MAX_PAUSED: usize = 256;

pub(crate) struct Turns {
    slots: Arc<Semaphore>,
    slot_count: usize,
    places_in_queue: Semaphore,
    /// The oldest first. Removing one ends it.
    paused: Mutex<BTreeMap<u64, oneshot::Sender<()>>>,
    pauses: AtomicU64,
    metrics: Arc<Metrics>,
}

/// One statement's claim to a slot, which it gives back when it is dropped.
pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    slot: Mutex<Option<Slot>>,
}

struct Slot {
    patience: Duration,
    _permit: OwnedSemaphorePermit,
    _running: Counted,
}

impl Turns {
    pub(crate) fn new(settings: &ServerConfig, metrics: &Arc<Metrics>) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(settings.max_queries)),
            slot_count: settings.max_queries,
            places_in_queue: Semaphore::new(settings.max_queued),
            paused: Mutex::default(),
            pauses: AtomicU64::new(0),
            metrics: Arc::clone(metrics),
        }
    }

    pub(crate) fn turn(&self) -> Turn<'_> {
        Turn {
            turns: self,
            slot: Mutex::default(),
        }
    }

    pub(crate) async fn until_none_runs(&self) {
        let _ = self.slots.acquire_many(self.slot_count as u32).await;
    }

    /// Finishes when too many others have paused since.
    async fn crowded_out(&self) {
        let (sender, removed) = oneshot::channel();
        {
            let mut paused = self.paused.lock();
            paused.retain(|_, pause| !pause.is_closed());
            if paused.len() >= MAX_PAUSED {
                paused.pop_first();
            }
            paused.insert(self.pauses.fetch_add(1, Ordering::Relaxed), sender);
        }
        let _paused = Counted::in_gauge(&self.metrics.paused);
        let _ = removed.await;
    }
}

impl Turn<'_> {
    /// Waits in the queue, unless that is full.
    pub(crate) async fn begin(&self) -> Result<()> {
        if let Ok(permit) = Arc::clone(&self.turns.slots).try_acquire_owned() {
            self.hold(permit);
            return Ok(());
        }
        let _place = self.turns.places_in_queue.try_acquire().map_err(|_| {
            let problem = "the server is busy, and its queue is full; try again later";
            Error::new(ErrorKind::LimitExceeded, problem)
        })?;
        self.queue().await
    }

    /// Waits for the client. If that takes long, others run meanwhile, and this queues again.
    pub(crate) async fn wait_for<T>(&self, client: impl Future<Output = T>) -> Result<T> {
        let mut client = pin!(client);
        if let Some(done) = client.as_mut().now_or_never() {
            return Ok(done);
        }
        let patience = (self.slot.lock().as_ref()).map_or(PATIENCE, |slot| slot.patience);
        let start = Instant::now();
        if let Ok(done) = tokio::time::timeout(patience, &mut client).await {
            if let Some(slot) = self.slot.lock().as_mut() {
                slot.patience = patience.saturating_sub(start.elapsed());
            }
            return Ok(done);
        }

        *self.slot.lock() = None;
        tokio::select! {
            done = client => self.queue().await.map(|()| done),
            () = self.turns.crowded_out() => {
                let problem = format!("over {MAX_PAUSED} results were not being read, and this one for longest");
                Err(Error::new(ErrorKind::LimitExceeded, problem))
            }
        }
    }

    async fn queue(&self) -> Result<()> {
        let _queued = Counted::in_gauge(&self.turns.metrics.queued);
        let permit = Arc::clone(&self.turns.slots).acquire_owned().await;
        self.hold(permit.map_err(Error::internal)?);
        Ok(())
    }

    fn hold(&self, permit: OwnedSemaphorePermit) {
        *self.slot.lock() = Some(Slot {
            patience: PATIENCE,
            _permit: permit,
            _running: Counted::in_gauge(&self.turns.metrics.running),
        });
    }
}

struct Counted(Gauge);

impl Counted {
    fn in_gauge(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
