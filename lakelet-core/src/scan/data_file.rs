//! One entry of a format's file list.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;

use super::{ColumnMapping, Deleted, Deletes, FileReader};
use crate::Result;
use crate::storage::Location;

/// A file, and all that is needed to turn it into rows of its table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataFile {
    /// Where it is.
    pub location: Location,
    /// Its length in bytes.
    pub size: u64,
    /// When it was written. Needed where a file may be replaced under the same name, since footers
    /// are cached by name, size and this time.
    pub modified: Option<DateTime<Utc>>,
    /// Its ETag, if it comes from a listing. A read fails if the file has another by then.
    pub e_tag: Option<String>,
    /// What decodes it.
    pub reader: Arc<dyn FileReader>,
    /// Where the table's columns are in it.
    pub mapping: Arc<ColumnMapping>,
    /// Columns with one value in the whole file, by position in the table. They are never read.
    pub constants: Vec<(usize, ScalarValue)>,
    /// Exactly how many rows it stores, deleted ones included.
    pub rows: Option<u64>,
    /// What is known of its columns, by position in the table.
    pub bounds: Vec<(usize, ColumnBounds)>,
    /// Its deleted rows, loaded when it is read.
    pub deletes: Option<Arc<dyn Deletes>>,
    /// Whether to convert its dates and timestamps where it bears the marks of a Hive or Spark that
    /// used the Julian calendar or a local zone. Leave it off where the format says how they are
    /// stored: the Java library marks even Iceberg's ORC files as Julian.
    pub heeds_writer_marks: bool,
    /// Where marks are heeded, and the table's timestamps have no zone: the zone in which to read an
    /// instant whose file names none. Without it, timestamps stay instants.
    pub wall_clock_zone: Option<Arc<str>>,
    /// In a table that tracks rows: a row that stores no id has this one, plus its position.
    pub first_row_id: Option<i64>,
    /// In such a table: when the rows that store no version were last changed.
    pub row_version: Option<i64>,
    /// The column of its rows' addresses, and the first of those.
    pub(super) address: Option<(usize, i64)>,
    /// Of a Parquet file, the positions of the only rows to read, ascending.
    pub(super) only_rows: Option<Arc<[u64]>>,
    /// Whether to read the last row groups of a Parquet file first.
    pub(super) backwards: bool,
}

impl DataFile {
    /// A file of which nothing more is known.
    pub fn new(
        location: Location,
        size: u64,
        reader: Arc<dyn FileReader>,
        mapping: Arc<ColumnMapping>,
    ) -> Self {
        Self {
            location,
            size,
            modified: None,
            e_tag: None,
            reader,
            mapping,
            constants: Vec::new(),
            rows: None,
            bounds: Vec::new(),
            deletes: None,
            heeds_writer_marks: false,
            wall_clock_zone: None,
            first_row_id: None,
            row_version: None,
            address: None,
            only_rows: None,
            backwards: false,
        }
    }

    /// Tells this file from another of the same name, for [`Storage::cached`](crate::storage::Storage::cached).
    pub fn identity(&self) -> String {
        format!("{} {:?} {:?}", self.size, self.modified, self.e_tag)
    }

    pub(crate) fn constant(&self, column: usize) -> Option<&ScalarValue> {
        let (_, value) = self.constants.iter().find(|(index, _)| *index == column)?;
        Some(value)
    }

    pub(crate) async fn deleted(&self) -> Result<Deleted> {
        match &self.deletes {
            Some(deletes) => deletes.load().await,
            None => Ok(Deleted::default()),
        }
    }

    /// What the file list says of a column, constants included.
    pub(super) fn bounds_of(&self, column: usize) -> ColumnBounds {
        match self.constant(column) {
            Some(value) if value.is_null() => ColumnBounds::new(None, None, self.rows),
            Some(value) => ColumnBounds::new(Some(value.clone()), Some(value.clone()), Some(0)),
            None => {
                let known = self.bounds.iter().find(|(index, _)| *index == column);
                known.map(|(_, bounds)| bounds.clone()).unwrap_or_default()
            }
        }
    }
}

/// Limits on the stored values of a column in a file.
///
/// Files are skipped by them, so they must be true bounds, though they need not be tight: leave out
/// a maximum that was cut short. Those of floats are ignored, since writers leave NaN out.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ColumnBounds {
    /// No value is less. It is cast to the column's type.
    pub min: Option<ScalarValue>,
    /// No value is greater. It is cast to the column's type.
    pub max: Option<ScalarValue>,
    /// Exactly how many stored values are NULL, deleted ones included.
    pub nulls: Option<u64>,
}

impl ColumnBounds {
    /// Bounds from whatever is known.
    pub fn new(min: Option<ScalarValue>, max: Option<ScalarValue>, nulls: Option<u64>) -> Self {
        Self { min, max, nulls }
    }
}
