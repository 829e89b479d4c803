//! Publishes the next snapshot: under the lock that Java takes, and only if its name is free.

use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::common::ScalarValue;
use lakelet_core::metastore::{PartitionRecord, parse_partition_name};
use lakelet_core::storage::Location;
use lakelet_core::write::{CommitLock, Draft, Replaced, Retries, overtaken, persistently};
use lakelet_core::{Context, Error, Result};
use paimon::CommitMessage;
use paimon::spec::Datum;

use super::{PaimonWriter, library_table, partitions, sequence, writers};
use crate::branch::{Branch, LATEST};
use crate::error::{from_library, guarded};
use crate::values;
use crate::version::{Version, Wanted};

pub(super) struct Change {
    pub(super) writer: PaimonWriter,
    pub(super) messages: Vec<CommitMessage>,
    pub(super) is_overwrite: bool,
    pub(super) replaced: Option<Replaced>,
    /// The partitions that no other writer may have changed.
    pub(super) guarded: Option<Replaced>,
    /// The values that an overwrite names, by key.
    pub(super) named: Option<HashMap<String, Option<Datum>>>,
}

impl Change {
    pub(super) async fn commit(mut self, draft: Draft) -> Result<()> {
        let old = match &self.replaced {
            Some(replaced) => files_in(&self.writer.base, replaced).await?,
            None => Files::new(),
        };
        if !self.messages.is_empty() || self.replaced.is_some() {
            // First, since a partition without rows does no harm, and rows without a partition are
            // hidden from Hive.
            let registered = self.register_partitions(&draft.published()).await;
            registered.context(|| "cannot register its new partitions")?;
            let lock = CommitLock::acquire(&self.writer.context, &self.writer.record).await?;
            let outcome = self.commit_under(&lock, &draft).await;
            lock.release().await;
            outcome?;
        }
        if self.is_overwrite {
            let is_partitioned = !self.writer.table_schema().partition_keys().is_empty();
            let partitions = is_partitioned.then(|| HashSet::<_>::from_iter(old.values()).len());
            self.writer.context.report_replaced(old.len(), partitions);
        }
        Ok(())
    }

    async fn commit_under(&mut self, lock: &CommitLock, draft: &Draft) -> Result<()> {
        let storage = self.writer.context.storage().clone();
        let root = self.writer.base.branch.root.clone();
        let mark = draft.mark();
        let mut retries = Retries::default();
        loop {
            let latest = Version::latest(&Branch::main(&storage, root.clone()).await?).await?;
            self.check(&latest).await?;
            partitions::respell(&self.writer, &mut self.messages, &latest).await?;
            if !self.is_overwrite {
                sequence::follow(&mut self.messages, &latest, draft).await?;
            }
            let Some((id, snapshot)) = self.propose(&latest, draft).await? else {
                return Ok(());
            };
            let folder = root.join("snapshot")?;
            let file = folder.join(&format!("snapshot-{id}"))?;
            lock.ensure_held().await?;
            if draft.commit_file(&file, snapshot).await? {
                // Only a hint: readers look past it.
                let _ = draft.put(&folder.join(LATEST)?, id.to_string()).await;
                return Ok(());
            }
            draft.roll_back(mark).await;
            retries.pause().await?;
        }
    }

    /// Has the library write the manifests of the next snapshot, and returns that with its id. `None`
    /// if it would change nothing.
    async fn propose(&self, latest: &Version, draft: &Draft) -> Result<Option<(i64, Vec<u8>)>> {
        // Again, since a writer that is not safe may have come while the statement ran.
        let is_alone = writers::require_safe(latest, &self.writer.record, &self.writer.context);
        let user = writers::commit_user(is_alone.await?);
        let (table, files) = library_table(latest, draft).await?;
        let builder = table.new_write_builder().with_commit_user(user);
        let proposer = builder.map_err(from_library)?.new_commit();
        match &self.replaced {
            Some(replaced) => {
                let (messages, named) = partitions::overwrite(self, replaced, latest).await?;
                guarded(proposer.overwrite(messages, named)).await?;
            }
            None => guarded(proposer.commit(self.messages.clone())).await?,
        }
        match files.take_proposal() {
            None if !self.messages.is_empty() => {
                Err(Error::internal("the library proposed no snapshot"))
            }
            proposal => Ok(proposal.map(|snapshot| (files.next_id(), snapshot))),
        }
    }

    async fn check(&self, latest: &Version) -> Result<()> {
        let base = &self.writer.base;
        if latest.schema.table != base.schema.table {
            return Err(overtaken("changed the table's columns or options"));
        }
        let commit = |of: &Version| {
            let snapshot = of.snapshot.as_ref()?;
            Some(snapshot.commit.delta_manifest_list().to_owned())
        };
        if commit(latest) == commit(base) {
            return Ok(());
        }
        // Both writers may have given one new key a bucket, and not the same.
        if base.schema.has_dynamic_buckets() {
            return Err(overtaken("committed to a table with dynamic buckets"));
        }
        if let Some(guarded) = &self.guarded
            && files_in(latest, guarded).await? != files_in(base, guarded).await?
        {
            return Err(overtaken("changed the rows to be replaced"));
        }
        Ok(())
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

/// Data files by name and by where their deletion vector is, each with its partition.
type Files = BTreeMap<(String, String), Vec<ScalarValue>>;

async fn files_in(version: &Version, partitions: &Replaced) -> Result<Files> {
    let keys = version.schema.table.partition_fields();
    let mut found = Files::new();
    for split in version.splits(Wanted::All).await?.iter() {
        let partition = values::of_row(split.partition(), &keys)?;
        if partitions.contains(&partition) {
            for (index, file) in split.data_files().iter().enumerate() {
                let vector = split.deletion_file_for_data_file_index(index);
                let identity = (file.file_name.clone(), format!("{vector:?}"));
                found.insert(identity, partition.clone());
            }
        }
    }
    Ok(found)
}
