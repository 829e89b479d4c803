//! Paimon tells partitions apart by their bytes, and writers do not spell every value alike.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::common::ScalarValue;
use lakelet_core::metastore::{PartitionRecord, parse_partition_name};
use lakelet_core::retry::persistently;
use lakelet_core::write::{LiveFile, Replaced, WrittenFile};
use lakelet_core::{Error, Result};
use paimon::CommitMessage;
use paimon::spec::{BinaryRow, DataField, Datum};

use super::PaimonTransaction;
use super::plain::binary_row;
use super::removals::message_for;
use crate::schema::has_long_nulls;
use crate::values;
use crate::version::{Version, Wanted};

/// The values that a PARTITION clause names, by key.
pub(super) type Named = HashMap<String, Option<Datum>>;

/// Gives each message the bytes that its partition has in the table, or else those that Java would.
pub(super) async fn respell(
    transaction: &PaimonTransaction,
    messages: &mut [CommitMessage],
    latest: &Version,
) -> Result<()> {
    let keys = latest.schema.table.partition_fields();
    if !keys.iter().any(|key| has_long_nulls(key.data_type())) {
        return Ok(());
    }
    let mut stored = HashMap::new();
    for split in latest.splits(Wanted::All).await?.iter() {
        let row = split.partition();
        stored.insert(values::of_row(row, &keys)?, row.to_serialized_bytes());
    }
    for message in messages {
        let partition = transaction.partition_of(message)?;
        // The library finds the index of dynamic buckets only by its own bytes.
        match (stored.get(&partition), latest.schema.has_dynamic_buckets()) {
            (Some(bytes), true) if *bytes != message.partition => {
                return Err(Error::unsupported(
                    "with dynamic buckets, a NULL partition that Java has written cannot be added to",
                ));
            }
            (_, true) => {}
            (Some(bytes), false) => message.partition.clone_from(bytes),
            (None, false) => message.partition = as_java_has_it(&partition, &keys)?,
        }
    }
    Ok(())
}

/// A NULL that has long values takes the room of a zero, with its bit set and a length of none.
fn as_java_has_it(partition: &[ScalarValue], keys: &[DataField]) -> Result<Vec<u8>> {
    /// The number of fields comes first, and the bits of the NULLs follow one byte later.
    const ROW_START: usize = 4;

    let is_long_null =
        |at: &usize| partition[*at].is_null() && has_long_nulls(keys[*at].data_type());
    let long_nulls = Vec::from_iter((0..keys.len()).filter(is_long_null));
    let mut filled = partition.to_vec();
    for &at in &long_nulls {
        filled[at] = ScalarValue::new_zero(&partition[at].data_type())?;
    }
    let mut bytes = binary_row(keys, |at| filled.get(at))?;
    let slots = ROW_START + BinaryRow::cal_bit_set_width_in_bytes(keys.len() as i32) as usize;
    for at in long_nulls {
        bytes[ROW_START + 1 + at / 8] |= 1 << (at % 8);
        bytes[slots + 8 * at..][..4].fill(0);
    }
    Ok(bytes)
}

/// What to give the library for an overwrite. It finds the files to remove by a partition's bytes,
/// unless only some keys are named, so those under other bytes are listed for it.
pub(super) async fn overwrite(
    new_files: &[CommitMessage],
    named: Option<Named>,
    replaced: &Replaced,
    latest: &Version,
) -> Result<(Vec<CommitMessage>, Option<Named>)> {
    let keys = latest.schema.table.partition_fields();
    let mut messages = new_files.to_vec();
    if keys.is_empty() {
        return Ok((messages, None));
    }
    if named.as_ref().is_some_and(|named| named.len() < keys.len()) {
        return Ok((messages, named));
    }
    let written: HashSet<_> = new_files.iter().map(|one| &one.partition).collect();
    let has_rows = !written.is_empty();
    for split in latest.splits(Wanted::All).await?.iter() {
        let partition = values::of_row(split.partition(), &keys)?;
        if !replaced.contains(&partition) {
            continue;
        }
        let bytes = split.partition().to_serialized_bytes();
        let is_found = if has_rows {
            written.contains(&bytes)
        } else {
            bytes == binary_row(&keys, |at| partition.get(at))?
        };
        if !is_found {
            let mut removal = message_for(split);
            removal.deleted_files = split.data_files().to_vec();
            messages.push(removal);
        }
    }
    // With rows, a partition that is named in full is also the one that they fall into.
    Ok((messages, named.filter(|_| !has_rows)))
}

/// Each with where its deletion vector is.
pub(super) async fn files_in(
    version: &Version,
    partitions: &Replaced,
) -> Result<BTreeSet<LiveFile>> {
    let keys = version.schema.table.partition_fields();
    let mut found = BTreeSet::new();
    for split in version.splits(Wanted::All).await?.iter() {
        let partition = values::of_row(split.partition(), &keys)?;
        if partitions.contains(&partition) {
            for (index, file) in split.data_files().iter().enumerate() {
                let vector = split.deletion_file_for_data_file_index(index);
                found.insert(LiveFile {
                    id: format!("{} {vector:?}", file.file_name),
                    partition: Some(format!("{partition:?}")),
                });
            }
        }
    }
    Ok(found)
}

impl PaimonTransaction {
    /// For a table whose record has partition keys. A partition's folder holds its buckets.
    pub(super) async fn register_partitions(&self, files: &[WrittenFile]) -> Result<()> {
        let record = &self.record;
        let root = &self.base.branch.root;
        let keys = record.partition_keys.len();
        let partition = |file: &WrittenFile| {
            let (path, _) = file.location.relative_to(root)?.rsplit_once("/bucket-")?;
            let folder = root.join(path).ok()?;
            let pairs = parse_partition_name(path).filter(|pairs| pairs.len() == keys)?;
            let mut partition = PartitionRecord::default();
            partition.values = pairs.into_iter().map(|(_, value)| value).collect();
            partition.storage = record.storage.clone();
            partition.storage.location = Some(folder.to_string());
            Some(partition)
        };
        let partitions = Vec::from_iter(files.iter().filter_map(partition));
        if partitions.is_empty() {
            return Ok(());
        }
        let metastore = self.context.metastore();
        persistently(|| metastore.add_partitions(record, &partitions)).await
    }
}
