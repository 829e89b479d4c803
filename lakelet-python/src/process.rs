//! The interpreter's `fork` and exit.
//!
//! A forked child has none of the engine's threads. The locks that they held stay locked, and even idle
//! ones stay in the process's queues of waiters. So it never touches what it inherited, and cannot connect.

use std::process;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::prelude::*;
use tokio_util::sync::CancellationToken;

use crate::errors::misuse;

const PAUSE: Duration = Duration::from_millis(2);

/// The process that has connected, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static EXIT: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

/// Comes before each connection is opened.
pub(crate) fn claim() -> PyResult<()> {
    match OWNER.compare_exchange(0, process::id(), SeqCst, SeqCst) {
        Err(owner) if owner != process::id() => Err(inherited()),
        _ => Ok(()),
    }
}

/// A task that the exit cancels, and then waits for.
pub(crate) struct Running {
    /// Other `atexit` functions may still run statements.
    is_of_exiting_thread: bool,
}

impl Running {
    pub(crate) fn new() -> Self {
        RUNNING.fetch_add(1, SeqCst);
        Self {
            is_of_exiting_thread: EXITING_THREAD.get() == Some(&thread::current().id()),
        }
    }

    pub(crate) async fn exit(&self) {
        if self.is_of_exiting_thread {
            std::future::pending().await
        }
        EXIT.cancelled().await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

/// For `atexit`: cancels every statement, and waits for the commits that have begun.
#[pyfunction]
pub(crate) fn finish(py: Python<'_>) -> PyResult<()> {
    if OWNER.load(SeqCst) != process::id() {
        return Ok(());
    }
    EXITING_THREAD.get_or_init(|| thread::current().id());
    EXIT.cancel();
    while RUNNING.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(PAUSE));
        py.check_signals()?;
    }
    Ok(())
}

/// What only the process that made it may use, or drop.
pub(crate) struct Unforked<T> {
    process: u32,
    /// `None` only while it is dropped.
    value: Option<T>,
}

impl<T> Unforked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            process: process::id(),
            value: Some(value),
        }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        let value = self.value.as_ref().filter(|_| self.is_own());
        value.ok_or_else(inherited)
    }

    pub(crate) fn get_mut(&mut self) -> PyResult<&mut T> {
        let is_own = self.is_own();
        self.value.as_mut().filter(|_| is_own).ok_or_else(inherited)
    }

    fn is_own(&self) -> bool {
        self.process == process::id()
    }
}

fn inherited() -> PyErr {
    misuse(
        "this process was forked from one that had connected; fork before connect(), or use the `spawn` method",
    )
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if !self.is_own() {
            // It would wait for threads that are not here, and delete the parent's temporary files.
            std::mem::forget(self.value.take());
        }
    }
}
