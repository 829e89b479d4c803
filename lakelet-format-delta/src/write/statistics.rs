//! The statistics of a new file, in forms that every reader takes.
//!
//! The protocol lets a column go without bounds, but delta-rs then finds no row in the file under a
//! filter on that column. So a file has the bounds of all of its columns, or of none.

use chrono::NaiveDate;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use lakelet_core::write::{WrittenFile, spell};
use serde_json::Value;

use super::additions::{in_range, timestamp};
use crate::schema::TableSchema;
use crate::statistics::Side;

/// A double holds this many digits exactly.
const EXACT_DIGITS: u32 = 15;

/// As JSON, put together by hand so that decimals keep their digits.
pub(super) fn of(file: &WrittenFile, schema: &TableSchema) -> String {
    let nulls = (file.bounds.iter())
        .filter_map(|(column, bounds)| Some(member(schema, *column, &bounds.nulls?.to_string())));
    let nulls = Vec::from_iter(nulls).join(",");
    let mut text = format!(r#"{{"numRecords":{}"#, file.rows);
    if let Some(least) = bounds(file, schema, Side::Min)
        && let Some(greatest) = bounds(file, schema, Side::Max)
    {
        text += &format!(r#","minValues":{{{least}}},"maxValues":{{{greatest}}}"#);
    }
    text + &format!(r#","nullCount":{{{nulls}}}}}"#)
}

/// `None` if a column that should have one has none.
fn bounds(file: &WrittenFile, schema: &TableSchema, side: Side) -> Option<String> {
    let mut members = Vec::new();
    for (column, bounds) in &file.bounds {
        let is_binary = *schema.arrow.field(*column).data_type() == DataType::Binary;
        if is_binary || bounds.nulls == Some(file.rows) {
            continue;
        }
        let value = match side {
            Side::Min => bounds.min.as_ref()?,
            Side::Max => bounds.max.as_ref()?,
        };
        members.push(member(schema, *column, &bound(value, side)?));
    }
    // Without its own entry, a struct would be taken to have no NULLs.
    let fields = schema.arrow.fields().iter().enumerate();
    let structs = fields.filter(|(_, field)| matches!(field.data_type(), DataType::Struct(_)));
    members.extend(structs.map(|(column, _)| member(schema, column, "{}")));
    Some(members.join(","))
}

fn member(schema: &TableSchema, column: usize, value: &str) -> String {
    let name = Value::from(schema.columns[column].physical_name.as_str());
    format!("{name}:{value}")
}

fn bound(value: &ScalarValue, side: Side) -> Option<String> {
    let text = match *value {
        ScalarValue::TimestampMicrosecond(Some(micros), ref zone) => {
            // It is cut to milliseconds.
            let slack = if side == Side::Max { 999 } else { 0 };
            let text = timestamp(micros.checked_add(slack)?, "%Y-%m-%dT%H:%M:%S%.3f")?;
            text + if zone.is_some() { "Z" } else { "" }
        }
        ScalarValue::Date32(Some(days)) => in_range(NaiveDate::from_epoch_days(days)?)?.to_string(),
        ScalarValue::Utf8(ref text) => text.clone()?,
        ScalarValue::Decimal128(Some(digits), precision, scale) => {
            let digits = rounded_outward(digits, precision, side)?;
            return bare(&ScalarValue::Decimal128(Some(digits), precision, scale));
        }
        ScalarValue::Float32(Some(number)) if number.is_infinite() => return None,
        ScalarValue::Float64(Some(number)) if number.is_infinite() => return None,
        _ => return bare(value),
    };
    Some(Value::from(text).to_string())
}

/// A number or a boolean.
fn bare(value: &ScalarValue) -> Option<String> {
    let mut text = String::new();
    spell(&value.to_array().ok()?, 0, &mut text).ok()?;
    Some(text)
}

/// Trino reads a decimal's bound as a double, so it must still be a bound after that. `None` if it
/// would no longer fit its type.
fn rounded_outward(digits: i128, precision: u8, side: Side) -> Option<i128> {
    let length = digits.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
    if length <= EXACT_DIGITS {
        return Some(digits);
    }
    let unit = 10_i128.pow(length - EXACT_DIGITS);
    let steps = if side == Side::Max { 2 } else { -1 };
    let rounded = (digits.div_euclid(unit) + steps).checked_mul(unit)?;
    (rounded.unsigned_abs() < 10_u128.checked_pow(precision.into())?).then_some(rounded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_decimal_is_within_its_bounds_after_they_pass_through_a_double(
            bits in any::<i128>(),
            shift in 5..127_u32,
        ) {
            let digits = bits >> shift;
            let read = |side| rounded_outward(digits, 38, side).unwrap() as f64 as i128;
            prop_assert!((read(Side::Min)..=read(Side::Max)).contains(&digits));
        }
    }
}
