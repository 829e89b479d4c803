//! Writes manifests: those of the new files, and a copy of each that loses some.
//!
//! The library's writer decodes and encodes each entry, which drops the fields that it does not know.

use lakelet_core::avro::Output;
use lakelet_core::{Error, Result};
use serde_json::Value as Json;

use super::deletes::NewDeletes;
use super::entry::{FIRST_ROW_ID, NewEntry, first_row_id, summaries};
use super::partitions::{BoundField, bind_old};
use super::snapshot::NextSnapshot;
use crate::avro::encoder::{field, file_of, optional, record};
use crate::avro::{AvroFile, required};
use crate::manifest::{ADDED, DELETED, EXISTING, FileCounts, Manifest, ManifestFile};

impl NextSnapshot<'_> {
    pub(super) async fn write_data_manifest(&self) -> Result<ManifestFile> {
        let base = &self.layout.metadata;
        let columns = &base.current_schema()?.fields;
        let entries = self
            .change
            .added
            .iter()
            .map(|file| NewEntry::of_data(file, columns));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        self.write_manifest(
            base.default_spec()?.spec_id,
            &self.layout.partition_fields,
            &entries,
        )
        .await
    }

    /// Deletes go under the spec of their data file, which need not be the current one.
    pub(super) async fn write_delete_manifests(
        &self,
        deletes: &[NewDeletes],
    ) -> Result<Vec<ManifestFile>> {
        let metadata = &self.table.metadata;
        let mut manifests = Vec::new();
        for spec in &metadata.partition_specs {
            let of_spec = Vec::from_iter(
                deletes
                    .iter()
                    .filter(|new| new.data.manifest.spec_id == spec.spec_id),
            );
            if !of_spec.is_empty() {
                let fields = bind_old(metadata, spec)?;
                let entries = Vec::from_iter(
                    of_spec
                        .into_iter()
                        .map(|new| NewEntry::of_deletes(new, &fields)),
                );
                manifests.push(self.write_manifest(spec.spec_id, &fields, &entries).await?);
            }
        }
        Ok(manifests)
    }

    async fn write_manifest(
        &self,
        spec_id: i32,
        fields: &[BoundField],
        files: &[NewEntry<'_>],
    ) -> Result<ManifestFile> {
        let version = self.table.metadata.format_version;
        let holds_deletes = files.iter().any(|file| file.deletes.is_some());
        let mut entries = Output::default();
        for file in files {
            // It takes its sequence numbers and its row ids from the manifest list.
            self.start_entry(&mut entries, ADDED, self.id, None, None);
            file.encode(&mut entries, fields, version);
        }
        let schema = self.entry_schema(NewEntry::schema(fields, version, holds_deletes));
        let properties = self.manifest_properties(spec_id, holds_deletes)?;
        let bytes = file_of(&entries, files.len(), &schema, &properties)?;
        let only_added = |added| FileCounts {
            added,
            ..FileCounts::default()
        };
        Ok(ManifestFile {
            spec_id: Some(spec_id),
            holds_deletes,
            counts: Some(only_added(files.len() as u64)),
            rows: only_added(files.iter().map(|file| file.rows).sum()),
            partitions: summaries(fields, files).unwrap_or_default(),
            ..self.store_manifest(bytes).await?
        })
    }

    /// Each file's description is copied as it is, so that nothing another writer recorded is lost.
    pub(super) async fn rewrite_manifest(
        &self,
        listed: &ManifestFile,
        manifest: &Manifest,
        are_removed: &[bool],
    ) -> Result<ManifestFile> {
        let location = self.table.paths.resolve(&listed.path)?;
        let bytes = self.table.storage().read(&location).await?;
        let avro = AvroFile::open(&bytes)?;
        let mut of_file = required(avro.field_schema("data_file"), "data_file")?;
        // A file that has inherited its row ids must state them from now on.
        let states_row_ids = self.table.metadata.format_version > 2 && !listed.holds_deletes;
        if let Some(fields) = of_file["fields"].as_array_mut() {
            fields.retain(|field| field["name"] != FIRST_ROW_ID);
            fields.extend(states_row_ids.then(first_row_id));
        }
        // A manifest from before an upgrade lacks this field, which is 0 for data.
        let mut fields = of_file["fields"]
            .as_array_mut()
            .filter(|_| self.has_sequence_numbers());
        fields.take_if(|fields| fields.iter().any(|field| field["name"] == "content"));
        let adds_content = fields
            .map(|fields| fields.push(field(134, "content", "int")))
            .is_some();
        let schema = self.entry_schema(of_file);
        let mut counts = FileCounts::default();
        let mut rows = FileCounts::default();
        let mut entries = Output::default();
        let mut live = manifest.entries.iter().zip(are_removed);
        let mut oldest = self.sequence_number;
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
            let changed = || Error::corrupt("a manifest has changed");
            let (entry, is_removed) = live.next().ok_or_else(changed)?;
            let inherits = status == Some(ADDED) || listed.sequence_number == 0;
            let of_file = file_sequence_number.or(inherits.then_some(listed.sequence_number));
            let of_data = Some(entry.sequence_number);
            if *is_removed {
                counts.deleted += 1;
                rows.deleted += entry.rows.unwrap_or(0);
                self.start_entry(&mut entries, DELETED, self.id, of_data, of_file);
            } else {
                counts.existing += 1;
                rows.existing += entry.rows.unwrap_or(0);
                oldest = oldest.min(entry.sequence_number);
                let added_by = required(snapshot_id.or(listed.added_snapshot_id), "snapshot_id")?;
                self.start_entry(&mut entries, EXISTING, added_by, of_data, of_file);
            }
            entries.raw(&required(file, "data_file")?);
            if states_row_ids {
                entries.optional(entry.first_row_id, Output::long);
            }
            if adds_content {
                entries.long(0);
            }
            Ok(())
        })?;

        let properties = self.manifest_properties(manifest.spec_id, listed.holds_deletes)?;
        let bytes = file_of(&entries, manifest.entries.len(), &schema, &properties)?;
        Ok(ManifestFile {
            spec_id: Some(manifest.spec_id),
            holds_deletes: listed.holds_deletes,
            min_sequence_number: oldest,
            counts: Some(counts),
            rows,
            partitions: listed.partitions.clone(),
            ..self.store_manifest(bytes).await?
        })
    }

    async fn store_manifest(&self, bytes: Vec<u8>) -> Result<ManifestFile> {
        let name = format!("{}-m0.avro", uuid::Uuid::new_v4());
        let length = Some(bytes.len() as u64);
        Ok(ManifestFile {
            path: self.store(&name, bytes).await?.to_string(),
            length,
            sequence_number: self.sequence_number,
            min_sequence_number: self.sequence_number,
            added_snapshot_id: Some(self.id),
            ..ManifestFile::default()
        })
    }

    fn manifest_properties(
        &self,
        spec_id: i32,
        holds_deletes: bool,
    ) -> Result<Vec<(&'static str, String)>> {
        let schema_id = self.table.metadata.current_schema()?.schema_id;
        let schema = self.document.schema(schema_id);
        let spec = self.document.partition_fields(spec_id);
        let version = self.table.metadata.format_version;
        let content = if holds_deletes { "deletes" } else { "data" };
        Ok(vec![
            ("schema", schema.to_string()),
            ("schema-id", schema_id.to_string()),
            ("partition-spec", spec.to_string()),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", version.to_string()),
            ("content", content.into()),
        ])
    }

    fn entry_schema(&self, data_file: Json) -> Json {
        let mut fields = vec![field(0, "status", "int")];
        if self.has_sequence_numbers() {
            fields.extend([
                optional(1, "snapshot_id", "long"),
                optional(3, "sequence_number", "long"),
                optional(4, "file_sequence_number", "long"),
            ]);
        } else {
            fields.push(field(1, "snapshot_id", "long"));
        }
        fields.push(field(2, "data_file", data_file));
        record("manifest_entry", fields)
    }

    fn start_entry(
        &self,
        out: &mut Output,
        status: i64,
        snapshot_id: i64,
        of_data: Option<i64>,
        of_file: Option<i64>,
    ) {
        out.long(status);
        if self.has_sequence_numbers() {
            for number in [Some(snapshot_id), of_data, of_file] {
                out.optional(number, Output::long);
            }
        } else {
            out.long(snapshot_id);
        }
    }
}
