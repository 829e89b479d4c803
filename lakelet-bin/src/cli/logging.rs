//! The log on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, time};
use tracing_subscriber::prelude::*;

/// `verbosity` counts `-v`. A service always logs, as JSON.
pub(super) fn start(verbosity: u8, is_service: bool) {
    let level = match verbosity {
        0 if !is_service => return,
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let lines = fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match is_service {
        true => lines.json().flatten_event(true).boxed(),
        false => (lines.with_timer(time::uptime()))
            .with_ansi(console::colors_enabled_stderr())
            .boxed(),
    };
    // Only our own lines: those of libraries may hold addresses with signatures.
    let ours = Targets::new().with_target("lakelet", level);
    // A program that embeds the command line may have set its own.
    let _ = tracing_subscriber::registry()
        .with(lines.with_filter(ours))
        .try_init();
}
