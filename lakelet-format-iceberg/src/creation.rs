//! Writes the first metadata file of a new table, and describes a table as CREATE TABLE would.

use iceberg::spec::Transform;
use lakelet_core::format::{Partitioning, TableDefinition};
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Storage;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use serde_json::json;

use crate::metadata::{self, Metadata};
use crate::registration;
use crate::write::{FORMAT_VERSION, MetadataDocument, format_version};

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
    registration::record_of(definition, &metadata, &file, false, true)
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
