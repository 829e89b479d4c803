//! Numbers and typed strings.

use chrono::NaiveDateTime;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use lakelet_core::Result;

use super::casts::{cast, convert};
use crate::foreign::json;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::untranslatable;
use crate::foreign::value::{TIMESTAMP, Value};
use crate::functions::calendar::Clock;

/// The text is in lower case, and may end in a suffix such as the `l` of a BIGINT.
pub(super) fn number(rules: Rules, text: &str) -> Result<Value> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let value = match &text[digits.len()..] {
        "" if digits.contains('e') => digits.parse::<f64>().ok().map(ScalarValue::from),
        "" => (digits.parse::<i32>().ok().map(ScalarValue::from))
            .or(digits.parse::<i64>().ok().map(ScalarValue::from))
            .or_else(|| decimal(rules, digits)),
        "y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "s" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "l" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "f" => digits.parse::<f32>().ok().map(ScalarValue::from),
        "d" => digits.parse::<f64>().ok().map(ScalarValue::from),
        "bd" => decimal(rules, digits),
        _ => None,
    };
    let value = value.ok_or_else(|| untranslatable(format!("the number {text}")))?;
    Ok(Value::literal(value))
}

/// With just the digits that it needs.
pub(super) fn decimal(rules: Rules, text: &str) -> Option<ScalarValue> {
    let (whole, mut fraction) = text.split_once('.').unwrap_or((text, ""));
    if rules.dialect == Dialect::Hive {
        fraction = fraction.trim_end_matches('0');
    }
    let unscaled: i128 = format!("{whole}{fraction}").parse().ok()?;
    let digits = unscaled.unsigned_abs().to_string();
    let precision = digits.len().max(fraction.len());
    (precision <= 38)
        .then(|| ScalarValue::Decimal128(Some(unscaled), precision as u8, fraction.len() as i8))
}

/// `DATE '2026-01-01'` and the like.
pub(super) fn typed(rules: Rules, text: &Value, type_name: &str) -> Result<Value> {
    let rules = rules.with_strict(true);
    match type_name {
        "decimal" => (text.as_text().and_then(|text| decimal(rules, text)))
            .map(Value::literal)
            .ok_or_else(|| untranslatable(format!("DECIMAL {}", text.expr))),
        "timestamp"
            if rules.is_trino()
                && let Some(zoned) = text.as_text().and_then(zoned_timestamp) =>
        {
            Ok(Value::literal(zoned))
        }
        "json" if rules.is_trino() => Ok(json::parsed(text)),
        // Unlike a cast in Trino, it keeps all of its digits.
        "timestamp" => convert(rules, text, &TIMESTAMP),
        "date" => convert(rules, text, &DataType::Date32),
        _ => cast(rules, text, type_name, false),
    }
}

/// As in `2026-01-01 09:00:00 Europe/Paris`.
fn zoned_timestamp(text: &str) -> Option<ScalarValue> {
    let (local, zone) = text.rsplit_once(' ')?;
    let local = NaiveDateTime::parse_from_str(local, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    let instant = Clock::in_zone(Some(zone)).ok()?.instant(local).ok()?;
    Some(ScalarValue::TimestampMicrosecond(
        Some(instant),
        Some(zone.into()),
    ))
}
