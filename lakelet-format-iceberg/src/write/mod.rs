//! Changes a table's rows and its definition.
//!
//! Core writes the data files, which `partitions` sorts, and `deletes` says which old rows go. Under the
//! table's lock, `snapshot` writes the manifests and describes the commit as the library's updates.
//! `updates` applies those to the metadata file, and `head` swaps the record's pointer, or sends a REST
//! catalog the `request` that makes the same change.

mod alteration;
mod carried;
mod compaction;
mod definition;
mod deletes;
mod entry;
mod head;
mod history;
mod layout;
mod manifest;
mod manifest_list;
mod merging;
mod overwrite;
mod partitions;
mod request;
mod row_changes;
mod snapshot;
mod snapshot_list;
mod updates;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use lakelet_core::format::TableDefinition;
use lakelet_core::metastore::TableLock;
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, FileLayout, LiveFile, Operation, RowChanges, Since,
    StagedFiles, SwapOutcome, ThinnedFile, Transaction, conflict,
};
use lakelet_core::{Error, Result};

pub(crate) use self::alteration::{Edit, IcebergAlteration};
pub(crate) use self::compaction::spent;
pub(crate) use self::definition::{FORMAT_VERSION, format_version};
use self::deletes::NewDeletes;
use self::head::{Head, Succession};
use self::layout::IcebergLayout;
pub(crate) use self::merging::is_untidy;
use self::overwrite::Overwrite;
use self::partitions::BoundField;
pub(crate) use self::partitions::sort_key;
use self::snapshot::NextSnapshot;
pub(crate) use self::updates::MetadataDocument;
use crate::registration;
use crate::schema::default_value;
use crate::table::IcebergTable;

pub(crate) struct IcebergTransaction {
    versions: Succession,
    /// That of CREATE OR REPLACE, which the layout has already.
    new_definition: Option<TableDefinition>,
    layout: Arc<IcebergLayout>,
    deletes: Vec<NewDeletes>,
    /// The same in every attempt, which tells whether one has landed.
    snapshot_id: i64,
}

impl IcebergTransaction {
    pub(crate) fn new(base: IcebergTable) -> Result<Self> {
        Self::writing_as(&base.clone(), base)
    }

    pub(crate) async fn replacing(base: IcebergTable, definition: TableDefinition) -> Result<Self> {
        registration::refuse_options(&definition)?;
        definition.refuse_row_format("iceberg")?;
        let mut head = Head::load(&base).await?;
        head.document.redefine(&definition)?;
        let mut transaction = Self::writing_as(&head.redefined()?, base)?;
        transaction.new_definition = Some(definition);
        Ok(transaction)
    }

    fn writing_as(defined: &IcebergTable, base: IcebergTable) -> Result<Self> {
        Ok(Self {
            versions: Succession::of(base)?,
            layout: Arc::new(IcebergLayout::new(defined, &[])?),
            new_definition: None,
            deletes: Vec::new(),
            snapshot_id: new_snapshot_id(),
        })
    }
}

#[async_trait]
impl Transaction for IcebergTransaction {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.layout.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        let fields = self.layout.partition_fields.iter();
        fields.filter_map(BoundField::identity_column).collect()
    }

    fn is_partitioned(&self) -> bool {
        let mut fields = self.layout.partition_fields.iter();
        fields.any(|field| !field.path.is_empty())
    }

    fn default_of(&self, column: usize) -> Result<ScalarValue> {
        let field = &self.layout.metadata.current_schema()?.fields[column];
        Ok(default_value(field, field.write_default.as_ref())?.unwrap_or(ScalarValue::Null))
    }

    fn has_own_changes(&self) -> bool {
        self.new_definition.is_some() || self.versions.base.record.enclosure.is_staged
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of(Operation::ALL)
    }

    fn row_changes(&self, operation: Operation) -> Result<RowChanges> {
        row_changes::of(&self.versions.base, operation)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.layout) as _)
    }

    async fn write_deletes(&mut self, files: &[ThinnedFile], staged: &StagedFiles) -> Result<()> {
        self.deletes = deletes::write(&self.versions.base, files, staged).await?;
        Ok(())
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        let table = self
            .versions
            .latest
            .as_ref()
            .map_or(&self.versions.base, |head| &head.table);
        if change.mode.compacts() {
            return compaction::inputs(table, &change.edits.dropped, self.layout.sequence_number())
                .await
                .map(Some);
        }
        match Overwrite::of(&self.layout.partition_fields, change)? {
            Some(overwrite) => overwrite.files_in(table).await.map(Some),
            None => Ok(Some(BTreeSet::new())),
        }
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        self.versions.lock().await
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.versions.refresh().await
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let mut head = self.versions.begin_attempt()?;
        let mut next = head.table.clone();
        if let Some(definition) = &self.new_definition {
            head.document.redefine(definition)?;
            next = head.redefined()?;
            // The files have been written with the field ids that the definition was given before.
            if updates::requirements_of(&next.metadata)?
                != updates::requirements_of(&self.layout.metadata)?
            {
                return Err(conflict("changed the table's columns or partitioning"));
            }
        }
        let starts_anew = self.new_definition.is_some();
        let snapshot = NextSnapshot::new(
            self.snapshot_id,
            &self.layout,
            &next,
            &head.document,
            attempt.change,
            attempt.staged,
            starts_anew,
        )?;
        let updates = snapshot.write(&self.deletes).await?;
        head.document.apply(updates, &next.metadata)?;
        let outcome = head
            .publish(
                &head.next_file(&next)?,
                starts_anew.then_some(&next.metadata),
                attempt,
            )
            .await?;
        if matches!(outcome, SwapOutcome::Conflict) && next.record.enclosure.is_staged {
            // A proxy may have sent the request twice.
            let is_own = self
                .has_landed()
                .await
                .map_err(|error| Error::unknown_outcome(error.summary()))?;
            return is_own
                .then_some(SwapOutcome::Applied)
                .ok_or_else(|| Error::already_exists("it already exists"));
        }
        Ok(outcome)
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        self.versions.finish(outcome).await
    }

    async fn has_landed(&self) -> Result<bool> {
        let head = Head::stored(&self.versions.base).await?;
        let mut snapshots = head.table.metadata.snapshots.iter();
        Ok(snapshots.any(|snapshot| snapshot.snapshot_id == self.snapshot_id))
    }
}

/// Gives the document of a table without snapshots its first, whose manifests go to this folder.
pub(crate) async fn add_first_snapshot(
    table: &IcebergTable,
    document: &mut MetadataDocument,
    change: &ChangeSet,
    folder: Location,
    staged: &StagedFiles,
) -> Result<()> {
    let layout = IcebergLayout::new(table, &[])?;
    let mut snapshot = NextSnapshot::new(
        new_snapshot_id(),
        &layout,
        table,
        document,
        change,
        staged,
        true,
    )?;
    snapshot.folder = folder;
    let updates = snapshot.write(&[]).await?;
    document.apply(updates, &table.metadata)
}

fn new_snapshot_id() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1).cast_signed()
}
