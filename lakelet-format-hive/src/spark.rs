//! What Spark adds to a record.
//!
//! For a table made with `USING`, the columns, SerDe and location in the record may be decoys, and the
//! truth is in its parameters. For any table, they keep the case of column names, which Hive drops.

use lakelet_core::metastore::{Column, TableRecord};
use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::file_format::FileFormat;

pub(crate) const PROVIDER: &str = "spark.sql.sources.provider";
const SCHEMA: &str = "spark.sql.sources.schema";

/// The data source of a table made with `USING`.
pub(crate) fn provider(record: &TableRecord) -> Option<&str> {
    record
        .parameter(PROVIDER)
        .filter(|provider| !provider.eq_ignore_ascii_case("hive"))
}

/// The format of the files of a table made with `USING`.
pub(crate) fn file_format(record: &TableRecord) -> Result<Option<FileFormat>> {
    let Some(provider) = provider(record) else {
        return Ok(None);
    };
    let chooses_files = ["pathGlobFilter", "modifiedBefore", "modifiedAfter"]
        .into_iter()
        .find(|option| record.storage.serde_parameter(option).is_some());
    if let Some(option) = chooses_files {
        return Err(Error::unsupported(format!(
            "Spark's option {option} is not supported"
        )));
    }
    // A source may also go by the name of its package or its class.
    let name = provider.to_lowercase();
    let packages = [
        "org.apache.spark.sql.execution.datasources.",
        "org.apache.spark.sql.",
        "com.databricks.spark.",
    ];
    let within = packages
        .iter()
        .find_map(|package| name.strip_prefix(package));
    let short_name = within.and_then(|rest| rest.split('.').next());
    let format = FileFormat::named(short_name.unwrap_or(&name)).ok_or_else(|| {
        Error::unsupported(format!(
            "it is a Spark table made with USING {provider}, which is not supported"
        ))
    });
    format.map(Some)
}

/// Whether any column or field is a TIMESTAMP_NTZ.
pub(crate) fn has_zoneless_timestamps(record: &TableRecord) -> bool {
    schema_json(record).is_ok_and(|json| json.contains("\"timestamp_ntz\""))
}

/// Whether the metastore has a data source table's partitions. If not, its folders do.
pub(crate) fn registers_partitions(record: &TableRecord) -> bool {
    record.parameter_is("spark.sql.partitionProvider", "catalog")
}

/// The data columns and the partition columns, if Spark recorded them.
pub(crate) fn columns(record: &TableRecord) -> Result<Option<(Vec<Column>, Vec<Column>)>> {
    let json = schema_json(record)?;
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

fn schema_json(record: &TableRecord) -> Result<String> {
    Ok(match record.parameter(SCHEMA) {
        Some(whole) => whole.to_owned(),
        None => numbered(record, "numParts", "part")?.concat(),
    })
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
