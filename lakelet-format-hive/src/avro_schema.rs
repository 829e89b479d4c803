//! The Avro schema that a table may declare, which then overrules the columns in its record, and
//! the one that stands for the columns of a table that declares none.

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use lakelet_core::metastore::{Column, TableRecord};
use lakelet_core::scan::{ColumnMapping, ColumnSource};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::types::{TextLimit, children, hive_type_name};
use lakelet_core::{Context, Error, Result};
use serde_json::{Value, json};

const LITERAL: &str = "avro.schema.literal";
const URL: &str = "avro.schema.url";

#[derive(Debug)]
pub(crate) struct AvroSchema {
    pub(crate) text: String,
    pub(crate) columns: Vec<Column>,
    /// The aliases and defaults of each column, for files that were written under another schema.
    pub(crate) sources: Vec<ColumnSource>,
}

impl AvroSchema {
    pub(crate) async fn of(record: &TableRecord, storage: &Storage) -> Result<Option<Self>> {
        let setting = |key| {
            (record
                .parameter(key)
                .or_else(|| record.storage.serde_parameter(key)))
            .filter(|value| !value.is_empty() && *value != "none")
        };
        let schema = match (setting(LITERAL), setting(URL)) {
            (Some(text), _) => {
                Self::parse(text, record).context(|| format!("cannot use its {LITERAL}"))
            }
            (None, Some(url)) => {
                let loaded = async {
                    let text = storage.read(&Location::parse(url)?).await?;
                    Self::parse(&String::from_utf8_lossy(&text), record)
                };
                loaded.await.context(|| format!("cannot use its {URL}"))
            }
            (None, None) => return Ok(None),
        };
        schema.map(Some)
    }

    fn parse(text: &str, record: &TableRecord) -> Result<Self> {
        let (fields, mapping) = ColumnMapping::of_avro_schema(text)?;
        let is_key = |name: &str| {
            (record.partition_keys.iter()).any(|key| key.name.eq_ignore_ascii_case(name))
        };
        let column = |field: &Field| Column::new(field.name(), hive_type_name(field.data_type()));
        let (columns, sources) = (fields.iter().zip(mapping.columns))
            .filter(|(field, _)| !is_key(field.name()))
            .map(|(field, source)| (column(field), source))
            .unzip();
        Ok(Self {
            text: text.to_owned(),
            columns,
            sources,
        })
    }
}

/// The schema that Hive derives from columns. It knows timestamps only in milliseconds, and would take
/// microseconds for those. Spark's own source knows both.
pub(crate) fn of_columns(columns: &Fields, is_for_spark: bool) -> Result<String> {
    let unit = if is_for_spark { "micros" } else { "millis" };
    let mut deriving = Deriving {
        timestamp: format!("timestamp-{unit}"),
        records: 0,
    };
    Ok(deriving.record(columns)?.to_string())
}

/// As Hive does, since Avro has no small integers, and Trino fails on a table that claims some.
pub(crate) fn widen_integers(column: &mut Column) {
    let parts = column.hive_type.split_inclusive(['<', '>', ',', ':']);
    let widened = parts.map(|part| match part.trim_end_matches(['>', ',']) {
        small @ ("tinyint" | "smallint") => part.replace(small, "int"),
        _ => part.to_owned(),
    });
    column.hive_type = widened.collect();
}

struct Deriving {
    timestamp: String,
    /// How many have been named so far.
    records: usize,
}

impl Deriving {
    fn record(&mut self, fields: &Fields) -> Result<Value> {
        let members = fields.iter().map(|field| {
            let name = field.name().to_lowercase();
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            if !name.bytes().all(is_plain) || name.starts_with(|c: char| c.is_ascii_digit()) {
                return Err(Error::unsupported(format!(
                    "Avro does not allow the name `{name}`"
                )));
            }
            Ok(json!({"name": name, "type": self.optional(field)?, "default": null}))
        });
        let members = members.collect::<Result<Vec<_>>>()?;
        self.records += 1;
        let name = format!("record_{}", self.records - 1);
        Ok(json!({"type": "record", "name": name, "fields": members}))
    }

    fn optional(&mut self, field: &Field) -> Result<Value> {
        let required = match (field.data_type(), children(field.data_type())) {
            (DataType::Boolean, _) => json!("boolean"),
            (DataType::Int8 | DataType::Int16 | DataType::Int32, _) => json!("int"),
            (DataType::Int64, _) => json!("long"),
            (DataType::Float32, _) => json!("float"),
            (DataType::Float64, _) => json!("double"),
            // Hive fails on a file that does not repeat the column's length.
            (DataType::Utf8, _) => match TextLimit::of(field) {
                Some(limit) => {
                    let name = if limit.is_fixed { "char" } else { "varchar" };
                    json!({"type": "string", "logicalType": name, "maxLength": limit.length})
                }
                None => json!("string"),
            },
            (DataType::Binary, _) => json!("bytes"),
            (DataType::Date32, _) => json!({"type": "int", "logicalType": "date"}),
            (DataType::Timestamp(..), _) => json!({"type": "long", "logicalType": self.timestamp}),
            (DataType::Decimal128(precision, scale), _) => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            (DataType::Struct(fields), _) => self.record(fields)?,
            (DataType::List(_), [element]) => {
                json!({"type": "array", "items": self.optional(element)?})
            }
            (DataType::Map(..), [key, value]) if key.data_type().is_string() => {
                json!({"type": "map", "values": self.optional(value)?})
            }
            (other, _) => {
                return Err(Error::unsupported(format!(
                    "Avro has no type {}",
                    hive_type_name(other)
                )));
            }
        };
        Ok(json!(["null", required]))
    }
}
