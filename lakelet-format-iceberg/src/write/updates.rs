//! Checks the library's requirements, and applies its updates to a metadata file.
//!
//! The library's own builder cannot be used. It loses the tags and branches of a version 1 table and
//! the names of transforms that it does not know, and puts snapshots in any order.

use iceberg::spec::{MAIN_BRANCH, MetadataLog, SnapshotLog, SnapshotReference, SnapshotRetention};
use iceberg::{TableRequirement, TableUpdate};
use lakelet_core::format::parse_deep_json;
use lakelet_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use uuid::Uuid;

use crate::metadata::{Metadata, null_as_empty};
use crate::table::IcebergTable;

const USUAL_METADATA_LOG: usize = 100;

/// What must still hold for files that were written for this version.
pub(super) fn requirements_of(base: &Metadata) -> Result<Vec<TableRequirement>> {
    let mut requirements =
        Vec::from_iter(uuid_of(base).map(|uuid| TableRequirement::UuidMatch { uuid }));
    requirements.extend([
        TableRequirement::CurrentSchemaIdMatch {
            current_schema_id: base.current_schema()?.schema_id,
        },
        TableRequirement::DefaultSpecIdMatch {
            default_spec_id: base.default_spec()?.spec_id,
        },
    ]);
    Ok(requirements)
}

/// What another writer has done, if a requirement does not hold.
pub(super) fn breach_of(
    requirement: &TableRequirement,
    latest: &Metadata,
) -> Result<Option<&'static str>> {
    Ok(match *requirement {
        TableRequirement::UuidMatch { uuid } => {
            (uuid_of(latest) != Some(uuid)).then_some("replaced the table")
        }
        TableRequirement::CurrentSchemaIdMatch { current_schema_id } => {
            (latest.current_schema()?.schema_id != current_schema_id)
                .then_some("changed the table's columns")
        }
        TableRequirement::DefaultSpecIdMatch { default_spec_id } => {
            (latest.default_spec()?.spec_id != default_spec_id)
                .then_some("changed the table's partitioning")
        }
        _ => {
            return Err(Error::internal(format!(
                "{requirement:?} cannot be checked"
            )));
        }
    })
}

fn uuid_of(metadata: &Metadata) -> Option<Uuid> {
    metadata.table_uuid.as_ref()?.parse().ok()
}

/// A whole metadata file. What no update touches stays as other writers left it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MetadataDocument {
    #[serde(default)]
    pub(super) last_updated_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_sequence_number: Option<i64>,
    current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "null_as_empty")]
    refs: Map<String, Json>,
    #[serde(default, deserialize_with = "null_as_empty")]
    snapshots: Vec<Json>,
    #[serde(default, deserialize_with = "null_as_empty")]
    snapshot_log: Vec<SnapshotLog>,
    #[serde(default, deserialize_with = "null_as_empty")]
    metadata_log: Vec<MetadataLog>,
    #[serde(flatten)]
    rest: Json,
}

impl MetadataDocument {
    pub(super) fn parse(json: &[u8]) -> Result<Self> {
        parse_deep_json(json).map_err(Error::corrupt)
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::internal)
    }

    pub(super) fn schema(&self, id: i32) -> &Json {
        self.find("schemas", "schema-id", id)
            .unwrap_or(&self.rest["schema"])
    }

    pub(super) fn partition_fields(&self, spec_id: i32) -> &Json {
        let spec = self.find("partition-specs", "spec-id", spec_id);
        spec.map_or(&self.rest["partition-spec"], |spec| &spec["fields"])
    }

    fn find(&self, list: &str, key: &str, id: i32) -> Option<&Json> {
        self.rest[list]
            .as_array()?
            .iter()
            .find(|item| item[key] == id)
    }

    /// The main branch at another snapshot, with the retention that it has.
    pub(super) fn main_at(&self, snapshot_id: i64) -> SnapshotReference {
        let main = self.refs.get(MAIN_BRANCH).unwrap_or(&Json::Null);
        let retention = SnapshotRetention::branch(
            main["min-snapshots-to-keep"]
                .as_i64()
                .and_then(|count| count.try_into().ok()),
            main["max-snapshot-age-ms"].as_i64(),
            main["max-ref-age-ms"].as_i64(),
        );
        SnapshotReference::new(snapshot_id, retention)
    }

    /// Makes this, which is the table's, the file that follows it.
    pub(super) fn apply(&mut self, updates: Vec<TableUpdate>, table: &IcebergTable) -> Result<()> {
        self.metadata_log.push(MetadataLog {
            metadata_file: table.metadata_file.to_string(),
            timestamp_ms: self.last_updated_ms,
        });
        let kept = table
            .metadata
            .property("write.metadata.previous-versions-max");
        let kept = kept
            .and_then(|count| count.parse().ok())
            .unwrap_or(USUAL_METADATA_LOG);
        self.metadata_log
            .drain(..self.metadata_log.len().saturating_sub(kept.max(1)));

        for update in updates {
            match &update {
                TableUpdate::AddSnapshot { snapshot } => {
                    // The library spells a snapshot only as part of its update.
                    let mut json = to_json(&update)?["snapshot"].take();
                    if table.metadata.format_version > 1 {
                        self.last_sequence_number = Some(snapshot.sequence_number());
                    } else if let Some(members) = json.as_object_mut() {
                        members.remove("sequence-number");
                    }
                    self.snapshots.push(json);
                    self.last_updated_ms = snapshot.timestamp_ms();
                }
                TableUpdate::SetSnapshotRef {
                    ref_name,
                    reference,
                } => {
                    self.refs.insert(ref_name.clone(), to_json(reference)?);
                    if ref_name == MAIN_BRANCH {
                        self.current_snapshot_id = Some(reference.snapshot_id);
                        self.snapshot_log.push(SnapshotLog {
                            snapshot_id: reference.snapshot_id,
                            timestamp_ms: self.last_updated_ms,
                        });
                    }
                }
                _ => return Err(Error::internal(format!("{update:?} cannot be applied"))),
            }
        }
        Ok(())
    }
}

fn to_json(value: &impl Serialize) -> Result<Json> {
    serde_json::to_value(value).map_err(Error::internal)
}
