//! For a table whose new files stay hidden at level 0: finds the files that they must be merged with,
//! to go to the highest level at once.

use datafusion::common::ScalarValue;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use paimon::spec::{BinaryRow, DataFileMeta, TableSchema};
use paimon::{CommitMessage, DataSplit, DeletionFile};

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
        let mut others = Vec::new();
        for split in splits
            .iter()
            .filter(|split| split.bucket() == message.bucket)
        {
            if values::of_row(split.partition(), &keys)? == own_values {
                for (index, file) in split.data_files().iter().enumerate() {
                    let vector = split.deletion_file_for_data_file_index(index).cloned();
                    others.push((Keys::of(file, table)?, file.clone(), vector));
                }
            }
        }
        let level = others
            .iter()
            .map(|(_, file, _)| file.level)
            .fold(highest_level(table), i32::max);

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
        let mut split = DataSplit::builder()
            .with_snapshot(splits.first().map_or(1, DataSplit::snapshot_id))
            .with_partition(partition)
            .with_bucket(message.bucket)
            .with_bucket_path(folder.to_string())
            .with_total_buckets(table.core_options().bucket())
            .with_data_files(files)
            .with_raw_convertible(false);
        if vectors.iter().any(Option::is_some) {
            split = split.with_data_deletion_files(vectors);
        }
        let split = split.build().map_err(from_library)?;
        Ok(Self { split, old, level })
    }

    /// Whether its one file holds finished rows already.
    pub(super) fn is_merged(&self) -> bool {
        matches!(self.split.data_files(), [only] if only.delete_row_count == Some(0))
    }

    pub(super) fn raise(&self, files: &mut [DataFileMeta]) {
        for file in files {
            file.level = self.level;
            file.file_source = Some(COMPACTED);
        }
    }
}

fn highest_level(table: &TableSchema) -> i32 {
    let number = |key: &str| table.options().get(key)?.parse::<i32>().ok();
    let usual = || number("num-sorted-run.compaction-trigger").unwrap_or(USUAL_COMPACTION_TRIGGER);
    number("num-levels")
        .map_or_else(usual, |levels| levels - 1)
        .max(1)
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
