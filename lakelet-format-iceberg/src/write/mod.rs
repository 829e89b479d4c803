//! Changes a table's rows and its definition.
//!
//! Core writes the data files, which `partitions` sorts, and `deletes` says which old rows go. Under the
//! table's lock, `snapshot` writes the manifests and describes the commit as the library's updates.
//! `updates` applies those to the metadata file, and `head` swaps the record's pointer.

mod alteration;
mod definition;
mod deletes;
mod entry;
mod head;
mod layout;
mod manifest;
mod manifest_list;
mod overwrite;
mod partitions;
mod row_changes;
mod snapshot;
mod updates;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use lakelet_core::format::TableDefinition;
use lakelet_core::metastore::TableLock;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, FileLayout, LiveFile, Operation, RowChanges, Since,
    StagedFiles, SwapOutcome, ThinnedFile, Transaction, conflict,
};
use lakelet_core::{Error, Result};

pub(crate) use self::alteration::IcebergAlteration;
pub(crate) use self::definition::{FORMAT_VERSION, format_version};
use self::deletes::NewDeletes;
use self::head::Head;
use self::layout::IcebergLayout;
use self::overwrite::Overwrite;
use self::partitions::BoundField;
use self::snapshot::NextSnapshot;
pub(crate) use self::updates::MetadataDocument;
use crate::registration;
use crate::schema::default_value;
use crate::table::IcebergTable;

pub(crate) struct IcebergTransaction {
    /// The version that the statement started from.
    base: IcebergTable,
    /// That of CREATE OR REPLACE, which the layout has already.
    new_definition: Option<TableDefinition>,
    layout: Arc<IcebergLayout>,
    deletes: Vec<NewDeletes>,
    /// The same in every attempt, which tells whether one has landed.
    snapshot_id: i64,
    /// The version that the next attempt follows.
    latest: Option<Head>,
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
        registration::require_writable(&base.record, &base.metadata_file)?;
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Ok(Self {
            layout: Arc::new(IcebergLayout::new(defined, &[])?),
            new_definition: None,
            deletes: Vec::new(),
            snapshot_id: ((high ^ low) >> 1).cast_signed(),
            latest: None,
            base,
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
        self.new_definition.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of(Operation::ALL)
    }

    fn row_changes(&self, operation: Operation) -> Result<RowChanges> {
        row_changes::of(&self.base, operation)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.layout) as _)
    }

    async fn write_deletes(&mut self, files: &[ThinnedFile], staged: &StagedFiles) -> Result<()> {
        self.deletes = deletes::write(&self.base, files, staged).await?;
        Ok(())
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        let table = self.latest.as_ref().map_or(&self.base, |head| &head.table);
        match Overwrite::of(&self.layout.partition_fields, change)? {
            Some(overwrite) => overwrite.files_in(table).await.map(Some),
            None => Ok(Some(BTreeSet::new())),
        }
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        head::lock(&self.base).await
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.latest
            .insert(Head::load(&self.base).await?)
            .since(&self.base)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let mut head = self
            .latest
            .take()
            .ok_or_else(|| Error::internal("no refresh came first"))?;
        head.document
            .succeed(&head.table.metadata, &head.table.metadata_file)?;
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
            attempt,
            starts_anew,
        )?;
        let updates = snapshot.write(&self.deletes).await?;
        head.document.apply(updates, &next.metadata)?;
        head.publish(
            &head.next_file(&next)?,
            starts_anew.then_some(&next.metadata),
            attempt,
        )
        .await
    }

    async fn has_landed(&self) -> Result<bool> {
        let head = Head::load(&self.base).await?;
        let mut snapshots = head.table.metadata.snapshots.iter();
        Ok(snapshots.any(|snapshot| snapshot.snapshot_id == self.snapshot_id))
    }
}
