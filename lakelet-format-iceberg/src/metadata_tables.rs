//! The tables that describe a table, such as `t$snapshots`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, MapBuilder, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use datafusion::catalog::TableProvider;
use futures::TryStreamExt;
use lakelet_core::format::metadata_tables as shared;
use lakelet_core::{Error, Result, redaction};

use crate::manifest::{self, FileCounts, ListedFile};
use crate::metadata::{Metadata, Snapshot};
use crate::partition::PartitionNamer;
use crate::table::IcebergTable;

pub(crate) const NAMES: &[&str] = &[
    "data_files",
    "history",
    "manifests",
    "partitions",
    "snapshots",
];

pub(crate) async fn build(table: &IcebergTable, name: &str) -> Result<Arc<dyn TableProvider>> {
    match name {
        "data_files" => data_files(table).await,
        "history" => history(&table.metadata),
        "manifests" => manifests(table).await,
        "partitions" => partitions(table).await,
        "snapshots" => snapshots(&table.metadata.snapshots),
        _ => Err(Error::not_found(format!(
            "it has no metadata table `${name}`"
        ))),
    }
}

async fn data_files(table: &IcebergTable) -> Result<Arc<dyn TableProvider>> {
    let (files, partitions): (Vec<_>, Vec<_>) = current_files(table).await?.into_iter().unzip();
    let sized = |file: &ListedFile| Ok((table.paths.resolve(&file.path)?.to_string(), file.size));
    let partitions = texts(&partitions, |name| (!name.is_empty()).then_some(name));
    let sequence_numbers = longs(&files, |file| Some(file.sequence_number));
    let own_columns = vec![
        ("file_format", texts(&files, |file| Some(&file.format))),
        ("record_count", counts(&files, |file| file.rows)),
        ("partition", partitions),
        ("spec_id", ints(&files, |file| Some(file.manifest.spec_id))),
        ("sequence_number", sequence_numbers),
    ];
    let files = files.iter().map(sized).collect::<Result<Vec<_>>>()?;
    shared::data_files(files, own_columns)
}

async fn partitions(table: &IcebergTable) -> Result<Arc<dyn TableProvider>> {
    let mut files = current_files(table).await?;
    if files.iter().all(|(_, partition)| partition.is_empty()) {
        files.clear();
    }
    shared::partitions(files.into_iter().map(|(file, name)| (name, [file.size])))
}

fn history(metadata: &Metadata) -> Result<Arc<dyn TableProvider>> {
    let by_id: HashMap<_, _> = (metadata.snapshots.iter())
        .map(|snapshot| (snapshot.snapshot_id, snapshot))
        .collect();
    let parent_of = |id: &i64| by_id.get(id)?.parent_snapshot_id;
    let current = metadata.current_snapshot()?;
    let ancestors = current
        .iter()
        .flat_map(|current| metadata.ancestry(current.snapshot_id));
    let ancestors: HashSet<_> = ancestors.map(|snapshot| snapshot.snapshot_id).collect();
    let log = &metadata.snapshot_log;
    let commits = log.iter().map(|entry| {
        let snapshot = by_id.get(&entry.snapshot_id);
        let operation = snapshot.and_then(|snapshot| snapshot.summary_text("operation"));
        let time = Some(entry.timestamp_ms);
        (entry.snapshot_id, time, operation.map(str::to_owned))
    });
    let ids = Vec::from_iter(log.iter().map(|entry| entry.snapshot_id));
    let is_ancestor = BooleanArray::from_iter(ids.iter().map(|id| Some(ancestors.contains(id))));
    let own_columns = vec![
        ("parent_id", longs(&ids, parent_of)),
        ("is_current_ancestor", Arc::new(is_ancestor)),
    ];
    shared::history(commits.collect(), own_columns)
}

fn snapshots(all: &[Snapshot]) -> Result<Arc<dyn TableProvider>> {
    let mut summaries = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for snapshot in all {
        for (key, value) in snapshot
            .summary
            .iter()
            .filter(|(key, _)| *key != "operation")
        {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            let text = redaction::property(key, &text);
            summaries.keys().append_value(key);
            summaries.values().append_value(text);
        }
        summaries.append(true)?;
    }
    let times = all.iter().map(|row| row.timestamp_ms.checked_mul(1000));
    let times = TimestampMicrosecondArray::from_iter(times).with_timezone("UTC");
    let lists = texts(all, |row| row.manifest_list.as_deref());
    let sequence_numbers = longs(all, |row| Some(row.sequence_number));
    shared::from_columns([
        ("committed_at", Arc::new(times) as ArrayRef),
        ("snapshot_id", longs(all, |row| Some(row.snapshot_id))),
        ("parent_id", longs(all, |row| row.parent_snapshot_id)),
        ("operation", texts(all, |row| row.summary_text("operation"))),
        ("manifest_list", lists),
        ("summary", Arc::new(summaries.finish())),
        ("sequence_number", sequence_numbers),
        ("schema_id", ints(all, |row| row.schema_id)),
    ])
}

async fn manifests(table: &IcebergTable) -> Result<Arc<dyn TableProvider>> {
    let all = manifest::current(table).await?;
    let files = |count: fn(FileCounts) -> u64| counts(&all, |row| row.counts.map(count));
    let added_by = longs(&all, |row| row.added_snapshot_id);
    let sequence_numbers = longs(&all, |row| Some(row.sequence_number));
    shared::from_columns([
        ("content", ints(&all, |row| Some(row.holds_deletes.into()))),
        ("path", texts(&all, |row| Some(&row.path))),
        ("length", counts(&all, |row| row.length)),
        ("partition_spec_id", ints(&all, |row| row.spec_id)),
        ("added_snapshot_id", added_by),
        ("sequence_number", sequence_numbers),
        ("added_files_count", files(|counts| counts.added)),
        ("existing_files_count", files(|counts| counts.existing)),
        ("deleted_files_count", files(|counts| counts.deleted)),
    ])
}

/// Each data file, with the name of its partition.
async fn current_files(table: &IcebergTable) -> Result<Vec<(ListedFile, String)>> {
    let metadata = &table.metadata;
    let all = manifest::current(table).await?;
    let mut manifests = manifest::load_all(table, all.iter().filter(|file| !file.holds_deletes));
    let mut files = Vec::new();
    while let Some(manifest) = manifests.try_next().await? {
        let namer = PartitionNamer::new(metadata, metadata.spec(manifest.spec_id)?);
        for file in manifest.files() {
            let name = namer.name(&file.partition);
            files.push((file, name));
        }
    }
    Ok(files)
}

fn texts<T>(rows: &[T], value: impl Fn(&T) -> Option<&str>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<StringArray>())
}

fn ints<T>(rows: &[T], value: impl Fn(&T) -> Option<i32>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int32Array>())
}

fn longs<T>(rows: &[T], value: impl Fn(&T) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int64Array>())
}

fn counts<T>(rows: &[T], value: impl Fn(&T) -> Option<u64>) -> ArrayRef {
    longs(rows, |row| value(row)?.try_into().ok())
}
