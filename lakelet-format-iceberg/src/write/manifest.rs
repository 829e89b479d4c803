//! Writes the manifests of new files.

use lakelet_core::Result;
use lakelet_core::avro::Output;
use serde_json::Value as Json;

use super::deletes::NewDeletes;
use super::entry::{NewEntry, summaries};
use super::partitions::{BoundField, bind_old};
use super::snapshot::NextSnapshot;
use crate::avro::encoder::{field, file_of, optional, record};
use crate::manifest::{ADDED, FileCounts, ManifestFile};

const FILES_PER_MANIFEST: usize = 20_000;

impl NextSnapshot<'_> {
    pub(super) async fn write_data_manifests(&self) -> Result<Vec<ManifestFile>> {
        let base = &self.layout.metadata;
        let columns = &base.current_schema()?.fields;
        let spec_id = base.default_spec()?.spec_id;
        let mut manifests = Vec::new();
        for files in self.change.added.chunks(FILES_PER_MANIFEST) {
            let entries = files.iter().map(|file| NewEntry::of_data(file, columns));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            manifests.push(
                self.write_manifest(spec_id, &self.layout.partition_fields, &entries)
                    .await?,
            );
        }
        Ok(manifests)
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
                let entries = of_spec
                    .into_iter()
                    .map(|new| NewEntry::of_deletes(new, &fields))
                    .collect::<Result<Vec<_>>>()?;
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
        let age = self
            .change
            .mode
            .compacts()
            .then(|| self.layout.sequence_number());
        let mut entries = Output::default();
        for file in files {
            // What it does not state, it takes from the manifest list.
            self.start_entry(&mut entries, ADDED, self.id, age, None);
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
            min_sequence_number: age.unwrap_or(self.sequence_number),
            partitions: summaries(fields, files.iter().map(|file| &file.partition))
                .unwrap_or_default(),
            ..self.store_manifest(bytes).await?
        })
    }

    pub(super) async fn store_manifest(&self, bytes: Vec<u8>) -> Result<ManifestFile> {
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

    pub(super) fn manifest_properties(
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

    pub(super) fn entry_schema(&self, data_file: Json) -> Json {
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

    pub(super) fn start_entry(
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
