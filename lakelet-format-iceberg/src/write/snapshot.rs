//! Writes the manifests of the next snapshot, and describes it as updates of the table.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, Operation, Snapshot, Summary};
use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::{Attempt, ChangeSet, StagedFiles, WriteMode};

use super::layout::IcebergLayout;
use super::overwrite::{Overlap, Overwrite};
use super::updates::MetadataDocument;
use crate::manifest::{self, Content, Entry, ManifestFile};
use crate::metadata;
use crate::table::IcebergTable;

/// Each total of a snapshot's summary, with the counts that raise and lower it.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-data-files", "added-data-files", "deleted-data-files"),
    ("total-records", "added-records", "deleted-records"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    (
        "total-delete-files",
        "added-delete-files",
        "removed-delete-files",
    ),
    (
        "total-position-deletes",
        "added-position-deletes",
        "removed-position-deletes",
    ),
    (
        "total-equality-deletes",
        "added-equality-deletes",
        "removed-equality-deletes",
    ),
];

type Counts = BTreeMap<&'static str, u64>;

pub(super) struct NextSnapshot<'a> {
    pub(super) change: &'a ChangeSet,
    pub(super) layout: &'a IcebergLayout,
    /// The version that it follows.
    pub(super) table: &'a IcebergTable,
    /// That version's metadata file.
    pub(super) document: &'a MetadataDocument,
    pub(super) id: i64,
    pub(super) parent_id: Option<i64>,
    pub(super) sequence_number: i64,
    staged: &'a StagedFiles,
}

impl<'a> NextSnapshot<'a> {
    pub(super) fn new(
        id: i64,
        layout: &'a IcebergLayout,
        table: &'a IcebergTable,
        document: &'a MetadataDocument,
        attempt: &Attempt<'a>,
    ) -> Result<Self> {
        let parent = table.metadata.current_snapshot()?;
        let sequence_number = match table.metadata.format_version {
            1 => 0,
            _ => document.last_sequence_number.unwrap_or(0) + 1,
        };
        Ok(Self {
            change: attempt.change,
            layout,
            table,
            document,
            id,
            parent_id: parent.map(|parent| parent.snapshot_id),
            sequence_number,
            staged: attempt.staged,
        })
    }

    pub(super) fn has_sequence_numbers(&self) -> bool {
        self.table.metadata.format_version > 1
    }

    pub(super) async fn write(self) -> Result<Vec<TableUpdate>> {
        let added = &self.change.added;
        let mut counts = Counts::new();
        let mut manifests = Vec::new();
        if !added.is_empty() {
            manifests.push(self.write_new_manifest().await?);
            counts.insert("added-data-files", added.len() as u64);
            counts.insert("added-records", added.iter().map(|file| file.rows).sum());
            counts.insert("added-files-size", added.iter().map(|file| file.size).sum());
        }
        if let Some(parent) = self.table.metadata.current_snapshot()? {
            let mut old = manifest::manifests_of(self.table, parent).await?.to_vec();
            old.retain(|manifest| manifest.counts.is_none_or(|counts| counts.live() > 0));
            if let Some(overwrite) = Overwrite::of(&self.layout.partition_fields, self.change)? {
                old = self.without(&overwrite, old, &mut counts).await?;
            }
            manifests.extend(old);
        }
        let list = self.write_manifest_list(&manifests).await?;
        self.updates(&list, counts)
    }

    pub(super) async fn store(&self, name: &str, bytes: Vec<u8>) -> Result<Location> {
        let file = self.table.metadata_folder()?.join(name)?;
        self.staged.put(&file, bytes).await.map(|()| file)
    }

    /// The manifests, with the replaced files marked as deleted and counted.
    async fn without(
        &self,
        overwrite: &Overwrite,
        mut manifests: Vec<ManifestFile>,
        counts: &mut Counts,
    ) -> Result<Vec<ManifestFile>> {
        let loaded = manifest::load_all(self.table, &manifests);
        let loaded: Vec<_> = loaded.try_collect().await?;
        for (listed, manifest) in manifests.iter_mut().zip(loaded) {
            let mut removed = Vec::new();
            for file in &manifest.entries {
                let overlap = overwrite.overlap(self.table, manifest.spec_id, file)?;
                if overlap == Overlap::Inside {
                    count_removal(file, counts);
                }
                removed.push(overlap == Overlap::Inside);
            }
            if removed.contains(&true) {
                *listed = self.rewrite_manifest(listed, &manifest, &removed).await?;
            }
        }
        Ok(manifests)
    }

    fn summary(&self, mut counts: Counts) -> Result<Summary> {
        let parent = self.table.metadata.current_snapshot()?;
        for (total, added, removed) in TOTALS {
            let count = |key| counts.get(key).copied().unwrap_or(0);
            let stated = |parent: &metadata::Snapshot| parent.summary_text(total)?.parse().ok();
            let after = |before: u64| {
                before
                    .checked_add(count(added))?
                    .checked_sub(count(removed))
            };
            if let Some(after) = parent.map_or(Some(0), stated).and_then(after) {
                counts.insert(total, after);
            }
        }
        let mut properties: HashMap<_, _> = counts
            .into_iter()
            .map(|(key, count)| (key.to_owned(), count.to_string()))
            .collect();
        properties.insert("engine-name".into(), "lakelet".into());
        let operation = match (&self.change.mode, self.change.added.is_empty()) {
            (WriteMode::Append, _) => Operation::Append,
            (_, true) => Operation::Delete,
            (_, false) => Operation::Overwrite,
        };
        if operation != Operation::Append {
            properties.insert("replace-partitions".into(), "true".into());
        }
        Ok(Summary {
            operation,
            additional_properties: properties,
        })
    }

    fn updates(&self, list: &Location, counts: Counts) -> Result<Vec<TableUpdate>> {
        // History stays in order if this clock is behind the last writer's.
        let earliest = self.document.last_updated_ms.saturating_add(1);
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(self.parent_id)
            .with_sequence_number(self.sequence_number)
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(earliest))
            .with_manifest_list(list.to_string())
            .with_summary(self.summary(counts)?)
            .with_schema_id(self.table.metadata.current_schema()?.schema_id)
            .build();
        Ok(vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: self.document.main_at(self.id),
            },
        ])
    }
}

fn count_removal(file: &Entry, counts: &mut Counts) {
    let (of_files, of_rows) = match file.content {
        Content::Data => ("deleted-data-files", "deleted-records"),
        Content::EqualityDeletes { .. } => ("removed-delete-files", "removed-equality-deletes"),
        _ => ("removed-delete-files", "removed-position-deletes"),
    };
    *counts.entry(of_files).or_default() += 1;
    *counts.entry(of_rows).or_default() += file.rows.unwrap_or(0);
    *counts.entry("removed-files-size").or_default() += file.size;
}
