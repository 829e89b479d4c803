//! Runs statements: a few at a time, for a limited time, until they are cancelled, each with its
//! line in the log.
//!
//! The work is done in tasks of its own. So it stops on time even if its client has stopped reading,
//! and it cleans up after a client that has gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakelet_core::hosting::{self, Description, Inserted, ServerConfig};
use lakelet_core::{Error, Rows, Session, without_panic};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::clients::Visit;
use crate::metrics::Metrics;
use crate::status::{Reply, status_of};

/// How far a query runs ahead of its client.
const BATCHES_AHEAD: usize = 2;

pub(crate) struct Queries {
    slots: Arc<Semaphore>,
    slot_count: usize,
    places_in_queue: Semaphore,
    timeout: Duration,
    stopping: CancellationToken,
    last_id: AtomicU64,
    metrics: Arc<Metrics>,
}

/// What a statement has done once it is taken.
pub(crate) enum Started {
    /// It is a query, which runs when it is fetched.
    Planned(Planned),
    /// It has run, and inserted this many rows, if it is one that inserts.
    Done(Option<u64>),
}

pub(crate) struct Planned {
    pub(crate) rows: Rows,
    pub(crate) query: Query,
}

/// One statement. It is logged when it is dropped.
pub(crate) struct Query {
    pub(crate) id: u64,
    pub(crate) cancelled: CancellationToken,
    user: String,
    sql: String,
    session: Session,
    started: Instant,
    queued: Duration,
    rows: u64,
    outcome: Reply<()>,
    /// Whether it only prepares or browses, which is not worth a line unless it fails.
    is_aside: bool,
    metrics: Arc<Metrics>,
}

impl Queries {
    pub(crate) fn new(settings: &ServerConfig, metrics: &Arc<Metrics>) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(settings.max_queries)),
            slot_count: settings.max_queries,
            places_in_queue: Semaphore::new(settings.max_queued),
            timeout: settings.query_timeout,
            stopping: CancellationToken::new(),
            last_id: AtomicU64::new(0),
            metrics: Arc::clone(metrics),
        }
    }

    /// A number that no other statement or handle has.
    pub(crate) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) async fn start(
        self: &Arc<Self>,
        client: Visit,
        sql: Arc<str>,
        parameters: Option<RecordBatch>,
    ) -> Reply<Started> {
        let (queries, mut query) = (Arc::clone(self), self.begin(&client, &sql));
        let unless_done = query.cancelled.clone().drop_guard();
        let started = tokio::spawn(async move {
            let inserted = Inserted::default();
            let run = hosting::execute(&client.session, &sql, parameters, Arc::clone(&inserted));
            let (mut outcome, _slot) = queries.limited(&mut query, run).await;
            if outcome.as_ref().is_err_and(is_interruption) {
                // A commit that has begun goes on, and then the client must not be told otherwise.
                client.session.finish_writes().await;
                outcome = inserted.get().map_or(outcome, |_| Ok(None));
            }
            query.rows = inserted.get().copied().unwrap_or(0);
            match outcome {
                Ok(Some(rows)) => Ok(Started::Planned(Planned { rows, query })),
                other => query
                    .end(other)
                    .map(|_| Started::Done(inserted.get().copied())),
            }
        });
        let started = started
            .await
            .map_err(|error| status_of(Error::internal(error)));
        unless_done.disarm();
        started?
    }

    /// The rows end with an error unless they are all there. Dropping the stream cancels the query.
    pub(crate) fn fetch(
        self: &Arc<Self>,
        client: Visit,
        planned: Planned,
    ) -> BoxStream<'static, Reply<RecordBatch>> {
        let (queries, Planned { rows, mut query }) = (Arc::clone(self), planned);
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let when_dropped = query.cancelled.clone().drop_guard();
        let task = tokio::spawn(async move {
            let mut sent = 0;
            let send_all = async {
                let mut batches = rows.stream().await?;
                while let Some(batch) = batches.try_next().await? {
                    let rows = batch.num_rows() as u64;
                    if sender.send(batch).await.is_err() {
                        // The stream has been dropped, so the cancellation is on its way.
                        future::pending::<()>().await;
                    }
                    sent += rows;
                    queries.metrics.rows_sent.inc_by(rows);
                }
                Ok(())
            };
            let (outcome, _slot) = queries.limited(&mut query, send_all).await;
            query.rows = sent;
            client.handles.lock().forget_running(query.id);
            query.end(outcome)
        });
        let ending = async move {
            let _when_dropped = when_dropped;
            task.await
                .map_err(|error| status_of(Error::internal(error)))?
        };
        let batches = stream::poll_fn(move |task| receiver.poll_recv(task)).map(Ok);
        let failure = stream::once(ending).try_filter_map(|()| future::ok(None));
        batches.chain(failure).boxed()
    }

    pub(crate) async fn describe(&self, client: &Visit, sql: &str) -> Reply<Description> {
        self.aside(client, sql, hosting::describe(&client.session, sql))
            .await
    }

    /// Does work that changes nothing, such as listing tables, under the limits of a query.
    pub(crate) async fn aside<T>(
        &self,
        client: &Visit,
        subject: &str,
        work: impl Future<Output = lakelet_core::Result<T>>,
    ) -> Reply<T> {
        let mut query = self.begin(client, subject);
        query.is_aside = true;
        let (outcome, _slot) = self.limited(&mut query, work).await;
        query.end(outcome)
    }

    /// Cancels every statement, and waits until each has committed or cleaned up.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        let _ = self.slots.acquire_many(self.slot_count as u32).await;
    }

    fn begin(&self, client: &Visit, sql: &str) -> Query {
        Query {
            id: self.new_id(),
            cancelled: client.ended.child_token(),
            user: client.user.clone(),
            sql: hosting::without_values(sql),
            session: client.session.clone(),
            started: Instant::now(),
            queued: Duration::ZERO,
            rows: 0,
            outcome: Err(Status::cancelled("the client did not wait for the result")),
            is_aside: false,
            metrics: Arc::clone(&self.metrics),
        }
    }

    /// Also returns the slot, for the caller to hold while it cleans up.
    async fn limited<T>(
        &self,
        query: &mut Query,
        work: impl Future<Output = lakelet_core::Result<T>>,
    ) -> (Reply<T>, Option<Slot>) {
        let mut slot = None;
        let in_turn = async {
            let arrival = Instant::now();
            slot = Some(self.slot().await?);
            query.queued += arrival.elapsed();
            without_panic(work).await.map_err(status_of)
        };
        let outcome = tokio::select! {
            biased;
            () = self.stopping.cancelled() => Err(Status::unavailable("the server is stopping")),
            () = query.cancelled.cancelled() => Err(Status::cancelled("the query was cancelled")),
            () = tokio::time::sleep(self.timeout) => Err(Status::deadline_exceeded(format!(
                "the query took longer than {:?}, which is `server.query_timeout`",
                self.timeout
            ))),
            outcome = in_turn => outcome,
        };
        (outcome, slot)
    }

    async fn slot(&self) -> Reply<Slot> {
        let permit = match Arc::clone(&self.slots).try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let _place = self.places_in_queue.try_acquire().map_err(|_| {
                    Status::resource_exhausted(
                        "the server is busy, and its queue is full; try again later",
                    )
                })?;
                let _queued = Counted::in_gauge(&self.metrics.queued);
                let permit = Arc::clone(&self.slots).acquire_owned().await;
                permit.map_err(|error| status_of(Error::internal(error)))?
            }
        };
        Ok((permit, Counted::in_gauge(&self.metrics.running)))
    }
}

fn is_interruption(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Cancelled | Code::DeadlineExceeded | Code::Unavailable
    )
}

type Slot = (OwnedSemaphorePermit, Counted);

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

impl Query {
    fn end<T>(mut self, outcome: Reply<T>) -> Reply<T> {
        self.outcome = outcome.as_ref().map(drop).map_err(Status::clone);
        outcome
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let error = self.outcome.as_ref().err();
        if self.is_aside && error.is_none() {
            return;
        }
        let outcome = format!("{:?}", error.map_or(Code::Ok, Status::code));
        let (seconds, notices) = (
            self.started.elapsed().as_secs_f64(),
            self.session.take_notices(),
        );
        self.metrics
            .queries
            .get_or_create(&[("outcome", outcome.clone())])
            .inc();
        self.metrics.query_seconds.observe(seconds);
        tracing::info!(
            id = self.id,
            user = self.user,
            sql = self.sql,
            outcome,
            rows = self.rows,
            seconds,
            queued_seconds = self.queued.as_secs_f64(),
            error = error.map(Status::message),
            notices = (!notices.is_empty()).then(|| notices.join("\n")),
            "query"
        );
    }
}
