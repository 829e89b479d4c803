//! A value as JSON.

use base64::Engine;
use chrono::FixedOffset;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::quoted;
use crate::foreign::datum::Datum;
use crate::foreign::printing::{decimal, java_float};
use crate::foreign::value::{JSON, Kind, children, part_type, type_name};
use crate::functions::calendar::{DAY, plain_time};
use crate::functions::date_formatting::write_pieces;
use crate::functions::date_patterns::Piece;

pub(in crate::foreign) enum Writer {
    Trino,
    Spark {
        dates: Vec<Piece>,
        timestamps: Vec<Piece>,
    },
}

/// Whether it holds only what JSON has too.
pub(in crate::foreign) fn is_plain(data_type: &DataType) -> bool {
    match Kind::of(data_type) {
        Kind::Null | Kind::Boolean | Kind::Integer | Kind::Decimal | Kind::Float | Kind::Text => {
            true
        }
        kind => {
            kind.is_nested()
                && children(data_type)
                    .iter()
                    .all(|part| is_plain(part.data_type()))
        }
    }
}

impl Writer {
    pub(in crate::foreign) fn write(&self, datum: &Datum, from: &DataType) -> Result<String> {
        let is_trino = matches!(self, Self::Trino);
        let part = |datum, position| self.write(datum, &part_type(from, position));
        let object = |members: Vec<(String, String)>| {
            format!(
                "{{{}}}",
                Vec::from_iter(
                    members
                        .iter()
                        .map(|(key, value)| format!("{}:{value}", quoted(key)))
                )
                .join(",")
            )
        };
        Ok(match (datum, Kind::of(from)) {
            (Datum::Null, _) => "null".into(),
            (Datum::Text(json), _) if is_trino && *from == JSON => json.clone(),
            (Datum::List(elements), Kind::Array) => format!(
                "[{}]",
                elements
                    .iter()
                    .map(|element| part(element, 0))
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            ),
            (Datum::List(entries), Kind::Map) => {
                let key = |key: &Datum| match key {
                    Datum::List(fields) => Ok(format!(
                            "[{}]",
                            fields
                                .iter()
                                .enumerate()
                                .map(|(at, field)| self
                                    .text(field, &part_type(&part_type(from, 0), at)))
                                .collect::<Result<Vec<_>>>()?
                                .join(",")
                        )),
                    _ => self.text(key, &part_type(from, 0)),
                };
                let members = entries
                    .iter()
                    .map(|entry| Ok((key(entry.item(0))?, part(entry.item(1), 1)?)));
                let mut members = members.collect::<Result<Vec<_>>>()?;
                if is_trino {
                    members.sort();
                }
                object(members)
            }
            (Datum::List(fields), _) => {
                let kept = fields
                    .iter()
                    .zip(children(from))
                    .enumerate()
                    .filter(|(_, (value, _))| is_trino || !value.is_null());
                let name = |name: &str| {
                    if is_trino && name.starts_with("_field") {
                        String::new()
                    } else {
                        name.to_owned()
                    }
                };
                object(
                    kept.map(|(at, (value, field))| Ok((name(field.name()), part(value, at)?)))
                        .collect::<Result<_>>()?,
                )
            }
            (Datum::Float(number), _) if !number.is_finite() => quoted(&self.text(datum, from)?),
            (_, Kind::Boolean | Kind::Integer | Kind::Decimal | Kind::Float) => {
                self.text(datum, from)?
            }
            _ => quoted(&self.text(datum, from)?),
        })
    }

    /// Of a value that has no parts.
    pub(in crate::foreign) fn text(&self, datum: &Datum, from: &DataType) -> Result<String> {
        let unknown = || {
            Error::unsupported(format!(
                "{} has no exact translation as text here",
                type_name(from)
            ))
        };
        let time = |micros: i64, pieces: &[Piece]| {
            let mut text = String::new();
            let utc = FixedOffset::east_opt(0).ok_or_else(unknown)?;
            write_pieces(&mut text, pieces, plain_time(micros)?, utc).map_err(|_| unknown())?;
            Ok(text)
        };
        match (datum, from, self) {
            (Datum::Boolean(flag), ..) => Ok(flag.to_string()),
            (Datum::Text(text), ..) => Ok(text.clone()),
            (Datum::Float(number), ..) => Ok(java_float(number.0, *from == DataType::Float32)),
            (Datum::Decimal(digits), DataType::Decimal128(_, scale), _) => {
                Ok(decimal(*digits, *scale))
            }
            (Datum::Bytes(bytes), ..) => {
                Ok(base64::engine::general_purpose::STANDARD.encode(bytes))
            }
            (Datum::Integer(number), ..) if from.is_integer() => Ok(number.to_string()),
            (Datum::Integer(days), DataType::Date32, Self::Spark { dates, .. }) => {
                time(days.saturating_mul(DAY), dates)
            }
            (
                Datum::Integer(micros),
                DataType::Timestamp(datafusion::arrow::datatypes::TimeUnit::Microsecond, _),
                Self::Spark { timestamps, .. },
            ) => time(*micros, timestamps),
            _ => Err(unknown()),
        }
    }
}
