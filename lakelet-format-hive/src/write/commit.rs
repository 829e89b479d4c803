//! The steps that end an insert, in the order that leaves the least harm if it dies between them.

use std::collections::{BTreeSet, HashSet};

use lakelet_core::metastore::{
    Column, PartitionFilter, PartitionRecord, SwapOutcome, TableRecord, remove_statistics,
};
use lakelet_core::retry::{Retries, persistently};
use lakelet_core::storage::Location;
use lakelet_core::write::{LiveFile, StagedFiles, conflict};
use lakelet_core::{Context, Result};

use super::neighbours;
use crate::file_format::FileFormat;
use crate::journal::{Entries, OldFile};
use crate::layout;
use crate::listing::{Folder, IfMissing};
use crate::table::HiveTable;

/// At clearing statistics, while the metastore gives no answer.
const ATTEMPTS: usize = 5;

pub(super) struct Changes {
    table: HiveTable,
    /// The partitions that change, and have a record.
    pub(super) existing: Vec<PartitionRecord>,
    pub(super) new: Vec<PartitionRecord>,
    /// The files that an overwrite takes out.
    pub(super) old: Vec<OldFile>,
    /// How many of those no partition had: a dropped one had left them in the folder of a new one.
    leftovers: usize,
}

impl Changes {
    pub(super) fn new(table: HiveTable) -> Self {
        Self {
            table,
            existing: Vec::new(),
            new: Vec::new(),
            old: Vec::new(),
            leftovers: 0,
        }
    }

    /// Finds the files to take out, and returns the folders of the partitions that pass the filter.
    pub(super) async fn replace(
        &mut self,
        filter: &PartitionFilter,
        others: &Entries,
    ) -> Result<Vec<Folder>> {
        let table = &self.table;
        let list = async |partitions| {
            let folders = table.list_all(partitions, IfMissing::Empty).await;
            folders.map(|folders| table.without_hidden(folders, others))
        };
        let partitions = table.partitions(filter).await?;
        let mut folders = list(partitions.clone()).await?;
        let registered_count = folders.len();
        let registered: HashSet<_> = partitions.iter().map(|found| &found.values).collect();
        self.new.retain(|new| !registered.contains(&new.values));
        folders.extend(list(self.new.clone()).await?);
        for folder in &folders {
            crate::symlinks::refuse_writes(&folder.record.storage)?;
        }
        neighbours::refuse_in(&folders, table).await?;
        if table.is_partitioned() {
            self.existing = partitions;
        }
        let old = folders.iter().flat_map(|folder| self.files_of(folder));
        self.old = old.collect();
        let unregistered = folders.split_off(registered_count);
        self.leftovers = unregistered.iter().map(|folder| folder.files.len()).sum();
        Ok(folders)
    }

    pub(super) fn live_files(&self, folders: &[Folder]) -> BTreeSet<LiveFile> {
        let of_folder = |folder: &Folder| {
            let partition = self.table.name_of(&folder.record.values);
            let files = self.files_of(folder).into_iter();
            files.map(move |file| LiveFile {
                id: format!("{file:?}"),
                partition: Some(partition.clone()),
            })
        };
        folders.iter().flat_map(of_folder).collect()
    }

    pub(super) fn report_leftovers(&self) {
        if self.leftovers > 0 {
            let context = &self.table.context;
            context.notices().push(format!(
                "files that were in the folders of new partitions of {}, and are deleted: {}",
                context.name(),
                self.leftovers
            ));
        }
    }

    fn files_of(&self, folder: &Folder) -> Vec<OldFile> {
        let journal = self.table.journal();
        let old_file = |(file, listed): &(_, _)| journal.old_file(file, listed);
        folder.files.iter().map(old_file).collect()
    }

    pub(super) async fn publish(&mut self, staged: &StagedFiles) -> Result<()> {
        // First, since Hive may answer count(*) from them.
        let cleared = self.clear_statistics().await;
        cleared.context(|| "cannot clear its statistics")?;
        staged.publish_held().await?;
        self.register().await
    }

    async fn clear_statistics(&mut self) -> Result<()> {
        let metastore = self.table.context.metastore();
        let record = &self.table.layout.record;
        let mut retries = Retries::default();
        for attempt in 1.. {
            let current = metastore.get_table(&record.database, &record.name).await?;
            let current = current.filter(|current| is_laid_out_as(current, record));
            let current = current.ok_or_else(|| conflict("dropped or changed the table"))?;
            let mut cleared = current.clone();
            remove_statistics(&mut cleared.parameters);
            let is_cleared = |(key, _): &(&String, _)| !cleared.parameters.contains_key(*key);
            let Some((key, value)) = current.parameters.iter().find(is_cleared) else {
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
        if self.existing.is_empty() {
            return Ok(());
        }
        persistently(|| metastore.set_partition_parameters(record, &self.existing)).await
    }

    async fn register(&self) -> Result<()> {
        let metastore = self.table.context.metastore();
        let layout = &self.table.layout;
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
    let lower_type = |column: &Column| column.hive_type.to_lowercase();
    let types = |columns: &[Column]| Vec::from_iter(columns.iter().map(lower_type));
    let path = |of: &TableRecord| Some(Location::parse(layout::location(of)?).ok()?.path().clone());
    let now = &current.storage;
    let then = &base.storage;
    // The columns of an Avro table may come from its schema.
    let is_avro = FileFormat::of(then).is_ok_and(|format| format == FileFormat::Avro);
    types(&current.partition_keys) == types(&base.partition_keys)
        && (is_avro || types(&now.columns).starts_with(&types(&then.columns)))
        && now.serde == then.serde
        && now.bucket_count == then.bucket_count
        && path(current) == path(base)
}
