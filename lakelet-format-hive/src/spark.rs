//! What Spark adds to a record.
//!
//! For a table made with `USING`, the columns, SerDe and location in the record may be decoys, and the
//! truth is in its parameters. For any table, they keep the case of column names, which Hive drops.

use lakelet_core::metastore::{Column, TableRecord};
use lakelet_core::{Error, Result};
use serde_json::Value;

pub(crate) const PROVIDER: &str = "spark.sql.sources.provider";
const SCHEMA: &str = "spark.sql.sources.schema";

/// The data source of a table made with `USING`.
pub(crate) fn provider(record: &TableRecord) -> Option<&str> {
    record
        .parameter(PROVIDER)
        .filter(|provider| !provider.eq_ignore_ascii_case("hive"))
}

/// Whether the metastore has a data source table's partitions. If not, its folders do.
pub(crate) fn registers_partitions(record: &TableRecord) -> bool {
    record.parameter_is("spark.sql.partitionProvider", "catalog")
}

/// The data columns and the partition columns, if Spark recorded them.
pub(crate) fn columns(record: &TableRecord) -> Result<Option<(Vec<Column>, Vec<Column>)>> {
    let json = match record.parameter(SCHEMA) {
        Some(whole) => whole.to_owned(),
        None => numbered(record, "numParts", "part")?.concat(),
    };
    if json.is_empty() {
        return Ok(None);
    }
    let damaged = || Error::corrupt(format!("its parameter {SCHEMA} is not a Spark schema"));
    let mut columns = serde_json::from_str(&json)
        .ok()
        .as_ref()
        .and_then(fields)
        .ok_or_else(damaged)?;
    let keys = numbered(record, "numPartCols", "partCol")?
        .into_iter()
        .map(|key| {
            let position = columns
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(key));
            Ok(columns.remove(position.ok_or_else(damaged)?))
        });
    let keys = keys.collect::<Result<_>>()?;
    Ok(Some((columns, keys)))
}

/// A list that Spark stores as a count and numbered parameters.
fn numbered<'a>(record: &'a TableRecord, count: &str, item: &str) -> Result<Vec<&'a str>> {
    let Some(length) = record.parameter(&format!("{SCHEMA}.{count}")) else {
        return Ok(Vec::new());
    };
    let length: usize = length
        .parse()
        .map_err(|_| Error::corrupt(format!("its parameter {SCHEMA}.{count} is no number")))?;
    (0..length)
        .map(|index| format!("{SCHEMA}.{item}.{index}"))
        .map(|key| {
            record
                .parameter(&key)
                .ok_or_else(|| Error::corrupt(format!("its parameter {key} is missing")))
        })
        .collect()
}

fn fields(of_struct: &Value) -> Option<Vec<Column>> {
    let field = |field: &Value| {
        // Spark calls CHAR(n) a string, and notes the declared type beside it.
        let declared = field["metadata"]["__CHAR_VARCHAR_TYPE_STRING"]
            .as_str()
            .filter(|_| field["type"] == "string");
        let hive_type = declared
            .map(str::to_owned)
            .or_else(|| hive_type(&field["type"]))?;
        Some(Column::new(field["name"].as_str()?, hive_type))
    };
    of_struct["fields"].as_array()?.iter().map(field).collect()
}

fn hive_type(spark_type: &Value) -> Option<String> {
    let name = spark_type.as_str().or(spark_type["type"].as_str())?;
    Some(match name {
        "byte" => "tinyint".into(),
        "short" => "smallint".into(),
        "timestamp_ntz" => "timestamp".into(),
        "udt" => hive_type(&spark_type["sqlType"])?,
        "array" => format!("array<{}>", hive_type(&spark_type["elementType"])?),
        "map" => format!(
            "map<{},{}>",
            hive_type(&spark_type["keyType"])?,
            hive_type(&spark_type["valueType"])?
        ),
        "struct" => {
            let fields: Vec<_> = fields(spark_type)?
                .iter()
                .map(|field| format!("`{}`:{}", field.name, field.hive_type))
                .collect();
            format!("struct<{}>", fields.join(","))
        }
        other => other.into(),
    })
}
