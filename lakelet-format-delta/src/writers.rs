//! Which engines have written a table, by what they say of themselves in its commits.

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::writable;
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Service;

use crate::commit_info::CommitInfo;
use crate::log::{CONCURRENT_READS, Log};

/// In one of Lakelet's commits: all before it are Lakelet's or delta-rs's, and need not be read again.
pub(crate) const FOLLOWS_SAFE_WRITERS: &str = "followsSafeWriters";

#[derive(Debug, PartialEq)]
enum Writer {
    /// Lakelet, or delta-rs from version 1. Both create a log file only if it is absent.
    Safe,
    /// It may have replaced a file on S3, or kept its lock in DynamoDB.
    OldDeltaRs,
    Trino,
    /// By the name that it gives, if any.
    Other(Option<String>),
}

impl Writer {
    fn of(commit: &CommitInfo) -> Self {
        let engine = commit.text("engineInfo");
        let client = commit.text("clientVersion");
        let starts = |text: &Option<String>, start| {
            text.as_ref().is_some_and(|text| text.starts_with(start))
        };
        if starts(&engine, "lakelet/")
            || starts(&engine, "delta-rs")
            || starts(&client, "delta-rs.py-1.")
        {
            Self::Safe
        } else if starts(&client, "delta-rs") {
            Self::OldDeltaRs
        } else if starts(&commit.text("clusterId"), "trino-") {
            Self::Trino
        } else {
            Self::Other(engine.or(client))
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Safe => "Lakelet or delta-rs",
            Self::OldDeltaRs => "an early delta-rs",
            Self::Trino => "Trino",
            Self::Other(name) => name.as_deref().unwrap_or("an engine that gives no name"),
        }
    }
}

/// Fails if another writer could replace a commit of ours, and the record does not accept that. True
/// if the log was searched for such a writer.
///
/// On S3, Spark and Trino look whether a log file exists and then put theirs without a condition.
pub(crate) async fn require_safe(log: &Log, record: &TableRecord) -> Result<bool> {
    if writable::is_risk_accepted(record)? || log.root.service() != Service::S3 {
        return Ok(false);
    }
    let Some(writer) = find(log, |writer| *writer != Writer::Safe).await? else {
        return Ok(true);
    };
    let cause = format!(
        "it is also written by {}, which on S3 can replace a commit that is made at the same moment",
        writer.name()
    );
    Err(writable::refusal(record, cause))
}

/// Whether the partition values that name no zone are known to be in UTC. Spark's are in its session's.
pub(crate) async fn all_write_utc(log: &Log) -> Result<bool> {
    let other = find(log, |writer| matches!(writer, Writer::Other(_))).await?;
    Ok(other.is_none())
}

/// The latest such writer among the commits that the log still has.
async fn find(log: &Log, is_wanted: fn(&Writer) -> bool) -> Result<Option<Writer>> {
    let files = log.commits.values().rev();
    let mut older = Vec::from_iter(files.map(|file| CommitInfo::load(file, &log.storage)));
    // The newest is read alone, since it often speaks for all.
    let newest = Vec::from_iter(older.drain(..older.len().min(1)));
    let mut commits = (stream::iter(newest).buffered(1))
        .chain(stream::iter(older).buffered(CONCURRENT_READS))
        .boxed();
    while let Some(commit) = commits.try_next().await? {
        let writer = Writer::of(&commit);
        if is_wanted(&writer) {
            return Ok(Some(writer));
        }
        if commit.text(FOLLOWS_SAFE_WRITERS).is_some() {
            break;
        }
    }
    Ok(None)
}
