//! A table's data files as OPTIMIZE sees them, and which of them are worth rewriting.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;

use crate::Result;
use crate::scan::DataFile;

/// What a table consists of.
#[derive(Default)]
#[non_exhaustive]
pub struct Inventory {
    /// Rows are never moved from one to another.
    pub partitions: Vec<Partition>,
    /// The columns that decide a row's partition, by position.
    pub partition_sources: Vec<usize>,
    /// The size that its own settings give a file, in bytes.
    pub target_size: Option<u64>,
    /// The order that its own settings give the rows of a file.
    pub order: Option<RowOrder>,
    /// Why its rows can have no other order, if so.
    pub fixed_order: Option<&'static str>,
    /// How many rows are deleted but still stored, as far as its metadata counts them.
    pub deleted_rows: u64,
    /// How many versions it keeps, if its format has any.
    pub versions: Option<usize>,
    /// Whether a VACUUM would expire some of those.
    pub has_old_versions: bool,
    /// Whether a compaction is worth committing for its metadata alone.
    pub is_untidy: bool,
}

/// Files whose rows may share a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Partition {
    /// Tells it from the others, in every version.
    pub id: String,
    /// As a scan plans them.
    pub files: Vec<StoredFile>,
    /// Whether a rewrite must take all of its files.
    pub is_indivisible: bool,
    /// Whether it must stay as it is, since a rewrite would change its rows.
    pub is_held: bool,
    /// Whether it is of an earlier partitioning, so that its rows go to other partitions.
    pub is_outdated: bool,
}

/// One entry of a scan's file list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredFile {
    /// How it is read.
    pub file: DataFile,
    /// The name and the size of each file that it is merged from; for most, only its own.
    pub parts: Vec<(String, u64)>,
    /// Whether reading it takes deletes or a merge, which a rewrite would settle.
    pub is_unfinished: bool,
}

impl From<DataFile> for StoredFile {
    fn from(file: DataFile) -> Self {
        Self {
            parts: vec![(file.location.file_name().to_owned(), file.size)],
            is_unfinished: file.deletes.is_some(),
            file,
        }
    }
}

impl StoredFile {
    /// How many of its parts are too small for a table whose files should have this size.
    pub fn small_parts(&self, target_size: u64) -> usize {
        self.parts
            .iter()
            .filter(|(_, size)| *size < target_size / 2)
            .count()
    }
}

impl Partition {
    /// One whose files can be rewritten apart.
    pub fn new(id: impl Into<String>, files: Vec<StoredFile>) -> Self {
        Self {
            id: id.into(),
            files,
            ..Self::default()
        }
    }

    /// The files to rewrite; none if that would gain nothing. A file with the `label` in its name came
    /// of the same rewrite, which is how a second run finds nothing to do.
    pub fn worth_rewriting(
        &self,
        target_size: u64,
        label: &str,
        is_to_be_sorted: bool,
    ) -> Vec<&StoredFile> {
        let is_poor = |file: &&StoredFile| file.is_unfinished || file.small_parts(target_size) > 0;
        let poor = Vec::from_iter(self.files.iter().filter(is_poor));
        let all = Vec::from_iter(&self.files);
        let is_fresh =
            |file: &&StoredFile| file.parts.iter().any(|(name, _)| !name.contains(label));
        let gains = if is_to_be_sorted {
            all.iter().any(is_fresh)
        } else {
            poor.len() > 1 && poor.iter().any(is_fresh)
        };
        if self.is_held || (!gains && poor.iter().all(|file| !file.is_unfinished)) {
            return Vec::new();
        }
        if is_to_be_sorted || self.is_indivisible {
            all
        } else {
            poor
        }
    }
}

/// An order for the rows of a partition.
#[derive(Clone)]
pub enum RowOrder {
    /// By the first key, then by the second, and so on.
    Sorted(Vec<SortKey>),
    /// Along a Z-order curve over these columns, so that rows which are near in all of them stay near.
    Interleaved(Vec<usize>),
}

/// Works a key out from the values of a column.
pub type KeyValues = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// One key of a sort.
#[derive(Clone)]
pub struct SortKey {
    /// By position in the table.
    pub column: usize,
    /// Unless the key is the column itself: its type, and how to get it.
    pub derived: Option<(DataType, KeyValues)>,
    /// Its direction, and where NULL goes.
    pub options: SortOptions,
}
