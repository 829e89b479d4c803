//! The columns of a table that is declared by an Avro schema, and how to find them in older files.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::ScalarValue;
use serde_json::Value;

use super::decoder::decimals;
use super::schema::{self, Member, Type};
use crate::arrays::{list_of, map_of, struct_of};
use crate::scan::conversion::checked_cast;
use crate::scan::{ColumnMapping, ColumnSource, MatchBy};
use crate::types::children;
use crate::{Error, Result};

pub(in crate::scan) fn columns(text: &str) -> Result<(Fields, ColumnMapping)> {
    let members = schema::parse(text)?;
    let sources = members.iter().map(source).collect();
    let mapping = ColumnMapping::new(MatchBy::Name, sources);
    Ok((schema::fields(&members), mapping))
}

fn source(member: &Member) -> ColumnSource {
    let default = member.default.as_ref().filter(|json| !json.is_null());
    let of = &member.of;
    ColumnSource {
        field_id: None,
        names: [std::slice::from_ref(&member.name), &member.aliases].concat(),
        default: default.and_then(|json| value(json, of).ok().or_else(|| misspelled(json, of))),
        // Schemas are matched by their underlying types, and the reader's logical type then applies.
        integers_as: match member.of.without_null() {
            Type::Primitive(_, logical) if logical.is_temporal() => Some(logical.clone()),
            _ => None,
        },
        children: member.of.members().iter().map(source).collect(),
    }
}

/// Hive takes schemas whose defaults are not of their fields' types, such as `"null"` or `"0"` for a
/// number. Such a one stays text, which is cast only for a file that lacks the field.
fn misspelled(default: &Value, of: &Type) -> Option<ScalarValue> {
    let text = (default.as_str()).map_or_else(|| default.to_string(), str::to_owned);
    match serde_json::from_str(&text) {
        Ok(Value::Null) => None,
        Ok(quoted) if let Ok(meant) = value(&quoted, of) => Some(meant),
        // Text would be cast to a list of that text.
        _ if of.data_type().is_nested() => None,
        _ => Some(text.into()),
    }
}

/// A default, from its JSON.
fn value(json: &Value, of: &Type) -> Result<ScalarValue> {
    let data_type = of.data_type();
    let mismatch = || Error::invalid(format!("{json} is not a value of type {data_type}"));
    let lengths = |length| OffsetBuffer::from_lengths([length]);
    let array: ArrayRef = match (of.without_null(), json, &data_type) {
        (Type::Union(branches), ..) if of.promoted().is_some() => {
            let first = branches.iter().find_map(|branch| value(json, branch).ok());
            first.ok_or_else(mismatch)?.to_array()?
        }
        (_, Value::Null, _) | (Type::Union(_), ..) => {
            return Ok(ScalarValue::try_new_null(&data_type)?);
        }
        (Type::Primitive("boolean", _), Value::Bool(flag), _) => return Ok((*flag).into()),
        (Type::Primitive("string", _) | Type::Enum(_), Value::String(text), _) => {
            return Ok(text.as_str().into());
        }
        (Type::Primitive(name @ ("int" | "long"), stored), Value::Number(number), _) => {
            let number = ScalarValue::from(number.as_i64().ok_or_else(mismatch)?);
            let plain = match *name {
                "int" => DataType::Int32,
                _ => DataType::Int64,
            };
            number.cast_to(&plain)?.cast_to(stored)?.to_array()?
        }
        (Type::Primitive("float" | "double", _), Value::Number(number), _) => {
            ScalarValue::from(number.as_f64()).to_array()?
        }
        // `NaN` and the infinities.
        (Type::Primitive("float" | "double", _), Value::String(text), _) => {
            ScalarValue::from(text.as_str()).to_array()?
        }
        // Each character stands for a byte.
        (Type::Primitive("bytes", _) | Type::Fixed(..), Value::String(text), _) => {
            let bytes: Result<_, _> = text.chars().map(u8::try_from).collect();
            let bytes = ScalarValue::Binary(Some(bytes.map_err(|_| mismatch())?)).to_array()?;
            match data_type {
                DataType::Decimal128(..) => {
                    Arc::new(decimals(&bytes)?.with_data_type(data_type.clone()))
                }
                _ => bytes,
            }
        }
        (Type::Record(members), Value::Object(given), DataType::Struct(fields)) => {
            let columns = members.iter().map(|member| {
                let json = given.get(&member.name).or(member.default.as_ref());
                values(json.ok_or_else(mismatch).map(|json| [json])?, member)
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(struct_of(fields, columns, None, 1)?)
        }
        (Type::Array(element), Value::Array(items), _) => {
            let values = values(items, element)?;
            list_of(&element.field(), &lengths(items.len()), values, None)?
        }
        (Type::Map(entry), Value::Object(given), DataType::Map(field, _)) => {
            let keys: Vec<_> = given.keys().map(|key| Value::from(key.as_str())).collect();
            let columns = vec![
                values(&keys, &entry[0])?,
                values(given.values(), &entry[1])?,
            ];
            let entries = struct_of(children(&data_type), columns, None, keys.len())?;
            map_of(field, false, &lengths(keys.len()), entries, None)?
        }
        _ => return Err(mismatch()),
    };
    let array = checked_cast(&array, &data_type)?;
    Ok(ScalarValue::try_from_array(&array, 0)?)
}

fn values<'a>(items: impl IntoIterator<Item = &'a Value>, member: &Member) -> Result<ArrayRef> {
    let values = items.into_iter().map(|item| value(item, &member.of));
    let values = values.collect::<Result<Vec<_>>>()?;
    if values.is_empty() {
        return Ok(new_empty_array(&member.of.data_type()));
    }
    Ok(ScalarValue::iter_to_array(values)?)
}
