//! An Avro schema, cut down to what tells how values are encoded.

use std::collections::HashMap;

use lakelet_core::{Error, Result};
use serde_json::Value as Json;

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Null,
    Boolean,
    /// An int, a long or an enum.
    Long,
    Float,
    Double,
    /// A string, bytes, or with a length a fixed.
    Bytes {
        length: Option<usize>,
        is_decimal: bool,
    },
    Array(Box<Shape>),
    Map(Box<Shape>),
    Union(Vec<Shape>),
    Record(Vec<(String, Shape)>),
}

impl Shape {
    pub(super) fn parse(schema: &str) -> Result<Self> {
        (serde_json::from_str(schema).ok())
            .and_then(|json| Self::of(&json, &mut HashMap::new()))
            .ok_or_else(|| Error::corrupt("its Avro schema is damaged"))
    }

    fn of<'a>(json: &'a Json, named: &mut HashMap<&'a str, Self>) -> Option<Self> {
        if let Json::Array(branches) = json {
            let branches = branches.iter().map(|branch| Self::of(branch, named));
            return branches.collect::<Option<_>>().map(Self::Union);
        }
        let Some(type_name) = json.as_str().or(json["type"].as_str()) else {
            return Self::of(json.get("type")?, named);
        };
        let bytes = |length| Self::Bytes {
            length,
            is_decimal: json["logicalType"] == "decimal",
        };
        let shape = match type_name {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "string" | "bytes" => bytes(None),
            "fixed" => bytes(Some(json["size"].as_u64()?.try_into().ok()?)),
            "array" => Self::Array(Box::new(Self::of(&json["items"], named)?)),
            "map" => Self::Map(Box::new(Self::of(&json["values"], named)?)),
            "record" => {
                let fields = json["fields"].as_array()?.iter().map(|field| {
                    let name = field["name"].as_str()?.to_owned();
                    Some((name, Self::of(&field["type"], named)?))
                });
                Self::Record(fields.collect::<Option<_>>()?)
            }
            reference => return named.get(short_name(reference)).cloned(),
        };
        // References to references could make a short schema stand for an endless one.
        if let Some(name) = json["name"].as_str()
            && shape.depth() <= 1
        {
            named.insert(short_name(name), shape.clone());
        }
        Some(shape)
    }

    /// How deeply records nest in it.
    fn depth(&self) -> usize {
        match self {
            Self::Array(inner) | Self::Map(inner) => inner.depth(),
            Self::Union(branches) => branches.iter().map(Self::depth).max().unwrap_or(0),
            Self::Record(fields) => {
                let depths = fields.iter().map(|(_, shape)| shape.depth());
                1 + depths.max().unwrap_or(0)
            }
            _ => 0,
        }
    }
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
