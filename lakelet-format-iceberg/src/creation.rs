//! Writes the first metadata file of a new table, and describes a table as CREATE TABLE would.

use datafusion::arrow::datatypes::{DataType, Field};
use iceberg::spec::Transform;
use lakelet_core::format::{Partitioning, TableDefinition};
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Storage;
use lakelet_core::types::children;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

use crate::metadata::{self, Metadata};
use crate::registration;
use crate::write::can_transform;

const FORMAT_VERSION: &str = "format-version";
const FIRST_PARTITION_FIELD_ID: usize = 1000;

pub(crate) async fn create(
    mut definition: TableDefinition,
    storage: &Storage,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    registration::refuse_options(&definition)?;
    definition.refuse_row_format("iceberg")?;
    let location =
        (definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let json = first_metadata(&mut definition, &location.to_string())?;
    storage.require_empty(&location).await?;
    let file = location.join("metadata")?.join(&metadata::file_name(0))?;
    let bytes = json.to_string();
    let metadata = Metadata::parse(bytes.as_bytes())?;
    staged.put(&file, bytes).await?;
    registration::record_of(definition, &metadata, &file, false, true)
}

fn first_metadata(definition: &mut TableDefinition, location: &str) -> Result<Value> {
    let version = match definition.properties.remove(FORMAT_VERSION).as_deref() {
        Some("1") => 1,
        Some("2") | None => 2,
        Some(other) => {
            let problem = format!("Iceberg format version {other} cannot be written, only 1 and 2");
            return Err(Error::unsupported(problem));
        }
    };
    let fields = definition.fields()?;
    let mut last_id = 0;
    let mut columns = members(Vec::from_iter(&fields), &mut last_id);
    for (column, given) in columns.iter_mut().zip(&definition.columns) {
        if let Some(comment) = &given.comment {
            column["doc"] = comment.as_str().into();
        }
    }
    let schema = json!({"type": "struct", "schema-id": 0, "fields": columns});
    let spec = partition_fields(&definition.partitioning, &fields)?;
    let mut json = json!({
        FORMAT_VERSION: version,
        "table-uuid": uuid::Uuid::new_v4().to_string(),
        "location": location,
        "last-updated-ms": chrono::Utc::now().timestamp_millis(),
        "last-column-id": last_id,
        "current-schema-id": 0,
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": spec}],
        "last-partition-id": FIRST_PARTITION_FIELD_ID + spec.len() - 1,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": definition.properties,
        "current-snapshot-id": -1,
        "refs": {},
        "snapshots": [],
        "snapshot-log": [],
        "metadata-log": [],
    });
    if version == 1 {
        json["schema"] = schema;
        json["partition-spec"] = spec.into();
    } else {
        json["last-sequence-number"] = 0.into();
    }
    Ok(json)
}

/// As in Java, the fields of a struct get their ids before any field inside them does.
fn members(fields: Vec<&Field>, last_id: &mut usize) -> Vec<Value> {
    let first_id = *last_id + 1;
    *last_id += fields.len();
    let member = |(field, id): (&Field, usize)| {
        let of = iceberg_type(field.data_type(), last_id);
        json!({"id": id, "name": field.name(), "required": !field.is_nullable(), "type": of})
    };
    fields.into_iter().zip(first_id..).map(member).collect()
}

fn iceberg_type(data_type: &DataType, last_id: &mut usize) -> Value {
    let parts = children(data_type).iter().map(AsRef::as_ref);
    let parts = members(parts.collect(), last_id);
    match (data_type, parts.as_slice()) {
        (DataType::Struct(_), _) => json!({"type": "struct", "fields": parts}),
        (_, [element]) => json!({
            "type": "list", "element-id": element["id"], "element": element["type"], "element-required": false,
        }),
        (_, [key, value]) => json!({
            "type": "map", "key-id": key["id"], "key": key["type"],
            "value-id": value["id"], "value": value["type"], "value-required": false,
        }),
        (DataType::Decimal128(precision, scale), _) => {
            format!("decimal({precision}, {scale})").into()
        }
        (DataType::Boolean, _) => "boolean".into(),
        (DataType::Int8 | DataType::Int16 | DataType::Int32, _) => "int".into(),
        (DataType::Int64, _) => "long".into(),
        (DataType::Float32, _) => "float".into(),
        (DataType::Float64, _) => "double".into(),
        (DataType::Date32, _) => "date".into(),
        (DataType::Timestamp(_, None), _) => "timestamp".into(),
        (DataType::Timestamp(..), _) => "timestamptz".into(),
        (DataType::Binary, _) => "binary".into(),
        _ => "string".into(),
    }
}

fn partition_fields(partitioning: &[Partitioning], columns: &[Field]) -> Result<Vec<Value>> {
    let mut fields: Vec<Value> = Vec::new();
    for (item, id) in partitioning.iter().zip(FIRST_PARTITION_FIELD_ID..) {
        let (transform, suffix) = transform_of(item)?;
        let position_of = |name: &String| columns.iter().position(|column| column.name() == name);
        let position = position_of(&item.column);
        let position = position.ok_or_else(|| Error::internal("a partition column is missing"))?;
        let stored_type = match columns[position].data_type() {
            DataType::Int8 | DataType::Int16 => &DataType::Int32,
            DataType::Binary => &DataType::LargeBinary,
            other => other,
        };
        if !can_transform(transform, stored_type) {
            let problem = "does not suit its column's type, or has a number out of range";
            return Err(Error::invalid(format!("{item} {problem}")));
        }
        let name = format!("{}{suffix}", item.column);
        let is_column = !suffix.is_empty() && position_of(&name).is_some();
        if is_column || fields.iter().any(|field| field["name"] == name) {
            let problem = format!("{item} needs the name `{name}`, which is taken");
            return Err(Error::invalid(problem));
        }
        fields.push(json!({"name": name, "transform": transform.to_string(), "source-id": position + 1, "field-id": id}));
    }
    Ok(fields)
}

/// With what Java adds to the column's name, to name the field.
fn transform_of(item: &Partitioning) -> Result<(Transform, &'static str)> {
    Ok(match (item.transform.as_deref(), item.argument) {
        (None | Some("identity"), None) => (Transform::Identity, ""),
        (Some("year" | "years"), None) => (Transform::Year, "_year"),
        (Some("month" | "months"), None) => (Transform::Month, "_month"),
        (Some("day" | "days" | "date"), None) => (Transform::Day, "_day"),
        (Some("hour" | "hours" | "date_hour"), None) => (Transform::Hour, "_hour"),
        (Some("bucket"), Some(count)) => (Transform::Bucket(count), "_bucket"),
        (Some("truncate"), Some(width)) => (Transform::Truncate(width), "_trunc"),
        _ => {
            let error = Error::invalid(format!("{item} is not one of Iceberg's transforms"));
            let help =
                "they are year(c), month(c), day(c), hour(c), bucket(n, c) and truncate(n, c)";
            return Err(error.with_help(help));
        }
    })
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
    for (key, value) in &metadata.properties {
        properties.extend(value.as_str().map(|text| (key.clone(), text.into())));
    }
    if metadata.format_version != 2 {
        properties.insert(FORMAT_VERSION.into(), metadata.format_version.to_string());
    }
    Ok(definition)
}
