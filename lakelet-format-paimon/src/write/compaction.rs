//! OPTIMIZE of a table with a key: each bucket's files are merged into its highest level.
//!
//! The new rows all get the lowest sequence number of the old, so that any record which is committed
//! meanwhile wins over them, as it would have over the old.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::scan::DataFile;
use lakelet_core::storage::Location;
use lakelet_core::write::{Insertion, LiveFile, StagedFiles, WriteLimits};
use lakelet_core::{Error, Result, without_panic};
use paimon::spec::{DataFileMeta, TableSchema};
use paimon::{CommitMessage, DataSplit};

use super::bucketed::Writer;
use super::files::WritingFiles;
use super::levels::{Section, files_of};
use super::removals::message_for;
use crate::scan::partition_of;
use crate::version::{Version, Wanted};

/// How the options start that say how records merge, or which others go with them. Merged rows have none.
const OF_RECORDS: [&str; 12] = [
    "aggregation.",
    "changelog-",
    "data-file.external-paths",
    "deduplicate.",
    "deletion-vectors.",
    "fields.",
    "first-row.",
    "ignore-delete",
    "merge-engine",
    "partial-update.",
    "rowkind.field",
    "sequence.",
];

/// The new files, and the old ones.
pub(super) async fn merge_buckets(
    base: &Version,
    insertion: &Insertion,
) -> Result<(Vec<CommitMessage>, Vec<DataFileMeta>)> {
    let splits = base.splits(Wanted::All).await?;
    let mut merges = Vec::new();
    let mut old = Vec::new();
    for bucket in buckets_of(&splits, &insertion.rewritten)? {
        let section = Section::whole(&bucket, &base.schema.table)?;
        old.extend_from_slice(&section.old);
        let merge = merge(
            section,
            base.clone(),
            insertion.staged.clone(),
            insertion.limits.clone(),
        );
        merges.push(async {
            SpawnedTask::spawn(without_panic(merge))
                .await
                .map_err(Error::internal)?
        });
    }
    let messages = stream::iter(merges)
        .buffered(insertion.limits.threads)
        .try_collect()
        .await?;
    Ok((messages, old))
}

async fn merge(
    section: Section,
    base: Version,
    staged: StagedFiles,
    limits: WriteLimits,
) -> Result<CommitMessage> {
    let least = section
        .old
        .iter()
        .map(|file| file.min_sequence_number)
        .min()
        .unwrap_or(0);
    let greatest = section
        .old
        .iter()
        .map(|file| file.max_sequence_number)
        .max()
        .unwrap_or(0);
    let files = WritingFiles::new(&base, staged)
        .for_bucket(Location::parse(section.split.bucket_path())?, least);
    let table = &base.schema.table;
    let mut writer = Writer::new(&base, &as_one_plain_bucket(table), files, &limits, true).await?;
    let mut message = message_for(&section.split);
    message.new_files = writer.rewrite(&section, &base).await?;
    section.raise(&mut message.new_files, table)?;
    for file in &mut message.new_files {
        // Writers count on from the greatest.
        (file.min_sequence_number, file.max_sequence_number) = (least, greatest);
    }
    Ok(message)
}

fn as_one_plain_bucket(table: &TableSchema) -> TableSchema {
    let mut options = table.options().clone();
    options.retain(|key, _| !OF_RECORDS.iter().any(|start| key.starts_with(start)));
    options.insert("bucket".into(), "1".into());
    table.copy_with_replaced_options(options)
}

/// The splits of each bucket that has one of these files.
fn buckets_of<'a>(
    splits: &'a [DataSplit],
    files: &[Arc<DataFile>],
) -> Result<Vec<Vec<&'a DataSplit>>> {
    let wanted = HashSet::<_>::from_iter(files.iter().map(|file| &file.location));
    let mut buckets = BTreeMap::<_, (bool, Vec<_>)>::new();
    for split in splits {
        let (is_wanted, bucket) = buckets
            .entry((partition_of(split), split.bucket()))
            .or_default();
        let paths = split
            .data_files()
            .iter()
            .map(|file| split.data_file_path(file));
        for path in paths.chain([split.bucket_path().to_owned()]) {
            *is_wanted |= wanted.contains(&Location::parse(&path)?);
        }
        bucket.push(split);
    }
    Ok(buckets
        .into_values()
        .filter_map(|(is_wanted, bucket)| is_wanted.then_some(bucket))
        .collect())
}

/// What must stay the same until the commit: the rewritten files with their deletion vectors, and which files
/// their buckets have above level 0, since those are older than any new one, or may overlap it.
pub(super) async fn inputs(
    version: &Version,
    rewritten: &[Arc<DataFile>],
    merged: &[DataFileMeta],
    buckets: &[CommitMessage],
) -> Result<BTreeSet<LiveFile>> {
    let dropped = rewritten.iter().map(|file| file.location.file_name());
    let names =
        HashSet::<_>::from_iter(dropped.chain(merged.iter().map(|file| file.file_name.as_str())));
    let is_partitioned = !version.schema.table.partition_keys().is_empty();
    let buckets = HashSet::<_>::from_iter(
        buckets
            .iter()
            .map(|one| (is_partitioned.then(|| one.partition.clone()), one.bucket)),
    );
    let mut inputs = BTreeSet::new();
    for split in version.splits(Wanted::All).await?.iter() {
        let is_merged = buckets.contains(&(
            is_partitioned.then(|| split.partition().to_serialized_bytes()),
            split.bucket(),
        ));
        for (file, vector) in files_of(&[split]) {
            if names.contains(file.file_name.as_str()) || (is_merged && file.level > 0) {
                inputs.insert(LiveFile {
                    id: format!("{} {} {vector:?}", file.file_name, file.level),
                    partition: None,
                });
            }
        }
    }
    Ok(inputs)
}
