//! The actions of the next version.

use lakelet_core::Result;
use lakelet_core::write::{ChangeSet, Operation, WriteMode};
use std::collections::HashMap;

use super::actions::{Action, Add, CommitInfo, PartitionValues, Remove};
use super::{DeltaTransaction, additions, row_ids, rules};
use crate::definition::{Protocol, ROW_TRACKING};
use crate::history::History;
use crate::uri;
use crate::writers::{self, FOLLOWS_SAFE_WRITERS};

impl DeltaTransaction {
    pub(super) async fn actions(&self, change: &ChangeSet) -> Result<Vec<Action>> {
        let root = &self.log.root;
        let info = self.commit_info(change).await?;
        let time = info.timestamp;
        // It must come first.
        let mut actions = vec![Action::CommitInfo(info)];
        if self.redefinition.is_some() {
            if Protocol::of(&self.defined.protocol) != Protocol::of(&self.base.protocol) {
                actions.push(Action::Protocol(self.defined.protocol.clone()));
            }
            if self.restored.is_none() || self.defined.metadata != self.base.metadata {
                actions.push(Action::MetaData(self.defined.metadata.clone()));
            }
        } else {
            actions.extend(rules::with_new_marks(&self.latest, &self.rules)?.map(Action::MetaData));
        }

        let data_change = !change.mode.compacts();
        for old in &self.removed {
            actions.push(Action::Remove(Remove::of(
                Add {
                    data_change,
                    ..old.clone()
                },
                time,
            )));
            let vector = self.vectors.get(&uri::resolve(root, &old.path)?);
            actions.extend(vector.map(|vector| Action::Add(vector.on(old))));
        }
        let adds = change
            .added
            .iter()
            .map(|file| additions::add(file, root, &self.defined.schema));
        let mut adds = adds.collect::<Result<Vec<_>>>()?;
        if change.mode.compacts() {
            self.mark_as_moved(&mut adds, change)?;
        }
        if !adds.is_empty()
            && (row_ids::are_given(&self.latest) || row_ids::are_given(&self.defined))
        {
            let mark = row_ids::give(&mut adds, &change.added, &self.log, &self.latest).await?;
            actions.push(Action::DomainMetadata(mark));
        }
        actions.extend(
            adds.into_iter()
                .chain(self.restored.iter().flatten().cloned())
                .map(Action::Add),
        );
        for file in &change.edits.feed {
            let mut file = file.clone();
            file.bounds.clear();
            actions.push(Action::Cdc(
                additions::add(&file, root, &self.defined.schema)?.into(),
            ));
        }
        Ok(actions)
    }

    /// A partition keeps its spelling, since each reader takes a time without a zone in its own.
    fn mark_as_moved(&self, adds: &mut [Add], change: &ChangeSet) -> Result<()> {
        let mut old = HashMap::new();
        for file in &self.removed {
            old.insert(
                uri::resolve(&self.log.root, &file.path)?,
                &file.constants.partition_values,
            );
        }
        let mut spellings = HashMap::new();
        for file in &change.edits.dropped {
            let values = Vec::from_iter(file.constants.iter().map(|(_, value)| value.clone()));
            // No new file can be in a partition that has no spelling.
            if let Ok(ours) = additions::partition_values(&self.defined.schema, &values) {
                spellings.extend(
                    old.get(&file.location)
                        .map(|theirs| (PartitionValues::from_iter(ours), *theirs)),
                );
            }
        }
        for add in adds {
            add.data_change = false;
            if let Some(theirs) = spellings.get(&add.constants.partition_values) {
                add.constants.partition_values.clone_from(theirs);
            }
        }
        Ok(())
    }

    async fn commit_info(&self, change: &ChangeSet) -> Result<CommitInfo> {
        let rows: u64 = change.added.iter().map(|file| file.rows).sum();
        let counts = change.edits.counts;
        let written = [
            ("numFiles", change.added.len() as u64),
            ("numOutputRows", rows),
        ];
        let (operation, metrics) = match (&change.mode, self.redefinition) {
            (WriteMode::Append, Some(operation)) => (operation, Vec::new()),
            (WriteMode::ChangeRows(Operation::Update), _) => {
                ("UPDATE", vec![("numUpdatedRows", counts.updated)])
            }
            (WriteMode::ChangeRows(Operation::Merge), _) => {
                let metrics = vec![
                    ("numTargetRowsInserted", counts.inserted),
                    ("numTargetRowsUpdated", counts.updated),
                    ("numTargetRowsDeleted", counts.deleted),
                ];
                ("MERGE", metrics)
            }
            (WriteMode::ChangeRows(Operation::Optimize), _) => (
                "OPTIMIZE",
                vec![
                    ("numAddedFiles", change.added.len() as u64),
                    ("numRemovedFiles", self.removed.len() as u64),
                ],
            ),
            (WriteMode::ChangeRows(_), _) => ("DELETE", vec![("numDeletedRows", counts.deleted)]),
            (_, operation) => (operation.unwrap_or("WRITE"), written.into()),
        };
        let mut info = CommitInfo::new(operation);
        if operation == "WRITE" {
            let mode = if change.mode.overwrites() {
                "Overwrite"
            } else {
                "Append"
            };
            info.operation_parameters = [("mode", mode.to_owned())].into();
        }
        info.operation_metrics = metrics
            .into_iter()
            .map(|(key, count)| (key, count.to_string()))
            .collect();
        info.read_version = Some(self.base.kernel.version());
        info.is_blind_append = Some(change.is_blind_append() && self.redefinition.is_none());
        if self.defined.is_on(ROW_TRACKING) {
            info.tags.insert("delta.rowTracking.preserved", "true");
        }
        // Again, since a writer that is not safe may have come while the statement ran.
        if writers::require_safe(&self.log, &self.record).await? {
            info.marks.insert(FOLLOWS_SAFE_WRITERS, true);
        }
        if self.latest.is_on("delta.enableInCommitTimestamps") {
            let previous = History::new(&self.log, &self.latest)
                .time_of(self.log.latest)
                .await?;
            info.in_commit_timestamp = Some(info.timestamp.max(previous.saturating_add(1)));
        }
        Ok(info)
    }
}
