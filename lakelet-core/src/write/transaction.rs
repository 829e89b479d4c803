//! A format's side of a write.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;

use super::{
    Attempt, Capabilities, ChangeSet, FileLayout, Insertion, LiveFile, Operation, Removal,
    RowChanges, Rule, StagedFiles, ThinnedFile, WrittenFile,
};
use crate::metastore::{SwapOutcome, TableLock};
use crate::{Error, Result};

/// One write to one table, which starts at the version that its statement reads.
///
/// A format that only appends needs `schema`, `layout` and `attempt`, and an alteration only
/// `has_own_changes` and `attempt`. [`Commit`](super::Commit) calls:
///
/// ```text
/// write, write_deletes, replaced_files, prepare, [refresh, replaced_files, attempt, has_landed]..., finish
/// ```
///
/// In CREATE TABLE AS the table's metastore is a stand-in, and the real one gets the records afterwards.
#[async_trait]
pub trait Transaction: Send + Sync {
    /// The columns that rows are given in. Values are checked against their types, their nullability
    /// and any [`TextLimit`](crate::types::TextLimit).
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    /// The columns that a PARTITION clause may name, by position.
    fn partition_columns(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Whether it has partitions, by those columns or by any that are hidden.
    fn is_partitioned(&self) -> bool {
        !self.partition_columns().is_empty()
    }

    /// The value of a column that an INSERT leaves out.
    fn default_of(&self, _column: usize) -> Result<ScalarValue> {
        Ok(ScalarValue::Null)
    }

    /// Its constraints, and its columns that fill themselves.
    fn rules(&self) -> Vec<Rule> {
        Vec::new()
    }

    /// Whether it must commit even if the [`ChangeSet`] is empty, as when it alters the table.
    fn has_own_changes(&self) -> bool {
        false
    }

    /// Whether two appends can conflict. The engine then runs the one that loses again.
    fn appends_conflict(&self) -> bool {
        false
    }

    /// The changes that the table takes.
    fn capabilities(&self) -> Capabilities {
        Capabilities::of([Operation::Append])
    }

    /// How it takes a statement that changes rows.
    fn row_changes(&self, _operation: Operation) -> Result<RowChanges> {
        Ok(RowChanges::by(Removal::RewriteFiles))
    }

    /// Where rows go, and in which encoding.
    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Err(Error::internal("it takes no rows"))
    }

    /// Writes the rows to files that are not yet part of the table.
    async fn write(&mut self, insertion: &Insertion) -> Result<Vec<WrittenFile>> {
        insertion.write_files(self.layout()?).await
    }

    /// Under [`Removal::DeletePositions`], writes the files that say which rows are deleted. The commit
    /// is attempted only while no other writer has deleted rows of the same data files.
    async fn write_deletes(&mut self, _files: &[ThinnedFile], _staged: &StagedFiles) -> Result<()> {
        Err(Error::internal("its format cannot delete positions"))
    }

    /// For an overwrite: the files that hold or delete the rows that it replaces, in the version that
    /// the transaction is at. They must be the same after each [`Self::refresh`], or the write fails.
    ///
    /// `None` if that version is gone, as in a format that keeps none.
    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        Ok((!change.mode.overwrites()).then(BTreeSet::new))
    }

    /// Runs once, before the first attempt. Returns the metastore's lock, if it takes one; core releases it.
    async fn prepare(&mut self, _change: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        Ok(None)
    }

    /// Moves to the latest version, and says how that differs from the one it started at.
    async fn refresh(&mut self) -> Result<Since> {
        Ok(Since::Committed)
    }

    /// Makes the change the version after the one it is at, unless another writer has got there first.
    ///
    /// An error means that nothing changed, and the files are deleted. So where a reply is lost, the
    /// answer must be [`SwapOutcome::Unknown`], or an error of the kind `UnknownOutcome`.
    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome>;

    /// Whether the table has the change after all. Asked after a conflict too, which may have been
    /// with the same request, sent twice on its way. [`Attempt::create_file`] settles that by itself.
    async fn has_landed(&self) -> Result<bool> {
        Ok(false)
    }

    /// Runs last, under the lock, whatever the outcome. Returns the statement's.
    async fn finish(&mut self, outcome: Result<()>, _staged: &StagedFiles) -> Result<()> {
        outcome
    }
}

/// What other writers have done to a table since a transaction began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Since {
    /// Nothing.
    Unchanged,
    /// They may have added or removed rows.
    Committed,
    /// Something that no write can follow. It completes "another writer ...", as "dropped the table" does.
    Altered(&'static str),
}
