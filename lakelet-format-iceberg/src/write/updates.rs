//! States a commit's requirements in the library's terms, and applies its updates to a metadata file.
//!
//! The library's own builder cannot be used. It loses the tags and branches of a version 1 table and
//! the names of transforms that it does not know, and puts snapshots in any order.

use iceberg::spec::{MAIN_BRANCH, MetadataLog, SnapshotLog, SnapshotReference, SnapshotRetention};
use iceberg::{TableRequirement, TableUpdate};
use lakelet_core::format::parse_deep_json;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::snapshot_list::SnapshotList;
use crate::metadata::{Metadata, null_as_empty};

const USUAL_METADATA_LOG: usize = 100;

/// What must still hold for files that were written for this version.
pub(super) fn requirements_of(base: &Metadata) -> Result<[TableRequirement; 2]> {
    let current_schema_id = base.current_schema()?.schema_id;
    let default_spec_id = base.default_spec()?.spec_id;
    Ok([
        TableRequirement::CurrentSchemaIdMatch { current_schema_id },
        TableRequirement::DefaultSpecIdMatch { default_spec_id },
    ])
}

/// A whole metadata file. What no update touches stays as other writers left it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct MetadataDocument {
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(super) last_updated_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_sequence_number: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) next_row_id: Option<i64>,
    pub(super) current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(super) refs: Map<String, Json>,
    #[serde(skip)]
    pub(super) snapshots: SnapshotList,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(super) snapshot_log: Vec<Json>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(super) metadata_log: Vec<Json>,
    #[serde(flatten)]
    pub(super) rest: Json,
}

impl MetadataDocument {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        let (snapshots, rest) = SnapshotList::cut_from(json);
        let mut document: Self = parse_deep_json(&rest).map_err(Error::corrupt)?;
        document
            .rest
            .as_object_mut()
            .and_then(|members| members.remove("snapshots"));
        Ok(Self {
            snapshots,
            ..document
        })
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(self).map_err(Error::internal)?;
        self.snapshots.append_to(&mut bytes);
        Ok(bytes)
    }

    pub(super) fn schema(&self, id: i32) -> &Json {
        self.find("schemas", "schema-id", &id.into())
            .unwrap_or(&self.rest["schema"])
    }

    pub(super) fn partition_fields(&self, spec_id: i32) -> &Json {
        let spec = self.find("partition-specs", "spec-id", &spec_id.into());
        spec.map_or(&self.rest["partition-spec"], |spec| &spec["fields"])
    }

    pub(super) fn find(&self, list: &str, key: &str, id: &Json) -> Option<&Json> {
        let items = self.rest[list].as_array()?;
        items.iter().find(|item| item[key] == *id)
    }

    /// The main branch at another snapshot, with the retention that it has.
    pub(super) fn main_at(&self, snapshot_id: i64) -> SnapshotReference {
        let main = self.refs.get(MAIN_BRANCH).unwrap_or(&Json::Null);
        let least = main["min-snapshots-to-keep"].as_i64();
        let retention = SnapshotRetention::branch(
            least.and_then(|count| count.try_into().ok()),
            main["max-snapshot-age-ms"].as_i64(),
            main["max-ref-age-ms"].as_i64(),
        );
        SnapshotReference::new(snapshot_id, retention)
    }

    /// History stays in order if this clock is behind the last writer's.
    pub(super) fn next_time(&self) -> i64 {
        chrono::Utc::now()
            .timestamp_millis()
            .max(self.last_updated_ms.saturating_add(1))
    }

    /// Whether it has come of that file.
    pub(super) fn follows(&self, file: &Location) -> bool {
        self.metadata_log
            .iter()
            .any(|entry| entry["metadata-file"] == file.to_string())
    }

    /// Starts the file that follows this one, which holds `metadata` and is stored at `file`. Returns the
    /// files that its log no longer has.
    pub(super) fn succeed(
        &mut self,
        metadata: &Metadata,
        file: &Location,
    ) -> Result<Vec<Location>> {
        self.metadata_log.push(to_json(&MetadataLog {
            metadata_file: file.to_string(),
            timestamp_ms: self.last_updated_ms,
        })?);
        let kept = metadata.property("write.metadata.previous-versions-max");
        let kept = kept.and_then(|count| count.parse().ok());
        let kept = kept.unwrap_or(USUAL_METADATA_LOG).max(1);
        let excess = self.metadata_log.len().saturating_sub(kept);
        let dropped = self.metadata_log.drain(..excess);
        Ok(dropped
            .filter_map(|entry| Location::parse(entry["metadata-file"].as_str()?).ok())
            .collect())
    }

    pub(super) fn apply(&mut self, updates: Vec<TableUpdate>, metadata: &Metadata) -> Result<()> {
        for update in updates {
            match &update {
                TableUpdate::AddSnapshot { snapshot } => {
                    // The library spells a snapshot only as part of its update.
                    let mut json = to_json(&update)?["snapshot"].take();
                    if metadata.format_version > 1 {
                        self.last_sequence_number = Some(snapshot.sequence_number());
                    } else if let Some(members) = json.as_object_mut() {
                        members.remove("sequence-number");
                    }
                    if let Some((first, added)) = snapshot.row_range() {
                        json["first-row-id"] = first.into();
                        json["added-rows"] = added.into();
                        self.next_row_id = Some((first + added).cast_signed());
                    }
                    self.snapshots.added.push(json);
                    self.last_updated_ms = snapshot.timestamp_ms();
                }
                TableUpdate::SetSnapshotRef {
                    ref_name,
                    reference,
                } => {
                    let stored = self.refs.entry(ref_name).or_insert(Json::Null);
                    match (stored, to_json(reference)?) {
                        // So that keys which the library does not know stay.
                        (Json::Object(stored), Json::Object(members)) => stored.extend(members),
                        (stored, reference) => *stored = reference,
                    }
                    if ref_name == MAIN_BRANCH {
                        self.current_snapshot_id = Some(reference.snapshot_id);
                        self.snapshot_log.push(to_json(&SnapshotLog {
                            snapshot_id: reference.snapshot_id,
                            timestamp_ms: self.last_updated_ms,
                        })?);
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

#[cfg(test)]
mod tests {
    use iceberg::spec::{Operation, Snapshot, Summary};
    use serde_json::json;

    use super::*;

    fn version_1_table() -> Json {
        // Neither their ids nor their times are in order.
        let snapshots = [(30, 200), (10, 300), (20, 100)].map(|(id, time)| {
            json!({"snapshot-id": id, "timestamp-ms": time, "manifests": [], "vendor": id})
        });
        json!({
            "format-version": 1,
            "location": "/t",
            "last-updated-ms": 300,
            "schema": {"type": "struct", "fields": []},
            "partition-spec": [{"name": "p", "source-id": 1, "transform": "zorder"}],
            "current-snapshot-id": 20,
            "refs": {
                "audit": {"snapshot-id": 30, "type": "tag", "max-ref-age-ms": 5},
                "main": {
                    "snapshot-id": 20, "type": "branch", "vendor": true,
                    "min-snapshots-to-keep": 3, "max-snapshot-age-ms": 7, "max-ref-age-ms": 9,
                },
            },
            "snapshots": snapshots,
            "snapshot-log": [{"snapshot-id": 20, "timestamp-ms": 100, "vendor": 1}],
            "metadata-log": [{"metadata-file": "/t/0.json", "timestamp-ms": 50, "vendor": 2}],
            "vendor": {"ratio": 0.25, "count": u64::MAX, "nothing": null},
        })
    }

    #[test]
    fn a_new_snapshot_keeps_all_that_other_writers_have_stored() {
        let bytes = version_1_table().to_string().into_bytes();
        let metadata = Metadata::parse(&bytes).unwrap();
        let mut document = MetadataDocument::parse(&bytes).unwrap();
        let snapshot = Snapshot::builder()
            .with_snapshot_id(15)
            .with_parent_snapshot_id(Some(20))
            .with_sequence_number(0)
            .with_timestamp_ms(400)
            .with_manifest_list("/t/list.avro")
            .with_summary(Summary {
                operation: Operation::Append,
                additional_properties: Default::default(),
            })
            .build();
        let updates = vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: document.main_at(15),
            },
        ];
        let file = Location::parse("/t/1.json").unwrap();
        document.succeed(&metadata, &file).unwrap();
        document.apply(updates, &metadata).unwrap();

        let mut expected = version_1_table();
        expected["last-updated-ms"] = 400.into();
        expected["current-snapshot-id"] = 15.into();
        expected["refs"]["main"]["snapshot-id"] = 15.into();
        let snapshot = json!({
            "snapshot-id": 15, "parent-snapshot-id": 20, "timestamp-ms": 400,
            "manifest-list": "/t/list.avro", "summary": {"operation": "append"},
        });
        let made_current = json!({"snapshot-id": 15, "timestamp-ms": 400});
        let previous = json!({"metadata-file": "/t/1.json", "timestamp-ms": 300});
        for (list, last) in [
            ("snapshots", snapshot),
            ("snapshot-log", made_current),
            ("metadata-log", previous),
        ] {
            expected[list].as_array_mut().unwrap().push(last);
        }
        let written: Json = serde_json::from_slice(&document.to_bytes().unwrap()).unwrap();
        assert_eq!(written, expected);
    }
}
