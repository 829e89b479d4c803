//! Converts the old values of a column whose type has changed, as Java Paimon does.
//!
//! A value that does not fit is an error, where Java may wrap it around or give NULL.

use std::fmt::{Debug, UpperExp};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType as ArrowType, Float32Type, Float64Type, Int64Type, TimeUnit,
};
use datafusion::arrow::util::display::FormatOptions;
use lakelet_core::Result;
use paimon::arrow::paimon_type_to_arrow;
use paimon::spec::{DataField, DataType};

use crate::error::from_library;
use crate::schema::{parts, timestamp_precision};

/// Whether every old value is also a value of the new type, so that any reader's cast is right.
pub(super) fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Row(old), Row(new)) => new.fields().iter().all(|field| {
            let is_same = |other: &&DataField| other.id() == field.id();
            let old = old.fields().iter().find(is_same);
            old.is_none_or(|old| is_widening(old.data_type(), field.data_type()))
        }),
        (Array(_), Array(_)) | (Map(_), Map(_)) | (Multiset(_), Multiset(_)) => {
            let mut parts = parts(from).into_iter().zip(parts(to));
            parts.all(|(from, to)| is_widening(from, to))
        }
        (TinyInt(_), SmallInt(_) | Int(_) | BigInt(_) | Float(_) | Double(_))
        | (SmallInt(_), Int(_) | BigInt(_) | Float(_) | Double(_))
        | (Int(_), BigInt(_) | Double(_))
        | (Float(_), Double(_)) => true,
        (Decimal(old), Decimal(new)) => {
            old.scale() <= new.scale()
                && old.precision() + new.scale() <= new.precision() + old.scale()
        }
        (VarChar(old), VarChar(new)) => old.length() <= new.length(),
        (Binary(old), VarBinary(new)) => old.length() <= new.length() as usize,
        (VarBinary(old), VarBinary(new)) => old.length() <= new.length(),
        (Time(old), Time(new)) => old.precision() <= new.precision(),
        // Nanoseconds do not reach all years.
        (Timestamp(old), Timestamp(new)) if new.precision() <= 6 => {
            old.precision() <= new.precision()
        }
        (LocalZonedTimestamp(old), LocalZonedTimestamp(new)) if new.precision() <= 6 => {
            old.precision() <= new.precision()
        }
        _ => from.copy_with_nullable(true).ok() == to.copy_with_nullable(true).ok(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Boolean,
    Integer,
    Fraction,
    Text,
    Bytes,
    Date,
    Timestamp,
    Other,
}

fn family(data_type: &DataType) -> Family {
    use DataType::*;
    match data_type {
        Boolean(_) => Family::Boolean,
        TinyInt(_) | SmallInt(_) | Int(_) | BigInt(_) => Family::Integer,
        Float(_) | Double(_) | Decimal(_) => Family::Fraction,
        Char(_) | VarChar(_) => Family::Text,
        VarBinary(bytes) if bytes.length() == i32::MAX as u32 => Family::Bytes,
        Date(_) => Family::Date,
        Timestamp(_) | LocalZonedTimestamp(_) => Family::Timestamp,
        _ => Family::Other,
    }
}

/// Whether [`convert`] knows a change. Zones are taken to be UTC.
pub(super) fn exists(from: &DataType, to: &DataType) -> bool {
    use Family::*;
    match (family(from), family(to)) {
        (Other, _) | (_, Other) => false,
        (Text, _) | (_, Text) => true,
        (Boolean | Integer | Fraction, Integer | Fraction) | (Integer, Boolean) => true,
        (Date | Timestamp, Date | Timestamp) | (Integer, Timestamp) => true,
        _ => false,
    }
}

pub(super) fn convert(values: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let target = paimon_type_to_arrow(to).map_err(from_library)?;
    let is_float = matches!(from, DataType::Float(_) | DataType::Double(_));
    match (family(from), family(to)) {
        (_, Family::Text) => Ok(fit_length(&to_text(values, from)?, to)),
        (Family::Integer, Family::Timestamp) => {
            let seconds = ArrowType::Timestamp(TimeUnit::Second, None);
            let numbers = strict(values, &ArrowType::Int64)?;
            strict(&strict(&numbers, &seconds)?, &target)
        }
        (Family::Timestamp, Family::Timestamp) => {
            strict(&truncate(values, precision(from), precision(to))?, &target)
        }
        (Family::Text, Family::Timestamp) => {
            truncate(&strict(values, &target)?, precision(to), precision(to))
        }
        // Java rounds the digits that it prints, not the binary value.
        _ if is_float && matches!(to, DataType::Decimal(_)) => {
            let doubles = strict(values, &ArrowType::Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>().iter();
            strict(&texts(doubles, |number| number.to_string()), &target)
        }
        _ if matches!((from, to), (DataType::Boolean(_), DataType::Decimal(_))) => {
            strict(&strict(values, &ArrowType::Int32)?, &target)
        }
        _ => strict(values, &target),
    }
}

fn strict(values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.9f");
    let options = CastOptions {
        safe: false,
        format_options: FormatOptions::new()
            .with_timestamp_format(TIMESTAMP)
            .with_timestamp_tz_format(TIMESTAMP),
    };
    Ok(cast_with_options(values, to, &options)?)
}

fn precision(timestamp: &DataType) -> u32 {
    timestamp_precision(timestamp).unwrap_or_default()
}

/// Rounds timestamps of one precision down to another, and keeps their Arrow type.
fn truncate(timestamps: &ArrayRef, from: u32, to: u32) -> Result<ArrayRef> {
    let stored_digits = from.next_multiple_of(3);
    let step = 10_i64.pow(stored_digits.saturating_sub(to));
    let ticks = strict(timestamps, &ArrowType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let ticks = ticks.unary::<_, Int64Type>(|tick| tick.saturating_sub(tick.rem_euclid(step)));
    strict(&(Arc::new(ticks) as ArrayRef), timestamps.data_type())
}

fn to_text(values: &ArrayRef, from: &DataType) -> Result<ArrayRef> {
    Ok(match from {
        DataType::Float(_) => texts(values.as_primitive::<Float32Type>().iter(), java_float),
        DataType::Double(_) => texts(values.as_primitive::<Float64Type>().iter(), java_float),
        DataType::Timestamp(_) | DataType::LocalZonedTimestamp(_) => {
            let extra_digits = 9_usize.saturating_sub(precision(from) as usize);
            let full = strict(values, &ArrowType::Utf8)?;
            texts(full.as_string::<i32>().iter(), |text| {
                let kept = &text[..text.len().saturating_sub(extra_digits)];
                kept.trim_end_matches('.').to_owned()
            })
        }
        _ => strict(values, &ArrowType::Utf8)?,
    })
}

/// Java's spelling of a number.
fn java_float(number: impl Debug + UpperExp) -> String {
    let plain = format!("{number:?}");
    let scientific = format!("{number:E}");
    match scientific.split_once('E') {
        None => plain.replace("inf", "Infinity"),
        Some((_, exponent)) if matches!(exponent.parse(), Ok(-3..=6)) => plain,
        Some((digits, _)) if digits.contains('.') => scientific,
        Some((digits, exponent)) => format!("{digits}.0E{exponent}"),
    }
}

/// Cuts text to the length of its type, and pads a CHAR.
fn fit_length(values: &ArrayRef, to: &DataType) -> ArrayRef {
    let (least, most) = match to {
        DataType::Char(text) => (text.length(), text.length()),
        DataType::VarChar(text) => (0, text.length() as usize),
        _ => (0, usize::MAX),
    };
    texts(values.as_string::<i32>().iter(), |text| {
        let padding = least.saturating_sub(text.chars().count());
        let spaces = std::iter::repeat_n(' ', padding);
        text.chars().take(most).chain(spaces).collect()
    })
}

/// ORC pads a CHAR with spaces, which Paimon takes off again.
pub(super) fn without_padding(batch: RecordBatch, fields: &[DataField]) -> Result<RecordBatch> {
    let unpadded = |(values, field): (&ArrayRef, &DataField)| match field.data_type() {
        DataType::Char(_) => texts(values.as_string::<i32>().iter(), |text| {
            text.trim_end_matches(' ').to_owned()
        }),
        _ => Arc::clone(values),
    };
    let columns = batch.columns().iter().zip(fields).map(unpadded).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns, &options).map_err(Into::into)
}

fn texts<T>(values: impl Iterator<Item = Option<T>>, text: impl Fn(T) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter(values.map(|value| value.map(&text))))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::util::display::array_value_to_string;
    use serde_json::json;

    use super::*;

    fn converted(value: &str, from: &str, to: &str) -> Result<String> {
        let parse = |name| serde_json::from_value::<DataType>(json!(name)).unwrap();
        let from = parse(from);
        let to = parse(to);
        assert!(exists(&from, &to) && !is_widening(&from, &to));
        let text: ArrayRef = Arc::new(StringArray::from(vec![value]));
        let old = strict(&text, &paimon_type_to_arrow(&from).unwrap())?;
        Ok(array_value_to_string(&convert(&old, &from, &to)?, 0)?)
    }

    #[test]
    fn values_convert_as_in_java() {
        for (value, from, to, expected) in [
            ("1e7", "DOUBLE", "STRING", "1.0E7"),
            ("0.00012", "FLOAT", "STRING", "1.2E-4"),
            ("100", "DOUBLE", "STRING", "100.0"),
            ("-inf", "DOUBLE", "STRING", "-Infinity"),
            ("1.005", "DOUBLE", "DECIMAL(4, 2)", "1.01"),
            (
                "2026-01-02T03:04:05.1",
                "TIMESTAMP(3)",
                "STRING",
                "2026-01-02 03:04:05.100",
            ),
            (
                "2026-01-02T03:04:00",
                "TIMESTAMP(0)",
                "STRING",
                "2026-01-02 03:04:00",
            ),
            (
                "1969-12-31T23:59:59.999",
                "TIMESTAMP(3)",
                "TIMESTAMP(1)",
                "1969-12-31T23:59:59.900",
            ),
            ("60", "INT", "TIMESTAMP(3)", "1970-01-01T00:01:00"),
            ("ünïcode", "STRING", "VARCHAR(3)", "ünï"),
            ("a", "STRING", "CHAR(3)", "a  "),
        ] {
            assert_eq!(converted(value, from, to).unwrap(), expected);
        }
    }

    #[test]
    fn a_value_that_does_not_fit_is_an_error() {
        assert!(converted("300", "INT", "TINYINT").is_err());
        assert!(converted("many", "STRING", "INT").is_err());
    }
}
