//! The schema that Spark keeps in the parameters of its tables and views.

use serde_json::Value;

use super::{Column, TableRecord};
use crate::{Error, Result};

const SCHEMA: &str = "spark.sql.sources.schema";

/// The data columns and the partition columns, if Spark recorded them. `timestamp` is the type to
/// give for Spark's TIMESTAMP, which is an instant.
pub fn spark_columns(
    record: &TableRecord,
    timestamp: &str,
) -> Result<Option<(Vec<Column>, Vec<Column>)>> {
    let json = spark_schema_json(record)?;
    if json.is_empty() {
        return Ok(None);
    }
    let damaged = || Error::corrupt(format!("its parameter {SCHEMA} is not a Spark schema"));
    let schema = serde_json::from_str(&json).map_err(|_| damaged())?;
    let mut columns = fields(&schema, timestamp).ok_or_else(damaged)?;
    let mut keys = Vec::new();
    for key in numbered(record, "numPartCols", "partCol")? {
        let is_key = |column: &Column| column.name.eq_ignore_ascii_case(key);
        let position = columns.iter().position(is_key).ok_or_else(damaged)?;
        keys.push(columns.remove(position));
    }
    Ok(Some((columns, keys)))
}

/// The schema as Spark wrote it, which is empty if there is none.
pub fn spark_schema_json(record: &TableRecord) -> Result<String> {
    Ok(match record.parameter(SCHEMA) {
        Some(whole) => whole.to_owned(),
        None => numbered(record, "numParts", "part")?.concat(),
    })
}

/// The reverse of [`spark_schema_json`]. A metastore's parameters hold only so many characters each.
pub fn set_spark_schema_json(record: &mut TableRecord, json: &str) {
    const PART_LENGTH: usize = 4000;
    let part = format!("{SCHEMA}.part.");
    let parameters = &mut record.parameters;
    parameters.retain(|key, _| key != SCHEMA && !key.starts_with(&part));
    let characters = Vec::from_iter(json.chars());
    let parts = characters.chunks(PART_LENGTH).map(String::from_iter);
    parameters.insert(format!("{SCHEMA}.numParts"), parts.len().to_string());
    parameters.extend(
        parts
            .enumerate()
            .map(|(index, text)| (format!("{part}{index}"), text)),
    );
}

/// A list that Spark stores as a count and numbered parameters.
fn numbered<'a>(record: &'a TableRecord, count: &str, item: &str) -> Result<Vec<&'a str>> {
    let Some(length) = record.parameter(&format!("{SCHEMA}.{count}")) else {
        return Ok(Vec::new());
    };
    let length: usize = length
        .parse()
        .map_err(|_| Error::corrupt(format!("its parameter {SCHEMA}.{count} is no number")))?;
    let parameter = |index| {
        let key = format!("{SCHEMA}.{item}.{index}");
        let missing = || Error::corrupt(format!("its parameter {key} is missing"));
        record.parameter(&key).ok_or_else(missing)
    };
    (0..length).map(parameter).collect()
}

fn fields(of_struct: &Value, timestamp: &str) -> Option<Vec<Column>> {
    let field = |field: &Value| {
        // Spark calls CHAR(n) a string, and notes the declared type beside it.
        let declared = field["metadata"]["__CHAR_VARCHAR_TYPE_STRING"]
            .as_str()
            .filter(|_| field["type"] == "string");
        // No type has this name, so the column is refused, and not compared byte by byte.
        let collated = (field["metadata"]["__COLLATIONS"].as_object())
            .and_then(|collations| collations.values().next()?.as_str())
            .map(|collation| format!("string collate {collation}"));
        let hive_type = collated
            .or(declared.map(str::to_owned))
            .or_else(|| hive_type(&field["type"], timestamp))?;
        Some(Column::new(field["name"].as_str()?, hive_type))
    };
    of_struct["fields"].as_array()?.iter().map(field).collect()
}

fn hive_type(spark_type: &Value, timestamp: &str) -> Option<String> {
    let part = |key: &str| hive_type(&spark_type[key], timestamp);
    let name = spark_type.as_str().or(spark_type["type"].as_str())?;
    Some(match name {
        "byte" => "tinyint".into(),
        "short" => "smallint".into(),
        "timestamp" => timestamp.into(),
        "timestamp_ntz" => "timestamp".into(),
        "udt" => part("sqlType")?,
        "array" => format!("array<{}>", part("elementType")?),
        "map" => format!("map<{},{}>", part("keyType")?, part("valueType")?),
        "struct" => {
            let fields: Vec<_> = fields(spark_type, timestamp)?
                .iter()
                .map(|field| format!("`{}`:{}", field.name, field.hive_type))
                .collect();
            format!("struct<{}>", fields.join(","))
        }
        other => other.into(),
    })
}
