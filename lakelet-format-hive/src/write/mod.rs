//! Inserts: new files in the partitions' folders, and then the records that go with them.
//!
//! No format keeps several files in step, so all of them are written and hidden first, and shown
//! together at the end. A table has no versions either, so writers take turns.

mod commit;
mod encoding;
mod files;
mod neighbours;
mod turn;
mod without_zones;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use lakelet_core::metastore::TableLock;
use lakelet_core::scan::FilePlanner;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, FileLayout, Insertion, LiveFile, Operation, Removal,
    RowChanges, Since, StagedFiles, SwapOutcome, Transaction, WriteMode, WrittenFile,
};
use lakelet_core::{Context, Error, ErrorKind, Result};

use self::commit::Changes;
use self::files::HiveFiles;
use self::turn::Turn;
use crate::listing::{Folder, IfMissing};
use crate::table::HiveTable;

const NO_ROW_CHANGES: &str = "a Hive table takes only TRUNCATE, and a DELETE that names whole partitions. \
    To change its rows, use ALTER TABLE ... CONVERT TO ICEBERG or DELTA first";
const NO_COMPACTION: &str = "a Hive table cannot swap its files in one step, so other engines would see rows twice or miss them. \
    Use ALTER TABLE ... CONVERT TO ICEBERG or DELTA first";

pub(crate) struct HiveTransaction {
    table: HiveTable,
    files: Arc<HiveFiles>,
    changes: Changes,
    is_unseen: bool,
    /// Whether it is there only to end the commits of dead writers, as each does before its own.
    ends_others: bool,
    /// What an overwrite's partitions held before its query ran, if they were known by then.
    beforehand: Option<Vec<Folder>>,
    /// None for a commit of one step, or to a table that no one else sees yet.
    turn: Option<Turn>,
}

impl HiveTransaction {
    pub(crate) fn new(table: HiveTable) -> Result<Self> {
        Ok(Self {
            files: Arc::new(HiveFiles::new(table.clone())?),
            changes: Changes::new(table.clone()),
            table,
            is_unseen: false,
            beforehand: None,
            ends_others: false,
            turn: None,
        })
    }

    pub(crate) fn ending_others(table: HiveTable) -> Result<Self> {
        Ok(Self {
            ends_others: true,
            ..Self::new(table)?
        })
    }
}

#[async_trait]
impl Transaction for HiveTransaction {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.files.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.table.partition_columns()
    }

    fn default_of(&self, column: usize) -> Result<ScalarValue> {
        let name = self.files.schema.field(column).name();
        let zone = self.table.context.time_zone();
        let default = self.table.layout.defaults.of_new_rows(name, zone);
        default.context(|| format!("column `{name}` needs a value"))
    }

    fn has_own_changes(&self) -> bool {
        self.ends_others
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::of(Operation::ALL);
        for operation in [Operation::Delete, Operation::Update, Operation::Merge] {
            capabilities.withhold(operation, NO_ROW_CHANGES);
        }
        capabilities.withhold(Operation::Optimize, NO_COMPACTION);
        capabilities
    }

    fn row_changes(&self, _: Operation) -> Result<RowChanges> {
        Ok(RowChanges::by(Removal::WholePartitions))
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.files) as _)
    }

    async fn write(&mut self, insertion: &Insertion) -> Result<Vec<WrittenFile>> {
        let table = &self.table;
        let storage = table.context.storage();
        if storage.as_file(&table.layout.location).await?.is_some() {
            return Err(Error::unsupported("its location is a file, not a folder"));
        }
        self.is_unseen = insertion.fills_new_table;
        if !self.is_unseen {
            table.refuse_logs().await?;
        }
        // Where the rows choose the partitions, it would take a listing of the whole table.
        if let named @ Some(_) = insertion.mode.replaced(&table.partition_columns(), []) {
            let filter = self.files.filter(named);
            self.beforehand = Some(table.folders(&filter, IfMissing::Empty).await?);
        }
        let added = insertion.write_files(self.layout()?).await?;
        self.changes.existing = std::mem::take(&mut self.files.existing.lock());
        self.changes.new = std::mem::take(&mut self.files.new.lock());
        Ok(added)
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        let keys = self.partition_columns();
        let replaced @ Some(_) = change.replaced(&keys).or_else(|| change.emptied(&keys)) else {
            return Ok(Some(BTreeSet::new()));
        };
        let Some(turn) = &mut self.turn else {
            let folders = self.beforehand.as_ref();
            return Ok(folders.map(|folders| self.changes.live_files(folders)));
        };
        let others = std::mem::take(&mut turn.others);
        let filter = self.files.filter(replaced);
        let folders = turn.during(self.changes.replace(&filter, &others)).await?;
        Ok(Some(self.changes.live_files(&folders)))
    }

    async fn prepare(&mut self, change: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        let table = &self.table;
        let is_one_step =
            change.is_blind_append() && change.added.len() == 1 && self.changes.new.is_empty();
        if self.is_unseen || (is_one_step && table.journal().entries().await?.is_empty()) {
            return Ok(None);
        }
        if change.mode != WriteMode::Append {
            // A store refuses this before it looks whether there is such a file.
            let probe = table.layout.location.join(".lakelet-probe")?;
            let deleted = table.context.storage().delete(vec![probe]).await;
            deleted.context(|| "an overwrite must be able to delete files")?;
        }
        let record = &table.layout.record;
        let metastore = table.context.metastore();
        let lock = match metastore.lock_table(&record.database, &record.name).await {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Unavailable) => {
                return Err(error);
            }
            // A metastore that has only ever held Hive tables may lack the tables for its locks.
            lock => lock.unwrap_or_default(),
        };
        self.turn = Some(Turn::new(table.clone(), change, lock.is_some()));
        Ok(lock)
    }

    async fn refresh(&mut self) -> Result<Since> {
        if let Some(turn) = &mut self.turn {
            turn.others = turn.wait().await?;
        }
        Ok(Since::Committed)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let Some(turn) = &mut self.turn else {
            self.changes.publish(attempt.staged).await?;
            return Ok(SwapOutcome::Applied);
        };
        turn.during(self.changes.publish(attempt.staged)).await?;
        attempt.ensure_locked().await?;
        turn.commit(&self.changes.old).await?;
        Ok(SwapOutcome::Applied)
    }

    async fn finish(&mut self, mut outcome: Result<()>, staged: &StagedFiles) -> Result<()> {
        let Some(mut turn) = self.turn.take() else {
            return outcome;
        };
        match &outcome {
            Ok(()) => outcome = turn.delete_replaced(&self.changes.old).await,
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => {}
            Err(_) => turn.abort(staged.published()).await,
        }
        turn.end().await;
        if outcome.is_ok() {
            self.changes.report_leftovers();
        }
        outcome
    }
}
