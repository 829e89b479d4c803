//! Parses an Avro schema, keeping the ids, aliases and defaults that Arrow's own parser drops.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::Value;

use crate::scan::stored_types::{Origin, union_type};
use crate::types::{MAX_TYPE_DEPTH, map_of};
use crate::{Error, Result};

/// A named type is spelled out wherever it is used, so a short schema can stand for a vast one.
const MAX_TYPES: usize = 200_000;
/// A NULL takes this much memory too.
const MAX_FIXED_SIZE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Type {
    /// A primitive with its Avro name, and the Arrow type of its logical type.
    Primitive(&'static str, DataType),
    Fixed(i32, DataType),
    Enum(Vec<String>),
    Record(Vec<Member>),
    Array(Box<Member>),
    /// A key and a value. Iceberg's arrays of pairs are encoded just as Avro's own maps are.
    Map(Vec<Member>),
    Union(Vec<Type>),
}

/// A field of a record, the element of an array, or the key or value of a map.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) default: Option<Value>,
    id: Option<i64>,
    pub(crate) of: Type,
}

/// The fields of the record that a schema describes.
pub(super) fn parse(text: &str) -> Result<Vec<Member>> {
    let (mut members, hidden) = parse_encoded(text)?;
    Ok(members.split_off(hidden))
}

/// The values that encode a row, and how many at their start are no fields.
///
/// Some writers declare their rows as `["null", record]`, so that each starts with its branch.
pub(crate) fn parse_encoded(text: &str) -> Result<(Vec<Member>, usize)> {
    let json = serde_json::from_str(text).map_err(invalid)?;
    let row = Parser::default().parse(&json, "", 0)?;
    let Type::Record(fields) = row.without_null() else {
        let problem = "the Avro schema is not that of a record";
        return Err(Error::unsupported(problem));
    };
    let mut members = Vec::new();
    if matches!(row, Type::Union(_)) {
        let branch = Type::Primitive("int", DataType::Int32);
        members.push(Member::new("branch", &Value::Null, branch));
    }
    let hidden = members.len();
    members.extend_from_slice(fields);
    Ok((members, hidden))
}

pub(super) fn fields(members: &[Member]) -> Fields {
    members.iter().map(Member::field).collect()
}

impl Member {
    fn new(name: &str, id: &Value, of: Type) -> Self {
        Self {
            name: name.to_string(),
            aliases: Vec::new(),
            default: None,
            id: id.as_i64(),
            of,
        }
    }

    pub(super) fn field(&self) -> FieldRef {
        let id = (self.id).map(|id| (PARQUET_FIELD_ID_META_KEY.to_string(), id.to_string()));
        let field = Field::new(&self.name, self.of.data_type(), true);
        let field = field.with_metadata(HashMap::from_iter(id));
        Arc::new(match self.of.without_null() {
            Type::Primitive(_, DataType::Timestamp(TimeUnit::Millisecond, _)) => {
                Origin::Milliseconds.mark(field)
            }
            Type::Primitive(_, logical) if logical.is_temporal() => Origin::Integers.mark(field),
            _ => field,
        })
    }
}

impl Type {
    /// The type itself, or the one branch of a union that is not `null`.
    pub(super) fn without_null(&self) -> &Self {
        match self {
            Self::Union(branches) => match branches.as_slice() {
                [only]
                | [Self::Primitive("null", _), only]
                | [only, Self::Primitive("null", _)] => only,
                _ => self,
            },
            _ => self,
        }
    }

    /// The type to which Avro promotes every branch of a union, if there is one.
    pub(super) fn promoted(&self) -> Option<DataType> {
        use DataType::*;
        let Self::Union(branches) = self.without_null() else {
            return None;
        };
        branches.iter().try_fold(Null, |so_far, branch| {
            let Self::Primitive(_, next) = branch else {
                return None;
            };
            match (so_far, next) {
                (so_far, Null) => Some(so_far),
                (Null, Int32 | Int64 | Float32 | Float64 | Utf8 | Binary) => Some(next.clone()),
                (Utf8 | Binary, Utf8 | Binary) => Some(Binary),
                (Int32 | Int64, Int32 | Int64) => Some(Int64),
                (Int32 | Int64 | Float32 | Float64, Int32 | Int64 | Float32 | Float64) => {
                    Some(Float64)
                }
                _ => None,
            }
        })
    }

    pub(super) fn members(&self) -> &[Member] {
        match self.without_null() {
            Self::Record(members) | Self::Map(members) => members,
            Self::Array(element) => std::slice::from_ref(element),
            _ => &[],
        }
    }

    pub(crate) fn data_type(&self) -> DataType {
        match self.without_null() {
            // Tables hold microseconds, and statistics and filters work best on the table's type.
            Self::Primitive(_, DataType::Timestamp(TimeUnit::Millisecond, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            Self::Primitive(_, data_type) | Self::Fixed(_, data_type) => data_type.clone(),
            Self::Enum(_) => DataType::Utf8,
            Self::Record(members) => DataType::Struct(fields(members)),
            Self::Array(element) => DataType::List(element.field()),
            Self::Map(entry) => map_of(
                Field::clone(&entry[0].field()),
                Field::clone(&entry[1].field()),
            ),
            _ if let Some(promoted) = self.promoted() => promoted,
            Self::Union(branches) => {
                let field = |branch: &Self| Field::new("value", branch.data_type(), true);
                union_type(&branches.iter().map(field).collect())
            }
        }
    }

    /// Whether a value takes no bytes, so that nothing limits a damaged count of them.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Record(members) => members.iter().all(|member| member.of.is_empty()),
            other => matches!(other, Self::Primitive("null", _) | Self::Fixed(0, _)),
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    /// Definitions and their namespaces, by full name.
    named: HashMap<String, (&'a Value, String)>,
    types: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, json: &'a Value, namespace: &str, depth: usize) -> Result<Type> {
        self.types += 1;
        if depth > MAX_TYPE_DEPTH || self.types > MAX_TYPES {
            let problem = "the Avro schema is recursive, or too large";
            return Err(Error::unsupported(problem));
        }
        let depth = depth + 1;
        let kind = match json {
            Value::Array(branches) if !branches.is_empty() => {
                let parse = |json| self.parse(json, namespace, depth);
                let branches = branches.iter().map(parse).collect::<Result<_>>()?;
                return Ok(Type::Union(branches));
            }
            Value::String(kind) => kind,
            _ => match &json["type"] {
                Value::String(kind) => kind,
                Value::Null => return Err(invalid("a type is missing")),
                inner => return self.parse(inner, namespace, depth),
            },
        };
        match kind.as_str() {
            "record" | "error" => self.record(json, namespace, depth),
            "array" => self.array(json, namespace, depth),
            "map" => {
                let key = Type::Primitive("string", DataType::Utf8);
                let value = self.parse(&json["values"], namespace, depth)?;
                Ok(Type::Map(vec![
                    Member::new("key", &json["key-id"], key),
                    Member::new("value", &json["value-id"], value),
                ]))
            }
            "enum" => {
                self.define(json, namespace);
                Ok(Type::Enum(strings(&json["symbols"])))
            }
            "fixed" => {
                self.define(json, namespace);
                let size = json["size"].as_u64().filter(|size| *size <= MAX_FIXED_SIZE);
                let size = size.ok_or_else(|| invalid("a fixed type has no usable size"))? as i32;
                let data_type = decimal(json).unwrap_or(DataType::FixedSizeBinary(size));
                Ok(Type::Fixed(size, data_type))
            }
            name if let Some(primitive) = primitive(name, json) => Ok(primitive),
            name => {
                let named = self.named.get(&format!("{namespace}.{name}"));
                let named = named.or_else(|| self.named.get(name)).cloned();
                let (json, namespace) =
                    named.ok_or_else(|| invalid(format!("type `{name}` is unknown")))?;
                self.parse(json, &namespace, depth)
            }
        }
    }

    fn record(&mut self, json: &'a Value, namespace: &str, depth: usize) -> Result<Type> {
        let namespace = self.define(json, namespace);
        let fields = json["fields"].as_array();
        let fields = fields.ok_or_else(|| invalid("a record has no fields"))?;
        let members = fields.iter().map(|field| {
            // Iceberg keeps a name that Avro does not allow beside the one it made of it.
            let original = field["iceberg-field-name"].as_str();
            let name = original.or(field["name"].as_str());
            let name = name.ok_or_else(|| invalid("a field has no name"))?;
            let of = self.parse(&field["type"], &namespace, depth)?;
            Ok(Member {
                aliases: strings(&field["aliases"]),
                default: field.get("default").cloned(),
                ..Member::new(name, &field["field-id"], of)
            })
        });
        Ok(Type::Record(members.collect::<Result<_>>()?))
    }

    fn array(&mut self, json: &'a Value, namespace: &str, depth: usize) -> Result<Type> {
        match self.parse(&json["items"], namespace, depth)? {
            items if items.is_empty() => Err(Error::unsupported(
                "the Avro schema has an array whose items can hold nothing",
            )),
            Type::Record(entry) if json["logicalType"] == "map" && entry.len() == 2 => {
                Ok(Type::Map(entry))
            }
            items => {
                let element = Member::new("element", &json["element-id"], items);
                Ok(Type::Array(Box::new(element)))
            }
        }
    }

    /// Remembers a named type, and gives its namespace.
    fn define(&mut self, json: &'a Value, enclosing: &str) -> String {
        let name = json["name"].as_str().unwrap_or_default();
        let stated = json["namespace"].as_str().unwrap_or(enclosing);
        let (namespace, name) = name.rsplit_once('.').unwrap_or((stated, name));
        let full_name = match namespace {
            "" => name.to_string(),
            _ => format!("{namespace}.{name}"),
        };
        self.named.insert(full_name, (json, namespace.to_string()));
        namespace.to_string()
    }
}

/// A logical type that is unknown, or wrong for its primitive, is ignored, as Avro requires.
fn primitive(name: &str, json: &Value) -> Option<Type> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond};
    let logical = json["logicalType"].as_str().unwrap_or_default();
    let is_local = logical.starts_with("local-") || json["adjust-to-utc"] == false;
    let timestamp = |unit| DataType::Timestamp(unit, (!is_local).then(|| "UTC".into()));
    let (name, data_type) = match (name, logical.trim_start_matches("local-")) {
        ("null", _) => ("null", DataType::Null),
        ("boolean", _) => ("boolean", DataType::Boolean),
        ("int", "date") => ("int", DataType::Date32),
        ("int", "time-millis") => ("int", DataType::Time32(Millisecond)),
        ("int", _) => ("int", DataType::Int32),
        ("long", "time-micros") => ("long", DataType::Time64(Microsecond)),
        ("long", "timestamp-millis") => ("long", timestamp(Millisecond)),
        ("long", "timestamp-micros") => ("long", timestamp(Microsecond)),
        ("long", "timestamp-nanos") => ("long", timestamp(Nanosecond)),
        ("long", _) => ("long", DataType::Int64),
        ("float", _) => ("float", DataType::Float32),
        ("double", _) => ("double", DataType::Float64),
        ("bytes", _) => ("bytes", decimal(json).unwrap_or(DataType::Binary)),
        ("string", _) => ("string", DataType::Utf8),
        _ => return None,
    };
    Some(Type::Primitive(name, data_type))
}

fn decimal(json: &Value) -> Option<DataType> {
    // Old versions of Hive quote the numbers.
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let precision = number(&json["precision"]).filter(|precision| (1..=38).contains(precision))?;
    let scale = json.get("scale").map_or(Some(0), number)?;
    (json["logicalType"] == "decimal" && scale <= precision)
        .then_some(DataType::Decimal128(precision as u8, scale as i8))
}

fn strings(json: &Value) -> Vec<String> {
    let items = json.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(Into::into).collect()
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(cause).context("the Avro schema is not valid")
}
