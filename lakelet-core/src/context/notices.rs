//! What a statement tells its user beside its result.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::redaction;

/// Things that a user should know about a statement that succeeded.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<Pending>>);

/// Notices as plain data, which a worker can send.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Pending {
    lines: Vec<String>,
    /// Those of the lines that only say what was done.
    reports: Vec<String>,
    /// By topic: how often, and one place.
    tallies: BTreeMap<String, (u64, String)>,
}

impl Notices {
    /// Adds a line.
    pub fn push(&self, notice: impl Into<String>) {
        self.0.lock().lines.push(notice.into());
    }

    /// Adds a line that says what the statement did, and warns of nothing.
    pub fn report(&self, report: String) {
        let mut pending = self.0.lock();
        pending.reports.push(report.clone());
        pending.lines.push(report);
    }

    /// The lines so far that were [reported](Self::report).
    pub fn reports(&self) -> Vec<String> {
        without_secrets(&self.0.lock().reports)
    }

    /// Counts something that may happen in many files, to give one line for all of them.
    pub fn tally(&self, topic: String, count: u64, example: &str) {
        let tallies = &mut self.0.lock().tallies;
        let (total, _) = tallies.entry(topic).or_insert_with(|| (0, example.into()));
        *total += count;
    }

    /// Takes them all, to send on.
    pub fn take_pending(&self) -> Pending {
        std::mem::take(&mut self.0.lock())
    }

    /// Adds those that a worker has sent.
    pub fn add_pending(&self, pending: Pending) {
        self.0.lock().lines.extend(pending.lines);
        for (topic, (count, example)) in pending.tallies {
            self.tally(topic, count, &example);
        }
    }

    /// Takes them all, as lines without secrets.
    pub fn take(&self) -> Vec<String> {
        let Pending {
            mut lines, tallies, ..
        } = self.take_pending();
        let line =
            |(topic, (count, example))| format!("{topic}: {count}, for example in {example}");
        lines.extend(tallies.into_iter().map(line));
        without_secrets(&lines)
    }
}

fn without_secrets(lines: &[String]) -> Vec<String> {
    Vec::from_iter(lines.iter().map(|line| redaction::text(line).into_owned()))
}
