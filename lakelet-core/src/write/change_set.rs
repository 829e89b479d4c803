//! What one statement does to one table, as a value.

use datafusion::common::ScalarValue;
use std::collections::BTreeSet;
use std::fmt;

use super::{ReadSet, Replaced, RowEdits, WriteMode, WrittenFile};
use crate::{Error, Result};

/// All that a commit needs to know of its statement.
#[derive(Debug)]
#[non_exhaustive]
pub struct ChangeSet {
    /// Which rows it replaces.
    pub mode: WriteMode,
    /// The new data files.
    pub added: Vec<WrittenFile>,
    /// The files that hold or delete the replaced rows.
    pub removed: BTreeSet<LiveFile>,
    /// What a DELETE, UPDATE or MERGE does to the files that the table has.
    pub edits: RowEdits,
    /// What its query read of the same table.
    pub read: ReadSet,
}

impl ChangeSet {
    /// One that only adds these files.
    pub fn adding(added: Vec<WrittenFile>) -> Self {
        Self {
            mode: WriteMode::Append,
            added,
            removed: BTreeSet::new(),
            edits: RowEdits::default(),
            read: ReadSet::default(),
        }
    }

    /// The partitions that it replaces, if any, in a table that is partitioned by these columns.
    pub fn replaced(&self, partition_columns: &[usize]) -> Option<Replaced> {
        let written = self.added.iter().map(|file| &file.partition);
        self.mode.replaced(partition_columns, written)
    }

    /// The partitions that its [`RowEdits::dropped`] are in, if there are any.
    pub fn emptied(&self, partition_columns: &[usize]) -> Option<Replaced> {
        let partitions = Vec::from_iter(self.edits.dropped.iter().map(|file| {
            let value =
                |column: &usize| file.constant(*column).cloned().unwrap_or(ScalarValue::Null);
            Vec::from_iter(partition_columns.iter().map(value))
        }));
        partitions.first()?;
        WriteMode::OverwriteWritten.replaced(partition_columns, &partitions)
    }

    pub(super) fn is_empty(&self) -> bool {
        let RowEdits {
            dropped, thinned, ..
        } = &self.edits;
        let has_files = !self.added.is_empty() || !self.removed.is_empty() || !dropped.is_empty();
        // A compaction without files is one of the metadata.
        !has_files && thinned.is_empty() && !self.mode.compacts()
    }

    /// Whether it only adds rows that owe nothing to the table's, and so can follow any other write.
    pub fn is_blind_append(&self) -> bool {
        self.mode == WriteMode::Append && self.read.is_empty()
    }
}

/// A file of one version of a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LiveFile {
    /// Tells it from every other file, and from itself with other rows deleted.
    pub id: String,
    /// Tells its partition from the others. `None` for a file that only deletes rows.
    pub partition: Option<String>,
}

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// INSERT INTO, and the rows of CREATE TABLE AS.
    Append,
    /// INSERT OVERWRITE.
    Overwrite,
    /// TRUNCATE, and a DELETE that names whole partitions.
    Truncate,
    /// Any other DELETE, and that clause of a MERGE.
    Delete,
    /// UPDATE, and that clause of a MERGE.
    Update,
    /// MERGE.
    Merge,
    /// OPTIMIZE, which moves rows to other files and changes none.
    Optimize,
}

impl Operation {
    /// Every one.
    pub const ALL: [Self; 7] = [
        Self::Append,
        Self::Overwrite,
        Self::Truncate,
        Self::Delete,
        Self::Update,
        Self::Merge,
        Self::Optimize,
    ];
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Append => "INSERT INTO",
            Self::Overwrite => "INSERT OVERWRITE",
            Self::Truncate => "TRUNCATE",
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
            Self::Merge => "MERGE",
            Self::Optimize => "OPTIMIZE",
        })
    }
}

/// The changes that a table takes, and why it does not take the others.
#[derive(Clone, Debug)]
pub struct Capabilities {
    of_format: Vec<Operation>,
    withheld: Vec<(Operation, String)>,
}

impl Capabilities {
    /// Those of the table's format.
    pub fn of(operations: impl Into<Vec<Operation>>) -> Self {
        Self {
            of_format: operations.into(),
            withheld: Vec::new(),
        }
    }

    /// Takes one away from this table. The reason is the error that the user sees.
    pub fn withhold(&mut self, operation: Operation, reason: impl Into<String>) {
        self.withheld.push((operation, reason.into()));
    }

    /// Fails, with the reason, unless the table takes it.
    pub fn require(&self, operation: Operation) -> Result<()> {
        if !self.of_format.contains(&operation) {
            return Err(Error::unsupported(format!("its format has no {operation}")));
        }
        let mut withheld = self.withheld.iter();
        match withheld.find(|(withheld, _)| *withheld == operation) {
            Some((_, reason)) => Err(Error::unsupported(reason)),
            None => Ok(()),
        }
    }
}
