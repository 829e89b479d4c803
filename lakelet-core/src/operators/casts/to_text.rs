//! Writes values as text.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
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
        Ok(ticks_in(values)?
            .iter()
            .map(|it| write(clock, clock.nanos(it?)))
            .collect())
    };
    match Kind::of(from) {
        Kind::Float => Ok(match values.as_primitive_opt::<Float32Type>() {
            Some(floats) => floats.iter().map(|it| it.map(float)).collect(),
            None => values
                .as_primitive::<Float64Type>()
                .iter()
                .map(|it| it.map(float))
                .collect(),
        }),
        Kind::Timestamp => of_ticks(timestamp),
        Kind::Time => of_ticks(|_, nanos| Some(time(nanos))),
        Kind::Interval => {
            let intervals = times::cast(values, &INTERVAL)?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
            Ok(intervals.iter().map(|it| it.map(interval)).collect())
        }
        kind if kind.is_nested() => nested(values),
        _ => Ok(arrow_cast(values, &DataType::Utf8)?.as_string().clone()),
    }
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
    let (sign, hours) = (if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60);
    Some(match (clock.zone, minutes.abs() % 60) {
        (None, _) => format!("{day} {time}"),
        (_, 0) => format!("{day} {time}{sign}{hours:02}"),
        (_, minutes) => format!("{day} {time}{sign}{hours:02}:{minutes:02}"),
    })
}

fn time(nanos: i128) -> String {
    let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.abs());
    let (seconds, fraction) = (size / NANOS_PER_SECOND, size % NANOS_PER_SECOND);
    let (hours, minutes, seconds) = (seconds / 3_600, seconds / 60 % 60, seconds % 60);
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
        format!(
            "{count} {unit}{}",
            if count.unsigned_abs() == 1 { "" } else { "s" }
        )
    };
    let mut parts = Vec::from_iter(counts.into_iter().filter(|it| it.0 != 0).map(counted));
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
            let maps = values.as_map();
            (
                maps.entries().columns().to_vec(),
                Some(maps.offsets().clone()),
                " -> ",
            )
        }
        list => {
            let lists = arrow_cast(values, &DataType::List(children(list)[0].clone()))?;
            let lists = lists.as_list::<i32>();
            (
                vec![lists.values().clone()],
                Some(lists.offsets().clone()),
                "",
            )
        }
    };
    let parts = parts.iter().map(cast).collect::<Result<Vec<_>>>()?;
    let entry = |row: usize| {
        let texts = parts.iter().map(|it| {
            if it.is_valid(row) {
                it.value(row)
            } else {
                "null"
            }
        });
        Vec::from_iter(texts).join(separator)
    };
    let text = |row: usize| {
        let entries = offsets
            .as_ref()
            .map_or(row..row + 1, |it| it[row] as usize..it[row + 1] as usize);
        let entries = Vec::from_iter(entries.map(entry)).join(", ");
        match Kind::of(values.data_type()) {
            Kind::Array => format!("[{entries}]"),
            _ => format!("{{{entries}}}"),
        }
    };
    Ok((0..values.len())
        .map(|row| values.is_valid(row).then(|| text(row)))
        .collect())
}
