//! Runs work on a connection's threads. Python's own only wait for it, without the GIL.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use lakelet_core::{Context, Error, Result, without_panic};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::errors::{OrRaise, misuse, warn};
use crate::process::Running;

/// Parsing, planning and running a statement all recurse as deep as it nests.
const STACK_SIZE: usize = 64 << 20;
/// How often a waiting thread lets Python's signal handlers run.
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Threads {
    handle: Handle,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    closed: CancellationToken,
    /// Only a thread of Python's can warn, so notices wait here for one.
    untold: Mutex<Vec<String>>,
}

/// Dropping it cancels its work.
pub(crate) struct Task<T> {
    stop: CancellationToken,
    ended: JoinHandle<Result<T>>,
}

pub(crate) fn cancelled() -> Error {
    Error::invalid("the statement was cancelled")
}

impl Threads {
    pub(crate) fn new(count: usize) -> Result<Arc<Self>> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(count)
            .thread_name("lakelet")
            .thread_stack_size(STACK_SIZE)
            .enable_all()
            .build()
            .context(|| "cannot start the engine's threads")?;
        Ok(Arc::new(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            closed: CancellationToken::new(),
            untold: Mutex::default(),
        }))
    }

    /// Cancels all work, and takes no more.
    pub(crate) fn close(&self) {
        self.closed.cancel();
    }

    pub(crate) fn require_open(&self) -> PyResult<()> {
        if self.closed.is_cancelled() {
            return Err(misuse("the connection is closed"));
        }
        Ok(())
    }

    pub(crate) fn warn_later(&self, notices: Vec<String>) {
        self.untold.lock().extend(notices);
    }

    /// `conclude` follows the work, even if that is cancelled, and nothing cancels it.
    pub(crate) fn start<T, U: Send + 'static, F: Future<Output = Result<U>> + Send>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>> + Send + 'static,
        conclude: impl FnOnce(Result<T>) -> F + Send + 'static,
    ) -> Task<U>
    where
        T: Send,
    {
        let running = Running::new();
        let stop = self.closed.child_token();
        let (stopped, threads) = (stop.clone(), Arc::clone(self));
        let ended = self.handle.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = stopped.cancelled_owned() => Err(cancelled()),
                () = running.exit() => Err(cancelled()),
                outcome = without_panic(work) => outcome,
            };
            let concluded = conclude(outcome).await;
            drop((threads, running));
            concluded
        });
        Task { stop, ended }
    }

    /// For work that leaves nothing to conclude.
    pub(crate) fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        self.require_open()?;
        self.join(self.start(work, std::future::ready), |_| Vec::new())
    }

    /// Ctrl-C cancels the task, and is raised once that has concluded, or at a second one. If it came
    /// too late, `done_anyway` gives the warnings that say so.
    pub(crate) fn join<T: Send>(
        &self,
        mut task: Task<T>,
        done_anyway: fn(T) -> Vec<String>,
    ) -> PyResult<T> {
        let mut ended = None;
        let Err(interruption) = self.wait(async { ended = Some(task.outcome().await) }) else {
            let warned = self.warn();
            let value = ended.unwrap_or_else(|| Err(cancelled())).or_raise()?;
            return warned.map(|()| value);
        };
        task.stop.cancel();
        let outcome = ended.map_or_else(|| self.wait(task.outcome()), Ok)?;
        self.warn_later(outcome.map(done_anyway).unwrap_or_default());
        // A warning that is raised must not take the place of Ctrl-C.
        let _ = self.warn();
        Err(interruption)
    }

    pub(crate) fn warn(&self) -> PyResult<()> {
        if !is_thread_of_python() {
            return Ok(());
        }
        let notices = std::mem::take(&mut *self.untold.lock());
        Python::attach(|py| warn(py, notices))
    }

    /// Fails if a signal's handler raises.
    pub(crate) fn wait<T: Send>(&self, work: impl Future<Output = T> + Send) -> PyResult<T> {
        if !is_thread_of_python() {
            return Ok(self.handle.block_on(work));
        }
        let mut work = pin!(work);
        Python::attach(|py| {
            loop {
                let ended = py.detach(|| {
                    self.handle
                        .block_on(async { timeout(PAUSE, &mut work).await })
                });
                py.check_signals()?;
                if let Ok(value) = ended {
                    return Ok(value);
                }
            }
        })
    }
}

impl Drop for Threads {
    /// A plain drop would wait for ever on a blocked task, such as the lookup of a host name.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl<T> Task<T> {
    pub(crate) async fn outcome(&mut self) -> Result<T> {
        (&mut self.ended).await.map_err(Error::internal)?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Another library may read a stream on a thread of its own, while its caller holds the GIL.
#[expect(unsafe_code, reason = "PyO3 has no wrapper for it")]
fn is_thread_of_python() -> bool {
    // SAFETY: any thread may call it, with or without the GIL.
    !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null()
}
