//! Writes the files of the next snapshot, up to its metadata file.
//!
//! The metadata is edited as JSON, so that all that other writers keep in it stays.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::Draft;
use serde_json::{Value as Json, json};

use super::Change;
use super::overwrite::{Overlap, Overwrite};
use crate::manifest::{self, Content, Entry, ManifestFile};
use crate::metadata::file_name;
use crate::table::IcebergTable;

const USUAL_METADATA_LOG: usize = 100;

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
    pub(super) change: &'a Change,
    /// The version that it follows.
    pub(super) table: &'a IcebergTable,
    /// That version's metadata file.
    pub(super) json: Json,
    pub(super) id: i64,
    pub(super) parent_id: Option<i64>,
    pub(super) sequence_number: i64,
    draft: &'a Draft,
}

impl<'a> NextSnapshot<'a> {
    pub(super) fn new(
        change: &'a Change,
        table: &'a IcebergTable,
        json: Json,
        draft: &'a Draft,
    ) -> Result<Self> {
        let last = json["last-sequence-number"].as_i64().unwrap_or(0);
        Ok(Self {
            id: change.snapshot_id,
            parent_id: table.metadata.current_snapshot()?.map(|it| it.snapshot_id),
            sequence_number: if table.metadata.format_version > 1 {
                last + 1
            } else {
                0
            },
            change,
            table,
            json,
            draft,
        })
    }

    pub(super) fn has_sequence_numbers(&self) -> bool {
        self.table.metadata.format_version > 1
    }

    /// Returns the new metadata file.
    pub(super) async fn write(self) -> Result<Location> {
        let (added, mut counts) = (&self.change.added, Counts::new());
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
            manifests.extend(match &self.change.overwrite {
                Some(overwrite) => self.without(overwrite, &old, &mut counts).await?,
                None => old,
            });
        }
        let list = self.write_manifest_list(&manifests).await?;
        self.write_metadata(&list, counts).await
    }

    pub(super) async fn store(&self, name: &str, bytes: Vec<u8>) -> Result<Location> {
        let file = self
            .table
            .folder("write.metadata.path", "metadata")?
            .join(name)?;
        self.draft.put(&file, bytes).await.map(|()| file)
    }

    /// The manifests, with the replaced files marked as deleted and counted.
    async fn without(
        &self,
        overwrite: &Overwrite,
        old: &[ManifestFile],
        counts: &mut Counts,
    ) -> Result<Vec<ManifestFile>> {
        let loaded: Vec<_> = manifest::load_all(self.table, old).try_collect().await?;
        let mut manifests = Vec::new();
        for (listed, manifest) in old.iter().zip(loaded) {
            let mut are_removed = Vec::new();
            for file in &manifest.entries {
                let is_removed =
                    overwrite.overlap(self.table, manifest.spec_id, file)? == Overlap::Inside;
                if is_removed {
                    count_removal(file, counts);
                }
                are_removed.push(is_removed);
            }
            manifests.push(match are_removed.contains(&true) {
                true => {
                    self.rewrite_manifest(listed, &manifest, &are_removed)
                        .await?
                }
                false => listed.clone(),
            });
        }
        Ok(manifests)
    }

    fn summary(&self, mut counts: Counts) -> Result<Json> {
        let parent = self.table.metadata.current_snapshot()?;
        for (total, added, removed) in TOTALS {
            let count = |key| counts.get(key).copied().unwrap_or(0);
            let before = parent.map_or(Some(0), |it| it.summary_text(total)?.parse::<u64>().ok());
            let after =
                before.and_then(|it| it.checked_add(count(added))?.checked_sub(count(removed)));
            counts.extend(after.map(|after| (total, after)));
        }
        let mut summary = Json::from_iter(
            counts
                .into_iter()
                .map(|(key, count)| (key, count.to_string())),
        );
        summary["engine-name"] = "lakelet".into();
        summary["operation"] = "append".into();
        if self.change.overwrite.is_some() {
            summary["operation"] = if self.change.added.is_empty() {
                "delete"
            } else {
                "overwrite"
            }
            .into();
            summary["replace-partitions"] = "true".into();
        }
        Ok(summary)
    }

    async fn write_metadata(mut self, list: &Location, counts: Counts) -> Result<Location> {
        let (metadata, id) = (&self.table.metadata, self.id);
        let last_updated = self.json["last-updated-ms"].as_i64().unwrap_or(0);
        // History stays in order if this clock is behind the last writer's.
        let now = chrono::Utc::now()
            .timestamp_millis()
            .max(last_updated.saturating_add(1));
        let mut snapshot = json!({
            "snapshot-id": id,
            "timestamp-ms": now,
            "summary": self.summary(counts)?,
            "manifest-list": list.to_string(),
            "schema-id": metadata.current_schema()?.schema_id,
        });
        if let Some(parent) = self.parent_id {
            snapshot["parent-snapshot-id"] = parent.into();
        }
        if self.has_sequence_numbers() {
            snapshot["sequence-number"] = self.sequence_number.into();
            self.json["last-sequence-number"] = self.sequence_number.into();
        }
        let previous = &self.table.metadata_file;
        let logged = json!({"timestamp-ms": last_updated, "metadata-file": previous.to_string()});
        let kept = metadata.property("write.metadata.previous-versions-max");
        let kept = kept
            .and_then(|it| it.parse().ok())
            .unwrap_or(USUAL_METADATA_LOG);

        let json = &mut self.json;
        push(&mut json["snapshots"], snapshot, usize::MAX);
        push(
            &mut json["snapshot-log"],
            json!({"timestamp-ms": now, "snapshot-id": id}),
            usize::MAX,
        );
        push(&mut json["metadata-log"], logged, kept.max(1));
        (json["current-snapshot-id"], json["last-updated-ms"]) = (id.into(), now.into());
        let main = &mut json["refs"]["main"];
        (main["snapshot-id"], main["type"]) = (id.into(), "branch".into());

        let number = previous
            .file_name()
            .split('-')
            .next()
            .and_then(|it| it.parse::<u32>().ok());
        let name = file_name(number.map_or(0, |number| number.saturating_add(1)));
        self.store(&name, self.json.to_string().into()).await
    }
}

fn count_removal(file: &Entry, counts: &mut Counts) {
    let (of_files, of_rows) = match file.content {
        Content::Data => ("deleted-data-files", "deleted-records"),
        Content::EqualityDeletes { .. } => ("removed-delete-files", "removed-equality-deletes"),
        _ => ("removed-delete-files", "removed-position-deletes"),
    };
    for (key, count) in [
        (of_files, 1),
        (of_rows, file.rows.unwrap_or(0)),
        ("removed-files-size", file.size),
    ] {
        *counts.entry(key).or_default() += count;
    }
}

/// Adds to a list that may be missing, and keeps only so many of its last items.
fn push(list: &mut Json, item: Json, kept: usize) {
    let mut items = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    items.push(item);
    *list = items.split_off(items.len().saturating_sub(kept)).into();
}
