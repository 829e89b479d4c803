//! Iceberg's schemas and types, and the Arrow type of each.

use std::sync::Arc;

use datafusion::arrow::datatypes::{self as arrow, DataType, TimeUnit};
use iceberg::arrow::{DEFAULT_MAP_FIELD_NAME, UTC_TIME_ZONE};
use lakelet_core::{Error, Result};
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Schema {
    #[serde(default)]
    pub(crate) schema_id: i32,
    pub(crate) fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Field {
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) required: bool,
    #[serde(rename = "type")]
    pub(crate) field_type: Type,
    pub(crate) doc: Option<String>,
    pub(crate) initial_default: Option<serde_json::Value>,
    pub(crate) write_default: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "TypeJson")]
pub(crate) enum Type {
    /// Kept as its name, so that an unknown type spoils only its own column.
    Primitive(String),
    Struct(Vec<Field>),
    List(Box<Field>),
    /// The key, then the value.
    Map(Box<[Field; 2]>),
}

impl Field {
    pub(crate) fn to_arrow(&self) -> Result<arrow::Field> {
        let data_type = self.field_type.to_arrow()?;
        Ok(arrow::Field::new(&self.name, data_type, !self.required))
    }
}

impl Type {
    pub(crate) fn children(&self) -> &[Field] {
        match self {
            Self::Primitive(_) => &[],
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => entry.as_slice(),
        }
    }

    /// The same type that the `iceberg` crate gives.
    pub(crate) fn to_arrow(&self) -> Result<DataType> {
        let members = || {
            let fields = self.children().iter().map(Field::to_arrow);
            fields.collect::<Result<arrow::Fields>>()
        };
        Ok(match self {
            Self::Primitive(name) => primitive(name).ok_or_else(|| {
                Error::unsupported(format!("Iceberg's type `{name}` is not supported"))
            })?,
            Self::Struct(_) => DataType::Struct(members()?),
            Self::List(element) => DataType::List(Arc::new(element.to_arrow()?)),
            Self::Map(_) => {
                let entry = arrow::Field::new_struct(DEFAULT_MAP_FIELD_NAME, members()?, false);
                DataType::Map(Arc::new(entry), false)
            }
        })
    }
}

fn primitive(name: &str) -> Option<DataType> {
    let utc = || Some(UTC_TIME_ZONE.into());
    Some(match name.to_lowercase().as_str() {
        "unknown" => DataType::Null,
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        "timestamp_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "timestamptz_ns" => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        "string" => DataType::Utf8,
        "uuid" => DataType::FixedSizeBinary(16),
        "binary" => DataType::LargeBinary,
        other => return fixed(other).or_else(|| decimal(other)),
    })
}

fn fixed(name: &str) -> Option<DataType> {
    let length = name.strip_prefix("fixed[")?.strip_suffix(']')?;
    let length: u16 = length.trim().parse().ok()?;
    Some(DataType::FixedSizeBinary(length.into()))
}

fn decimal(name: &str) -> Option<DataType> {
    let digits = name.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = digits.split_once(',')?;
    let precision = precision.trim().parse().ok()?;
    let scale = scale.trim().parse().ok()?;
    arrow::validate_decimal_precision_and_scale::<arrow::Decimal128Type>(precision, scale).ok()?;
    Some(DataType::Decimal128(precision, scale))
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
enum TypeJson {
    Primitive(String),
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Type,
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Type,
        value_id: i32,
        value: Type,
        value_required: bool,
    },
}

impl From<TypeJson> for Type {
    fn from(json: TypeJson) -> Self {
        let field = |id, name: &str, field_type, required| Field {
            id,
            name: name.to_owned(),
            required,
            field_type,
            doc: None,
            initial_default: None,
            write_default: None,
        };
        match json {
            TypeJson::Primitive(name) => Self::Primitive(name),
            TypeJson::Struct { fields } => Self::Struct(fields),
            TypeJson::List {
                element_id: id,
                element,
                element_required: required,
            } => Self::List(Box::new(field(id, "element", element, required))),
            TypeJson::Map {
                key_id,
                key,
                value_id,
                value,
                value_required,
            } => Self::Map(Box::new([
                field(key_id, "key", key, true),
                field(value_id, "value", value, value_required),
            ])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_those_of_the_library() {
        let primitives = "boolean int long float double date time timestamp timestamptz \
            timestamp_ns timestamptz_ns string uuid binary fixed[3] decimal(9,2)";
        for name in primitives.split_whitespace() {
            let library = serde_json::from_value(name.into()).unwrap();
            let expected = iceberg::arrow::type_to_arrow_type(&library).unwrap();
            assert_eq!(primitive(name), Some(expected));
        }
    }

    #[test]
    fn impossible_types_are_unknown() {
        for name in ["decimal(39,0)", "decimal(0,0)", "fixed[-1]", "variant"] {
            assert_eq!(primitive(name), None);
        }
    }
}
