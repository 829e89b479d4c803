//! The Avro schema that a table may declare, which then overrules the columns in its record.

use lakelet_core::metastore::{Column, TableRecord};
use lakelet_core::scan::{ColumnMapping, ColumnSource};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::types::hive_type_name;
use lakelet_core::{Context, Result};

const LITERAL: &str = "avro.schema.literal";
const URL: &str = "avro.schema.url";

#[derive(Debug)]
pub(crate) struct AvroSchema {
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
        let (columns, sources) = (fields.iter().zip(mapping.columns))
            .filter(|(field, _)| !is_key(field.name()))
            .map(|(field, source)| {
                (
                    Column::new(field.name(), hive_type_name(field.data_type())),
                    source,
                )
            })
            .unzip();
        Ok(Self { columns, sources })
    }
}
