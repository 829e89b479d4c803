//! Appends and overwrites, in format versions 1 and 2.
//!
//! Core writes the data files, which `partitions` sorts. Under the table's lock, `snapshot` writes the
//! manifests and describes the commit as the library's updates. `updates` applies those to the
//! metadata file, and the record's pointer is swapped.

mod layout;
mod manifest;
mod manifest_list;
mod overwrite;
mod partitions;
mod snapshot;
mod updates;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use lakelet_core::metastore::{TableLock, TableRecord, remove_statistics};
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, FileLayout, LiveFile, Operation, Since, SwapOutcome,
    Transaction, conflict,
};
use lakelet_core::{Context, Error, Result};

use self::layout::IcebergLayout;
use self::overwrite::Overwrite;
use self::partitions::BoundField;
pub(crate) use self::partitions::can_transform;
use self::snapshot::NextSnapshot;
use self::updates::MetadataDocument;
use crate::metadata::{self, Metadata};
use crate::paths::Paths;
use crate::registration::{self, METADATA_LOCATION};
use crate::table::IcebergTable;

pub(crate) struct IcebergTransaction {
    /// The version that the statement started from.
    base: IcebergTable,
    layout: Arc<IcebergLayout>,
    /// The same in every attempt, which tells whether one has landed.
    snapshot_id: i64,
    /// The version that the next attempt follows.
    latest: Option<(IcebergTable, MetadataDocument)>,
}

impl IcebergTransaction {
    pub(crate) fn new(base: IcebergTable) -> Result<Self> {
        registration::require_writable(&base.record, &base.metadata_file)?;
        if base.metadata.format_version > 2 {
            return Err(Error::unsupported(
                "Iceberg format version 3 cannot be written, since it needs row lineage",
            ));
        }
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Ok(Self {
            layout: Arc::new(IcebergLayout::new(&base)?),
            snapshot_id: ((high ^ low) >> 1).cast_signed(),
            latest: None,
            base,
        })
    }

    async fn load_latest(&self) -> Result<(IcebergTable, MetadataDocument)> {
        let context = &self.base.context;
        let TableRecord { database, name, .. } = self.base.record.as_ref();
        let dropped = || conflict("dropped the table");
        let record = context.metastore().get_table(database, name).await?;
        let record = record.ok_or_else(dropped)?;
        let pointer = record.parameter(METADATA_LOCATION).ok_or_else(dropped)?;
        let metadata_file = Location::parse(pointer)?;
        let bytes = metadata::read_json(context.storage(), &metadata_file).await?;
        let cannot_read = || metadata::cannot_read(&metadata_file);
        let table = IcebergTable {
            context: context.clone(),
            record: Arc::new(record),
            metadata: Arc::new(Metadata::parse(&bytes).context(cannot_read)?),
            paths: Paths::AsWritten(metadata_file.clone()),
            metadata_file: metadata_file.clone(),
        };
        Ok((table, MetadataDocument::parse(&bytes).context(cannot_read)?))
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

    fn capabilities(&self) -> Capabilities {
        Capabilities::of([Operation::Append, Operation::Overwrite])
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::clone(&self.layout) as _)
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        let table = self.latest.as_ref().map_or(&self.base, |(table, _)| table);
        match Overwrite::of(&self.layout.partition_fields, change)? {
            Some(overwrite) => overwrite.files_in(table).await.map(Some),
            None => Ok(Some(BTreeSet::new())),
        }
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        let TableRecord { database, name, .. } = self.base.record.as_ref();
        let metastore = self.base.context.metastore();
        metastore.lock_table(database, name).await
    }

    async fn refresh(&mut self) -> Result<Since> {
        let latest = self.load_latest().await?;
        let (table, _) = self.latest.insert(latest);
        let base = &self.base.metadata;
        // No requirement can say that a version 1 table has no UUID, or which version a table has.
        if table.metadata.table_uuid != base.table_uuid {
            return Ok(Since::Altered("replaced the table"));
        }
        let is_alike = table.metadata.format_version == base.format_version
            && updates::requirements_of(&table.metadata)? == updates::requirements_of(base)?;
        Ok(if !is_alike {
            Since::Altered("changed the table's columns, partitioning or format version")
        } else if table.metadata_file == self.base.metadata_file {
            Since::Unchanged
        } else {
            Since::Committed
        })
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let latest = self.latest.take();
        let (table, mut document) =
            latest.ok_or_else(|| Error::internal("no refresh came first"))?;
        let snapshot =
            NextSnapshot::new(self.snapshot_id, &self.layout, &table, &document, attempt)?;
        let updates = snapshot.write().await?;
        document.apply(updates, &table.metadata, &table.metadata_file)?;
        let name = name_after(&table.metadata_file);
        let file = table.metadata_folder()?.join(&name)?;
        attempt.staged.put(&file, document.to_bytes()?).await?;

        let expected = table.record.parameter(METADATA_LOCATION);
        let record = pointing_to(&table.record, &file);
        let metastore = table.context.metastore();
        attempt.ensure_locked().await?;
        let swap = metastore.swap_table(&record, METADATA_LOCATION, expected.unwrap_or_default());
        swap.await
    }

    async fn has_landed(&self) -> Result<bool> {
        let (table, _) = self.load_latest().await?;
        let mut snapshots = table.metadata.snapshots.iter();
        Ok(snapshots.any(|snapshot| snapshot.snapshot_id == self.snapshot_id))
    }
}

fn name_after(previous: &Location) -> String {
    let number = previous.file_name().split('-').next();
    let number = number.and_then(|digits| digits.parse::<u32>().ok());
    metadata::file_name(number.map_or(0, |number| number.saturating_add(1)))
}

fn pointing_to(record: &TableRecord, metadata_file: &Location) -> TableRecord {
    let mut record = record.clone();
    let parameters = &mut record.parameters;
    // Java copies these from the metadata, and they would now be stale.
    remove_statistics(parameters);
    parameters.retain(|key, _| !key.starts_with("current-snapshot-") && key != "snapshot-count");
    if let Some(previous) = parameters.insert(METADATA_LOCATION.into(), metadata_file.to_string()) {
        parameters.insert("previous_metadata_location".into(), previous);
    }
    record
}
