//! Carries the entries of old manifests over to new ones, where some leave the table or manifests are joined.
//!
//! The library's writer decodes and encodes each entry, which drops the fields that it does not know. Here
//! a file's description is copied as it is, so only manifests with the same Avro schema are joined.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::avro::Output;
use lakelet_core::{Error, Result};
use serde_json::Value as Json;

use super::entry::{FIRST_ROW_ID, first_row_id, respelled, summaries};
use super::partitions::bind_old;
use super::snapshot::NextSnapshot;
use crate::avro::encoder::{field, file_of};
use crate::avro::{AvroFile, required};
use crate::manifest::{ADDED, DELETED, EXISTING, FieldSummary, FileCounts, Manifest, ManifestFile};

const CONCURRENT_READS: usize = 16;

/// A manifest of the parent snapshot.
pub(super) struct OldManifest {
    pub(super) listed: ManifestFile,
    pub(super) manifest: Arc<Manifest>,
    /// For each of its entries.
    pub(super) are_removed: Vec<bool>,
}

/// Encoded entries.
struct Carried {
    sources: Vec<OldManifest>,
    /// The Avro schema of their files.
    of_file: Json,
    entries: Output,
    counts: FileCounts,
    rows: FileCounts,
    oldest: i64,
}

impl NextSnapshot<'_> {
    /// For manifests of one spec and one content.
    pub(super) async fn carry_over(&self, old: Vec<OldManifest>) -> Result<Vec<ManifestFile>> {
        let read = |old: OldManifest| async move {
            let bytes = self
                .table
                .storage()
                .read(&self.table.paths.resolve(&old.listed.path)?)
                .await?;
            Ok::<_, Error>((old, bytes))
        };
        let mut read =
            stream::iter(Vec::from_iter(old.into_iter().map(read))).buffered(CONCURRENT_READS);
        let mut all = Vec::<Carried>::new();
        while let Some((old, bytes)) = read.try_next().await? {
            let avro = AvroFile::open(&bytes)?;
            let (of_file, adds_content) = self.schema_to_carry(&avro, &old.listed)?;
            let place = all
                .iter()
                .position(|carried| carried.of_file == of_file)
                .unwrap_or(all.len());
            if place == all.len() {
                all.push(Carried {
                    sources: Vec::new(),
                    of_file,
                    entries: Output::default(),
                    counts: FileCounts::default(),
                    rows: FileCounts::default(),
                    oldest: self.sequence_number,
                });
            }
            self.copy_entries(avro, &old, adds_content, &mut all[place])?;
            all[place].sources.push(old);
        }
        let mut written = Vec::new();
        for carried in all {
            written.push(self.store_carried(carried).await?);
        }
        Ok(written)
    }

    /// A file that has inherited its row ids must state them from now on.
    fn states_row_ids(&self, listed: &ManifestFile) -> bool {
        self.table.metadata.format_version > 2 && !listed.holds_deletes
    }

    /// Also says whether it has gained `content`, which a manifest from before an upgrade lacks.
    fn schema_to_carry(&self, avro: &AvroFile<'_>, listed: &ManifestFile) -> Result<(Json, bool)> {
        let mut of_file = required(avro.field_schema("data_file"), "data_file")?;
        let fields = required(of_file["fields"].as_array_mut(), "data_file")?;
        fields.retain(|field| field["name"] != FIRST_ROW_ID);
        fields.extend(self.states_row_ids(listed).then(first_row_id));
        let adds_content =
            self.has_sequence_numbers() && fields.iter().all(|field| field["name"] != "content");
        fields.extend(adds_content.then(|| field(134, "content", "int")));
        Ok((of_file, adds_content))
    }

    fn copy_entries(
        &self,
        avro: AvroFile<'_>,
        old: &OldManifest,
        adds_content: bool,
        to: &mut Carried,
    ) -> Result<()> {
        let listed = &old.listed;
        let mut live = old.manifest.entries.iter().zip(&old.are_removed);
        avro.records(|record| {
            let [mut status, mut snapshot_id, mut file_sequence_number] = [None; 3];
            let mut file = None;
            record.fields(|name, value| {
                match name {
                    "status" => status = Some(value.number()?),
                    "snapshot_id" => snapshot_id = Some(value.number()?),
                    "file_sequence_number" => file_sequence_number = Some(value.number()?),
                    "data_file" => file = Some(value.encoded_without(FIRST_ROW_ID)?),
                    _ => {}
                }
                Ok(())
            })?;
            if status == Some(DELETED) {
                return Ok(());
            }
            let (entry, is_removed) = live
                .next()
                .ok_or_else(|| Error::corrupt("a manifest has changed"))?;
            let inherits = status == Some(ADDED) || listed.sequence_number == 0;
            let of_file = file_sequence_number.or(inherits.then_some(listed.sequence_number));
            let of_data = Some(entry.sequence_number);
            if *is_removed {
                to.counts.deleted += 1;
                to.rows.deleted += entry.rows.unwrap_or(0);
                self.start_entry(&mut to.entries, DELETED, self.id, of_data, of_file);
            } else {
                to.counts.existing += 1;
                to.rows.existing += entry.rows.unwrap_or(0);
                to.oldest = to.oldest.min(entry.sequence_number);
                let added_by = required(snapshot_id.or(listed.added_snapshot_id), "snapshot_id")?;
                self.start_entry(&mut to.entries, EXISTING, added_by, of_data, of_file);
            }
            to.entries.raw(&required(file, "data_file")?);
            if self.states_row_ids(listed) {
                to.entries.optional(entry.first_row_id, Output::long);
            }
            if adds_content {
                to.entries.long(0);
            }
            Ok(())
        })
    }

    async fn store_carried(&self, carried: Carried) -> Result<ManifestFile> {
        let first = &carried.sources[0];
        if carried.sources.len() == 1 && carried.counts.deleted == 0 {
            return Ok(first.listed.clone());
        }
        let (spec_id, holds_deletes) = (first.manifest.spec_id, first.listed.holds_deletes);
        let properties = self.manifest_properties(spec_id, holds_deletes)?;
        let count = (carried.counts.existing + carried.counts.deleted) as usize;
        let bytes = file_of(
            &carried.entries,
            count,
            &self.entry_schema(carried.of_file),
            &properties,
        )?;
        Ok(ManifestFile {
            spec_id: Some(spec_id),
            holds_deletes,
            min_sequence_number: carried.oldest,
            counts: Some(carried.counts),
            rows: carried.rows,
            partitions: self.summaries_of(&carried.sources).unwrap_or_default(),
            ..self.store_manifest(bytes).await?
        })
    }

    fn summaries_of(&self, sources: &[OldManifest]) -> Option<Vec<FieldSummary>> {
        if let [only] = sources {
            return Some(only.listed.partitions.clone());
        }
        let metadata = &self.table.metadata;
        let fields = bind_old(metadata, metadata.spec(sources[0].manifest.spec_id).ok()?).ok()?;
        let entries = sources.iter().flat_map(|old| &old.manifest.entries);
        let partitions = entries.map(|entry| respelled(&entry.partition, &fields));
        summaries(&fields, partitions.collect::<Option<Vec<_>>>()?.iter())
    }
}
