//! How a table takes DELETE, UPDATE and MERGE, and what those leave to commit.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use roaring::RoaringTreemap;

use super::{FileLayout, WrittenFile};
use crate::Result;
use crate::arrays::with_column;
use crate::scan::{ColumnSource, DataFile};

/// What a table needs of a statement that changes its rows.
#[derive(Clone)]
#[non_exhaustive]
pub struct RowChanges {
    /// How a row is taken out.
    pub removal: Removal,
    /// If a row keeps an id when it is changed or moved.
    pub lineage: Option<Lineage>,
    /// Where to record the changed rows, which then have a [`ChangeType`].
    pub feed: Option<Arc<dyn FileLayout>>,
}

impl RowChanges {
    /// With no lineage and no feed.
    pub fn by(removal: Removal) -> Self {
        Self {
            removal,
            lineage: None,
            feed: None,
        }
    }
}

/// How a row is taken out of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal {
    /// Its file is dropped, and that file's other rows are written anew.
    RewriteFiles,
    /// Its file is [`RowEdits::thinned`]. One whose row count is not known is rewritten.
    DeletePositions,
    /// The writer is given each changed row with a [`ChangeType`], and deletions before insertions.
    /// A batch of rows before an update is directly followed by the same rows after it.
    ByKey,
    /// Only with all of its partition, whose rows are not counted.
    WholePartitions,
}

/// The two `Int64` columns that track a row: its id, and the version in which it last changed.
#[derive(Clone)]
pub struct Lineage {
    /// Where files store them. A NULL stands for [`DataFile::first_row_id`] or [`DataFile::row_version`].
    pub sources: [ColumnSource; 2],
    /// For rows that have them after the table's columns.
    pub layout: Arc<dyn FileLayout>,
}

/// What has happened to the rows of a batch. It is their last column, as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    /// They are new.
    Insert,
    /// They are as they were before an update.
    UpdatePreimage,
    /// They are as an update leaves them.
    UpdatePostimage,
    /// They are gone.
    Delete,
}

impl ChangeType {
    /// The name of the column.
    pub const COLUMN: &str = "_change_type";

    /// As the column spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::UpdatePreimage => "update_preimage",
            Self::UpdatePostimage => "update_postimage",
            Self::Delete => "delete",
        }
    }

    /// The rows, with the column added.
    pub fn mark(self, rows: &RecordBatch) -> Result<RecordBatch> {
        let names = StringArray::new_repeated(self.name(), rows.num_rows());
        with_column(rows, Self::COLUMN, Arc::new(names))
    }

    /// Takes the column off rows that were marked together. `None` if there are none.
    pub fn take(rows: &mut RecordBatch) -> Option<Self> {
        let names = rows.remove_column(rows.num_columns() - 1);
        let name = names.as_string_opt::<i32>()?.iter().next()??;
        let all = [
            Self::Insert,
            Self::UpdatePreimage,
            Self::UpdatePostimage,
            Self::Delete,
        ];
        all.into_iter().find(|known| known.name() == name)
    }
}

/// What a statement does to the rows that its table has. The files are as the format planned them.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RowEdits {
    /// The files that leave the table.
    pub dropped: Vec<Arc<DataFile>>,
    /// The files that stay, with fewer rows.
    pub thinned: Vec<ThinnedFile>,
    /// The files of the [`RowChanges::feed`]. None if the statement only adds rows or only drops files.
    pub feed: Vec<WrittenFile>,
    /// How many rows it changes.
    pub counts: RowCounts,
}

/// A file that loses some of its rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThinnedFile {
    /// Its row count is known.
    pub file: Arc<DataFile>,
    /// All of its deleted positions, with those that were deleted before.
    pub deleted: Arc<RoaringTreemap>,
}

/// How many rows a statement changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    /// New rows.
    pub inserted: u64,
    /// Rows that were given values, even the same ones.
    pub updated: u64,
    /// Rows that are gone.
    pub deleted: u64,
}

/// A deletion vector as Iceberg and Delta Lake store it: a length, a marked bitmap, and a checksum.
pub fn vector_frame(positions: &RoaringTreemap) -> Result<Vec<u8>> {
    const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
    let mut body = MAGIC.to_vec();
    positions.serialize_into(&mut body)?;
    let length = (body.len() as u32).to_be_bytes();
    Ok([&length[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat())
}
