//! What the functions of dates are built from: parts, units and patterns.

use std::sync::Arc;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::functions::datetime::expr_fn::to_char;
use datafusion::logical_expr::lit;
use lakelet_core::date_pattern::{Token, tokens};
use lakelet_core::{Error, Result};

use super::count_type;
use crate::functions::calendar::{DAY, Unit, add_months};
use crate::view::dialect::Dialect::{self, Hive, Spark, Trino};
use crate::view::dialect::Rules;
use crate::view::kernel::{integers, kernel};
use crate::view::operators::{convert, wall_clock};
use crate::view::untranslatable;
use crate::view::value::Kind::{Date, Timestamp};
use crate::view::value::{TIMESTAMP, Value};

/// `year(x)` and the like.
pub(super) fn part(rules: Rules, field: &str, value: &Value) -> Result<Option<Value>> {
    let Some(part) = part_of_time(field, rules.dialect) else {
        return Ok(None);
    };
    let time = match field {
        // Hive takes the time of a string that has none for NULL, or for midnight, by version.
        "hour" | "minute" | "second" if rules.dialect == Hive && value.kind() != Timestamp => {
            return Ok(None);
        }
        "hour" | "minute" | "second" => wall_clock(rules, value)?,
        _ => convert(rules, value, &DataType::Date32)?,
    };
    let name = rules.name(field);
    let part = move |time| Some(part(time));
    Ok(Some(on_times(&name, &time, count_type(rules), part)))
}

fn part_of_time(field: &str, dialect: Dialect) -> Option<fn(NaiveDateTime) -> i64> {
    Some(match (field, dialect) {
        ("year", _) => |t| t.year().into(),
        ("quarter", _) => |t| t.quarter().into(),
        ("month", _) => |t| t.month().into(),
        ("day", _) | ("dayofmonth", Hive | Spark) | ("day_of_month", Trino) => |t| t.day().into(),
        ("hour", _) => |t| t.hour().into(),
        ("minute", _) => |t| t.minute().into(),
        ("second", _) => |t| t.second().into(),
        ("week", _) | ("weekofyear", Hive | Spark) | ("week_of_year", Trino) => {
            |t| t.iso_week().week().into()
        }
        ("dayofyear" | "doy", Spark) | ("day_of_year" | "doy", Trino) => |t| t.ordinal().into(),
        ("dayofweek", Hive | Spark) | ("dow", Spark) => |t| t.weekday().number_from_sunday().into(),
        ("day_of_week" | "dow", Trino) => |t| t.weekday().number_from_monday().into(),
        _ => return None,
    })
}

/// None is shorter than a second.
fn unit_named(function: &str, unit: &str) -> Result<Unit> {
    let known = Unit::named(unit).filter(|_| !matches!(unit, "millisecond" | "microsecond"));
    known.ok_or_else(|| unknown_unit(function, unit))
}

pub(super) fn truncate(unit: &str, time: &Value) -> Result<Value> {
    let known = unit_named("trunc", unit)?;
    let start = move |time| known.start(time);
    Ok(map_time(&format!("start_of_{unit}"), time, start))
}

/// A date stays a date.
pub(super) fn add(rules: Rules, unit: &str, count: &Value, to: &Value) -> Result<Value> {
    let (months, micros) = match unit_named("date_add", unit)? {
        Unit::Months(months) => (months, 0),
        _ => (0, unit_length("date_add", unit)?),
    };
    let shifted = move |time: i64, count: i64| {
        let time = DateTime::from_timestamp_micros(time)?.naive_utc();
        let time = add_months(time, count.checked_mul(months)?)?.and_utc();
        time.timestamp_micros()
            .checked_add(count.checked_mul(micros)?)
    };
    let (time, result) = match to.kind() {
        Date => (to.clone().widened(&TIMESTAMP), DataType::Date32),
        _ => (wall_clock(rules, to)?, TIMESTAMP),
    };
    let name = format!("add_{unit}s");
    let sum = kernel(name, TIMESTAMP, [&time, count], move |arrays| {
        let times = integers(&arrays[0])?;
        let counts = integers(&arrays[1])?;
        let sums = times.iter().zip(&counts).map(|(time, count)| {
            let sum = time.zip(count).map(|(time, count)| shifted(time, count));
            sum.map(|sum| sum.ok_or_else(out_of_range)).transpose()
        });
        Ok(Arc::new(sums.collect::<Result<Int64Array>>()?))
    });
    Ok(sum.widened(&result))
}

/// In microseconds, for a unit whose length is fixed.
pub(super) fn unit_length(function: &str, unit: &str) -> Result<i64> {
    match unit_named(function, unit)? {
        Unit::Months(_) => Err(unknown_unit(function, unit)),
        Unit::Days(days) => Ok(days * DAY),
        Unit::Micros(micros) => Ok(micros),
    }
}

pub(super) fn format_time(time: Value, pattern: &str, is_mysql: bool) -> Result<Value> {
    let refusal = |field: &str| untranslatable(format!("`{field}` in the pattern '{pattern}'"));
    let mut tokens = tokens(pattern).ok_or_else(|| refusal("'"))?.into_iter();
    let mut ours = String::new();
    while let Some(token) = tokens.next() {
        let field = match token {
            Token::Sign('%') if is_mysql => {
                format!("%{}", tokens.next().map(spelled).unwrap_or_default())
            }
            other => spelled(other),
        };
        ours.push_str(match (field.as_str(), is_mysql) {
            ("-" | "/" | ":" | "." | "," | "_" | " ", _) => &field,
            ("yyyy", false) | ("%Y", true) => "%Y",
            ("yy", false) | ("%y", true) => "%y",
            ("MM", false) | ("%m", true) => "%m",
            ("dd", false) | ("%d", true) => "%d",
            ("HH", false) | ("%H", true) => "%H",
            ("mm", false) | ("%i", true) => "%M",
            ("ss", false) | ("%S" | "%s", true) => "%S",
            _ => return Err(refusal(&field)),
        });
    }
    Ok(Value::new(to_char(time.expr, lit(ours)), DataType::Utf8))
}

fn spelled(token: Token) -> String {
    match token {
        Token::Field(letter, count) => letter.to_string().repeat(count),
        Token::Quoted(_) => "'".into(),
        Token::Sign(sign) => sign.into(),
    }
}

pub(super) fn map_time(
    name: &str,
    time: &Value,
    body: impl Fn(NaiveDateTime) -> Option<NaiveDateTime> + Send + Sync + 'static,
) -> Value {
    on_times(name, time, TIMESTAMP, move |time| {
        Some(body(time)?.and_utc().timestamp_micros())
    })
}

/// The value is a date, or a timestamp with no zone. The body gives `None` past the calendar's range.
pub(super) fn on_times(
    name: &str,
    value: &Value,
    result: DataType,
    body: impl Fn(NaiveDateTime) -> Option<i64> + Send + Sync + 'static,
) -> Value {
    let time = value.clone().widened(&TIMESTAMP);
    kernel(name, result, [&time], move |arrays| {
        let one = |micros| body(DateTime::from_timestamp_micros(micros)?.naive_utc());
        let times = arrays[0].as_primitive::<TimestampMicrosecondType>().iter();
        let results = times.map(|time| {
            time.map(|time| one(time).ok_or_else(out_of_range))
                .transpose()
        });
        Ok(Arc::new(results.collect::<Result<Int64Array>>()?))
    })
}

fn out_of_range() -> Error {
    Error::invalid("a date is out of range")
}

pub(super) fn unknown_unit(function: &str, unit: &str) -> Error {
    untranslatable(format!("{function} with the unit '{unit}'"))
}
