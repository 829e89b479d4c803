//! Work that computes for long between its waits, as planning does, and yet must stop when told to.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use tokio::sync::Notify;

use crate::{Error, Result, without_panic};

/// Planning recurses as deep as a statement nests.
const STACK_BYTES: usize = 64 << 20;

thread_local! {
    /// Of the work that this thread is doing. It is gone once no one waits for the result.
    static CALLER: RefCell<Option<Weak<Caller>>> = const { RefCell::new(None) };
}

struct Caller;

struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Runs work on a thread for blocking, which it gives back whenever it waits.
///
/// Dropping the future returns at once. The work then ends at its next wait or [`check`], so it
/// must change nothing.
pub async fn off_thread<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let caller = Arc::new(Caller);
    let wakeup = Arc::new(Wakeup(Notify::new()));
    let mut work = without_panic(work).boxed();
    loop {
        let waiting = Arc::downgrade(&caller);
        let waker = Waker::from(Arc::clone(&wakeup));
        let polled = tokio::task::spawn_blocking(move || {
            CALLER.set(Some(waiting));
            let poll = || work.poll_unpin(&mut Context::from_waker(&waker));
            let progress = stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, poll);
            CALLER.set(None);
            (work, progress)
        });
        match polled.await.map_err(Error::internal)? {
            (_, Poll::Ready(outcome)) => return outcome,
            (unfinished, Poll::Pending) => work = unfinished,
        }
        wakeup.0.notified().await;
    }
}

/// Fails inside [`off_thread`] once its caller has gone. Call it in each loop that the SQL makes long.
pub fn check() -> Result<()> {
    let has_gone = |caller: &Weak<Caller>| caller.strong_count() == 0;
    if CALLER.with_borrow(|caller| caller.as_ref().is_some_and(has_gone)) {
        return Err(Error::invalid("the statement was cancelled"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_that_never_waits_leaves_the_runtime_free_and_stops_with_its_caller() {
        let (start, started) = oneshot::channel();
        let (stop, stopped) = oneshot::channel();
        let endless = off_thread(async move {
            let _ = start.send(());
            while check().is_ok() {}
            let _ = stop.send(());
            Ok(())
        });
        tokio::select! {
            ended = endless => panic!("it ended by itself: {ended:?}"),
            started = started => assert!(started.is_ok()),
        }
        assert!(stopped.await.is_ok());
    }

    #[tokio::test]
    async fn work_that_waits_goes_on() -> Result<()> {
        let work = off_thread(async {
            tokio::task::yield_now().await;
            tokio::spawn(async { 7 }).await.map_err(Error::internal)
        });
        assert_eq!(work.await?, 7);
        Ok(())
    }
}
