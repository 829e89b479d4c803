//! How far a session's statement has come.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// Counts that start again with each statement.
#[derive(Debug, Default)]
pub struct Progress {
    bytes_planned: AtomicU64,
    bytes_scanned: AtomicU64,
    rows_written: AtomicU64,
    step: Mutex<Option<(String, Range<f64>)>>,
}

impl Progress {
    /// The share of its files' bytes that it is done with, from 0 to 1, if it reads any.
    pub fn scanned(&self) -> Option<f64> {
        let planned = self.bytes_planned.load(Relaxed);
        let scanned = self.bytes_scanned.load(Relaxed);
        (planned > 0).then(|| scanned.min(planned) as f64 / planned as f64)
    }

    /// Of a statement that works in steps: what it is doing, and how much of that is done, from 0 to 1.
    pub fn step(&self) -> Option<(String, f64)> {
        let (task, share) = self.step.lock().clone()?;
        Some((
            task,
            share.start + (share.end - share.start) * self.scanned().unwrap_or(0.0),
        ))
    }

    /// Begins a step that makes up this share of a task.
    pub fn begin_step(&self, task: String, share: Range<f64>) {
        self.bytes_planned.store(0, Relaxed);
        self.bytes_scanned.store(0, Relaxed);
        *self.step.lock() = Some((task, share));
    }

    /// The rows that it has handed to a table's writer.
    pub fn rows_written(&self) -> u64 {
        self.rows_written.load(Relaxed)
    }

    pub(crate) fn add_planned(&self, bytes: u64) {
        self.bytes_planned.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn add_scanned(&self, bytes: u64) {
        self.bytes_scanned.fetch_add(bytes, Relaxed);
    }

    /// Counts rows on their way to the writer.
    pub fn add_written(&self, rows: u64) {
        self.rows_written.fetch_add(rows, Relaxed);
    }

    /// For the next statement.
    pub fn reset(&self) {
        *self.step.lock() = None;
        for count in [&self.bytes_planned, &self.bytes_scanned, &self.rows_written] {
            count.store(0, Relaxed);
        }
    }
}
