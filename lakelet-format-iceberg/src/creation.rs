//! Writes the first metadata file of a new table, and describes a table as CREATE TABLE would.

use iceberg::spec::Transform;
use lakelet_core::format::TableContext;
use lakelet_core::format::upkeep::{Adoptable, AdoptionRules};
use lakelet_core::format::{Partitioning, TableDefinition, parse_deep_json};
use lakelet_core::metastore::CREATED;
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::FileType;
use lakelet_core::storage::Location;
use lakelet_core::storage::Storage;
use lakelet_core::write::ChangeSet;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use serde_json::Value;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::metadata::NAME_MAPPING;
use crate::metadata::{self, Metadata};
use crate::paths::Paths;
use crate::registration;
use crate::table::IcebergTable;
use crate::types::Field;
use crate::write::add_first_snapshot;
use crate::write::{FORMAT_VERSION, MetadataDocument, format_version};

/// Holds the first version of a converted table. Hive's readers skip it, as they would not `metadata`.
pub(crate) const ADOPTION_FOLDER: &str = "_iceberg";
const STORAGE_HANDLER: &str = "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler";
const ADOPTION_RULES: AdoptionRules = AdoptionRules {
    file_types: &[FileType::Parquet, FileType::Orc, FileType::Avro],
    widens_types: true,
    maps_names: true,
    needs_all_bounds: false,
};

pub(crate) async fn create(
    mut definition: TableDefinition,
    storage: &Storage,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    registration::refuse_options(&definition)?;
    definition.refuse_row_format("iceberg")?;
    let location =
        (definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let bytes = first_metadata(&definition, &location.to_string())?;
    definition.properties.remove(FORMAT_VERSION);
    storage.require_empty(&location).await?;
    let file = location.join("metadata")?.join(&metadata::file_name(0))?;
    let metadata = Metadata::parse(&bytes)?;
    staged.put(&file, bytes).await?;
    record_of_new(definition, &metadata, &file)
}

/// What a REST catalog is asked for a new table.
pub(crate) fn request(definition: &TableDefinition) -> Result<Value> {
    registration::refuse_options(definition)?;
    definition.refuse_row_format("iceberg")?;
    let mut first: Value =
        parse_deep_json(&first_metadata(definition, "")?).map_err(Error::internal)?;
    first["properties"][FORMAT_VERSION] = first[FORMAT_VERSION].to_string().into();
    let mut request = json!({"schema": first["schemas"][0], "partition-spec": first["partition-specs"][0], "properties": first["properties"]});
    if let Some(location) = &definition.location {
        request["location"] = location.to_string().into();
    }
    Ok(request)
}

/// Makes a table of files that exist, and have no field ids.
pub(crate) async fn adopt(
    source: Adoptable,
    context: TableContext,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    let adoption = source.inspect(ADOPTION_RULES, &context).await?;
    let mut definition = source.definition;
    let location = definition
        .location
        .clone()
        .ok_or_else(|| Error::invalid("it has no location"))?;
    // The record keeps its partitions, which Hive and Spark would go on reading without a handler.
    let needs_handler = !definition.partitioning.is_empty();
    let mut own = definition.clone();
    own.properties
        .extend(needs_handler.then(|| ("engine.hive.enabled".into(), "true".into())));
    let numbered = Metadata::parse(&first_metadata(&own, &location.to_string())?)?;
    let mapping = name_mapping(&numbered.current_schema()?.fields, &adoption.spellings);
    own.properties
        .insert(NAME_MAPPING.into(), mapping.to_string());

    let bytes = first_metadata(&own, &location.to_string())?;
    let folder = location.join(ADOPTION_FOLDER)?;
    let file = folder.join(&metadata::file_name(0))?;
    let table = IcebergTable {
        context,
        record: Arc::default(),
        metadata: Arc::new(Metadata::parse(&bytes)?),
        paths: Paths::AsWritten(file.clone()),
        metadata_file: file.clone(),
    };
    let mut document = MetadataDocument::parse(&bytes)?;
    add_first_snapshot(
        &table,
        &mut document,
        &ChangeSet::adding(adoption.files),
        folder,
        staged,
    )
    .await?;
    staged.put(&file, document.to_bytes()?).await?;
    definition.properties.clear();
    let mut record = record_of_new(definition, &table.metadata, &file)?;
    record
        .parameters
        .extend(needs_handler.then(|| ("storage_handler".into(), STORAGE_HANDLER.into())));
    Ok(record)
}

fn record_of_new(
    mut definition: TableDefinition,
    metadata: &Metadata,
    file: &Location,
) -> Result<TableRecord> {
    definition.properties.insert(CREATED.into(), "true".into());
    registration::record_of(definition, metadata, file, false, true)
}

fn name_mapping(fields: &[Field], spellings: &BTreeSet<String>) -> Value {
    let mapped = |field: &Field| {
        let others = spellings.iter().filter(|other| {
            **other != field.name && other.to_lowercase() == field.name.to_lowercase()
        });
        let mut mapped = json!({"field-id": field.id, "names": Vec::from_iter([&field.name].into_iter().chain(others))});
        if let children @ [_, ..] = field.field_type.children() {
            mapped["fields"] = name_mapping(children, spellings);
        }
        mapped
    };
    fields.iter().map(mapped).collect()
}

/// That of a table with no columns, which is then given its definition.
fn first_metadata(definition: &TableDefinition, location: &str) -> Result<Vec<u8>> {
    let version = definition
        .properties
        .get(FORMAT_VERSION)
        .map_or(Ok(2), |text| format_version(text))?;
    let mut blank = json!({
        FORMAT_VERSION: version,
        "table-uuid": uuid::Uuid::new_v4().to_string(),
        "location": location,
        "last-updated-ms": chrono::Utc::now().timestamp_millis(),
        "current-snapshot-id": -1,
    });
    if version > 1 {
        blank["last-sequence-number"] = 0.into();
    }
    let mut document = MetadataDocument::parse(blank.to_string().as_bytes())?;
    document.redefine(definition)?;
    document.to_bytes()
}

/// The reverse of [`create`].
pub(crate) fn definition_of(metadata: &Metadata) -> Result<TableDefinition> {
    let mut definition = TableDefinition::default();
    let fields = &metadata.current_schema()?.fields;
    for field in fields {
        definition.add_column(&field.to_arrow()?, field.doc.as_deref())?;
    }
    for field in &metadata.default_spec()?.fields {
        let (name, argument) = match field.transform {
            Transform::Void => continue,
            Transform::Identity => (None, None),
            Transform::Bucket(count) => (Some("bucket".into()), Some(count)),
            Transform::Truncate(width) => (Some("truncate".into()), Some(width)),
            other => (Some(other.to_string()), None),
        };
        let source = fields
            .iter()
            .find(|column| Some(column.id) == field.source_id);
        let source =
            source.ok_or_else(|| Error::unsupported("it is partitioned by a nested field"))?;
        let mut item = Partitioning::by(&source.name);
        item.transform = name;
        item.argument = argument;
        definition.partitioning.push(item);
    }
    let properties = &mut definition.properties;
    properties.extend(metadata.text_properties());
    if metadata.format_version != 2 {
        properties.insert(FORMAT_VERSION.into(), metadata.format_version.to_string());
    }
    Ok(definition)
}
