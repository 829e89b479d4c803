//! Writes the first schema of a new table, and describes a table as CREATE TABLE would.

use datafusion::arrow::datatypes::{DataType, Field};
use lakelet_core::format::{Partitioning, TableContext, TableDefinition, writable};
use lakelet_core::metastore::CREATED;
use lakelet_core::metastore::TableRecord;
use lakelet_core::types::{TextLimit, children, hive_type_name};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, ErrorKind, Result};
use paimon::spec::{Schema, TableSchema};
use serde_json::{Value, json};

use crate::error::from_library;
use crate::schema::{CREATION_ID, writable_field};
use crate::{options, record};

/// The length of STRING and BYTES.
const GREATEST_LENGTH: i32 = i32::MAX;

pub(crate) async fn create(
    mut definition: TableDefinition,
    context: &TableContext,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    record::check_clauses(&definition)?;
    let root = record::settle_location(&mut definition)?;
    let storage = context.storage();
    // This waits for a rival that is creating a table here, whose schema may yet be deleted.
    match storage.require_empty(&root.join("schema")?).await {
        // As in Hive, a column list may also describe a table that exists.
        Err(error) if error.kind() == ErrorKind::Invalid && !definition.is_managed => {
            return record::of_existing_table(definition, context).await;
        }
        outcome => outcome?,
    }
    let schema = first_schema(&definition)?;
    options::check(&schema)?;
    storage.require_empty(&root).await?;
    let mut json = serde_json::to_value(&schema).map_err(Error::internal)?;
    json[CREATION_ID] = uuid::Uuid::new_v4().to_string().into();
    let file = root.join("schema/schema-0")?;
    if !staged.put_if_absent(&file, format!("{json:#}")).await? {
        let problem = format!("another writer has just created a table at {root}");
        return Err(Error::invalid(problem));
    }
    let mut record = record::of(definition, &schema, context).await?;
    (record.parameters).insert(CREATED.into(), "true".into());
    Ok(record)
}

pub(crate) fn first_schema(definition: &TableDefinition) -> Result<TableSchema> {
    let mut options = definition.properties.clone();
    options.retain(|key, _| !key.eq_ignore_ascii_case(record::LOCATION_PROPERTY));
    writable::take(&mut options)?;
    let comment = options.remove("comment");
    // Older versions take ORC where none is named.
    let format = options.entry("file.format".into());
    format.or_insert("parquet".into());
    if !definition.primary_key.is_empty() || options.contains_key("primary-key") {
        // Paimon's own default, dynamic buckets, allows only one writer at a time.
        options.entry("bucket".into()).or_insert("1".into());
    }
    let is_valid = |count: &str| matches!(count.parse::<i32>(), Ok(-2 | -1 | 1..));
    if let Some(count) = options.get("bucket").filter(|count| !is_valid(count)) {
        return Err(Error::invalid(format!("`bucket` cannot be '{count}'"))
            .with_help("it takes a number of buckets"));
    }

    let mut schema = Schema::builder()
        .partition_keys(definition.partition_columns())
        .primary_key(&definition.primary_key)
        .options(options)
        .comment(comment);
    for (field, column) in definition.fields()?.iter().zip(&definition.columns) {
        schema = schema.column_with_description(
            field.name(),
            library_type(field)?,
            column.comment.clone(),
        );
    }
    let invalid = |error| Error::invalid(from_library(error).summary());
    let schema = TableSchema::new(0, &schema.build().map_err(invalid)?);
    for key in schema.partition_fields() {
        let data_type = writable_field(&key).map_or(DataType::Null, |key| key.data_type().clone());
        if data_type.is_floating() || data_type.is_nested() || data_type == DataType::Binary {
            let name = key.name();
            let problem = format!("the type of partition column `{name}` is not supported");
            return Err(Error::unsupported(problem));
        }
    }
    Ok(schema)
}

pub(crate) fn library_type(field: &Field) -> Result<paimon::spec::DataType> {
    let data_type = serde_json::from_value::<paimon::spec::DataType>(paimon_type(field));
    data_type
        .map_err(Error::internal)?
        .copy_with_nullable(field.is_nullable())
        .map_err(from_library)
}

/// As a schema file spells it. The library numbers the fields of rows.
fn paimon_type(field: &Field) -> Value {
    match (field.data_type(), children(field.data_type())) {
        (DataType::Struct(_), fields) => {
            let members = fields.iter().enumerate().map(
                |(id, field)| json!({"id": id, "name": field.name(), "type": paimon_type(field)}),
            );
            json!({"type": "ROW", "fields": Vec::from_iter(members)})
        }
        (_, [element]) => json!({"type": "ARRAY", "element": paimon_type(element)}),
        (_, [key, value]) => {
            json!({"type": "MAP", "key": paimon_type(key), "value": paimon_type(value)})
        }
        (DataType::Utf8, _) => match TextLimit::of(field) {
            Some(limit) => limit.to_string().to_uppercase().into(),
            None => format!("VARCHAR({GREATEST_LENGTH})").into(),
        },
        (DataType::Binary, _) => format!("VARBINARY({GREATEST_LENGTH})").into(),
        (DataType::Timestamp(_, None), _) => "TIMESTAMP(6)".into(),
        (DataType::Timestamp(..), _) => "TIMESTAMP(6) WITH LOCAL TIME ZONE".into(),
        (DataType::Decimal128(precision, scale), _) => {
            format!("DECIMAL({precision}, {scale})").into()
        }
        (same, _) => hive_type_name(same).to_uppercase().into(),
    }
}

/// The reverse of [`create`].
pub(crate) fn definition_of(schema: &TableSchema) -> Result<TableDefinition> {
    let mut definition = TableDefinition::default();
    for field in schema.fields() {
        definition.add_column(&writable_field(field)?, field.description())?;
    }
    definition.primary_key = schema.primary_keys().to_vec();
    let partition_keys = schema.partition_keys().iter();
    definition.partitioning = partition_keys.map(Partitioning::by).collect();
    let properties = &mut definition.properties;
    properties.extend(schema.options().clone());
    properties.remove("path");
    if !definition.primary_key.is_empty() {
        properties.insert("bucket".into(), schema.core_options().bucket().to_string());
    }
    let comment = schema.comment().filter(|comment| !comment.is_empty());
    properties.extend(comment.map(|text| ("comment".into(), text.into())));
    Ok(definition)
}
