//! The log on standard error.

use std::io::{self, Write};

use lakelet_core::redaction;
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
        .with_writer(|| MaskedStderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if is_service {
        lines.json().flatten_event(true).boxed()
    } else {
        let lines = lines.with_timer(time::uptime());
        lines.with_ansi(console::colors_enabled_stderr()).boxed()
    };
    // Only our own lines: those of libraries may hold addresses with signatures.
    let ours = Targets::new().with_target("lakelet", level);
    // A program that embeds the command line may have set its own.
    let _ = tracing_subscriber::registry()
        .with(lines.with_filter(ours))
        .try_init();
}

/// Each line comes in one write.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        io::stderr().write_all(redaction::text(&text).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
