//! The one writer that makes every format's files, and the one loop that commits them.
//!
//! A format's [`Transaction`] describes its folders and files as a [`FileLayout`], and core fills
//! them. The result is a [`ChangeSet`]. A [`Commit`] checks that against what other writers have done
//! meanwhile, and has the transaction attempt it until it lands. All files go through [`StagedFiles`],
//! which deletes them if the statement fails.
//!
//! For DELETE, UPDATE and MERGE, the engine finds the rows among the [`TargetRows`], and the format
//! commits the [`RowEdits`] that they come to.

#[cfg(feature = "avro")]
mod avro;
mod change_set;
mod checksums;
mod commit;
mod encoding;
mod files;
mod insertion;
mod int96;
mod mode;
#[cfg(feature = "orc")]
mod orc;
mod parquet;
mod read_set;
mod row_changes;
mod rules;
mod spelling;
mod staged_files;
mod target_rows;
mod transaction;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::ScalarValue;

pub use self::change_set::{Capabilities, ChangeSet, LiveFile, Operation};
pub use self::commit::{Attempt, Commit, Replacement, conflict};
pub use self::encoding::{BlockEncoder, Encoding};
pub use self::insertion::{Insertion, RowSource, WriteLimits};
pub use self::mode::{Replaced, WriteMode};
pub use self::parquet::ParquetOptions;
pub use self::read_set::ReadSet;
pub use self::row_changes::{
    ChangeType, Lineage, Removal, RowChanges, RowCounts, RowEdits, ThinnedFile, vector_frame,
};
pub use self::rules::{Identity, Rule};
pub use self::spelling::{spell, spell_partition_value};
pub use self::staged_files::{QUICK_WRITE, StagedFiles};
pub use self::target_rows::{Settlement, TargetRows};
pub use self::transaction::{Since, Transaction};
use crate::Result;
pub use crate::metastore::SwapOutcome;
use crate::scan::{ColumnBounds, FileType};
use crate::storage::Location;
pub use crate::storage::NewFile;

/// Which file each row goes to.
#[async_trait]
pub trait FileLayout: Send + Sync {
    /// The values that decide each row's partition. None if the table has no partitions.
    fn partition_values(&self, _rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    /// One for each of these partitions, which have not been asked about before.
    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>>;

    /// Whether files must stay hidden until [`StagedFiles::publish_held`], since readers list the folders.
    fn hides_files(&self) -> bool {
        false
    }
}

/// Where the files of one partition go, each as `data_<uuid>.<extension>`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Destination {
    /// It need not exist.
    pub folder: Location,
    /// How rows become bytes.
    pub encoding: Encoding,
}

impl Destination {
    /// A destination from its parts.
    pub fn new(folder: Location, encoding: Encoding) -> Self {
        Self { folder, encoding }
    }
}

/// A finished file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WrittenFile {
    /// Where it is.
    pub location: Location,
    /// Its length in bytes.
    pub size: u64,
    /// How many rows it holds, which is at least one.
    pub rows: u64,
    /// Its [`FileLayout::partition_values`].
    pub partition: Vec<ScalarValue>,
    /// For a Parquet file, what is known of each column that is not nested, by position in the table.
    /// Floats with a NaN have no least and greatest value, and long strings have shorter ones.
    pub bounds: Vec<(usize, ColumnBounds)>,
    /// Only an adopted file says that it is not Parquet.
    pub file_type: FileType,
}

impl WrittenFile {
    /// For a format that has a writer of its own.
    pub fn new(location: Location, size: u64, rows: u64, partition: Vec<ScalarValue>) -> Self {
        Self {
            location,
            size,
            rows,
            partition,
            bounds: Vec::new(),
            file_type: FileType::Parquet,
        }
    }
}
