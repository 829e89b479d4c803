//! Iceberg records no changes, so each snapshot is compared with its parent.

use std::collections::HashSet;
use std::sync::Arc;

use lakelet_core::Result;
use lakelet_core::format::TableVersion;
use lakelet_core::format::upkeep::{Changes, Stamp};
use lakelet_core::scan::DataFile;

use crate::manifest::{ManifestFile, manifests_of};
use crate::metadata::{Metadata, Snapshot};
use crate::planner::SnapshotPlanner;
use crate::schema::Columns;
use crate::table::IcebergTable;

pub(super) async fn between(
    table: &IcebergTable,
    first: &TableVersion,
    last: Option<&TableVersion>,
) -> Result<Changes> {
    let metadata = &table.metadata;
    let first = metadata.snapshot_at(first)?.snapshot_id;
    let main = TableVersion::Name("main".into());
    let last = last.unwrap_or(&main);
    let columns = Columns::new(metadata, metadata.schema_at(last)?)?;
    let last = metadata.snapshot_at(last)?.snapshot_id;
    let mut changes = Changes::new(table.context.clone(), Arc::clone(&columns.arrow))?;
    let planner = SnapshotPlanner {
        table: table.clone(),
        snapshot: None,
        columns,
    };

    let ancestry = line_to(last, metadata);
    let start = ancestry
        .iter()
        .position(|snapshot| snapshot.snapshot_id == first);
    let start = start.ok_or_else(|| Changes::out_of_order(first, last))?;
    for (position, snapshot) in ancestry[..=start].iter().enumerate().rev() {
        if snapshot.summary_text("operation") == Some("replace") {
            continue;
        }
        let after = manifests_of(table, snapshot).await?;
        let before = match ancestry.get(position + 1) {
            Some(parent) => manifests_of(table, parent).await?,
            None if snapshot.parent_snapshot_id.is_some() => {
                return Err(Changes::lacks_predecessor(snapshot.snapshot_id));
            }
            None => Arc::default(),
        };
        let stamp = Stamp {
            version: snapshot.snapshot_id,
            millis: snapshot.timestamp_ms,
        };
        let (old, new) = (
            files_apart(&planner, &before, &after).await?,
            files_apart(&planner, &after, &before).await?,
        );
        changes.add_compared(stamp, old, new).await?;
    }
    Ok(changes)
}

/// The newest first. A snapshot that replaced the table has no parent, and follows the one that was current.
fn line_to(last: i64, metadata: &Metadata) -> Vec<&Snapshot> {
    let mut line = metadata.ancestry(last);
    let mut log = metadata.snapshot_log.as_slice();
    while let Some(first) = line
        .last()
        .filter(|first| first.parent_snapshot_id.is_none())
        && let Some(place @ 1..) = log
            .iter()
            .position(|entry| entry.snapshot_id == first.snapshot_id)
    {
        log = &log[..place];
        line.extend(metadata.ancestry(log[place - 1].snapshot_id));
    }
    line
}

/// A manifest that both snapshots have can be left out, unless their deletes differ.
async fn files_apart(
    planner: &SnapshotPlanner,
    own: &[ManifestFile],
    other: &[ManifestFile],
) -> Result<Vec<DataFile>> {
    fn paths(manifests: &[ManifestFile], of_deletes: bool) -> HashSet<&str> {
        let wanted = manifests
            .iter()
            .filter(|listed| listed.holds_deletes == of_deletes);
        wanted.map(|listed| listed.path.as_str()).collect()
    }
    let shared = if paths(own, true) == paths(other, true) {
        paths(other, false)
    } else {
        HashSet::new()
    };
    let files = planner
        .files_in(
            own.iter()
                .filter(|listed| !shared.contains(listed.path.as_str()))
                .collect(),
        )
        .await?;
    Ok(files.into_iter().map(|(_, file)| file).collect())
}
