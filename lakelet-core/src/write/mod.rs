//! The one writer that makes every format's files.
//!
//! A format's [`TableWriter`] is given an [`Insertion`]. It describes its folders and files as a
//! [`FileLayout`], has [`Insertion::write_files`] fill them, and returns the [`Commit`] that adds them
//! to the table. All files go through a [`Draft`], which deletes them if the statement fails.

mod assignment;
#[cfg(feature = "avro")]
mod avro;
mod checksums;
mod commit;
mod draft;
mod encoding;
mod files;
mod fit;
mod insertion;
mod int96;
mod mode;
mod parquet;
mod spelling;
mod spill;
mod transaction;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;

pub(crate) use self::assignment::Assignment;
pub use self::commit::{CommitLock, Retries, overtaken, persistently};
pub use self::draft::{Draft, Mark};
pub use self::encoding::{BlockEncoder, Encoding};
pub(crate) use self::fit::Fit;
pub use self::insertion::Insertion;
pub use self::mode::{Replaced, WriteMode};
pub use self::parquet::ParquetOptions;
pub use self::spelling::{spell, spell_partition_value};
pub(crate) use self::transaction::transact;
use crate::Result;
use crate::scan::ColumnBounds;
use crate::storage::Location;
pub use crate::storage::NewFile;

/// The work that makes a write visible. It runs to its end even if the statement is cancelled.
///
/// Before any request that may commit, it must call [`Draft::keep`], or go through
/// [`Draft::commit_file`].
pub type Commit = BoxFuture<'static, Result<()>>;

/// One write to one table.
#[async_trait]
pub trait TableWriter: Send + Sync {
    /// The columns that rows are given in. Values are checked against their types, their nullability
    /// and any [`TextLimit`](crate::types::TextLimit).
    fn schema(&self) -> SchemaRef;

    /// The columns that a PARTITION clause may name, by position.
    fn partition_columns(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The value of a column that an INSERT leaves out.
    fn default_of(&self, _column: usize) -> Result<ScalarValue> {
        Ok(ScalarValue::Null)
    }

    /// Writes the rows to files that are not yet part of the table. In CREATE TABLE AS, the table's
    /// metastore is a stand-in, and the real one gets the records after the commit.
    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit>;
}

/// Which file each row goes to.
#[async_trait]
pub trait FileLayout: Send + Sync {
    /// The values that decide each row's partition. None if the table has no partitions.
    fn partition_values(&self, _rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    /// One for each of these partitions, which have not been asked about before.
    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>>;

    /// Whether files must stay hidden until [`Draft::publish_held`], since readers list the folders.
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
}
