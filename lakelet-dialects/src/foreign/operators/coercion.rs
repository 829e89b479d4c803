//! The one type that several values take, as in CASE, `coalesce` and UNION.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;

use super::casts::convert;
use super::decimals::digits;
use crate::foreign::rules::{Dialect, Rules, is_utc};
use crate::foreign::value::{
    INTERVAL, Kind, TIMESTAMP, Value, children, instant, list_of, map_type, no_rule, struct_of,
};
use crate::functions::calendar::zone_of;

/// `construct` is for the refusal.
pub(in crate::foreign) fn unify(
    rules: Rules,
    construct: &str,
    values: &[Value],
) -> Result<Vec<Value>> {
    // Strings come first, as in Spark, so that the other types need not agree among themselves.
    let (texts, others): (Vec<_>, Vec<_>) = values.iter().partition(|v| v.kind() == Kind::Text);
    let mut common = DataType::Null;
    for value in texts.into_iter().chain(others) {
        common = common_type(rules, &common, &value.data_type).ok_or_else(|| {
            let before = Value::new(value.expr.clone(), common.clone());
            no_rule(construct, &[before, value.clone()])
        })?;
    }
    let converted = values.iter().map(|value| convert(rules, value, &common));
    converted.collect()
}

pub(super) fn common_type(rules: Rules, one: &DataType, other: &DataType) -> Option<DataType> {
    use Kind::{Binary, Date, Decimal, Float, Integer, Null, Text, Timestamp};
    let either = |wanted: &DataType| one == wanted || other == wanted;
    Some(match (Kind::of(one), Kind::of(other)) {
        _ if one == other => one.clone(),
        (_, Null) | (Text, Text) | (Binary, Binary) => one.clone(),
        (Null, _) => other.clone(),
        (Integer, Integer) if one.primitive_width() > other.primitive_width() => one.clone(),
        (Integer, Integer) => other.clone(),
        (Integer | Decimal, Integer | Decimal) => {
            let (p1, s1) = digits(rules, one)?;
            let (p2, s2) = digits(rules, other)?;
            let whole = (p1 - s1).max(p2 - s2);
            let scale = s1.max(s2);
            let scale = match whole + scale {
                ..=38 => scale,
                _ if rules.is_trino() => scale,
                _ if rules.is_spark_4 => 38 - whole,
                // Older Sparks and Hive give up places, or not, by version.
                _ => return None,
            };
            DataType::Decimal128((whole + scale).min(38) as u8, scale as i8)
        }
        (a, b) if a.is_number() && b.is_number() && either(&DataType::Float64) => DataType::Float64,
        (Float, Integer) | (Integer, Float) if rules.dialect == Dialect::Spark && rules.strict => {
            DataType::Float64
        }
        (Float, Integer) | (Integer, Float) => DataType::Float32,
        (Float, Decimal) | (Decimal, Float) => match rules.dialect {
            Dialect::Hive => return None,
            Dialect::Spark => DataType::Float64,
            Dialect::Trino => DataType::Float32,
        },
        (Date | Timestamp, Date | Timestamp) => match [one, other].map(zone_of) {
            [None, None] => TIMESTAMP,
            _ if !rules.is_trino() => TIMESTAMP,
            // In Trino each value would keep its own zone.
            zones if zones.into_iter().flatten().all(is_utc) => instant(),
            _ => return None,
        },
        (Kind::Interval, Kind::Interval) => INTERVAL,
        (Text, _) => with_text(rules, other)?,
        (_, Text) => with_text(rules, one)?,
        (a, b) if a == b && a.is_nested() && children(one).len() == children(other).len() => {
            let pairs = children(one).iter().zip(children(other));
            let parts = pairs.map(|(ours, theirs)| {
                Some((
                    ours.name(),
                    common_type(rules, ours.data_type(), theirs.data_type())?,
                ))
            });
            let parts = parts.collect::<Option<Vec<_>>>()?;
            match (a, parts.as_slice()) {
                (Kind::Array, [(_, element)]) => list_of(element.clone()),
                (Kind::Map, [(_, key), (_, value)]) => map_type(key.clone(), value.clone()),
                _ => struct_of(parts),
            }
        }
        _ => return None,
    })
}

fn with_text(rules: Rules, other: &DataType) -> Option<DataType> {
    match (rules.dialect, rules.strict, Kind::of(other)) {
        (Dialect::Trino, ..) => None,
        (_, true, Kind::Integer) => Some(DataType::Int64),
        (_, true, Kind::Decimal | Kind::Float) => Some(DataType::Float64),
        (_, true, Kind::Boolean | Kind::Binary | Kind::Date | Kind::Timestamp) => {
            Some(other.clone())
        }
        (_, false, Kind::Integer | Kind::Decimal | Kind::Date | Kind::Timestamp) => {
            Some(DataType::Utf8)
        }
        _ => None,
    }
}
