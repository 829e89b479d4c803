//! The steps that end an insert, in the order that leaves the least harm if it dies between them.

use std::collections::HashSet;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::metastore::{
    Column, PartitionRecord, SwapOutcome, TableRecord, remove_statistics,
};
use lakelet_core::storage::Location;
use lakelet_core::write::{Draft, Retries, persistently};
use lakelet_core::{Context, Result};

use crate::file_format::FileFormat;
use crate::table::{Folder, HiveTable, IfMissing};
use crate::{folders, layout};

/// At clearing statistics, while the metastore gives no answer.
const ATTEMPTS: usize = 5;

pub(super) struct Changes {
    pub(super) table: HiveTable,
    /// The partitions that change, and have a record.
    pub(super) existing: Vec<PartitionRecord>,
    pub(super) new: Vec<PartitionRecord>,
    pub(super) old_files: Vec<Location>,
}

impl Changes {
    /// Marks these folders' files for deletion, and any that a dropped partition has left in the
    /// folder of a new one.
    pub(super) async fn replace(&mut self, mut folders: Vec<Folder>) -> Result<()> {
        if self.table.is_partitioned() {
            let known: HashSet<_> = self.existing.iter().map(|it| it.values.clone()).collect();
            let emptied = folders
                .iter()
                .filter(|it| !known.contains(&it.record.values));
            self.existing
                .extend(emptied.map(|folder| folder.record.clone()));
        }
        let listings = self
            .new
            .iter()
            .map(|it| self.table.list(it.clone(), IfMissing::Empty).boxed());
        let listings = stream::iter(listings.collect::<Vec<_>>()).buffered(folders::CONCURRENCY);
        folders.extend(listings.try_collect::<Vec<_>>().await?);
        for folder in folders {
            crate::symlinks::refuse_writes(&folder.record.storage)?;
            self.old_files
                .extend(folder.files.into_iter().map(|(file, _)| file));
        }
        Ok(())
    }

    pub(super) async fn commit(mut self, draft: Draft) -> Result<()> {
        // First, since Hive may answer count(*) from them.
        let cleared = self.clear_statistics().await;
        cleared.context(|| "cannot clear its statistics")?;
        draft.publish_held().await?;
        self.register().await?;
        // Until here a failure deletes the new files, which takes their rows out again.
        draft.keep();
        let deleted = self.table.context.storage().delete(self.old_files).await;
        deleted.map_err(|error| {
            (error.context("the new rows are in, but some of the old ones are still there"))
                .with_help("delete the old files, or overwrite again from another source")
        })
    }

    async fn clear_statistics(&mut self) -> Result<()> {
        let (metastore, record) = (self.table.context.metastore(), &self.table.layout.record);
        let mut retries = Retries::default();
        for attempt in 1.. {
            let current = metastore.get_table(&record.database, &record.name).await?;
            let current = current.filter(|current| is_laid_out_as(current, record));
            let current = current
                .ok_or_else(|| lakelet_core::write::overtaken("dropped or changed the table"))?;
            let mut cleared = current.clone();
            remove_statistics(&mut cleared.parameters);
            let mut parameters = current.parameters.iter();
            let Some((key, value)) = parameters.find(|it| !cleared.parameters.contains_key(it.0))
            else {
                break;
            };
            match metastore.swap_table(&cleared, key, value).await? {
                SwapOutcome::Applied => break,
                SwapOutcome::Unknown(error) if attempt >= ATTEMPTS => return Err(error),
                SwapOutcome::Conflict | SwapOutcome::Unknown(_) => retries.pause().await?,
            }
        }
        self.existing
            .retain_mut(|partition| remove_statistics(&mut partition.parameters));
        match self.existing.is_empty() {
            true => Ok(()),
            false => {
                persistently(|| metastore.set_partition_parameters(record, &self.existing)).await
            }
        }
    }

    async fn register(&self) -> Result<()> {
        let (metastore, layout) = (self.table.context.metastore(), &self.table.layout);
        if self.new.is_empty() || layout.discovers_partitions {
            return Ok(());
        }
        let added = persistently(|| metastore.add_partitions(&layout.record, &self.new)).await;
        added.context(|| "cannot register its new partitions")
    }
}

/// Whether files that were written for `base` are right for it. Columns may have been added since. A
/// metastore respells names and fills in a location's host, so neither counts.
fn is_laid_out_as(current: &TableRecord, base: &TableRecord) -> bool {
    let types =
        |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| it.hive_type.to_lowercase()));
    let path = |of: &TableRecord| Some(Location::parse(layout::location(of)?).ok()?.path().clone());
    let (now, then) = (&current.storage, &base.storage);
    // The columns of an Avro table may come from its schema.
    let is_avro = FileFormat::of(then).is_ok_and(|format| format == FileFormat::Avro);
    types(&current.partition_keys) == types(&base.partition_keys)
        && (is_avro || types(&now.columns).starts_with(&types(&then.columns)))
        && (&now.serde, now.bucket_count, path(current))
            == (&then.serde, then.bucket_count, path(base))
}
