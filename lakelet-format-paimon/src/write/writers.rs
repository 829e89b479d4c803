//! Whether a table's other writers could undo a commit of ours.
//!
//! They look whether the next snapshot's name is free, and then rename a file to it. Only HDFS refuses
//! that if the name was taken meanwhile. Java's Hive catalog takes the metastore's lock first, but by
//! default only on object stores.

use futures::{StreamExt, stream};
use lakelet_core::format::{TableContext, writable};
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Service;
use lakelet_core::{ErrorKind, Result};

use crate::snapshot::Snapshot;
use crate::version::Version;
use crate::{CONCURRENT_READS, record};

/// How the user of each of our commits starts.
const LAKELET: &str = "lakelet-";
/// The same, where all earlier snapshots are ours too, and so need not be read again.
const LAKELET_ALONE: &str = "lakelet-alone-";

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Lakelet,
    Python,
    Java,
}

pub(super) fn commit_user(is_alone: bool) -> String {
    let start = if is_alone { LAKELET_ALONE } else { LAKELET };
    format!("{start}{}", uuid::Uuid::new_v4())
}

/// Fails if another writer could undo a commit, and the record does not accept that. True if the table
/// is known to have no writer but Lakelet.
pub(super) async fn require_safe(
    latest: &Version,
    record: &TableRecord,
    context: &TableContext,
) -> Result<bool> {
    let service = latest.branch.root.service();
    let is_dynamic = latest.schema.has_dynamic_buckets();
    if writable::is_risk_accepted(record)? || (service == Service::Hdfs && !is_dynamic) {
        return Ok(false);
    }
    let is_java_safe = !is_dynamic
        && service != Service::Local
        && context.metastore().shares_locks()
        && record::is_original(record);
    let name = match rival(latest, is_java_safe).await? {
        Some(Writer::Python) => "pypaimon",
        Some(_) => "Paimon's Java writer, as in Flink or Spark",
        None if is_java_safe => return Ok(false),
        None if latest.schema.is_lakelets => return Ok(true),
        None => "the Paimon writer that created or altered it",
    };
    let danger = if is_dynamic {
        "with dynamic buckets two writers at once can store a key twice"
    } else {
        "it takes no lock that would keep it from replacing a snapshot made at the same moment"
    };
    let cause = format!("it is also written by {name}, and {danger}");
    Err(writable::refusal(record, cause))
}

/// The latest writer that is not safe, among the snapshots that have not expired.
async fn rival(latest: &Version, is_java_safe: bool) -> Result<Option<Writer>> {
    let ids = latest.branch.snapshot_ids().rev();
    let mut older = Vec::from_iter(ids.map(|id| latest.branch.snapshot(id)));
    // The newest is read alone, since it often speaks for all.
    let newest = Vec::from_iter(older.drain(..older.len().min(1)));
    let mut snapshots = (stream::iter(newest).buffered(1))
        .chain(stream::iter(older).buffered(CONCURRENT_READS))
        .boxed();
    let checked = if is_java_safe { LAKELET } else { LAKELET_ALONE };
    while let Some(snapshot) = snapshots.next().await {
        let snapshot = match snapshot {
            // It has expired since the listing.
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            snapshot => snapshot?,
        };
        match writer_of(&snapshot) {
            Writer::Lakelet if snapshot.commit.commit_user().starts_with(checked) => break,
            Writer::Lakelet => {}
            Writer::Java if is_java_safe => {}
            other => return Ok(Some(other)),
        }
    }
    Ok(None)
}

fn writer_of(snapshot: &Snapshot) -> Writer {
    let json = &snapshot.json;
    // Our library's mark, for the snapshots of Lakelet that do not name it.
    let is_librarys = json["uuid"].is_string() && json["baseManifestListSize"].is_null();
    match json["writerVersion"].as_str() {
        Some(version) if version.starts_with("python") => Writer::Python,
        _ if is_librarys || snapshot.commit.commit_user().starts_with(LAKELET) => Writer::Lakelet,
        _ => Writer::Java,
    }
}
