//! The latest version of a table, and the commit of the next: a swap of its record's pointer, or a request
//! to its catalog.

use std::sync::Arc;

use bytes::Bytes;
use lakelet_core::metastore::{TableLock, TableRecord, alter_mirror, remove_statistics};
use lakelet_core::storage::Location;
use lakelet_core::write::{Attempt, Since, SwapOutcome, conflict};
use lakelet_core::{Context, Error, Result};

use super::request;
use super::updates::{self, MetadataDocument};
use crate::metadata::{self, Metadata};
use crate::paths::Paths;
use crate::registration::{self, IS_REGISTERED, METADATA_LOCATION};
use crate::table::{IcebergTable, json_of};

pub(super) struct Head {
    pub(super) table: IcebergTable,
    /// Its metadata file, which the commit makes into the next.
    pub(super) document: MetadataDocument,
    /// That file as it was read.
    json: Bytes,
}

/// What a transaction keeps between the steps of its attempts.
pub(super) struct Succession {
    /// The version that the statement started from.
    pub(super) base: IcebergTable,
    /// The version that the next attempt follows.
    pub(super) latest: Option<Head>,
    /// The old metadata files that the last attempt left out of its log.
    unlogged: Vec<Location>,
}

impl Succession {
    pub(super) fn of(base: IcebergTable) -> Result<Self> {
        registration::require_writable(&base.record, &base.metadata_file)?;
        Ok(Self {
            base,
            latest: None,
            unlogged: Vec::new(),
        })
    }

    pub(super) async fn refresh(&mut self) -> Result<Since> {
        self.latest
            .insert(Head::load(&self.base).await?)
            .since(&self.base)
    }

    /// The latest version, whose document has become the start of the next.
    pub(super) fn begin_attempt(&mut self) -> Result<Head> {
        let mut head = self
            .latest
            .take()
            .ok_or_else(|| Error::internal("no refresh came first"))?;
        let table = &head.table;
        self.unlogged = head
            .document
            .succeed(&table.metadata, &table.metadata_file)?;
        let deletes = table
            .metadata
            .flag("write.metadata.delete-after-commit.enabled")
            == Some(true);
        let folder = table.metadata_folder()?;
        self.unlogged
            .retain(|file| deletes && !table.has_keeper() && file.relative_to(&folder).is_some());
        head.document.rest[IS_REGISTERED] = registration::is_registered(&table.record).into();
        Ok(head)
    }

    pub(super) async fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        outcome?;
        // VACUUM takes any that stay.
        let _ = self
            .base
            .storage()
            .delete(std::mem::take(&mut self.unlogged))
            .await;
        Ok(())
    }

    pub(super) async fn lock(&self) -> Result<Option<Box<dyn TableLock>>> {
        let TableRecord { database, name, .. } = self.base.record.as_ref();
        self.base
            .context
            .metastore()
            .lock_table(database, name)
            .await
    }
}

impl Head {
    pub(super) async fn load(base: &IcebergTable) -> Result<Self> {
        if base.record.enclosure.is_staged {
            return Self::of(TableRecord::clone(&base.record), base).await;
        }
        Self::stored(base).await
    }

    /// As the catalog has it, which it does not while the table is staged.
    pub(super) async fn stored(base: &IcebergTable) -> Result<Self> {
        let context = &base.context;
        let TableRecord { database, name, .. } = base.record.as_ref();

        let record = context.metastore().get_table(database, name).await?;
        Self::of(record.ok_or_else(dropped)?, base).await
    }

    async fn of(record: TableRecord, base: &IcebergTable) -> Result<Self> {
        let context = &base.context;
        let pointer = record.parameter(METADATA_LOCATION).ok_or_else(dropped)?;
        let metadata_file = Location::parse(pointer)?;
        let bytes = json_of(&record, &metadata_file, context.storage()).await?;
        let cannot_read = || metadata::cannot_read(&metadata_file);
        let is_unmoved =
            metadata_file == base.metadata_file && metadata::has_unique_name(&metadata_file);
        let metadata = if is_unmoved {
            Arc::clone(&base.metadata)
        } else {
            Arc::new(Metadata::parse(&bytes).context(cannot_read)?)
        };
        let table = IcebergTable {
            context: context.clone(),
            record: Arc::new(record),
            metadata,
            paths: Paths::AsWritten(metadata_file.clone()),
            metadata_file: metadata_file.clone(),
        };
        let document = MetadataDocument::parse(&bytes).context(cannot_read)?;
        Ok(Self {
            table,
            document,
            json: bytes,
        })
    }

    fn since(&self, base: &IcebergTable) -> Result<Since> {
        let now = &self.table.metadata;
        let then = &base.metadata;
        // No requirement can say that a version 1 table has no UUID, or which version a table has.
        if now.table_uuid != then.table_uuid {
            return Ok(Since::Altered("replaced the table"));
        }
        let is_alike = now.format_version == then.format_version
            && updates::requirements_of(now)? == updates::requirements_of(then)?;
        Ok(if !is_alike {
            Since::Altered("changed the table's columns, partitioning or format version")
        } else if self.table.metadata_file == base.metadata_file {
            Since::Unchanged
        } else {
            Since::Committed
        })
    }

    /// The table as the document now describes it.
    pub(super) fn redefined(&self) -> Result<IcebergTable> {
        Ok(IcebergTable {
            metadata: Arc::new(Metadata::parse(&self.document.to_bytes()?)?),
            ..self.table.clone()
        })
    }

    pub(super) fn next_file(&self, next: &IcebergTable) -> Result<Location> {
        let number = self.table.metadata_file.file_name().split('-').next();
        let number = number.and_then(|digits| digits.parse::<u32>().ok());
        let name = metadata::file_name(number.map_or(0, |number| number.saturating_add(1)));
        next.metadata_folder()?.join(&name)
    }

    /// Stores the document as this file, unless the catalog does that. With a new definition, the record is
    /// given that too.
    pub(super) async fn publish(
        &self,
        file: &Location,
        redefined: Option<&Metadata>,
        attempt: &Attempt<'_>,
    ) -> Result<SwapOutcome> {
        let read = self.table.record.as_ref();
        let metastore = self.table.context.metastore().as_ref();
        if let Some(keeper) = metastore.keeper() {
            let old = (!read.enclosure.is_staged).then(|| MetadataDocument::parse(&self.json));
            return keeper
                .commit(
                    read,
                    request::between(old.transpose()?.as_ref(), &self.document),
                )
                .await;
        }
        attempt.staged.put(file, self.document.to_bytes()?).await?;
        let expected = read.parameter(METADATA_LOCATION).unwrap_or_default();
        let mut record = pointing_to(read, file);
        attempt.ensure_locked().await?;
        let Some(next) = redefined else {
            return metastore
                .swap_table(&record, METADATA_LOCATION, expected)
                .await;
        };
        record.storage.columns = registration::columns_of(next)?;
        // The record of a converted table keeps its partition keys.
        record.storage.columns.retain(|column| {
            !read
                .partition_keys
                .iter()
                .any(|key| key.name.eq_ignore_ascii_case(&column.name))
        });
        record.mirror_properties(
            &self.table.metadata.text_properties(),
            &next.text_properties(),
        );
        record
            .parameters
            .retain(|key, _| key != "current-schema" && key != "default-partition-spec");
        alter_mirror(
            metastore,
            read,
            &record,
            Some((METADATA_LOCATION, expected)),
        )
        .await
    }
}

fn dropped() -> Error {
    conflict("dropped the table")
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
