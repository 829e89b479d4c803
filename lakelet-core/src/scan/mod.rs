//! The one scan that reads every format's files.
//!
//! A format only plans: its [`FilePlanner`] turns filters into a list of [`DataFile`]s. The
//! [`SharedScan`] skips those that cannot match, splits the rest over all cores, reads each with its
//! [`FileReader`], matches its columns to the table's, and takes deleted rows out.

pub(crate) mod addresses;
#[cfg(feature = "avro")]
pub(crate) mod avro;
mod conversion;
mod counted;
pub(crate) mod cover;
mod data_file;
mod deletes;
mod file_bytes;
mod file_rows;
mod key_set;
mod late;
mod legacy_time;
mod like;
mod mapping;
#[cfg(feature = "orc")]
mod orc;
mod parquet;
pub mod parts;
mod paths;
mod provider;
mod pruning;
mod read_ahead;
mod reader;
mod selection;
mod skips;
mod source;
mod splits;
mod statistics;
pub(crate) mod stored_types;
mod value_filter;

use std::collections::HashMap;
use std::fmt::{Debug, Display};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::logical_expr::Expr;

pub use self::data_file::{ColumnBounds, DataFile};
pub(crate) use self::deletes::CONCURRENT_LOADS;
pub use self::deletes::{Deleted, DeletedKeys, Deletes};
pub use self::file_rows::read_file;
pub(crate) use self::file_rows::rows as rows_of_file;
pub use self::key_set::{InKeys, KeySet, KeySlot};
pub use self::late::{AddressedScan, best_files_first};
pub(crate) use self::legacy_time::HiveTime;
pub use self::like::range_of_like;
pub use self::mapping::{ColumnMapping, ColumnSource, MatchBy};
pub(crate) use self::parquet::StoredPage;
pub use self::paths::PATH_COLUMN;
pub use self::provider::SharedScan;
#[cfg(not(all(feature = "avro", feature = "orc")))]
pub(crate) use self::reader::left_out;
pub use self::reader::{BatchStream, FileReader, FileType, OpenFile, ReadRequest, ReaderRecipe};
pub(crate) use self::selection::ScanLog;
pub use self::skips::Skipped;
pub use self::source::with_conditions;
pub use self::value_filter::ValueFilter;
pub(crate) use self::value_filter::is_repeatable;
use crate::Result;

/// Lists the files of one version of a table.
#[async_trait]
pub trait FilePlanner: Debug + Send + Sync {
    /// All of the table's columns, with the types that users see. Field metadata is ignored, except
    /// that of an [`unreadable_column`], a [`padded_column`] or a [`cut_column`].
    fn schema(&self) -> SchemaRef;

    /// The columns that are among the [`DataFile::constants`] of every file, by position. Filters on
    /// them alone are settled for whole files.
    fn partition_columns(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The files that may hold matching rows. Returning more is never wrong.
    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>>;
}

/// What a query wants of a table.
#[derive(Debug)]
#[non_exhaustive]
pub struct ScanRequest<'a> {
    /// Conditions that every wanted row meets; none if pruning is off. In them, string columns and
    /// literals are `Utf8View`.
    pub filters: &'a [Expr],
    /// The columns that the query reads or filters on, by position. Only their bounds are of use.
    pub columns: &'a [usize],
    /// The filters on the [`FilePlanner::partition_columns`] alone, ready to evaluate.
    pub partition_filter: &'a ValueFilter,
    /// Where to count what is left out, as far as that is known without reading more.
    pub skipped: &'a Skipped,
}

/// Every file that a planner has, with the bounds of these columns.
pub async fn all_files(planner: &dyn FilePlanner, columns: &[usize]) -> Result<Vec<DataFile>> {
    let request = ScanRequest {
        filters: &[],
        columns,
        partition_filter: &ValueFilter::none(
            planner.schema().project(&planner.partition_columns())?,
        ),
        skipped: &Skipped::default(),
    };
    planner.plan(&request).await
}

const UNREADABLE: &str = "lakelet.unreadable";
/// The key in the metadata of a [`padded_column`].
pub const PADDED: &str = "lakelet.padded";
/// The key in the metadata of a [`cut_column`].
pub const CUT: &str = "lakelet.cut";

/// A CHAR(n) column, whose trailing spaces do not count when it is compared. It is read and written
/// with spaces up to its [`TextLimit`](crate::types::TextLimit).
pub fn padded_column(mut column: Field) -> Field {
    column.metadata_mut().insert(PADDED.into(), String::new());
    column
}

/// A column whose values are read only as far as its [`TextLimit`](crate::types::TextLimit).
pub fn cut_column(mut column: Field) -> Field {
    column.metadata_mut().insert(CUT.into(), String::new());
    column
}

/// A column that is listed, but fails the queries that use it, with this reason.
pub fn unreadable_column(name: &str, reason: impl Display) -> Field {
    Field::new(name, DataType::Null, true)
        .with_metadata(HashMap::from([(UNREADABLE.into(), reason.to_string())]))
}
