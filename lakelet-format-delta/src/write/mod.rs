//! Appends and overwrites.
//!
//! Core writes the data files, and a commit creates the next log file if no other writer has.
//! delta-rs's own commit would let two overwrites both land.

pub(crate) mod actions;
mod additions;
mod checkpoint;
mod columns;
mod features;
mod layout;
mod removals;
mod statistics;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use lakelet_core::Result;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::TableRecord;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, Encoding, FileLayout, LiveFile, Operation, ParquetOptions,
    Since, StagedFiles, SwapOutcome, Transaction, WriteMode,
};

use self::actions::{Action, CommitInfo, Remove};
pub(crate) use self::columns::logical_field;
use self::layout::DeltaLayout;
use crate::history::History;
use crate::log::Log;
use crate::snapshot::Snapshot;
use crate::writers::{self, FOLLOWS_SAFE_WRITERS};

pub(crate) struct DeltaTransaction {
    context: TableContext,
    record: Arc<TableRecord>,
    schema: SchemaRef,
    layout: Arc<DeltaLayout>,
    /// The version that the statement started from.
    base: Arc<Snapshot>,
    /// The version that the next attempt follows, and its log.
    latest: Arc<Snapshot>,
    log: Arc<Log>,
    /// An action for each file that an overwrite replaces.
    removals: Vec<Remove>,
}

impl DeltaTransaction {
    pub(crate) fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        log: Arc<Log>,
        base: Arc<Snapshot>,
    ) -> Result<Self> {
        features::check(&base)?;
        let schema = columns::logical(&base)?;
        let options = ParquetOptions::compressed("snappy")?;
        let layout = DeltaLayout {
            root: log.root.clone(),
            schema: Arc::clone(&base.schema),
            encoding: Encoding::parquet(&schema, columns::stored(&base)?, options)?,
        };
        Ok(Self {
            context,
            record,
            schema: Arc::new(schema),
            layout: Arc::new(layout),
            latest: Arc::clone(&base),
            base,
            log,
            removals: Vec::new(),
        })
    }

    fn next_version(&self) -> delta_kernel::Version {
        self.log.latest + 1
    }

    async fn commit_info(&self, change: &ChangeSet) -> Result<CommitInfo> {
        let mode = match change.mode {
            WriteMode::Append => "Append",
            _ => "Overwrite",
        };
        let rows: u64 = change.added.iter().map(|file| file.rows).sum();
        let mut info = CommitInfo::new("WRITE");
        info.operation_parameters = [("mode", mode.to_owned())].into();
        let metrics = [
            ("numFiles", change.added.len() as u64),
            ("numOutputRows", rows),
        ];
        info.operation_metrics = metrics.map(|(key, count)| (key, count.to_string())).into();
        info.read_version = Some(self.base.kernel.version());
        info.is_blind_append = Some(change.is_blind_append());
        // Again, since a writer that is not safe may have come while the statement ran.
        if writers::require_safe(&self.log, &self.record).await? {
            info.marks.insert(FOLLOWS_SAFE_WRITERS, true);
        }
        if self.latest.is_on("delta.enableInCommitTimestamps") {
            let previous = History::new(&self.log, &self.latest).latest_time().await?;
            info.in_commit_timestamp = Some(info.timestamp.max(previous.saturating_add(1)));
        }
        Ok(info)
    }
}

#[async_trait]
impl Transaction for DeltaTransaction {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.base.schema.partition_columns.clone()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::of([Operation::Append, Operation::Overwrite]);
        if self.base.is_on("delta.appendOnly") {
            let reason = "it has `delta.appendOnly`, so none of its rows may be replaced";
            capabilities.withhold(Operation::Overwrite, reason);
        }
        capabilities
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.layout) as _)
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        if let Some(replaced) = change.replaced(&self.partition_columns()) {
            let zone = self.context.time_zone();
            self.removals = removals::of(&self.log, &self.latest, &replaced, zone).await?;
        }
        let live_file = |file: &Remove| LiveFile {
            id: format!("{} {:?}", file.path, file.deletion_vector),
            partition: Some(format!("{:?}", file.partition_values)),
        };
        Ok(Some(self.removals.iter().map(live_file).collect()))
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.log = Arc::new(Log::list(self.context.storage(), self.log.root.clone()).await?);
        self.latest = Snapshot::latest(&self.log).await?;
        let is_same = |key: &str| self.latest.metadata[key] == self.base.metadata[key];
        let keys = ["id", "schemaString", "partitionColumns"];
        if !keys.into_iter().all(is_same) || self.latest.properties() != self.base.properties() {
            return Ok(Since::Altered("changed the table's columns or properties"));
        }
        features::check(&self.latest)?;
        if self.latest.kernel.version() == self.base.kernel.version() {
            return Ok(Since::Unchanged);
        }
        Ok(Since::Committed)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let info = self.commit_info(attempt.change).await?;
        let deletion_timestamp = info.timestamp;
        // It must come first.
        let mut actions = vec![Action::CommitInfo(info)];
        for removal in &self.removals {
            actions.push(Action::Remove(Remove {
                deletion_timestamp,
                ..removal.clone()
            }));
        }
        for file in &attempt.change.added {
            let add = additions::add(file, &self.log.root, &self.base.schema)?;
            actions.push(Action::Add(add));
        }
        let file = actions::commit_file(&self.log.root, self.next_version())?;
        attempt.create_file(&file, actions::lines(actions)?).await
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        outcome?;
        let version = self.next_version();
        if checkpoint::is_due(&self.latest, version)
            && let Err(error) =
                checkpoint::write(self.context.storage(), &self.log.root, version).await
        {
            let cause = error.summary();
            let notice = format!("version {version} is committed, but has no checkpoint: {cause}");
            self.context.notices().push(notice);
        }
        Ok(())
    }
}
