//! The bar that a slow statement shows on a terminal.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use lakelet_core::context::Progress;

const DELAY: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(100);

const WITH_FILES: &str = "{spinner} {bar:30} {percent:>3}% {elapsed} {msg}";
const WITHOUT_FILES: &str = "{spinner} {elapsed} {msg}";

/// It is drawn by a thread of its own, since the statement may keep the others busy. Dropping this
/// wipes it.
pub(super) struct Bar(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Bar {
    pub(super) fn start(progress: Arc<Progress>) -> Self {
        // It would garble the log.
        if !std::io::stderr().is_terminal() || tracing::enabled!(tracing::Level::DEBUG) {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let drawing = std::thread::Builder::new().spawn(move || draw(&progress, &stopped));
        Self(drawing.ok().map(|drawing| (stop, drawing)))
    }

    pub(super) fn wipe(&mut self) {
        if let Some((stop, drawing)) = self.0.take() {
            drop(stop);
            let _ = drawing.join();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.wipe();
    }
}

fn draw(progress: &Progress, stopped: &mpsc::Receiver<()>) {
    let goes_on_after = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    if !goes_on_after(DELAY) {
        return;
    }
    let bar = ProgressBar::new(100).with_elapsed(DELAY);
    while goes_on_after(PAUSE) {
        let (task, share) = progress.step().unzip();
        let scanned = share.or_else(|| progress.scanned());
        let template = scanned.map_or(WITHOUT_FILES, |_| WITH_FILES);
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
        // Sorting and committing come after the last byte.
        bar.set_position((scanned.unwrap_or(0.0) * 99.0) as u64);
        if let Some(task) = task {
            bar.set_message(task);
        } else if let rows @ 1.. = progress.rows_written() {
            bar.set_message(format!("{} rows written", HumanCount(rows)));
        }
        bar.tick();
    }
    bar.finish_and_clear();
}
