//! JSON as a value of a given type.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::operators::casts::decimal_of;
use lakelet_core::{Error, Result};

use super::{Json, Layout, Shape};
use crate::foreign::datum::Datum;
use crate::foreign::operators::{date_of, timestamp_of};
use crate::foreign::printing::trino_float;
use crate::foreign::value::{JSON, Kind, children, part_type, type_name};
use crate::functions::date_parsing::read;
use crate::functions::date_patterns::Pattern;

fn fitting(number: i64, to: &DataType) -> Option<Datum> {
    let spare_bits = 64 - 8 * to.primitive_width().unwrap_or(8);
    (i64::MIN >> spare_bits..=i64::MAX >> spare_bits)
        .contains(&number)
        .then_some(number.into())
}

fn decimal(digits: &str, to: &DataType) -> Option<Datum> {
    let DataType::Decimal128(precision, scale) = *to else {
        return None;
    };
    decimal_of(digits, precision, scale).map(Datum::Decimal)
}

/// Spark's, for JSON and for CSV.
#[derive(Default)]
pub(in crate::foreign) struct Reader {
    pub(in crate::foreign) dates: Option<Pattern>,
    pub(in crate::foreign) timestamps: Option<Pattern>,
}

impl Reader {
    /// `None` if it does not fit. Only the field of a struct that does not fit is NULL.
    #[recursive::recursive]
    pub(in crate::foreign) fn read(&self, json: Json<'_>, to: &DataType) -> Result<Option<Datum>> {
        let part = |json, position| self.read(json, &part_type(to, position));
        Ok(match (json.shape(), Kind::of(to)) {
            (Shape::Null, _) => Some(Datum::Null),
            (_, Kind::Text) => Some(json.unquoted()?.into()),
            (Shape::Boolean(flag), Kind::Boolean) => Some(flag.into()),
            (Shape::Number(digits), Kind::Integer | Kind::Decimal | Kind::Float) => {
                self.read_text(digits, to)?
            }
            (Shape::Number(seconds), Kind::Timestamp) => seconds
                .parse::<i64>()
                .ok()
                .map(|seconds| seconds.saturating_mul(1_000_000).into()),
            (Shape::Text(text), Kind::Date | Kind::Timestamp | Kind::Decimal) => {
                self.read_text(&text, to)?
            }
            (Shape::Text(text), Kind::Float)
                if ["NaN", "Infinity", "-Infinity"].contains(&text.as_str()) =>
            {
                self.read_text(&text, to)?
            }
            (Shape::Array(elements), Kind::Array) => elements
                .into_iter()
                .map(|element| part(element, 0))
                .collect::<Result<_>>()?,
            (Shape::Object(members), Kind::Map) => {
                let entries = members
                    .into_iter()
                    .map(|(key, value)| Ok(part(value, 1)?.map(|value| Datum::pair(key, value))));
                entries.collect::<Result<_>>()?
            }
            (Shape::Object(members), Kind::Struct) => {
                let fields = children(to).iter().enumerate().map(|(position, field)| {
                    let member = members.iter().rfind(|(key, _)| key == field.name());
                    Ok(member
                        .map(|(_, value)| part(*value, position))
                        .transpose()?
                        .flatten())
                });
                Some(fields.collect::<Result<_>>()?)
            }
            _ => None,
        })
    }

    pub(in crate::foreign) fn read_text(&self, text: &str, to: &DataType) -> Result<Option<Datum>> {
        let time = |pattern: &Option<Pattern>| {
            let read = read(text, pattern.as_ref()?);
            Some(read.map(|read| {
                read.time - chrono::TimeDelta::seconds(read.offset_seconds.unwrap_or(0).into())
            }))
        };
        // Spark tries many other spellings, and one with no digit is surely none of them.
        let unusual = || {
            if text.starts_with(|sign: char| sign.is_ascii_digit()) {
                Err(Error::unsupported(format!(
                    "cannot read '{text:.100}' as Spark would: it is not in a usual form"
                )))
            } else {
                Ok(None)
            }
        };
        Ok(match Kind::of(to) {
            Kind::Text => Some(text.into()),
            Kind::Boolean => text.to_lowercase().parse::<bool>().ok().map(Datum::from),
            Kind::Integer => text.parse().ok().and_then(|number| fitting(number, to)),
            Kind::Float => text.trim().parse::<f64>().ok().map(Datum::from),
            Kind::Decimal => decimal(&text.replace(',', ""), to),
            Kind::Date if let Some(time) = time(&self.dates) => time.map(|time| time.date().into()),
            Kind::Date => return date_of(text).map_or_else(unusual, |days| Ok(Some(days.into()))),
            Kind::Timestamp if let Some(time) = time(&self.timestamps) => time.map(Datum::from),
            Kind::Timestamp => {
                return timestamp_of(text).map_or_else(unusual, |micros| Ok(Some(micros.into())));
            }
            _ => None,
        })
    }
}

#[recursive::recursive]
pub(in crate::foreign) fn read_in_trino(json: Json<'_>, to: &DataType) -> Result<Datum> {
    let part = |json, position| read_in_trino(json, &part_type(to, position));
    let scalar = |text: &str, to: &DataType| match Kind::of(to) {
        Kind::Text => Some(text.into()),
        Kind::Integer => fitting(text.parse().ok()?, to),
        Kind::Float => text.parse::<f64>().ok().map(Datum::from),
        Kind::Decimal => decimal(text, to),
        _ => text.to_lowercase().parse::<bool>().ok().map(Datum::from),
    };
    let fraction = |digits: &str| {
        digits
            .parse::<f64>()
            .ok()
            .filter(|_| digits.contains(['.', 'e', 'E']))
    };
    let read = match (json.shape(), Kind::of(to)) {
        _ if *to == JSON => Some(json.printed(Layout::Canonical)?.into()),
        (Shape::Null, _) => Some(Datum::Null),
        (Shape::Number(digits), Kind::Text) if let Some(number) = fraction(digits) => {
            Some(trino_float(number, false).into())
        }
        (Shape::Number(digits), Kind::Integer) if let Some(number) = fraction(digits) => {
            Some(number.round())
                .filter(|whole| whole.abs() < 9.2e18)
                .and_then(|whole| fitting(whole as i64, to))
        }
        (Shape::Number(digits), Kind::Boolean) => digits
            .parse::<f64>()
            .ok()
            .map(|number| (number != 0.0).into()),
        (Shape::Boolean(flag), kind) if kind.is_number() => scalar(&u8::from(flag).to_string(), to),
        (Shape::Text(text), kind) if !kind.is_nested() => scalar(&text, to),
        (Shape::Number(_) | Shape::Boolean(_), kind) if !kind.is_nested() => scalar(json.0, to),
        (Shape::Array(elements), Kind::Array) => Some(
            elements
                .into_iter()
                .map(|element| part(element, 0))
                .collect::<Result<_>>()?,
        ),
        (Shape::Array(fields), Kind::Struct) if fields.len() == children(to).len() => Some(
            fields
                .into_iter()
                .zip(0..)
                .map(|(field, at)| part(field, at))
                .collect::<Result<_>>()?,
        ),
        (Shape::Object(members), Kind::Map) => {
            let entries = members.into_iter().map(|(key, value)| {
                Ok(scalar(&key, &part_type(to, 0))
                    .zip(Some(part(value, 1)?))
                    .map(|(key, value)| Datum::pair(key, value)))
            });
            entries.collect::<Result<_>>()?
        }
        (Shape::Object(members), Kind::Struct) => {
            let fields = children(to).iter().enumerate().map(|(position, field)| {
                let member = members
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(field.name()));
                member.map_or(Ok(Datum::Null), |(_, value)| part(*value, position))
            });
            Some(fields.collect::<Result<_>>()?)
        }
        _ => None,
    };
    read.ok_or_else(|| {
        Error::invalid(format!(
            "cannot cast the JSON {:.100} to {}",
            json.0,
            type_name(to)
        ))
    })
}
