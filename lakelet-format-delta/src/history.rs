//! When each version was committed, and what it did.
//!
//! A commit's time is that of its file, unless the table has in-commit timestamps. The `timestamp`
//! that a writer notes in the commit is its own clock's, and the protocol gives it no meaning.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::catalog::TableProvider;
use delta_kernel::Version;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::metadata_tables;
use lakelet_core::{Error, Result, redaction};

use crate::commit_info::CommitInfo;
use crate::log::{CONCURRENT_READS, Log, LogFile};
use crate::snapshot::Snapshot;

/// The commits that a log still has, oldest first.
pub(crate) struct History<'a> {
    log: &'a Log,
    commits: Vec<Commit<'a>>,
    /// The place of the first commit that holds its own time.
    first_stamped: usize,
}

struct Commit<'a> {
    version: Version,
    file: &'a LogFile,
    /// In milliseconds, moved to after the previous commit's if the clock says otherwise.
    file_time: i64,
}

impl<'a> History<'a> {
    pub(crate) fn new(log: &'a Log, latest: &Snapshot) -> Self {
        let mut file_time = i64::MIN;
        let commits = Vec::from_iter(log.commits.iter().map(|(&version, file)| {
            file_time = (file.meta.last_modified.timestamp_millis()).max(file_time + 1);
            Commit {
                version,
                file,
                file_time,
            }
        }));
        let since = latest.property("delta.inCommitTimestampEnablementVersion");
        let since = since.and_then(|since| since.parse().ok()).unwrap_or(0);
        let is_on = latest.is_on("delta.enableInCommitTimestamps");
        let first_stamped = commits.partition_point(|commit| !is_on || commit.version < since);
        Self {
            log,
            commits,
            first_stamped,
        }
    }

    /// The version that was the latest at a time.
    pub(crate) async fn version_at(&self, time: DateTime<Utc>) -> Result<Version> {
        let millis = time.timestamp_millis();
        let count = self.commits.len();
        // File times change when a table is copied, so only each kind of time is in order.
        let is_stamped =
            self.first_stamped < count && self.time(self.first_stamped).await? <= millis;
        let mut range = if is_stamped {
            self.first_stamped..count
        } else {
            0..self.first_stamped
        };
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if self.time(middle).await? <= millis {
                range.start = middle + 1;
            } else {
                range.end = middle;
            }
        }
        let Some(found) = range.start.checked_sub(1) else {
            return Err(self.before_first_commit(time).await?);
        };
        // A lost commit may have come before the time or after it.
        let version = self.commits[found].version;
        if version < self.log.latest && !self.log.commits.contains_key(&(version + 1)) {
            return Err(self.log.missing_commit(version + 1, version + 1));
        }
        Ok(version)
    }

    /// When a commit was made, in milliseconds.
    pub(crate) async fn time_of(&self, version: Version) -> Result<i64> {
        match self
            .commits
            .binary_search_by_key(&version, |commit| commit.version)
        {
            Ok(place) => self.time(place).await,
            Err(_) => Err(self.log.missing_commit(version, version)),
        }
    }

    async fn before_first_commit(&self, time: DateTime<Utc>) -> Result<Error> {
        let error = Error::not_found(format!("it has no version as of {time}"));
        let Some(first) = self.commits.first() else {
            return Ok(error);
        };
        let committed = DateTime::from_timestamp_millis(self.time(0).await?).unwrap_or_default();
        Ok(error.with_help(format!(
            "the earliest commit in its log is version {}, of {committed}",
            first.version
        )))
    }

    /// `$history`.
    pub(crate) async fn table(&self) -> Result<Arc<dyn TableProvider>> {
        let rows = (0..self.commits.len()).map(|place| async move {
            Ok::<_, Error>((self.info(place).await?, self.time(place).await?))
        });
        let rows = stream::iter(Vec::from_iter(rows)).buffered(CONCURRENT_READS);
        let rows: Vec<_> = rows.try_collect().await?;
        let shared = (self.commits.iter().zip(&rows)).map(|(commit, (info, time))| {
            let version = commit.version.cast_signed();
            (version, Some(*time), info.text("operation"))
        });
        let own = |key| -> ArrayRef {
            let texts = rows.iter().map(|(info, _)| info.text(key));
            let redacted = texts.map(|text| Some(redaction::property(key, &text?)));
            Arc::new(StringArray::from_iter(redacted))
        };
        let own_columns = vec![
            ("operation_parameters", own("operationParameters")),
            ("operation_metrics", own("operationMetrics")),
            ("user_name", own("userName")),
            ("engine_info", own("engineInfo")),
        ];
        metadata_tables::history(shared.collect(), own_columns)
    }

    async fn time(&self, place: usize) -> Result<i64> {
        let commit = &self.commits[place];
        if place < self.first_stamped {
            return Ok(commit.file_time);
        }
        let stamp = self.info(place).await?.0["inCommitTimestamp"].as_i64();
        stamp.ok_or_else(|| {
            let file = &commit.file.location;
            Error::corrupt(format!("log file {file} has no `inCommitTimestamp`"))
        })
    }

    async fn info(&self, place: usize) -> Result<Arc<CommitInfo>> {
        CommitInfo::load(self.commits[place].file, &self.log.storage).await
    }
}
