//! The steps that end an insert, in the order that leaves the least harm if it dies between them.

use std::collections::HashSet;

use lakelet_core::metastore::{
    Column, PartitionFilter, PartitionRecord, SwapOutcome, TableRecord, remove_statistics,
};
use lakelet_core::storage::Location;
use lakelet_core::write::{Draft, Retries, overtaken, persistently};
use lakelet_core::{Context, Result};

use super::neighbours;
use super::turn::Turn;
use crate::file_format::FileFormat;
use crate::journal::{Entries, OldFile};
use crate::layout;
use crate::listing::{Folder, IfMissing};
use crate::table::HiveTable;

/// At clearing statistics, while the metastore gives no answer.
const ATTEMPTS: usize = 5;

pub(super) struct Changes {
    pub(super) table: HiveTable,
    /// The partitions that change, and have a record.
    pub(super) existing: Vec<PartitionRecord>,
    pub(super) new: Vec<PartitionRecord>,
    pub(super) added: Vec<Location>,
    pub(super) overwrite: Option<Overwrite>,
}

pub(super) struct Overwrite {
    /// Passes the partitions that it replaces.
    pub(super) filter: PartitionFilter,
    /// What they held before the query ran, if they were known by then.
    pub(super) beforehand: Option<Vec<Folder>>,
}

impl Changes {
    /// For a table that no one else sees yet.
    pub(super) async fn commit_unseen(mut self, draft: Draft) -> Result<()> {
        self.publish(&draft).await?;
        draft.keep();
        Ok(())
    }

    pub(super) async fn commit(mut self, draft: Draft) -> Result<()> {
        let table = self.table.clone();
        let is_one_step = self.overwrite.is_none() && self.added.len() == 1 && self.new.is_empty();
        if is_one_step && table.journal().entries().await?.is_empty() {
            return self.commit_unseen(draft).await;
        }
        if self.overwrite.is_some() {
            // A store refuses this before it looks whether there is such a file.
            let probe = table.layout.location.join(".lakelet-probe")?;
            let deleted = table.context.storage().delete(vec![probe]).await;
            deleted.context(|| "an overwrite must be able to delete files")?;
        }
        let mut turn = Turn::lock(&table, &self.added, self.overwrite.is_some()).await?;
        let outcome = self.commit_in(&mut turn, &draft).await;
        turn.release().await;
        outcome
    }

    async fn commit_in(&mut self, turn: &mut Turn<'_>, draft: &Draft) -> Result<()> {
        let prepared = async {
            let others = turn.wait().await?;
            let replaced = turn.during(self.replaced(&others)).await?;
            turn.during(self.publish(draft)).await?;
            turn.ensure_held().await.map(|()| replaced)
        };
        let replaced = match prepared.await {
            Ok(replaced) => replaced,
            Err(error) => {
                turn.abort(draft.published()).await;
                return Err(error);
            }
        };
        draft.keep();
        let old = self.files_of(&replaced);
        turn.commit(&old).await?;
        if self.overwrite.is_some() {
            let partitions = replaced.iter().filter(|folder| !folder.files.is_empty());
            let partitions = self.table.is_partitioned().then(|| partitions.count());
            self.table.context.report_replaced(old.len(), partitions);
        }
        Ok(())
    }

    /// What an overwrite replaces, with any files that a dropped partition has left in the folder of
    /// a new one.
    async fn replaced(&mut self, others: &Entries) -> Result<Vec<Folder>> {
        let Some(overwrite) = &self.overwrite else {
            return Ok(Vec::new());
        };
        let table = &self.table;
        let list = async |partitions| {
            let folders = table.list_all(partitions, IfMissing::Empty).await;
            folders.map(|folders| table.without_hidden(folders, others))
        };
        let partitions = table.partitions(&overwrite.filter).await?;
        let mut folders = list(partitions.clone()).await?;
        if let Some(beforehand) = &overwrite.beforehand {
            let files = |folders| HashSet::<OldFile>::from_iter(self.files_of(folders));
            if files(beforehand) != files(&folders) {
                return Err(overtaken("changed the rows to be replaced"));
            }
        }
        let registered: HashSet<_> = partitions.iter().map(|one| &one.values).collect();
        self.new.retain(|one| !registered.contains(&one.values));
        folders.extend(list(self.new.clone()).await?);
        for folder in &folders {
            crate::symlinks::refuse_writes(&folder.record.storage)?;
        }
        neighbours::refuse_in(&folders, table).await?;
        if table.is_partitioned() {
            self.existing = partitions;
        }
        Ok(folders)
    }

    fn files_of(&self, folders: &[Folder]) -> Vec<OldFile> {
        let journal = self.table.journal();
        let files = folders.iter().flat_map(|folder| &folder.files);
        (files.map(|(file, listed)| journal.old_file(file, listed))).collect()
    }

    async fn publish(&mut self, draft: &Draft) -> Result<()> {
        // First, since Hive may answer count(*) from them.
        let cleared = self.clear_statistics().await;
        cleared.context(|| "cannot clear its statistics")?;
        draft.publish_held().await?;
        self.register().await
    }

    async fn clear_statistics(&mut self) -> Result<()> {
        let (metastore, record) = (self.table.context.metastore(), &self.table.layout.record);
        let mut retries = Retries::default();
        for attempt in 1.. {
            let current = metastore.get_table(&record.database, &record.name).await?;
            let current = current.filter(|current| is_laid_out_as(current, record));
            let current = current.ok_or_else(|| overtaken("dropped or changed the table"))?;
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
