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
use lakelet_core::storage::Storage;
use lakelet_core::{Context, Error, Result, redaction};
use serde::Deserialize;
use serde_json::Value;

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
        let first_stamped = match latest.is_on("delta.enableInCommitTimestamps") {
            true => commits.partition_point(|commit| commit.version < since),
            false => commits.len(),
        };
        Self {
            log,
            commits,
            first_stamped,
        }
    }

    /// The version that was the latest at a time.
    pub(crate) async fn version_at(&self, time: DateTime<Utc>) -> Result<Version> {
        let (millis, count) = (time.timestamp_millis(), self.commits.len());
        // File times change when a table is copied, so only each kind of time is in order.
        let is_stamped =
            self.first_stamped < count && self.time(self.first_stamped).await? <= millis;
        let (mut low, mut high) = match is_stamped {
            true => (self.first_stamped, count),
            false => (0, self.first_stamped),
        };
        while low < high {
            let middle = low.midpoint(high);
            match self.time(middle).await? <= millis {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        let Some(found) = low.checked_sub(1) else {
            return Err(self.before_first_commit(time).await?);
        };
        // A lost commit may have come before the time or after it.
        let version = self.commits[found].version;
        if version < self.log.latest_version() && !self.log.commits.contains_key(&(version + 1)) {
            return Err(self.log.missing_commit(version + 1, version + 1));
        }
        Ok(version)
    }

    /// When the last commit was made, in milliseconds.
    pub(crate) async fn latest_time(&self) -> Result<i64> {
        let latest = self.log.latest_version();
        match self
            .commits
            .last()
            .filter(|commit| commit.version == latest)
        {
            Some(_) => self.time(self.commits.len() - 1).await,
            None => Err(self.log.missing_commit(latest, latest)),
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
            (
                commit.version.cast_signed(),
                Some(*time),
                info.text("operation"),
            )
        });
        let own = |key| -> ArrayRef {
            Arc::new(StringArray::from_iter((rows.iter()).map(|(info, _)| {
                Some(redaction::property(key, &info.text(key)?))
            })))
        };
        metadata_tables::history(
            shared.collect(),
            vec![
                ("operation_parameters", own("operationParameters")),
                ("operation_metrics", own("operationMetrics")),
                ("user_name", own("userName")),
                ("engine_info", own("engineInfo")),
            ],
        )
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

/// A guess at how much more memory parsed JSON takes than its text.
const BYTES_PER_JSON_BYTE: usize = 6;

/// A `commitInfo` action, in which a writer may put anything. Null if the commit has none.
pub(crate) struct CommitInfo(Value);

impl CommitInfo {
    pub(crate) async fn load(file: &LogFile, storage: &Storage) -> Result<Arc<Self>> {
        let load = async {
            let info = Self::parse(&file.read(storage).await?)
                .context(|| format!("log file {} is damaged", file.location))?;
            let memory = BYTES_PER_JSON_BYTE * info.0.to_string().len();
            Ok((info, memory))
        };
        storage.cached(&file.location, file.identity(), load).await
    }

    fn parse(commit: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Action {
            commit_info: Option<Value>,
        }

        if commit.trim_ascii().is_empty() {
            return Err(Error::corrupt("it is empty"));
        }
        let mut info = None;
        for action in serde_json::Deserializer::from_slice(commit).into_iter::<Action>() {
            info = info.or(action.map_err(Error::corrupt)?.commit_info);
        }
        Ok(Self(info.unwrap_or_default()))
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        match &self.0[key] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}
