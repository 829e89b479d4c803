//! Writes the manifests of the next snapshot, and describes it as updates of the table.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, Operation, Snapshot, Summary};
use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::{Attempt, ChangeSet, StagedFiles, WrittenFile};

use super::deletes::NewDeletes;
use super::layout::IcebergLayout;
use super::overwrite::{Overlap, Overwrite};
use super::row_changes::Superseded;
use super::updates::MetadataDocument;
use crate::manifest::{self, Content, Entry, FileCounts, ListedFile, ManifestFile};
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
    /// `None` for the first snapshot, and for one that replaces the table.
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
        starts_anew: bool,
    ) -> Result<Self> {
        let parent = table.metadata.current_snapshot()?.filter(|_| !starts_anew);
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

    /// In version 3, where the ids of its new rows start.
    pub(super) fn first_row_id(&self) -> Option<i64> {
        (self.table.metadata.format_version > 2).then(|| self.document.next_row_id.unwrap_or(0))
    }

    fn parent(&self) -> Result<Option<&metadata::Snapshot>> {
        self.parent_id
            .map(|id| self.table.metadata.snapshot(id))
            .transpose()
    }

    pub(super) async fn write(self, deletes: &[NewDeletes]) -> Result<Vec<TableUpdate>> {
        let mut counts = Counts::new();
        let mut manifests = Vec::new();
        if !self.change.added.is_empty() {
            manifests.push(self.write_data_manifest().await?);
        }
        manifests.extend(self.write_delete_manifests(deletes).await?);
        count_additions(&self.change.added, deletes, &mut counts);
        if let Some(parent) = self.parent()? {
            let mut old = manifest::manifests_of(self.table, parent).await?.to_vec();
            old.retain(|manifest| manifest.counts.is_none_or(|counts| counts.live() > 0));
            self.take_out(&mut old, &mut counts).await?;
            manifests.extend(old);
        }

        let mut next_row_id = self.first_row_id();
        for manifest in manifests
            .iter_mut()
            .filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none())
        {
            manifest.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|id| id.saturating_add_unsigned(manifest.rows.live()));
        }
        let list = self.write_manifest_list(&manifests).await?;
        self.updates(&list, counts, self.first_row_id().zip(next_row_id))
    }

    pub(super) async fn store(&self, name: &str, bytes: Vec<u8>) -> Result<Location> {
        let file = self.table.metadata_folder()?.join(name)?;
        self.staged.put(&file, bytes).await.map(|()| file)
    }

    /// Marks the files that leave the table as deleted, and counts them.
    async fn take_out(&self, manifests: &mut [ManifestFile], counts: &mut Counts) -> Result<()> {
        let edits = &self.change.edits;
        if let Some(overwrite) = Overwrite::of(&self.layout.partition_fields, self.change)? {
            let is_inside = |file: &ListedFile| {
                Ok(overwrite.overlap(self.table, file.manifest.spec_id, file)? == Overlap::Inside)
            };
            return self.remove_where(is_inside, manifests, counts).await;
        }
        if edits.dropped.is_empty() && edits.thinned.is_empty() {
            return Ok(());
        }
        let of_data = manifests.iter().filter(|manifest| !manifest.holds_deletes);
        let data_files = of_data
            .flat_map(|manifest| manifest.counts)
            .map(FileCounts::live)
            .sum();
        let superseded = Superseded::of(edits, self.table, data_files).await?;
        self.remove_where(|file| Ok(superseded.includes(file)), manifests, counts)
            .await
    }

    async fn remove_where(
        &self,
        goes: impl Fn(&ListedFile) -> Result<bool>,
        manifests: &mut [ManifestFile],
        counts: &mut Counts,
    ) -> Result<()> {
        let loaded: Vec<_> = manifest::load_all(self.table, &*manifests)
            .try_collect()
            .await?;
        for (listed, manifest) in manifests.iter_mut().zip(loaded) {
            let removed = manifest
                .files()
                .map(|file| goes(&file))
                .collect::<Result<Vec<_>>>()?;
            for (file, _) in manifest
                .entries
                .iter()
                .zip(&removed)
                .filter(|(_, goes)| **goes)
            {
                count_removal(file, counts);
            }
            if removed.contains(&true) {
                *listed = self.rewrite_manifest(listed, &manifest, &removed).await?;
            }
        }
        Ok(())
    }

    fn summary(&self, mut counts: Counts) -> Result<Summary> {
        let parent = self.parent()?;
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
        let ChangeSet {
            mode, added, edits, ..
        } = self.change;
        let operation =
            if !mode.overwrites() && edits.dropped.is_empty() && edits.thinned.is_empty() {
                Operation::Append
            } else if added.is_empty() {
                Operation::Delete
            } else {
                Operation::Overwrite
            };
        if mode.overwrites() {
            properties.insert("replace-partitions".into(), "true".into());
        }
        Ok(Summary {
            operation,
            additional_properties: properties,
        })
    }

    /// `row_ids` are the first that it has given out, and the next.
    fn updates(
        &self,
        list: &Location,
        counts: Counts,
        row_ids: Option<(i64, i64)>,
    ) -> Result<Vec<TableUpdate>> {
        // History stays in order if this clock is behind the last writer's.
        let earliest = self.document.last_updated_ms.saturating_add(1);
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(self.parent_id)
            .with_sequence_number(self.sequence_number)
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(earliest))
            .with_manifest_list(list.to_string())
            .with_summary(self.summary(counts)?)
            .with_schema_id(self.table.metadata.current_schema()?.schema_id);
        let snapshot = match row_ids {
            Some((first, next)) => snapshot
                .with_row_range(first.cast_unsigned(), next.abs_diff(first))
                .build(),
            None => snapshot.build(),
        };
        Ok(vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: self.document.main_at(self.id),
            },
        ])
    }
}

fn count_additions(files: &[WrittenFile], deletes: &[NewDeletes], counts: &mut Counts) {
    let mut add = |key, count| *counts.entry(key).or_default() += count;
    for file in files {
        add("added-data-files", 1);
        add("added-records", file.rows);
        add("added-files-size", file.size);
    }
    for new in deletes {
        add("added-delete-files", 1);
        add(
            new.vector
                .as_ref()
                .map_or("added-position-delete-files", |_| "added-dvs"),
            1,
        );
        add("added-position-deletes", new.rows);
        add(
            "added-files-size",
            new.vector
                .as_ref()
                .map_or(new.size, |bytes| bytes.end - bytes.start),
        );
    }
}

fn count_removal(file: &Entry, counts: &mut Counts) {
    let mut add = |key, count| *counts.entry(key).or_default() += count;
    let (of_files, of_rows) = match file.content {
        Content::Data => ("deleted-data-files", "deleted-records"),
        Content::EqualityDeletes { .. } => ("removed-delete-files", "removed-equality-deletes"),
        _ => ("removed-delete-files", "removed-position-deletes"),
    };
    add(of_files, 1);
    add(of_rows, file.rows.unwrap_or(0));
    match &file.content {
        Content::DeletionVector { bytes, .. } => {
            add("removed-dvs", 1);
            add("removed-files-size", bytes.end - bytes.start);
        }
        _ => add("removed-files-size", file.size),
    }
}
