//! Single values as text, in the forms that Java's engines read.

use std::fmt::Write;

use chrono::{DateTime, Datelike, NaiveDate};
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::ScalarValue;

use crate::metastore::NULL_PARTITION;
use crate::{Context, Error, Result};

/// Adds a value that is neither NULL, binary nor nested. A timestamp with a zone ends in ` UTC`.
pub fn spell(values: &dyn Array, row: usize, text: &mut String) -> Result<()> {
    let written = match values.data_type() {
        DataType::Utf8 => text.write_str(values.as_string::<i32>().value(row)),
        DataType::Boolean => write!(text, "{}", values.as_boolean().value(row)),
        DataType::Int8 => write!(text, "{}", values.as_primitive::<Int8Type>().value(row)),
        DataType::Int16 => write!(text, "{}", values.as_primitive::<Int16Type>().value(row)),
        DataType::Int32 => write!(text, "{}", values.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => write!(text, "{}", values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => float(values.as_primitive::<Float32Type>().value(row), text),
        DataType::Float64 => float(values.as_primitive::<Float64Type>().value(row), text),
        DataType::Decimal128(..) => {
            text.write_str(&values.as_primitive::<Decimal128Type>().value_as_string(row))
        }
        DataType::Date32 => {
            let days = values.as_primitive::<Date32Type>().value(row);
            write!(text, "{}", in_range(NaiveDate::from_epoch_days(days))?)
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let micros = values.as_primitive::<TimestampMicrosecondType>().value(row);
            let time = in_range(DateTime::from_timestamp_micros(micros))?.naive_utc();
            write!(text, "{time}{}", if zone.is_some() { " UTC" } else { "" })
        }
        other => {
            let problem = format!("a value of type {other} cannot be written as text");
            return Err(Error::unsupported(problem));
        }
    };
    written.map_err(Error::internal)
}

/// A value of a partition column, for a format that keeps them as text. `None` for NULL.
pub fn spell_partition_value(column: &str, value: &ScalarValue) -> Result<Option<String>> {
    if value.is_null() {
        return Ok(None);
    }
    let mut text = String::new();
    let spelled = spell(&value.to_array()?, 0, &mut text).and_then(|()| match text.as_str() {
        "" | NULL_PARTITION => Err(
            Error::invalid(format!("'{text}' would be read back as NULL"))
                .with_help(format!("write nullif({column}, '{text}')")),
        ),
        _ => Ok(()),
    });
    spelled.context(|| format!("a value does not fit partition column `{column}`"))?;
    Ok(Some(text))
}

fn float(number: impl Into<f64> + Copy + std::fmt::Debug, text: &mut String) -> std::fmt::Result {
    match number.into() {
        f64::INFINITY => text.write_str("Infinity"),
        f64::NEG_INFINITY => text.write_str("-Infinity"),
        _ => write!(text, "{number:?}"),
    }
}

fn in_range<T: Datelike>(day: Option<T>) -> Result<T> {
    day.filter(|day| (1..=9999).contains(&day.year()))
        .ok_or_else(|| Error::invalid("only the years from 1 to 9999 can be written as text"))
}
