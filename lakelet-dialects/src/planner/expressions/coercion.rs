//! Casts, and the one type that several values take.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use lakelet_core::operators::calendar::INTERVAL;
use lakelet_core::operators::casts::{self, Cast, pairing};
use lakelet_core::operators::decimals::{common_digits, decimal_type};
use lakelet_core::types::{Kind, children, map_type, type_name};
use lakelet_core::{Error, Result};

use super::literals::number;
use crate::planner::{Planner, Value};

impl Planner<'_> {
    pub(in crate::planner) fn convert(&self, value: Value, to: &DataType) -> Result<Value> {
        self.cast(value, to, false)
    }

    pub(super) fn cast(&self, value: Value, to: &DataType, tries: bool) -> Result<Value> {
        if value.data_type == *to {
            return Ok(value);
        }
        let is_padded = value.is_padded && to.is_string();
        let expr = match value.expr {
            Expr::Placeholder(Placeholder { id, field: None }) => {
                let field = Arc::new(Field::new("", to.clone(), true));
                Expr::Placeholder(Placeholder::new_with_field(id, Some(field)))
            }
            expr => {
                let constant = expr.as_literal().cloned();
                let call = casts::call(expr, &value.data_type, to, tries)?;
                // One that fails is left to fail if a row reaches it.
                let cast = Cast {
                    tries,
                    zone: self.zone(),
                };
                let converted =
                    constant.and_then(|value| cast.apply(&value.to_array().ok()?, to).ok());
                let converted =
                    converted.and_then(|array| ScalarValue::try_from_array(&array, 0).ok());
                converted.map_or(call, |value| Expr::Literal(value, None))
            }
        };
        Ok(Value {
            expr,
            data_type: to.clone(),
            is_padded,
        })
    }

    /// As in CASE, `coalesce` and UNION. `construct` is for the refusal.
    pub(in crate::planner) fn unify(
        &self,
        construct: &str,
        values: Vec<Value>,
    ) -> Result<Vec<Value>> {
        if let Some(dialect) = self.around.dialect {
            return dialect.unify(construct, &values);
        }
        let values = with_literals_coerced(values);
        let common = self.common_type(construct, &values)?;
        let converted = values.into_iter().map(|value| self.convert(value, &common));
        converted.collect()
    }

    pub(super) fn common_type(&self, construct: &str, values: &[Value]) -> Result<DataType> {
        // Text comes last, since it is read as whatever the others are.
        let (texts, others): (Vec<_>, Vec<_>) =
            values.iter().partition(|value| value.kind() == Kind::Text);
        let mut common = DataType::Null;
        for value in others.into_iter().chain(texts) {
            common = self.common_of(&common, &value.data_type).ok_or_else(|| {
                let [one, other] = [&common, &value.data_type].map(type_name);
                let message =
                    format!("{construct} has both {one} and {other}, which have no common type");
                Error::invalid(message).with_help("use CAST")
            })?;
        }
        Ok(common)
    }

    pub(super) fn common_of(&self, one: &DataType, other: &DataType) -> Option<DataType> {
        use Kind::*;
        let either = |wanted: DataType| (*one == wanted || *other == wanted).then_some(wanted);
        Some(match (Kind::of(one), Kind::of(other)) {
            _ if one == other => one.clone(),
            (_, Null) | (Integer, Boolean) => one.clone(),
            (Null, _) | (Boolean, Integer) => other.clone(),
            (Integer, Integer) if casts::is_lossless(one, other) => other.clone(),
            (Integer, Integer) if casts::is_lossless(other, one) => one.clone(),
            (Integer, Integer) if either(DataType::UInt64).is_none() => DataType::Int64,
            (Integer | Decimal, Integer | Decimal) => decimal_type(common_digits([one, other])?),
            (a, b) if a.is_number() && b.is_number() => {
                either(DataType::Float64).unwrap_or(DataType::Float32)
            }
            (Text, Text) => either(DataType::Utf8View).unwrap_or(DataType::LargeUtf8),
            (Text | Binary, Text | Binary) => DataType::Binary,
            (Text, _) => return self.common_of(other, one),
            (Integer, Text) => DataType::Int64,
            (Decimal, Text) => DataType::Float64,
            (Boolean | Float | Date | Time | Timestamp | Interval, Text) => one.clone(),
            (Date | Timestamp, Date | Timestamp) => self.common_timestamp([one, other]),
            (Time, Time) => DataType::Time64(TimeUnit::Nanosecond),
            (Interval, Interval) => INTERVAL,
            (Array, Array) | (Map, Map) | (Struct, Struct) => self.common_nested(one, other)?,
            (Other, _) | (_, Other) => comparison_coercion(one, other)?,
            _ => return None,
        })
    }

    fn common_timestamp(&self, types: [&DataType; 2]) -> DataType {
        let mut finest = TimeUnit::Microsecond;
        let mut zones = Vec::new();
        for data_type in types {
            if let DataType::Timestamp(unit, zone) = data_type {
                finest = finest.max(*unit);
                zones.push(zone.clone());
            }
        }
        let zone = match zones.as_slice() {
            [one, other] if one == other => one.clone(),
            _ if zones.iter().any(Option::is_some) => Some(self.zone().into()),
            _ => None,
        };
        DataType::Timestamp(finest, zone)
    }

    fn common_nested(&self, one: &DataType, other: &DataType) -> Option<DataType> {
        let ours = children(one);
        let theirs = children(other);
        if ours.len() != theirs.len() {
            return None;
        }
        let common = |(part, position): (&FieldRef, usize)| {
            let common = self.common_of(part.data_type(), theirs[position].data_type())?;
            Some(Field::new(part.name(), common, true))
        };
        let pairs = ours.iter().zip(pairing(theirs, ours));
        let parts = pairs.map(common).collect::<Option<Vec<_>>>()?;
        let part = |position: usize| parts[position].data_type().clone();
        Some(match Kind::of(one) {
            Kind::Array => DataType::new_list(part(0), true),
            Kind::Map => map_type(part(0), part(1)),
            _ => DataType::Struct(parts.into()),
        })
    }

    /// An instant is then read in that zone. A wall clock time is taken to be that zone's.
    pub(super) fn at_time_zone(&self, time: Value, zone: &Value) -> Result<Value> {
        let zone = self.constant(zone);
        let name = (zone.as_ref().and_then(|zone| zone.try_as_str()?))
            .ok_or_else(|| Error::unsupported("AT TIME ZONE needs the constant name of a zone"))?;
        name.parse::<Tz>()
            .map_err(|_| Error::invalid(format!("'{name:.100}' is no time zone")))?;
        let (unit, is_instant) = match (&time.data_type, time.kind()) {
            (DataType::Timestamp(unit, zone), _) => (*unit, zone.is_some()),
            (_, Kind::Date | Kind::Text | Kind::Null) => (TimeUnit::Microsecond, false),
            _ => return Err(super::mismatch("AT TIME ZONE", &[time])),
        };
        let there = self.convert(time, &DataType::Timestamp(unit, Some(name.into())))?;
        if is_instant {
            return Ok(there);
        }
        self.convert(there, &DataType::Timestamp(unit, Some(self.zone().into())))
    }
}

/// Beside a number, a text literal is the number that it spells. Beside a decimal, an integer
/// literal has only the digits that it shows.
pub(super) fn with_literals_coerced(mut values: Vec<Value>) -> Vec<Value> {
    if values.iter().any(|value| value.kind().is_number()) {
        for value in &mut values {
            if let Some(number) = value.as_text().and_then(|text| number(text.trim())) {
                *value = number;
            }
        }
    }
    if values.iter().any(|value| value.kind() == Kind::Decimal) {
        return values.into_iter().map(as_decimal).collect();
    }
    values
}

/// Changes only an integer literal.
pub(super) fn as_decimal(value: Value) -> Value {
    value.as_integer().map_or(value, |integer| {
        let precision = integer.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        let decimal = ScalarValue::Decimal128(Some(integer.into()), precision as u8, 0);
        Value::literal(decimal)
    })
}
