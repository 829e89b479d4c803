//! Ctrl-C and SIGTERM. The main thread only watches for them, so it is never too busy to answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lakelet_core::{Context, Error};
use tokio::sync::{oneshot, watch};

use super::{Outcome, STACK_SIZE, Stop, output};

const SIGINT: u8 = 2;

/// How long the work has to clean up after itself. It may be stuck reading or writing a pipe.
const GRACE: Duration = Duration::from_millis(500);

/// The work's view of the signals.
#[derive(Clone, Default)]
pub(super) struct Signals {
    received: watch::Sender<Option<u8>>,
    survive_ctrl_c: Arc<AtomicBool>,
    is_outlasting: Arc<AtomicBool>,
}

impl Signals {
    /// Finishes when a signal has arrived.
    pub(super) async fn interruption(&self) -> Stop {
        let mut received = self.received.subscribe();
        let signal = received.wait_for(Option::is_some).await;
        Stop::Interrupted(signal.ok().and_then(|signal| *signal).unwrap_or(SIGINT))
    }

    /// Runs work that the signal must not cut short, such as a commit. Only another signal does.
    pub(super) async fn outlast(&self, work: impl Future<Output = ()>) {
        let mut received = self.received.subscribe();
        self.is_outlasting.store(true, Ordering::Relaxed);
        tokio::select! {
            () = work => {}
            _ = received.changed() => {}
        }
        self.is_outlasting.store(false, Ordering::Relaxed);
    }

    /// Forgets an earlier Ctrl-C. From now on Ctrl-C ends only the statement, not the program.
    pub(super) fn survive_ctrl_c(&self) {
        self.survive_ctrl_c.store(true, Ordering::Relaxed);
        self.received.send_replace(None);
    }
}

/// Does the work on a thread with a large stack, until it ends or a signal ends the program.
pub(super) fn supervise(work: impl FnOnce(Signals) -> Outcome + Send + 'static) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context(|| "cannot start")?;
    runtime.block_on(async {
        let mut listener = Listener::new().context(|| "cannot listen for signals")?;
        let signals = Signals::default();
        let (finish, mut finished) = oneshot::channel();
        let theirs = signals.clone();
        std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(move || finish.send(work(theirs)))
            .context(|| "cannot start a thread")?;

        let signal = loop {
            let signal = tokio::select! {
                outcome = &mut finished => return outcome.map_err(Error::internal)?,
                signal = listener.next() => signal,
            };
            signals.received.send_replace(Some(signal));
            if signal != SIGINT || !signals.survive_ctrl_c.load(Ordering::Relaxed) {
                break signal;
            }
        };
        loop {
            let was_outlasting = signals.is_outlasting.load(Ordering::Relaxed);
            let ended = tokio::select! {
                ended = tokio::time::timeout(GRACE, &mut finished) => ended,
                _ = listener.next() => break,
            };
            match ended {
                Ok(outcome) => return outcome.map_err(Error::internal)?,
                Err(_) if was_outlasting || signals.is_outlasting.load(Ordering::Relaxed) => {}
                Err(_) => break,
            }
        }
        output::discard_staged_files();
        Err(Stop::Interrupted(signal))
    })
}

#[cfg(unix)]
struct Listener {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Listener {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // The handler stays. With one, a write past `ulimit -f` fails and does not end the process.
        const SIGXFSZ: i32 = 25;
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    async fn next(&mut self) -> u8 {
        const SIGTERM: u8 = 15;
        tokio::select! {
            _ = self.interrupt.recv() => SIGINT,
            _ = self.terminate.recv() => SIGTERM,
        }
    }
}

#[cfg(windows)]
struct Listener(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Listener {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> u8 {
        self.0.recv().await;
        SIGINT
    }
}
