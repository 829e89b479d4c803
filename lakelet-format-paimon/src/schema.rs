//! A schema file, and the columns that it gives a table.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{
    DataType as ArrowType, Field, Fields, Schema as ArrowSchema, SchemaRef,
};
use lakelet_core::format::parse_deep_json;
use lakelet_core::scan::unreadable_column;
use lakelet_core::types::{TextLimit, children};
use lakelet_core::{Error, Result};
use paimon::arrow::paimon_type_to_arrow;
use paimon::spec::{DataField, DataType, TableSchema};
use serde_json::{Map, Value, json};

use crate::error::from_library;
use crate::options::{is_on, merges_by};

/// Readers ignore this key. It tells a schema file that Lakelet wrote from any other, even from the
/// same schema written in the same millisecond.
pub(crate) const CREATION_ID: &str = "uuid";

/// Nor do they know this one. Its file is that of a CREATE OR REPLACE, and counts only with its snapshot.
pub(crate) const AWAITS_SNAPSHOT: &str = "awaitsSnapshot";

#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub(crate) struct Schema {
    pub(crate) table: TableSchema,
    /// Whether Lakelet wrote the file.
    pub(crate) is_lakelets: bool,
    pub(crate) awaits_snapshot: bool,
    /// By field id, the types that the library does not know. In `table` they are bytes.
    unknown_types: HashMap<i32, String>,
}

impl Schema {
    pub(crate) fn parse(file: &[u8]) -> Result<Self> {
        let mut json: Map<String, Value> = parse_deep_json(file).map_err(Error::corrupt)?;
        let is_lakelets = json.contains_key(CREATION_ID);
        let awaits_snapshot = json.contains_key(AWAITS_SNAPSHOT);
        fill_in_old_defaults(&mut json);

        let mut unknown_types = HashMap::new();
        let fields = json.get_mut("fields").and_then(Value::as_array_mut);
        for field in fields.into_iter().flatten() {
            if let Some(id) = field["id"].as_i64().and_then(|id| id.try_into().ok())
                && let Some(data_type) = field.get_mut("type")
                && serde_json::from_value::<DataType>(data_type.clone()).is_err()
            {
                let unknown = std::mem::replace(data_type, json!("BYTES"));
                unknown_types.insert(id, unknown.to_string());
            }
        }

        let table: TableSchema = serde_json::from_value(json.into()).map_err(Error::corrupt)?;
        let mut keys = table.partition_keys().iter().chain(table.primary_keys());
        if let Some(key) = keys.find(|key| table.fields().iter().all(|field| field.name() != *key))
        {
            return Err(Error::corrupt(format!("its key `{key}` is no column")));
        }
        Ok(Self {
            table,
            is_lakelets,
            awaits_snapshot,
            unknown_types,
        })
    }

    /// Whether writers choose a key's bucket as they go, and note it in an index.
    pub(crate) fn has_dynamic_buckets(&self) -> bool {
        !self.table.primary_keys().is_empty() && self.table.core_options().bucket() == -1
    }

    /// Whether batch reads leave out the files of level 0, until a compaction has merged them.
    pub(crate) fn hides_new_files(&self) -> bool {
        let table = &self.table;
        let has_vectors = is_on(table, "deletion-vectors.enabled")
            && !is_on(table, "deletion-vectors.merge-on-read");
        (has_vectors && !table.primary_keys().is_empty()) || merges_by(table, "first-row")
    }

    pub(crate) fn has_unknown_types(&self) -> bool {
        !self.unknown_types.is_empty()
    }

    pub(crate) fn field(&self, id: i32) -> Option<&DataField> {
        self.table.fields().iter().find(|field| field.id() == id)
    }

    /// The positions of the partition columns, in the order of a partition's values.
    pub(crate) fn partition_columns(&self) -> Vec<usize> {
        let fields = self.table.fields();
        let position = |key: &String| fields.iter().position(|field| field.name() == key);
        let keys = self.table.partition_keys().iter();
        keys.filter_map(position).collect()
    }

    pub(crate) fn columns(&self) -> SchemaRef {
        let column = |field: &DataField| {
            let arrow_type = paimon_type_to_arrow(field.data_type());
            match (self.refusal(field), arrow_type) {
                (Some(reason), _) => unreadable_column(field.name(), reason),
                (None, Err(reason)) => unreadable_column(field.name(), reason),
                (None, Ok(arrow_type)) => {
                    Field::new(field.name(), arrow_type, field.data_type().is_nullable())
                }
            }
        };
        let columns: Vec<_> = self.table.fields().iter().map(column).collect();
        Arc::new(ArrowSchema::new(columns))
    }

    /// Why a column cannot be read, if it cannot.
    pub(crate) fn refusal(&self, field: &DataField) -> Option<String> {
        let default_value = format!("fields.{}.default-value", field.name());
        if let Some(name) = self.unknown_types.get(&field.id()) {
            Some(format!("its type {name} is not supported"))
        } else if contains(field.data_type(), &|part| matches!(part, DataType::Blob(_))) {
            // Their values can be addresses, which the library would fetch past Lakelet's storage.
            Some("BLOB columns are not supported".into())
        } else if self.table.options().contains_key(&default_value) {
            // Paimon's versions disagree on whether it replaces the NULLs that are read.
            Some(format!("the option `{default_value}` is not supported"))
        } else {
            None
        }
    }
}

/// A column as rows are written to it, with the lengths of its strings.
pub(crate) fn writable_field(column: &DataField) -> Result<Field> {
    let arrow_type = paimon_type_to_arrow(column.data_type()).map_err(from_library)?;
    let field = Field::new(column.name(), arrow_type, column.data_type().is_nullable());
    Ok(with_limits(&field, column.data_type()))
}

fn with_limits(field: &Field, of: &DataType) -> Field {
    let limit = |length, is_fixed| TextLimit { length, is_fixed }.on(field.clone());
    let inner = children(field.data_type()).iter().zip(parts(of));
    let inner = Fields::from_iter(inner.map(|(field, of)| with_limits(field, of)));
    let data_type = match (field.data_type(), of) {
        (_, DataType::Char(text)) => return limit(text.length() as u32, true),
        (_, DataType::VarChar(text)) if text.length() < i32::MAX as u32 => {
            return limit(text.length(), false);
        }
        (ArrowType::Struct(_), DataType::Row(_)) => ArrowType::Struct(inner),
        (ArrowType::List(_), _) => ArrowType::List(Arc::clone(&inner[0])),
        (ArrowType::Map(entry, is_sorted), DataType::Map(_)) => {
            let entry = Field::clone(entry).with_data_type(ArrowType::Struct(inner));
            ArrowType::Map(Arc::new(entry), *is_sorted)
        }
        (other, _) => other.clone(),
    };
    field.clone().with_data_type(data_type)
}

/// Whether a type, or any type inside it, passes a test.
pub(crate) fn contains(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    test(data_type) || parts(data_type).iter().any(|part| contains(part, test))
}

/// The types of a row's fields, of a collection's elements, or of a map's keys and values.
pub(crate) fn parts(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Row(row) => row.fields().iter().map(DataField::data_type).collect(),
        DataType::Array(array) => vec![array.element_type()],
        DataType::Vector(vector) => vec![vector.element_type()],
        DataType::Multiset(set) => vec![set.element_type()],
        DataType::Map(map) => vec![map.key_type(), map.value_type()],
        _ => Vec::new(),
    }
}

/// Whether Java gives a NULL of this type more bytes in a partition than the library does.
pub(crate) fn has_long_nulls(data_type: &DataType) -> bool {
    timestamp_precision(data_type) > Some(3)
        || matches!(data_type, DataType::Decimal(number) if number.precision() > 18)
}

pub(crate) fn timestamp_precision(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Timestamp(time) => Some(time.precision()),
        DataType::LocalZonedTimestamp(time) => Some(time.precision()),
        _ => None,
    }
}

/// A type as Paimon spells it, for messages.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match json!(data_type) {
        Value::String(name) => name,
        nested => nested.to_string(),
    }
}

/// Early versions left out fields that the library requires, and had other default options.
fn fill_in_old_defaults(json: &mut Map<String, Value>) {
    let version = json.entry("version").or_insert(json!(1)).as_i64();
    json.entry("timeMillis").or_insert(json!(0));
    if let Some(Value::Object(options)) = json.get_mut("options") {
        if version == Some(1) {
            options.entry("bucket").or_insert(json!("1"));
        }
        if matches!(version, Some(1 | 2)) {
            options.entry("file.format").or_insert(json!("orc"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(second_type: &str, primary_key: &str) -> Result<Schema> {
        let file = json!({
            "id": 0, "highestFieldId": 1, "partitionKeys": [], "primaryKeys": [primary_key],
            "options": {},
            "fields": [
                {"id": 0, "name": "id", "type": "INT NOT NULL"},
                {"id": 1, "name": "other", "type": second_type},
            ],
        });
        Schema::parse(file.to_string().as_bytes())
    }

    #[test]
    fn a_schema_without_a_version_has_the_first_defaults() {
        let schema = parse("STRING", "id").unwrap();
        assert_eq!(schema.table.options()["bucket"], "1");
        assert_eq!(schema.table.options()["file.format"], "orc");
    }

    #[test]
    fn an_unknown_type_refuses_only_its_column() {
        let schema = parse("HOLOGRAM(3)", "id").unwrap();
        let fields = schema.table.fields();
        assert_eq!(schema.refusal(&fields[0]), None);
        assert!(schema.refusal(&fields[1]).unwrap().contains("HOLOGRAM(3)"));
    }

    #[test]
    fn a_key_must_be_a_column() {
        let error = parse("STRING", "gone").unwrap_err();
        assert_eq!(error.summary(), "its key `gone` is no column");
    }
}
