//! The commit loop: catch up, check for conflicts, attempt, and try again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{ChangeSet, Insertion, RowEdits, Since, StagedFiles, Transaction, WriteMode};
use crate::metastore::{SwapOutcome, TableLock};
use crate::retry::Retries;
use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// After a lost reply: how long to wait before each look for the commit, which may be on its way.
const STATUS_CHECKS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(500),
    Duration::from_secs(2),
];

/// A write whose files are ready, and not yet part of its table.
pub struct Commit {
    transaction: Box<dyn Transaction>,
    change: ChangeSet,
    /// False until an overwrite has seen the files that it replaces.
    knows_removed: bool,
    staged: StagedFiles,
}

/// What an overwrite, or a DELETE of a table's whole partitions, took out of it.
#[derive(Clone, Copy, Debug)]
pub struct Replacement {
    /// How many data files.
    pub files: usize,
    /// How many partitions had any, if the table has partitions.
    pub partitions: Option<usize>,
}

impl Commit {
    /// Runs the query, and writes its files. This may be cancelled.
    pub async fn stage(transaction: Box<dyn Transaction>, insertion: Insertion) -> Result<Self> {
        Self::stage_changes(transaction, insertion, async { Ok(RowEdits::default()) }).await
    }

    /// For a transaction that [`has_own_changes`](Transaction::has_own_changes), and writes no rows.
    pub fn of_alteration(transaction: Box<dyn Transaction>, staged: StagedFiles) -> Self {
        let change = ChangeSet::adding(Vec::new());
        Self {
            transaction,
            change,
            knows_removed: true,
            staged,
        }
    }

    /// As [`Self::stage`]. The edits are asked for once all the rows are written.
    pub async fn stage_changes(
        mut transaction: Box<dyn Transaction>,
        insertion: Insertion,
        edits: impl Future<Output = Result<RowEdits>>,
    ) -> Result<Self> {
        let operation = insertion.mode.operation();
        transaction.capabilities().require(operation)?;
        let mut added = match &insertion.layout {
            Some(layout) => insertion.write_files(Arc::clone(layout)).await?,
            None => transaction.write(&insertion).await?,
        };
        let columns = transaction.schema().fields().len();
        for file in &mut added {
            file.bounds.retain(|(column, _)| *column < columns);
        }
        let mut change = ChangeSet {
            added,
            edits: edits.await?,
            removed: Default::default(),
            mode: insertion.mode,
            read: insertion.read,
        };
        if !change.edits.thinned.is_empty() {
            transaction
                .write_deletes(&change.edits.thinned, &insertion.staged)
                .await?;
        }
        let mut knows_removed = true;
        if change.mode != WriteMode::Append {
            match transaction.replaced_files(&change).await? {
                Some(files) => change.removed = files,
                None => knows_removed = false,
            }
        }
        Ok(Self {
            transaction,
            change,
            knows_removed,
            staged: insertion.staged,
        })
    }

    /// What it is to commit.
    pub fn change(&self) -> &ChangeSet {
        &self.change
    }

    /// Makes the write visible. This must run to its end.
    pub async fn run(mut self) -> Result<Option<Replacement>> {
        let changes_nothing =
            self.change.is_empty() && self.knows_removed && !self.transaction.has_own_changes();
        if !changes_nothing {
            let lock = self.transaction.prepare(&self.change).await?;
            let outcome = self.attempt_until_settled(lock.as_deref()).await;
            let outcome = self.transaction.finish(outcome, &self.staged).await;
            if let Some(lock) = lock {
                // A failure does not undo the commit, and the lock expires by itself.
                let _ = lock.release().await;
            }
            outcome?;
        }
        Ok((self.change.mode != WriteMode::Append).then(|| self.replacement()))
    }

    async fn attempt_until_settled(&mut self, lock: Option<&dyn TableLock>) -> Result<()> {
        let data_files = self.staged.mark();
        let mut retries = Retries::default();
        loop {
            self.refresh_and_validate().await?;
            self.staged.require_present().await?;
            self.staged.keep();
            let attempt = Attempt {
                change: &self.change,
                staged: &self.staged,
                lock,
            };
            match self.transaction.attempt(&attempt).await {
                Ok(SwapOutcome::Applied) => return Ok(()),
                Ok(SwapOutcome::Unknown(cause)) => return self.check_commit_status(cause).await,
                Ok(SwapOutcome::Conflict) => {}
                Err(error) => {
                    if error.kind() != ErrorKind::UnknownOutcome {
                        self.staged.reopen();
                    }
                    return Err(error);
                }
            }
            let has_landed = self.transaction.has_landed().await;
            if has_landed.map_err(|error| Error::unknown_outcome(error.summary()))? {
                return Ok(());
            }
            self.staged.reopen();
            self.staged.roll_back(data_files).await;
            if self.staged.mark() != data_files {
                // The attempt showed the hidden data files, and so they have gone with it.
                return Err(conflict("committed"));
            }
            retries.pause().await?;
        }
    }

    /// Fails unless the statement would have done the same on the latest version.
    async fn refresh_and_validate(&mut self) -> Result<()> {
        match self.transaction.refresh().await? {
            Since::Unchanged => return Ok(()),
            Since::Altered(what) => return Err(conflict(what)),
            Since::Committed => {}
        }
        if self.change.mode != WriteMode::Append
            && let Some(files) = self.transaction.replaced_files(&self.change).await?
        {
            if self.knows_removed && files != self.change.removed {
                return Err(conflict("changed the rows to be replaced"));
            }
            self.change.removed = files;
            self.knows_removed = true;
        }
        if self.change.read.has_changed().await? {
            return Err(conflict("changed the rows that the query read"));
        }
        Ok(())
    }

    async fn check_commit_status(&self, cause: Error) -> Result<()> {
        for wait in STATUS_CHECKS {
            tokio::time::sleep(wait).await;
            if matches!(self.transaction.has_landed().await, Ok(true)) {
                return Ok(());
            }
        }
        Err(Error::unknown_outcome(cause.summary()))
    }

    fn replacement(&self) -> Replacement {
        let of_data_files = self.change.removed.iter().flat_map(|file| &file.partition);
        let partitions = HashSet::<_>::from_iter(of_data_files.clone()).len();
        Replacement {
            files: of_data_files.count(),
            partitions: self.transaction.is_partitioned().then_some(partitions),
        }
    }
}

/// One try at a commit.
pub struct Attempt<'a> {
    /// What to commit.
    pub change: &'a ChangeSet,
    /// For the files that the commit needs besides. After a conflict, they are deleted again.
    pub staged: &'a StagedFiles,
    lock: Option<&'a dyn TableLock>,
}

impl Attempt<'_> {
    /// Fails if the lock from [`Transaction::prepare`] is lost. Call it just before the request that commits.
    pub async fn ensure_locked(&self) -> Result<()> {
        match self.lock {
            Some(lock) => lock.ensure_held().await,
            None => Ok(()),
        }
    }

    /// Commits by creating a file, unless another writer has taken its name. No other writer may come
    /// to write the same bytes: after a lost reply, they tell whose file it is.
    pub async fn create_file(
        &self,
        target: &Location,
        bytes: impl Into<Bytes>,
    ) -> Result<SwapOutcome> {
        self.ensure_locked().await?;
        if self.staged.put_if_absent(target, bytes).await? {
            return Ok(SwapOutcome::Applied);
        }
        Ok(SwapOutcome::Conflict)
    }
}

/// The error for a write that cannot follow what another writer did while it ran.
pub fn conflict(what: &str) -> Error {
    Error::conflict(format!("another writer {what} while the statement ran"))
        .with_help("nothing was written; run the statement again")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::datatypes::{Schema, SchemaRef};

    use super::*;
    use crate::storage::Storage;
    use crate::write::{FileLayout, ReadSet, WrittenFile};

    /// Shows its files, loses one race, and wins the next.
    struct ShowsFilesTooEarly {
        has_lost: bool,
    }

    #[async_trait::async_trait]
    impl Transaction for ShowsFilesTooEarly {
        fn schema(&self) -> SchemaRef {
            Arc::new(Schema::empty())
        }

        fn layout(&self) -> Result<Arc<dyn FileLayout>> {
            Err(Error::internal("its file is written already"))
        }

        async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
            attempt.staged.publish_held().await?;
            if std::mem::replace(&mut self.has_lost, true) {
                return Ok(SwapOutcome::Applied);
            }
            Ok(SwapOutcome::Conflict)
        }
    }

    #[tokio::test]
    async fn a_write_whose_files_went_with_a_lost_attempt_is_not_committed() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let target = Location::from_user(&folder.path().join("data").to_string_lossy())?;
        let staged = StagedFiles::new(Storage::new(0));
        let mut file = staged.create(&target)?;
        file.append(b"1")?;
        staged.hold(file).await?;
        let commit = Commit {
            transaction: Box::new(ShowsFilesTooEarly { has_lost: false }),
            change: ChangeSet {
                edits: RowEdits::default(),
                mode: WriteMode::Append,
                added: vec![WrittenFile::new(target, 1, 1, Vec::new())],
                removed: Default::default(),
                read: ReadSet::default(),
            },
            knows_removed: true,
            staged,
        };
        let outcome = commit.run().await.map_err(|error| error.kind());
        assert!(matches!(outcome, Err(ErrorKind::Conflict)), "{outcome:?}");
        Ok(())
    }
}
