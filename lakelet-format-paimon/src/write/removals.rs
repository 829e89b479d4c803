//! Tells the library which files leave the table, and takes their deletion vectors out of the index.

use std::collections::HashSet;

use lakelet_core::storage::Location;
use lakelet_core::write::{ChangeSet, StagedFiles};
use lakelet_core::{Error, Result};
use paimon::spec::{DataFileMeta, IndexFileMeta};
use paimon::{CommitMessage, DataSplit};

use crate::io::deletion_vectors;
use crate::values;
use crate::version::{Version, Wanted};

const INDEX_VERSION: u8 = 1;

/// A message for each split that loses files. A table with a key drops only whole partitions, and any
/// file may be among the `merged`.
pub(super) async fn of(
    change: &ChangeSet,
    merged: &[DataFileMeta],
    latest: &Version,
) -> Result<Vec<CommitMessage>> {
    if change.edits.dropped.is_empty() && merged.is_empty() {
        return Ok(Vec::new());
    }
    let table = &latest.schema.table;
    let has_key = !table.primary_keys().is_empty();
    let emptied = change
        .emptied(&latest.schema.partition_columns())
        .filter(|_| has_key && !change.mode.compacts());
    let dropped = change
        .edits
        .dropped
        .iter()
        .filter(|_| !has_key)
        .map(|file| file.location.file_name());
    let mut names: HashSet<_> = dropped
        .chain(merged.iter().map(|file| file.file_name.as_str()))
        .collect();
    let mut messages = Vec::new();
    for split in latest.splits(Wanted::All).await?.iter() {
        let partition = values::of_row(split.partition(), &table.partition_fields())?;
        let is_emptied = emptied
            .as_ref()
            .is_some_and(|emptied| emptied.contains(&partition));
        let files = split
            .data_files()
            .iter()
            .filter(|file| names.remove(file.file_name.as_str()) || is_emptied);
        let mut removal = message_for(split);
        removal.deleted_files = files.cloned().collect();
        messages.extend((!removal.deleted_files.is_empty()).then_some(removal));
    }
    match names.into_iter().next() {
        Some(name) => Err(Error::unsupported(format!(
            "the rows of {name} cannot be changed, since it is not one plain file of the table"
        ))),
        None => Ok(messages),
    }
}

/// An empty one for the bucket of a split.
pub(super) fn message_for(split: &DataSplit) -> CommitMessage {
    let mut message = CommitMessage::new(
        split.partition().to_serialized_bytes(),
        split.bucket(),
        Vec::new(),
    );
    message.total_buckets = Some(split.total_buckets()).filter(|count| *count > 0);
    message
}

/// A message for each index file that has a vector of a removed file.
pub(super) async fn of_vectors(
    removals: &[CommitMessage],
    latest: &Version,
    staged: &StagedFiles,
) -> Result<Vec<CommitMessage>> {
    let gone: HashSet<_> = removals
        .iter()
        .flat_map(|removal| &removal.deleted_files)
        .map(|file| &file.file_name)
        .collect();
    if gone.is_empty() {
        return Ok(Vec::new());
    }
    let mut messages = Vec::new();
    for entry in latest.indexes().await? {
        let mut rest = entry.index_file.clone();
        let Some(vectors) = rest
            .deletion_vectors_ranges
            .as_mut()
            .filter(|vectors| vectors.keys().any(|name| gone.contains(name)))
        else {
            continue;
        };
        vectors.retain(|name, _| !gone.contains(name));
        let mut message = CommitMessage::new(entry.partition, entry.bucket, Vec::new());
        if !vectors.is_empty() {
            message
                .new_index_files
                .push(rewritten(rest, latest, staged).await?);
        }
        message.deleted_index_files.push(entry.index_file);
        messages.push(message);
    }
    Ok(messages)
}

/// A new index file beside an old one, with just the vectors that its description still has.
async fn rewritten(
    mut index: IndexFileMeta,
    latest: &Version,
    staged: &StagedFiles,
) -> Result<IndexFileMeta> {
    let splits = latest.splits(Wanted::All).await?;
    let old = match path_among(&splits, &index.file_name) {
        Some(path) => Location::parse(path)?,
        None => latest.branch.root.join("index")?.join(&index.file_name)?,
    };
    let stored = deletion_vectors::index_file(&latest.branch.storage, &old).await?;
    let mut bytes = vec![INDEX_VERSION];
    index.row_count = 0;
    for vector in index
        .deletion_vectors_ranges
        .iter_mut()
        .flat_map(|vectors| vectors.values_mut())
    {
        let entry = deletion_vectors::entry_at(&stored, vector.offset)?;
        vector.offset = bytes.len() as i32;
        bytes.extend(entry);
        index.row_count += 1;
    }
    index.file_name = format!("index-{}-0", uuid::Uuid::new_v4());
    index.file_size = bytes.len() as i64;
    let new = old.join(&format!("../{}", index.file_name))?;
    index.external_path = index.external_path.map(|_| new.to_string());
    staged.put(&new, bytes).await.map(|()| index)
}

fn path_among<'a>(splits: &'a [DataSplit], index_name: &str) -> Option<&'a str> {
    let vectors = splits
        .iter()
        .flat_map(DataSplit::data_deletion_files)
        .flatten()
        .flatten();
    vectors
        .map(|vector| vector.path())
        .find(|path| path.ends_with(index_name))
}
