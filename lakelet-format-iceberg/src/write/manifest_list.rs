//! Writes a snapshot's list of manifests.

use lakelet_core::Result;
use lakelet_core::avro::Output;
use lakelet_core::storage::Location;

use super::snapshot::NextSnapshot;
use crate::avro::encoder::{array, field, file_of, optional, record};
use crate::avro::required;
use crate::manifest::{FieldSummary, ManifestFile};

impl NextSnapshot<'_> {
    pub(super) async fn write_manifest_list(&self, manifests: &[ManifestFile]) -> Result<Location> {
        let mut out = Output::default();
        for manifest in manifests {
            let spec_id = required(manifest.spec_id, "partition_spec_id")?;
            let length = required(manifest.length, "manifest_length")?;
            out.bytes(&manifest.path).count(length).long(spec_id.into());
            if self.has_sequence_numbers() {
                out.long(manifest.holds_deletes.into());
                out.long(manifest.sequence_number);
                out.long(manifest.min_sequence_number);
            }
            let added_by = manifest.added_snapshot_id.or(self.parent_id);
            out.long(required(added_by, "added_snapshot_id")?);
            let files = required(manifest.counts, "added_files_count")?;
            for counts in [files, manifest.rows] {
                out.count(counts.added)
                    .count(counts.existing)
                    .count(counts.deleted);
            }
            let is_summarised =
                manifest.partitions.len() == self.table.metadata.spec(spec_id)?.fields.len();
            let summaries = is_summarised.then(|| Vec::from_iter(&manifest.partitions));
            out.optional(summaries, |out, summaries| out.items(summaries, summary));
            out.long(0);
            if self.table.metadata.format_version > 2 {
                out.optional(manifest.first_row_id, Output::long);
            }
        }

        let parent = self.parent_id.map_or("null".into(), |id| id.to_string());
        let version = self.table.metadata.format_version;
        let mut properties = vec![
            ("snapshot-id", self.id.to_string()),
            ("parent-snapshot-id", parent),
            ("sequence-number", self.sequence_number.to_string()),
            ("format-version", version.to_string()),
        ];
        properties.extend(
            self.first_row_id()
                .map(|id| ("first-row-id", id.to_string())),
        );
        let bytes = file_of(&out, manifests.len(), &self.list_schema(), &properties)?;
        let name = format!("snap-{}-1-{}.avro", self.id, uuid::Uuid::new_v4());
        self.store(&name, bytes).await
    }

    fn list_schema(&self) -> serde_json::Value {
        let mut fields = vec![
            field(500, "manifest_path", "string"),
            field(501, "manifest_length", "long"),
            field(502, "partition_spec_id", "int"),
        ];
        if self.has_sequence_numbers() {
            fields.extend([
                field(517, "content", "int"),
                field(515, "sequence_number", "long"),
                field(516, "min_sequence_number", "long"),
            ]);
        }
        let of_summary = [
            field(509, "contains_null", "boolean"),
            optional(518, "contains_nan", "boolean"),
            optional(510, "lower_bound", "bytes"),
            optional(511, "upper_bound", "bytes"),
        ];
        fields.extend([
            field(503, "added_snapshot_id", "long"),
            field(504, "added_files_count", "int"),
            field(505, "existing_files_count", "int"),
            field(506, "deleted_files_count", "int"),
            field(512, "added_rows_count", "long"),
            field(513, "existing_rows_count", "long"),
            field(514, "deleted_rows_count", "long"),
            optional(507, "partitions", array(508, record("r508", of_summary))),
            optional(519, "key_metadata", "bytes"),
        ]);
        fields.extend(
            self.first_row_id()
                .map(|_| optional(520, "first_row_id", "long")),
        );
        record("manifest_file", fields)
    }
}

fn summary<'a>(out: &'a mut Output, summary: &FieldSummary) -> &'a mut Output {
    out.raw(&[summary.contains_null.into()])
        .optional(summary.contains_nan, |out, flag| out.raw(&[flag.into()]))
        .optional(summary.lower.as_ref(), Output::bytes)
        .optional(summary.upper.as_ref(), Output::bytes)
}
