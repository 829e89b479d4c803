//! The files of a bucket that are merged into its highest level: all of them under OPTIMIZE, and those that new
//! files reach in a table that hides level 0.

use datafusion::scalar::ScalarValue;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use paimon::spec::{BinaryRow, DataFileMeta, TableSchema};
use paimon::{CommitMessage, DataSplit, DataSplitBuilder, DeletionFile};

use crate::error::from_library;
use crate::values;

const USUAL_COMPACTION_TRIGGER: i32 = 5;
/// A file's source, as a manifest states it.
const COMPACTED: i32 = 1;

/// One bucket's new files, and those of its old files whose keys they reach.
pub(super) struct Section {
    pub(super) split: DataSplit,
    pub(super) old: Vec<DataFileMeta>,
    level: i32,
}

impl Section {
    /// `splits` are all of the table's, and `folder` is the bucket's.
    pub(super) fn of(
        message: &CommitMessage,
        folder: &Location,
        splits: &[DataSplit],
        table: &TableSchema,
    ) -> Result<Self> {
        let partition = match table.partition_keys() {
            [] => BinaryRow::new(0),
            _ => BinaryRow::from_serialized_bytes(&message.partition).map_err(from_library)?,
        };
        let keys = table.partition_fields();
        let own_values = values::of_row(&partition, &keys)?;
        let mut bucket = Vec::new();
        for split in splits
            .iter()
            .filter(|split| split.bucket() == message.bucket)
        {
            if values::of_row(split.partition(), &keys)? == own_values {
                bucket.push(split);
            }
        }
        let mut others = Vec::new();
        for (file, vector) in files_of(&bucket) {
            others.push((Keys::of(file, table)?, file.clone(), vector.cloned()));
        }
        let level = highest_level(&bucket, table);
        let ranges = message
            .new_files
            .iter()
            .map(|file| Keys::of(file, table))
            .collect::<Result<Vec<_>>>()?;
        let mut reach = ranges
            .into_iter()
            .reduce(Keys::with)
            .ok_or_else(|| Error::internal("a bucket has no new file"))?;
        let mut old = Vec::new();
        let mut vectors = Vec::<Option<DeletionFile>>::new();
        loop {
            let reached = Vec::from_iter(others.extract_if(.., |(keys, ..)| keys.overlap(&reach)));
            if reached.is_empty() {
                break;
            }
            for (keys, file, vector) in reached {
                reach = reach.with(keys);
                old.push(file);
                vectors.push(vector);
            }
        }
        let files = [&old[..], &message.new_files].concat();
        vectors.resize(files.len(), None);
        let split = DataSplit::builder()
            .with_snapshot(splits.first().map_or(1, DataSplit::snapshot_id))
            .with_partition(partition)
            .with_bucket(message.bucket)
            .with_bucket_path(folder.to_string())
            .with_total_buckets(table.core_options().bucket());
        Ok(Self {
            split: to_merge(split, files, vectors)?,
            old,
            level,
        })
    }

    /// All the files of one bucket, which has some.
    pub(super) fn whole(bucket: &[&DataSplit], table: &TableSchema) -> Result<Self> {
        let (old, vectors): (Vec<_>, _) = files_of(bucket)
            .map(|(file, vector)| (file.clone(), vector.cloned()))
            .unzip();
        let first = bucket[0];
        let split = DataSplit::builder()
            .with_snapshot(first.snapshot_id())
            .with_partition(first.partition().clone())
            .with_bucket(first.bucket())
            .with_bucket_path(first.bucket_path().to_owned())
            .with_total_buckets(first.total_buckets());
        Ok(Self {
            split: to_merge(split, old.clone(), vectors)?,
            old,
            level: highest_level(bucket, table),
        })
    }

    /// Whether its one file holds finished rows already.
    pub(super) fn is_merged(&self) -> bool {
        matches!(self.split.data_files(), [only] if only.delete_row_count == Some(0))
    }

    /// Readers take the files of one level to follow each other.
    pub(super) fn raise(&self, files: &mut [DataFileMeta], table: &TableSchema) -> Result<()> {
        let keys = files
            .iter()
            .map(|file| Keys::of(file, table))
            .collect::<Result<Vec<_>>>()?;
        if keys.windows(2).any(|pair| pair[0].1 >= pair[1].0) {
            return Err(Error::internal(
                "the merged rows were not in the order of their keys",
            ));
        }
        for file in files {
            file.level = self.level;
            file.file_source = Some(COMPACTED);
        }
        Ok(())
    }
}

/// Each with its deletion vector.
pub(super) fn files_of<'a>(
    splits: &'a [&DataSplit],
) -> impl Iterator<Item = (&'a DataFileMeta, Option<&'a DeletionFile>)> {
    splits.iter().flat_map(|split| {
        split
            .data_files()
            .iter()
            .enumerate()
            .map(|(index, file)| (file, split.deletion_file_for_data_file_index(index)))
    })
}

fn to_merge(
    mut split: DataSplitBuilder,
    files: Vec<DataFileMeta>,
    vectors: Vec<Option<DeletionFile>>,
) -> Result<DataSplit> {
    if vectors.iter().any(Option::is_some) {
        split = split.with_data_deletion_files(vectors);
    }
    split
        .with_data_files(files)
        .with_raw_convertible(false)
        .build()
        .map_err(from_library)
}

fn highest_level(bucket: &[&DataSplit], table: &TableSchema) -> i32 {
    let number = |key: &str| table.options().get(key)?.parse::<i32>().ok();
    let usual = || number("num-sorted-run.compaction-trigger").unwrap_or(USUAL_COMPACTION_TRIGGER);
    let highest = number("num-levels")
        .map_or_else(usual, |levels| levels - 1)
        .max(1);
    files_of(bucket)
        .map(|(file, _)| file.level)
        .fold(highest, i32::max)
}

/// The least and the greatest key of some files.
struct Keys(Vec<ScalarValue>, Vec<ScalarValue>);

impl Keys {
    fn of(file: &DataFileMeta, table: &TableSchema) -> Result<Self> {
        let named = |name: String| {
            table
                .fields()
                .iter()
                .find(|field| field.name() == name)
                .cloned()
        };
        let fields = Vec::from_iter(table.trimmed_primary_keys().into_iter().filter_map(named));
        let key = |bytes: &[u8]| {
            values::of_row(
                &BinaryRow::from_serialized_bytes(bytes).map_err(from_library)?,
                &fields,
            )
        };
        Ok(Self(key(&file.min_key)?, key(&file.max_key)?))
    }

    fn overlap(&self, other: &Self) -> bool {
        let is_before = |one: &Self, other: &Self| one.1 < other.0;
        !is_before(self, other) && !is_before(other, self)
    }

    fn with(self, other: Self) -> Self {
        Self(
            if other.0 < self.0 { other.0 } else { self.0 },
            if other.1 > self.1 { other.1 } else { self.1 },
        )
    }
}
