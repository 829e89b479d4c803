//! Functions of dates and timestamps.

use chrono::{Datelike, NaiveDateTime};
use datafusion::arrow::datatypes::{DataType, Date32Type};
use datafusion::common::ScalarValue;
use lakelet_core::{Error, Result};

use super::Call;
use super::calendar::{
    add, format_time, map_time, on_times, part, truncate, unit_length, unknown_unit,
};
use crate::functions::calendar::SECOND;
use crate::view::dialect::Dialect::{Hive, Spark, Trino};
use crate::view::operators::{arithmetic, convert, round_time, wall_clock};
use crate::view::untranslatable;
use crate::view::value::Kind::{Date, Integer, Text, Timestamp};
use crate::view::value::{TIMESTAMP, Value};

pub(super) fn translate(call: &Call<'_>) -> Result<Option<Value>> {
    let rules = call.rules;
    let dialect = call.rules.dialect;
    let date = |position: usize| convert(rules, &call.args[position], &DataType::Date32);
    let time = |position: usize| wall_clock(rules, &call.args[position]);
    let days = |position| Ok::<_, Error>(date(position)?.widened(&DataType::Int32));
    let word = |position| call.text(position).unwrap_or_default().to_lowercase();
    let as_result_date = |time: Value| match dialect {
        Hive => time.widened(&DataType::Date32).widened(&DataType::Utf8),
        _ => time.widened(&DataType::Date32),
    };
    let value = match (call.name, call.kinds, dialect) {
        ("current_date", [], _) => Value::literal(ScalarValue::Date32(Some(
            Date32Type::from_naive_date(rules.today),
        ))),
        ("current_timestamp", [], _) | ("now", [], Spark | Trino) => {
            let micros = Some(rules.now.timestamp_micros());
            Value::literal(ScalarValue::TimestampMicrosecond(
                micros,
                Some("UTC".into()),
            ))
        }
        ("to_date", [Date | Timestamp | Text], Hive | Spark)
        | ("date", [Date | Timestamp | Text], _) => date(0)?,
        ("EXTRACT", [Date | Timestamp | Text, _], _) => match word(1).as_str() {
            // Spark's has a fraction.
            "second" if dialect == Spark => return Err(untranslatable("EXTRACT(SECOND FROM ...)")),
            field => part(rules, field, &call.args[0])?.ok_or_else(|| {
                untranslatable(format!("EXTRACT({} FROM ...)", field.to_uppercase()))
            })?,
        },
        ("date_add" | "date_sub", [Date | Timestamp | Text, Integer], Hive | Spark) => {
            let sign = if call.name == "date_add" { "+" } else { "-" };
            let sum = arithmetic(rules, &days(0)?, sign, &call.args[1])?;
            sum.widened(&DataType::Int32).widened(&DataType::Date32)
        }
        ("datediff", [Date | Timestamp | Text, Date | Timestamp | Text], Hive | Spark) => {
            arithmetic(rules, &days(0)?, "-", &days(1)?)?
        }
        ("add_months", [Date | Timestamp | Text, Integer], Spark) => {
            add(rules, "month", &call.args[1], &date(0)?)?
        }
        ("date_add", [Text, Integer, Date | Timestamp], Trino) => {
            add(rules, &word(0), &call.args[1], &call.args[2])?
        }
        ("date_diff", [Text, Date | Timestamp, Date | Timestamp], Trino) => {
            let length = unit_length(call.name, &word(0))?;
            // Trino drops what is finer than a millisecond first.
            let [from, to] = [time(1)?, time(2)?].map(|time| {
                on_times("milliseconds", &time, DataType::Int64, |t| {
                    Some(t.and_utc().timestamp_millis())
                })
            });
            let elapsed = arithmetic(rules, &to, "-", &from)?;
            arithmetic(rules, &elapsed, "/", &Value::literal(length / 1_000))?
        }
        ("last_day", [Date | Timestamp | Text], Hive | Spark)
        | ("last_day_of_month", [Date | Timestamp], Trino) => {
            let last = |t: NaiveDateTime| t.with_day(t.num_days_in_month().into());
            as_result_date(map_time("last_day", &date(0)?, last))
        }
        ("trunc", [Date | Timestamp | Text, Text], Hive | Spark) => {
            // Hive knows the units only in upper case.
            let mut unit = call.text(1).unwrap_or_default().to_owned();
            if dialect != Hive {
                unit = unit.to_uppercase();
            }
            let unit = match unit.as_str() {
                "YY" | "YYYY" | "YEAR" => "year",
                "MM" | "MON" | "MONTH" => "month",
                "QUARTER" => "quarter",
                "WEEK" if dialect == Spark => "week",
                other => return Err(unknown_unit(call.name, other)),
            };
            as_result_date(truncate(unit, &date(0)?)?)
        }
        ("date_trunc", [Text, Date], Trino) => {
            truncate(&word(0), &call.args[1])?.widened(&DataType::Date32)
        }
        ("date_trunc", [Text, Date | Timestamp | Text], Spark | Trino) => {
            truncate(&word(0), &time(1)?)?
        }
        ("date_format", [Date | Timestamp | Text, Text], _)
        | ("format_datetime", [Date | Timestamp, Text], Trino)
            if let Some(pattern) = call.text(1) =>
        {
            let is_mysql = dialect == Trino && call.name == "date_format";
            let mut time = time(0)?;
            if dialect == Trino {
                time = round_time(&time, 3);
            }
            format_time(time, pattern, is_mysql)?
        }
        ("unix_timestamp", [Date | Timestamp], Hive | Spark) if rules.in_utc => {
            let name = rules.name(call.name);
            on_times(&name, &time(0)?, DataType::Int64, move |t| {
                // Before 1970, Spark rounds up.
                let micros = t.and_utc().timestamp_micros();
                match dialect {
                    Spark => Some(micros / SECOND),
                    _ => Some(micros.div_euclid(SECOND)),
                }
            })
        }
        ("from_unixtime", [Integer] | [Integer, Text], Hive | Spark)
            if rules.in_utc
                && let Some(pattern) = call.text_or(1, "yyyy-MM-dd HH:mm:ss") =>
        {
            let strict = rules.with_strict(true);
            let micros = arithmetic(strict, &call.args[0], "*", &Value::literal(SECOND))?;
            format_time(micros.widened(&TIMESTAMP), pattern, false)?
        }
        (field, [Date | Timestamp | Text], _) => return part(rules, field, &call.args[0]),
        _ => return Ok(None),
    };
    Ok(Some(value))
}
