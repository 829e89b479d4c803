//! JSON text: its parts, paths to them, and conversions to and from values.

mod path;
mod reading;
mod writing;

use std::borrow::Cow;
use std::fmt;

use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, ErrorKind, Result};
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(super) use self::path::{Step, steps_of};
pub(super) use self::reading::{Reader, read_in_trino};
pub(super) use self::writing::{Writer, is_plain};
use super::datum::Datum;
use super::kernel::map_datums;
use super::printing::java_float;
use super::value::{JSON, Value};

const MAX_DEPTH: usize = 1_000;

/// One value, whose parts are parsed only when they are asked for.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

pub(super) enum Shape<'a> {
    Null,
    Boolean(bool),
    /// As it is spelled.
    Number(&'a str),
    Text(String),
    Array(Vec<Json<'a>>),
    /// In order, and with any key that is repeated.
    Object(Vec<(String, Json<'a>)>),
}

/// How JSON is printed again. Either way a number with a fraction goes through a double.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// With the keys in their order.
    Jackson,
    /// With sorted keys.
    Canonical,
}

impl<'a> Json<'a> {
    /// The first value of a text, whatever follows.
    pub(super) fn first(text: &'a str) -> Option<Self> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
        Some(Self(values.next()?.ok()?.get()))
    }

    pub(super) fn whole(text: &'a str) -> Option<Self> {
        Some(Self(serde_json::from_str::<&RawValue>(text).ok()?.get()))
    }

    pub(super) fn is_scalar(self) -> bool {
        !self.0.starts_with(['[', '{'])
    }

    pub(super) fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub(super) fn shape(self) -> Shape<'a> {
        let shape = match self.0.as_bytes().first() {
            Some(b'n') | None => return Shape::Null,
            Some(first @ (b't' | b'f')) => return Shape::Boolean(*first == b't'),
            Some(b'"') => serde_json::from_str(self.0).map(Shape::Text),
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(self.0)
                .map(|all| Shape::Array(all.into_iter().map(|raw| Self(raw.get())).collect())),
            Some(b'{') => serde_json::Deserializer::from_str(self.0)
                .deserialize_map(Members)
                .map(Shape::Object),
            Some(_) => return Shape::Number(self.0),
        };
        shape.unwrap_or(Shape::Null)
    }

    /// A string without its quotes, and anything else as JSON. `None` for null.
    pub(super) fn unquoted(self) -> Result<Option<String>> {
        Ok(match self.shape() {
            Shape::Null => None,
            Shape::Text(text) => Some(text),
            _ => Some(self.printed(Layout::Jackson)?),
        })
    }

    /// With no blanks.
    pub(super) fn printed(self, layout: Layout) -> Result<String> {
        self.printed_within(layout, MAX_DEPTH)
    }

    #[recursive::recursive]
    fn printed_within(self, layout: Layout, levels: usize) -> Result<String> {
        let too_deep = || {
            Error::new(
                ErrorKind::LimitExceeded,
                format!("JSON nests more than {MAX_DEPTH} deep"),
            )
        };
        let inner =
            |part: &Self| part.printed_within(layout, levels.checked_sub(1).ok_or_else(too_deep)?);
        Ok(match self.shape() {
            Shape::Number(digits) if digits.contains(['.', 'e', 'E']) => {
                java_float(digits.parse().unwrap_or(f64::NAN), false)
            }
            Shape::Text(text) => quoted(&text),
            Shape::Array(elements) => format!(
                "[{}]",
                elements
                    .iter()
                    .map(inner)
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            ),
            Shape::Object(mut members) => {
                if layout == Layout::Canonical {
                    members = std::collections::BTreeMap::from_iter(members)
                        .into_iter()
                        .collect();
                }
                let members = members
                    .iter()
                    .map(|(key, value)| Ok(format!("{}:{}", quoted(key), inner(value)?)));
                format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(","))
            }
            _ => self.0.to_owned(),
        })
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, Json<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            members.push((key, Json(value.get())));
        }
        Ok(members)
    }
}

/// Spark also reads strings in single quotes, and control characters inside strings.
pub(super) fn standardized(text: &str) -> Cow<'_, str> {
    if !text.contains(|sign: char| sign == '\'' || sign < ' ') {
        return text.into();
    }
    let mut standard = String::new();
    let mut quote = None;
    let mut rest = text.chars();
    while let Some(sign) = rest.next() {
        match (sign, quote) {
            ('\'' | '"', None) => {
                quote = Some(sign);
                standard.push('"');
            }
            _ if quote == Some(sign) => {
                quote = None;
                standard.push('"');
            }
            ('\\', Some(_)) => match rest.next() {
                Some('\'') => standard.push('\''),
                escaped => standard.extend(Some('\\').into_iter().chain(escaped)),
            },
            ('"' | ..' ', Some(_)) => standard += &format!("\\u{:04x}", u32::from(sign)),
            _ => standard.push(sign),
        }
    }
    standard.into()
}

/// Trino's `json_parse`.
pub(super) fn parsed(text: &Value) -> Value {
    map_datums("json_parse", text, JSON, |text| {
        let parse = |text| {
            Json::whole(text)
                .ok_or_else(|| Error::invalid(format!("cannot convert '{text:.100}' to JSON")))?
                .printed(Layout::Canonical)
        };
        Ok(text.text().map(parse).transpose()?.into())
    })
}

/// Trino's cast to or from JSON. `None` if it is not translated.
pub(super) fn cast(value: &Value, to: &DataType, tries: bool) -> Option<Value> {
    let (from, result) = (value.data_type.clone(), to.clone());
    let name = if tries { "try_cast_json" } else { "cast_json" };
    is_plain(if *to == JSON { &from } else { to }).then(|| {
        map_datums(name, value, to.clone(), move |datum| {
            let converted = match datum.text().filter(|_| from == JSON).and_then(Json::whole) {
                _ if datum.is_null() => Ok(Datum::Null),
                Some(json) => read_in_trino(json, &result),
                None => Writer::Trino.write(datum, &from).map(Datum::from),
            };
            converted.or_else(|error| {
                if tries && error.kind() == ErrorKind::Invalid {
                    Ok(Datum::Null)
                } else {
                    Err(error)
                }
            })
        })
    })
}
