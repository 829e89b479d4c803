//! Publishes the next snapshot: under the lock that Java takes, and only if its name is free.

use std::collections::{BTreeSet, HashMap};

use lakelet_core::metastore::{PartitionRecord, parse_partition_name};
use lakelet_core::storage::Location;
use lakelet_core::write::{CommitLock, Draft, Replaced, Retries, overtaken, persistently};
use lakelet_core::{Context, Result};
use paimon::CommitMessage;
use paimon::spec::Datum;

use super::{PaimonWriter, library_table};
use crate::branch::{Branch, LATEST};
use crate::error::guarded;
use crate::values;
use crate::version::{Version, Wanted};

pub(super) struct Change {
    pub(super) writer: PaimonWriter,
    pub(super) messages: Vec<CommitMessage>,
    pub(super) replaced: Option<Replaced>,
    /// The values that an overwrite names, by key.
    pub(super) named: Option<HashMap<String, Option<Datum>>>,
}

impl Change {
    pub(super) async fn commit(self, draft: Draft) -> Result<()> {
        // First, since a partition without rows does no harm, and rows without a partition are hidden
        // from Hive.
        let registered = self.register_partitions(&draft.published()).await;
        registered.context(|| "cannot register its new partitions")?;
        let lock = CommitLock::acquire(&self.writer.context, &self.writer.record).await?;
        let outcome = self.commit_under(&lock, &draft).await;
        lock.release().await;
        outcome
    }

    async fn commit_under(&self, lock: &CommitLock, draft: &Draft) -> Result<()> {
        let (storage, root) = (self.writer.context.storage(), &self.writer.base.branch.root);
        let (mark, mut retries) = (draft.mark(), Retries::default());
        loop {
            let latest = Version::latest(&Branch::main(storage, root.clone()).await?).await?;
            self.check(&latest).await?;
            let (table, files) = library_table(&latest, draft).await?;
            let (proposer, messages) = (
                table.new_write_builder().new_commit(),
                self.messages.clone(),
            );
            match self.replaced {
                Some(_) => guarded(proposer.overwrite(messages, self.named.clone())).await?,
                None => guarded(proposer.commit(messages)).await?,
            }
            let Some(snapshot) = files.take_proposal() else {
                return match self.messages.is_empty() {
                    true => Ok(()),
                    false => Err(lakelet_core::Error::internal(
                        "the library proposed no snapshot",
                    )),
                };
            };
            let (id, folder) = (files.next_id(), root.join("snapshot")?);
            lock.ensure_held().await?;
            if draft
                .commit_file(&folder.join(&format!("snapshot-{id}"))?, snapshot)
                .await?
            {
                // Only a hint: readers look past it.
                let _ = draft.put(&folder.join(LATEST)?, id.to_string()).await;
                return Ok(());
            }
            draft.roll_back(mark).await;
            retries.pause().await?;
        }
    }

    async fn check(&self, latest: &Version) -> Result<()> {
        let base = &self.writer.base;
        if latest.schema.table != base.schema.table {
            return Err(overtaken("changed the table's columns or options"));
        }
        let commit = |of: &Version| {
            of.snapshot
                .as_ref()
                .map(|it| it.commit.delta_manifest_list().to_owned())
        };
        if commit(latest) == commit(base) {
            return Ok(());
        }
        // Both writers may have given one new key a bucket, and not the same.
        let schema = &base.schema.table;
        if !schema.primary_keys().is_empty() && schema.core_options().bucket() == -1 {
            return Err(overtaken("committed to a table with dynamic buckets"));
        }
        match &self.replaced {
            Some(replaced)
                if files_in(latest, replaced).await? != files_in(base, replaced).await? =>
            {
                Err(overtaken("changed the rows to be replaced"))
            }
            _ => Ok(()),
        }
    }

    /// For a table whose record has partition keys. A partition's folder holds its buckets.
    async fn register_partitions(&self, files: &[Location]) -> Result<()> {
        let (record, root) = (&self.writer.record, &self.writer.base.branch.root);
        let keys = record.partition_keys.len();
        let partition = |file: &Location| {
            let (path, _) = file.relative_to(root)?.rsplit_once("/bucket-")?;
            let folder = root.join(path).ok()?;
            let pairs = parse_partition_name(path).filter(|pairs| pairs.len() == keys)?;
            let mut partition = PartitionRecord::default();
            partition.values = pairs.into_iter().map(|(_, value)| value).collect();
            partition.storage = record.storage.clone();
            partition.storage.location = Some(folder.to_string());
            Some(partition)
        };
        let partitions = Vec::from_iter(files.iter().filter_map(partition));
        match partitions.is_empty() {
            true => Ok(()),
            false => {
                let metastore = self.writer.context.metastore();
                persistently(|| metastore.add_partitions(record, &partitions)).await
            }
        }
    }
}

/// Each data file of some partitions, with where its deletion vector is.
async fn files_in(version: &Version, partitions: &Replaced) -> Result<BTreeSet<(String, String)>> {
    let (keys, mut found) = (version.schema.table.partition_fields(), BTreeSet::new());
    for split in version.splits(Wanted::All).await?.iter() {
        if partitions.contains(&values::of_row(split.partition(), &keys)?) {
            let files = split.data_files().iter().enumerate();
            found.extend(files.map(|(index, file)| {
                let vector = split.deletion_file_for_data_file_index(index);
                (file.file_name.clone(), format!("{vector:?}"))
            }));
        }
    }
    Ok(found)
}
