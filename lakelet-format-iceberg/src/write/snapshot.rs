//! Writes the manifests of the next snapshot, and describes it as updates of the table.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, Operation, Snapshot, Summary};
use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::{ChangeSet, StagedFiles, WrittenFile};

use super::carried::OldManifest;
use super::deletes::NewDeletes;
use super::layout::IcebergLayout;
use super::overwrite::{Overlap, Overwrite};
use super::row_changes::Superseded;
use super::updates::MetadataDocument;
use super::{compaction, merging};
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

/// Tells whether a file leaves the table.
type Removal<'a> = Box<dyn Fn(&ListedFile) -> Result<bool> + Send + Sync + 'a>;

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
    pub(super) folder: Location,
    staged: &'a StagedFiles,
}

impl<'a> NextSnapshot<'a> {
    pub(super) fn new(
        id: i64,
        layout: &'a IcebergLayout,
        table: &'a IcebergTable,
        document: &'a MetadataDocument,
        change: &'a ChangeSet,
        staged: &'a StagedFiles,
        starts_anew: bool,
    ) -> Result<Self> {
        let parent = table.metadata.current_snapshot()?.filter(|_| !starts_anew);
        let sequence_number = match table.metadata.format_version {
            1 => 0,
            _ => document.last_sequence_number.unwrap_or(0) + 1,
        };
        Ok(Self {
            change,
            layout,
            table,
            document,
            id,
            parent_id: parent.map(|parent| parent.snapshot_id),
            sequence_number,
            folder: table.metadata_folder()?,
            staged,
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
        let mut manifests = self.write_data_manifests().await?;
        manifests.extend(self.write_delete_manifests(deletes).await?);
        count_additions(&self.change.added, deletes, &mut counts);
        if let Some(parent) = self.parent()? {
            let mut old = manifest::manifests_of(self.table, parent).await?.to_vec();
            old.retain(|manifest| manifest.counts.is_none_or(|counts| counts.live() > 0));
            manifests.extend(self.inherit(old, &mut counts).await?);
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
        let file = self.folder.join(name)?;
        self.staged.put(&file, bytes).await.map(|()| file)
    }

    /// The parent's manifests, with the files that leave the table marked and counted, and small ones joined.
    async fn inherit(
        &self,
        listed: Vec<ManifestFile>,
        counts: &mut Counts,
    ) -> Result<Vec<ManifestFile>> {
        let goes = self.removal(&listed).await?;
        let bins = merging::bins(&self.table.metadata, &listed, self.change.mode.compacts())?;
        let first_of_bin = HashMap::<_, _>::from_iter(
            bins.iter()
                .flat_map(|bin| bin.iter().map(|at| (*at, bin[0]))),
        );
        let touched = Vec::from_iter(
            (0..listed.len()).filter(|at| goes.is_some() || first_of_bin.contains_key(at)),
        );
        let loaded: Vec<_> = manifest::load_all(self.table, touched.iter().map(|at| &listed[*at]))
            .try_collect()
            .await?;

        let mut inherited = Vec::from_iter(listed.iter().map(|manifest| vec![manifest.clone()]));
        let mut to_carry = BTreeMap::<_, Vec<_>>::new();
        for (at, manifest) in touched.into_iter().zip(loaded) {
            let is_removed = |file| goes.as_ref().map_or(Ok(false), |goes| goes(&file));
            let are_removed = manifest
                .files()
                .map(is_removed)
                .collect::<Result<Vec<_>>>()?;
            for (file, _) in manifest
                .entries
                .iter()
                .zip(&are_removed)
                .filter(|(_, goes)| **goes)
            {
                count_removal(file, counts);
            }
            if let Some(place) = first_of_bin
                .get(&at)
                .copied()
                .or(are_removed.contains(&true).then_some(at))
            {
                inherited[at].clear();
                to_carry.entry(place).or_default().push(OldManifest {
                    listed: listed[at].clone(),
                    manifest,
                    are_removed,
                });
            }
        }
        for (place, old) in to_carry {
            inherited[place] = self.carry_over(old).await?;
        }
        Ok(inherited.concat())
    }

    /// `None` if no file leaves the table.
    async fn removal(&self, manifests: &[ManifestFile]) -> Result<Option<Removal<'a>>> {
        let (table, edits) = (self.table, &self.change.edits);
        if let Some(overwrite) = Overwrite::of(&self.layout.partition_fields, self.change)? {
            return Ok(Some(Box::new(move |file| {
                Ok(overwrite.overlap(table, file.manifest.spec_id, file)? == Overlap::Inside)
            })));
        }
        if self.change.mode.compacts() {
            let spent =
                compaction::spent(table, &edits.dropped, self.layout.sequence_number()).await?;
            return Ok(Some(Box::new(move |file| Ok(spent.contains(&file.id())))));
        }
        if edits.dropped.is_empty() && edits.thinned.is_empty() {
            return Ok(None);
        }
        let of_data = manifests.iter().filter(|manifest| !manifest.holds_deletes);
        let data_files = of_data
            .flat_map(|manifest| manifest.counts)
            .map(FileCounts::live)
            .sum();
        let superseded = Superseded::of(edits, table, data_files).await?;
        Ok(Some(Box::new(move |file| Ok(superseded.includes(file)))))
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
        let operation = if mode.compacts() {
            Operation::Replace
        } else if !mode.overwrites() && edits.dropped.is_empty() && edits.thinned.is_empty() {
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
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(self.parent_id)
            .with_sequence_number(self.sequence_number)
            .with_timestamp_ms(self.document.next_time())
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
