//! Changes a table's rows and its definition.
//!
//! Core writes the data files, and a commit creates the next log file if no other writer has.
//! delta-rs's own commit would let two overwrites both land.

pub(crate) mod actions;
pub(crate) mod additions;
mod checkpoint;
mod columns;
mod commit;
pub(crate) mod features;
mod layout;
pub(crate) mod live_files;
mod restoration;
mod row_ids;
mod rules;
mod statistics;
mod vectors;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use lakelet_core::format::TableContext;
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::ColumnSource;
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, ChangeType, FileLayout, Lineage, LiveFile, Operation,
    Removal, RowChanges, Rule, Since, StagedFiles, SwapOutcome, ThinnedFile, Transaction,
};
use lakelet_core::{Error, Result};

use self::actions::Add;
pub(crate) use self::columns::logical_field;
use self::layout::DeltaLayout;
use self::live_files::Wanted;
use self::vectors::NewVector;
use crate::definition::{Protocol, ROW_TRACKING, TRACKING_COLUMNS};
use crate::log::Log;
use crate::record;
use crate::snapshot::Snapshot;

pub(crate) struct DeltaTransaction {
    context: TableContext,
    record: Arc<TableRecord>,
    schema: SchemaRef,
    layout: Arc<DeltaLayout>,
    rules: Vec<Rule>,
    /// The version that the statement started from.
    base: Arc<Snapshot>,
    /// The same, with the definition that the statement gives it.
    defined: Arc<Snapshot>,
    /// The name of the operation, if that is another definition.
    redefinition: Option<&'static str>,
    /// The version that the next attempt follows, and its log.
    latest: Arc<Snapshot>,
    log: Arc<Log>,
    /// The files that go, or that come back with one of the new vectors.
    removed: Vec<Add>,
    vectors: HashMap<Location, NewVector>,
    /// The files that a RESTORE brings back.
    restored: Option<Vec<Add>>,
}

impl DeltaTransaction {
    pub(crate) fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        log: Arc<Log>,
        base: Arc<Snapshot>,
        redefinition: Option<(&'static str, Arc<Snapshot>)>,
    ) -> Result<Self> {
        let (redefinition, defined) = redefinition.unzip();
        let defined = defined.unwrap_or_else(|| Arc::clone(&base));
        features::check(&base)?;
        Ok(Self {
            context,
            record,
            schema: Arc::new(columns::logical(&defined)?),
            layout: DeltaLayout::new(&defined, log.root.clone(), &[])?,
            rules: rules::of(&defined)?,
            latest: Arc::clone(&base),
            base,
            defined,
            redefinition,
            log,
            removed: Vec::new(),
            vectors: HashMap::new(),
            restored: None,
        })
    }

    fn next_version(&self) -> delta_kernel::Version {
        self.log.latest + 1
    }

    fn lineage(&self) -> Result<Lineage> {
        let field = |key: &str| {
            let name = self
                .base
                .property(key)
                .ok_or_else(|| Error::corrupt(format!("it tracks rows, but has no `{key}`")))?;
            Ok::<_, Error>(Field::new(name, DataType::Int64, true))
        };
        let fields = [field(TRACKING_COLUMNS[0])?, field(TRACKING_COLUMNS[1])?];
        Ok(Lineage {
            layout: DeltaLayout::new(&self.base, self.log.root.clone(), &fields)?,
            sources: fields.map(|field| ColumnSource::of_field(&Arc::new(field))),
        })
    }
}

#[async_trait]
impl Transaction for DeltaTransaction {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.defined.schema.partition_columns.clone()
    }

    fn rules(&self) -> Vec<Rule> {
        self.rules.clone()
    }

    fn has_own_changes(&self) -> bool {
        self.redefinition.is_some()
    }

    fn appends_conflict(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| matches!(rule, Rule::Identity(..)))
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::of(Operation::ALL);
        if self.base.is_on("delta.appendOnly") {
            for operation in [
                Operation::Overwrite,
                Operation::Truncate,
                Operation::Delete,
                Operation::Update,
            ] {
                capabilities.withhold(
                    operation,
                    "it has `delta.appendOnly`, so none of its rows may be replaced",
                );
            }
        }
        capabilities
    }

    fn row_changes(&self, _: Operation) -> Result<RowChanges> {
        let table = &self.base;
        let has_vectors = table.is_on("delta.enableDeletionVectors")
            && Protocol::of(&table.protocol).has("deletionVectors");
        let mut changes = RowChanges::by(if has_vectors {
            Removal::DeletePositions
        } else {
            Removal::RewriteFiles
        });
        if table.is_on("delta.enableChangeDataFeed") {
            let change_type = Field::new(ChangeType::COLUMN, DataType::Utf8, true);
            changes.feed = Some(DeltaLayout::new(
                table,
                self.log.root.join("_change_data")?,
                &[change_type],
            )?);
        }
        changes.lineage = table
            .is_on(ROW_TRACKING)
            .then(|| self.lineage())
            .transpose()?;
        Ok(changes)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.layout) as _)
    }

    async fn write_deletes(&mut self, files: &[ThinnedFile], staged: &StagedFiles) -> Result<()> {
        self.vectors = vectors::write(&self.log.root, files, staged).await?;
        Ok(())
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        let dropped = change.edits.dropped.iter().map(|file| &file.location);
        let edited: HashSet<_> = dropped.chain(self.vectors.keys()).cloned().collect();
        let wanted = match change.replaced(&self.partition_columns()) {
            Some(replaced) => Wanted::Partitions(replaced),
            None if edited.is_empty() => return Ok(Some(BTreeSet::new())),
            None => Wanted::Files(edited),
        };
        self.removed =
            live_files::of(&self.log, &self.latest, wanted, self.context.time_zone()).await?;
        let live_file = |file: &Add| LiveFile {
            id: format!("{} {:?}", file.path, file.deletion_vector),
            partition: Some(format!("{:?}", file.constants.partition_values)),
        };
        Ok(Some(self.removed.iter().map(live_file).collect()))
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.log = self.log.renewed().await?;
        self.latest = Snapshot::latest(&self.log).await?;
        let is_same = |key: &str| self.latest.metadata[key] == self.base.metadata[key];
        let keys = ["id", "schemaString", "partitionColumns"];
        let would_undo = self.redefinition.is_some()
            && (self.latest.protocol != self.base.protocol || !is_same("description"));
        if !keys.into_iter().all(is_same)
            || self.latest.properties() != self.base.properties()
            || would_undo
        {
            return Ok(Since::Altered("changed the table's columns or properties"));
        }
        features::check(&self.latest)?;
        if self.latest.kernel.version() == self.base.kernel.version() {
            return Ok(Since::Unchanged);
        }
        Ok(if self.restored.is_some() {
            Since::Altered("committed")
        } else {
            Since::Committed
        })
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let actions = self.actions(attempt.change).await?;
        let file = actions::commit_file(&self.log.root, self.next_version())?;
        attempt.create_file(&file, actions::lines(actions)?).await
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        outcome?;
        if self.redefinition.is_some() {
            self.context
                .mirror(&self.record, |record| {
                    record::follow(record, &self.base, &self.defined)
                })
                .await;
        }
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
