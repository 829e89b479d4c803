//! Writes values as text.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, StringArray};
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};

use super::times;
use crate::Result;
use crate::operators::calendar::{Clock, INTERVAL, NANOS_PER_SECOND, date_time, ticks_in};
use crate::types::{Kind, children};

pub(super) fn cast(values: &ArrayRef) -> Result<StringArray> {
    let from = values.data_type();
    let of_ticks = |write: fn(Clock, i128) -> Option<String>| {
        let clock = Clock::of(from)?;
        let text = |ticks: Option<i64>| write(clock, clock.nanos(ticks?));
        Ok(ticks_in(values)?.iter().map(text).collect())
    };
    match Kind::of(from) {
        Kind::Float if *from == DataType::Float32 => Ok(each::<Float32Type>(values, float)),
        Kind::Float => Ok(each::<Float64Type>(values, float)),
        Kind::Timestamp => of_ticks(timestamp),
        Kind::Time => of_ticks(|_, nanos| Some(time(nanos))),
        Kind::Interval => {
            let intervals = times::cast(values, &INTERVAL)?;
            Ok(each::<IntervalMonthDayNanoType>(&intervals, interval))
        }
        kind if kind.is_nested() => nested(values),
        _ => Ok(arrow_cast(values, &DataType::Utf8)?.as_string().clone()),
    }
}

fn each<T: ArrowPrimitiveType>(values: &ArrayRef, write: fn(T::Native) -> String) -> StringArray {
    let values = values.as_primitive::<T>();
    values.iter().map(|value| value.map(write)).collect()
}

/// The shortest digits that read back the same. An exponent has a sign, and two digits or more.
fn float(number: impl Debug) -> String {
    let shortest = format!("{number:?}");
    match shortest.split_once('e') {
        Some((digits, exponent)) if let Ok(exponent) = exponent.parse::<i32>() => {
            format!("{digits}e{exponent:+03}")
        }
        _ => shortest,
    }
}

fn timestamp(clock: Clock, instant: i128) -> Option<String> {
    let local = clock.local(instant)?;
    let day = date_time(local)?.date();
    let time = time(local.rem_euclid(86_400 * NANOS_PER_SECOND));
    let minutes = (local - instant) / NANOS_PER_SECOND / 60;
    let sign = if minutes < 0 { '-' } else { '+' };
    let hours = minutes.abs() / 60;
    Some(match (clock.zone, minutes.abs() % 60) {
        (None, _) => format!("{day} {time}"),
        (_, 0) => format!("{day} {time}{sign}{hours:02}"),
        (_, minutes) => format!("{day} {time}{sign}{hours:02}:{minutes:02}"),
    })
}

fn time(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let size = nanos.abs();
    let seconds = size / NANOS_PER_SECOND;
    let fraction = size % NANOS_PER_SECOND;
    let hours = seconds / 3_600;
    let minutes = seconds / 60 % 60;
    let seconds = seconds % 60;
    let text = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{fraction:09}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn interval(length: IntervalMonthDayNano) -> String {
    let counts = [
        (length.months / 12, "year"),
        (length.months % 12, "month"),
        (length.days, "day"),
    ];
    let counted = |(count, unit): (i32, &str)| {
        let plural = if count.unsigned_abs() == 1 { "" } else { "s" };
        format!("{count} {unit}{plural}")
    };
    let counts = counts.into_iter().filter(|(count, _)| *count != 0);
    let mut parts = Vec::from_iter(counts.map(counted));
    if length.nanoseconds != 0 || parts.is_empty() {
        parts.push(time(length.nanoseconds.into()));
    }
    parts.join(" ")
}

/// `[1, null]`, `{a -> 1}` and `{1, a}`.
fn nested(values: &ArrayRef) -> Result<StringArray> {
    let (parts, offsets, separator) = match values.data_type() {
        DataType::Struct(_) => (values.as_struct().columns().to_vec(), None, ", "),
        DataType::Map(..) => {
            let offsets = values.as_map().offsets().clone();
            let parts = values.as_map().entries().columns().to_vec();
            (parts, Some(offsets), " -> ")
        }
        list => {
            let lists = arrow_cast(values, &DataType::List(children(list)[0].clone()))?;
            let (_, offsets, items, _) = lists.as_list::<i32>().clone().into_parts();
            (vec![items], Some(offsets), "")
        }
    };
    let parts = parts.iter().map(cast).collect::<Result<Vec<_>>>()?;
    let entry = |row: usize| {
        let texts = parts
            .iter()
            .map(|part| part.is_valid(row).then(|| part.value(row)));
        Vec::from_iter(texts.map(|text| text.unwrap_or("null"))).join(separator)
    };
    let text = |row: usize| {
        let entries = match &offsets {
            Some(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
            None => row..row + 1,
        };
        let entries = Vec::from_iter(entries.map(entry)).join(", ");
        match Kind::of(values.data_type()) {
            Kind::Array => format!("[{entries}]"),
            _ => format!("{{{entries}}}"),
        }
    };
    let texts = (0..values.len()).map(|row| values.is_valid(row).then(|| text(row)));
    Ok(texts.collect())
}
