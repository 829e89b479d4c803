//! The metadata file: a table's schemas, partition specs and snapshots.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use iceberg::spec::MAIN_BRANCH;
use lakelet_core::format::upkeep::ReferenceKind;
use lakelet_core::format::{TableVersion, parse_deep_json};
use lakelet_core::metastore::Properties;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::partition_spec::{PartitionField, PartitionSpec};
use crate::types::Schema;

pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
const NEWEST_VERSION: u64 = 3;

/// What Lakelet needs of a metadata file, in any format version.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Metadata {
    pub(crate) format_version: u64,
    pub(crate) table_uuid: Option<String>,
    pub(crate) location: String,
    /// The oldest first.
    #[serde(default)]
    pub(crate) schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    #[serde(default)]
    pub(crate) partition_specs: Vec<PartitionSpec>,
    default_spec_id: Option<i32>,
    #[serde(default, deserialize_with = "null_as_empty")]
    sort_orders: Vec<Value>,
    #[serde(default)]
    default_sort_order_id: Value,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) properties: Map<String, Value>,
    current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) snapshot_log: Vec<LogEntry>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) refs: HashMap<String, Reference>,
    /// Version 1 may have only these, in place of the lists.
    schema: Option<Schema>,
    partition_spec: Option<Vec<PartitionField>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub(crate) snapshot_id: i64,
    pub(crate) parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub(crate) sequence_number: i64,
    pub(crate) timestamp_ms: i64,
    pub(crate) manifest_list: Option<String>,
    /// Version 1 may have these, in place of a manifest list.
    pub(crate) manifests: Option<Vec<String>>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) summary: Map<String, Value>,
    pub(crate) schema_id: Option<i32>,
    pub(crate) key_id: Option<String>,
}

/// When a snapshot became the current one.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LogEntry {
    pub(crate) snapshot_id: i64,
    pub(crate) timestamp_ms: i64,
}

/// A tag or a branch.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Reference {
    pub(crate) snapshot_id: i64,
    #[serde(rename = "type")]
    kind: Option<String>,
    pub(crate) min_snapshots_to_keep: Option<u64>,
    pub(crate) max_snapshot_age_ms: Option<u64>,
}

impl Reference {
    pub(crate) fn is_branch(&self) -> bool {
        self.kind
            .as_deref()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("branch"))
    }
}

impl Metadata {
    pub(crate) async fn load(storage: &Storage, file: &Location) -> Result<Arc<Self>> {
        let load = async {
            let json = read_json(storage, file).await?;
            let metadata = Self::parse(&json).context(|| cannot_read(file))?;
            Ok((metadata, 2 * json.len()))
        };
        let identity = identity(storage, file).await?;
        storage.cached(file, identity, load).await
    }

    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Versioned {
            format_version: u64,
        }
        let parsed = parse_deep_json::<Self>(json);
        let format_version = match &parsed {
            Ok(metadata) => metadata.format_version,
            // A later version may have changed anything else.
            Err(_) => {
                serde_json::from_slice::<Versioned>(json)
                    .map_err(Error::corrupt)?
                    .format_version
            }
        };
        if !(1..=NEWEST_VERSION).contains(&format_version) {
            return Err(Error::unsupported(format!(
                "Iceberg format version {format_version} is not supported, only 1 to {NEWEST_VERSION}"
            )));
        }

        let mut metadata = parsed.map_err(Error::corrupt)?;
        if metadata.property("encryption.key-id").is_some() {
            return Err(encrypted());
        }
        if let Some(only) = metadata.schema.take()
            && (metadata.schemas.is_empty() || metadata.current_schema_id.is_none())
        {
            metadata.current_schema_id = Some(only.schema_id);
            metadata.schemas = vec![only];
        }
        metadata.schemas.sort_by_key(|schema| schema.schema_id);
        if metadata.partition_specs.is_empty() {
            let fields = metadata.partition_spec.take().unwrap_or_default();
            metadata.partition_specs = vec![PartitionSpec { spec_id: 0, fields }];
        }
        metadata.current_schema()?;
        metadata.current_snapshot()?;
        Ok(metadata)
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key)?.as_str()
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<u64>> {
        let parse = |text: &str| {
            text.trim()
                .parse()
                .map_err(|_| Error::invalid(format!("its `{key}` is '{text}', which is no number")))
        };
        self.property(key).map(parse).transpose()
    }

    /// `None` unless it is true or false.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        self.property(key)?.trim().to_lowercase().parse().ok()
    }

    /// Those that are text, as all should be.
    pub(crate) fn text_properties(&self) -> Properties {
        let text =
            |(key, value): (&String, &Value)| Some((key.clone(), value.as_str()?.to_owned()));
        self.properties.iter().filter_map(text).collect()
    }

    /// As JSON.
    pub(crate) fn name_mapping(&self) -> Option<&str> {
        self.property(NAME_MAPPING)
    }

    pub(crate) fn current_schema(&self) -> Result<&Schema> {
        let id = self.current_schema_id;
        self.schema(id.ok_or_else(|| Error::corrupt("it has no current schema"))?)
    }

    /// A branch has the table's schema. Any other version has the one that was current when its
    /// snapshot was made, where the writer recorded that.
    pub(crate) fn schema_at(&self, version: &TableVersion) -> Result<&Schema> {
        match self.snapshot_at(version)?.schema_id {
            Some(id) if !self.is_branch(version) => self.schema(id),
            _ => self.current_schema(),
        }
    }

    /// What has this name, if anything.
    pub(crate) fn reference_kind(&self, name: &str) -> Option<ReferenceKind> {
        match self.refs.get(name) {
            Some(found) if !found.is_branch() => Some(ReferenceKind::Tag),
            found => (found.is_some() || name == MAIN_BRANCH).then_some(ReferenceKind::Branch),
        }
    }

    fn is_branch(&self, version: &TableVersion) -> bool {
        let TableVersion::Name(name) = version else {
            return false;
        };
        self.reference_kind(name) == Some(ReferenceKind::Branch)
    }

    fn schema(&self, id: i32) -> Result<&Schema> {
        let found = self.schemas.iter().find(|schema| schema.schema_id == id);
        found.ok_or_else(|| lacks("schema", id))
    }

    pub(crate) fn spec(&self, id: i32) -> Result<&PartitionSpec> {
        let found = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        found.ok_or_else(|| lacks("partition spec", id))
    }

    /// The one that new files are written under.
    pub(crate) fn default_spec(&self) -> Result<&PartitionSpec> {
        self.spec(self.default_spec_id.unwrap_or(0))
    }

    /// The fields of the order that new files should have, as JSON.
    pub(crate) fn sort_fields(&self) -> &[Value] {
        let order = self
            .sort_orders
            .iter()
            .find(|order| order["order-id"] == self.default_sort_order_id);
        order
            .and_then(|order| order["fields"].as_array())
            .map_or(&[], Vec::as_slice)
    }

    /// `None` until the first write.
    pub(crate) fn current_snapshot(&self) -> Result<Option<&Snapshot>> {
        let id = self.current_snapshot_id.filter(|id| *id != -1);
        id.map(|id| self.snapshot(id)).transpose()
    }

    /// The snapshot that an `AS OF` clause names.
    pub(crate) fn snapshot_at(&self, version: &TableVersion) -> Result<&Snapshot> {
        self.snapshot(match version {
            TableVersion::Number(id) => *id,
            TableVersion::Name(name) => (self.refs.get(name).map(|found| found.snapshot_id))
                .or(self.current_snapshot_id.filter(|_| name == MAIN_BRANCH))
                .or(name.parse().ok())
                .ok_or_else(|| {
                    Error::not_found(format!("it has no tag or branch '{name}'"))
                        .suggesting(name, self.refs.keys())
                })?,
            TableVersion::Time(time) => {
                let is_past = |entry: &&LogEntry| entry.timestamp_ms <= time.timestamp_millis();
                let entry = self.snapshot_log.iter().rfind(is_past).ok_or_else(|| {
                    Error::not_found(format!("it has no snapshot as old as {time}"))
                        .with_help("its `$history` table lists those that have not expired")
                })?;
                entry.snapshot_id
            }
        })
    }

    /// A snapshot, its parent, and so on as far as they have not expired.
    pub(crate) fn ancestry(&self, id: i64) -> Vec<&Snapshot> {
        let by_id = HashMap::<_, _>::from_iter(
            self.snapshots
                .iter()
                .map(|snapshot| (snapshot.snapshot_id, snapshot)),
        );
        let parent = |child: &&Snapshot| by_id.get(&child.parent_snapshot_id?).copied();
        std::iter::successors(by_id.get(&id).copied(), parent)
            .take(by_id.len())
            .collect()
    }

    pub(crate) fn snapshot(&self, id: i64) -> Result<&Snapshot> {
        let mut snapshots = self.snapshots.iter();
        let found = snapshots.rfind(|snapshot| snapshot.snapshot_id == id);
        found.ok_or_else(|| {
            Error::not_found(format!("snapshot {id} does not exist, or has expired"))
        })
    }
}

impl Snapshot {
    pub(crate) fn summary_text(&self, key: &str) -> Option<&str> {
        self.summary.get(key)?.as_str()
    }
}

/// The text of a metadata file. Its name does not always tell whether it is compressed.
pub(crate) async fn read_json(storage: &Storage, file: &Location) -> Result<Bytes> {
    let bytes = storage.read(file).await?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut json = Vec::new();
    (MultiGzDecoder::new(&*bytes).read_to_end(&mut json))
        .map_err(Error::corrupt)
        .context(|| cannot_read(file))?;
    Ok(json.into())
}

/// Tells a metadata file from an earlier one of the same name, such as `v1.metadata.json` of a table
/// that was dropped and made anew. A name with a UUID is never used again, and so needs no request.
pub(crate) async fn identity(storage: &Storage, file: &Location) -> Result<String> {
    if has_unique_name(file) {
        return Ok(String::new());
    }
    let found = storage.head(file).await?;
    let identity = (found.size, found.last_modified, found.e_tag);
    Ok(format!("{identity:?}"))
}

pub(crate) fn has_unique_name(file: &Location) -> bool {
    let mut pieces = file
        .file_name()
        .as_bytes()
        .windows(uuid::fmt::Hyphenated::LENGTH);
    pieces.any(|piece| uuid::Uuid::try_parse_ascii(piece).is_ok())
}

/// A name for the metadata file with this number, as Java's catalogs give it.
pub(crate) fn file_name(number: u32) -> String {
    format!("{number:05}-{}.metadata.json", uuid::Uuid::new_v4())
}

pub(crate) fn cannot_read(file: &Location) -> String {
    format!("cannot read metadata file {file}")
}

fn lacks(what: &str, id: i32) -> Error {
    Error::corrupt(format!("the table's metadata lacks {what} {id}"))
}

pub(crate) fn encrypted() -> Error {
    Error::unsupported("it uses Iceberg's encryption, which is not supported")
}

pub(crate) fn null_as_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
