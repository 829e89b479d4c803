//! The parts of dates, timestamps and intervals.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::prelude::*;
use crate::foreign::operators::{micros_of, wall_clock};
use crate::functions::calendar::{DAY, SECOND, Unit};

pub(super) const FUNCTIONS: &[Function] = &[
    built(
        ALL,
        "year, quarter, month, day, hour, minute, second",
        "any",
        |c| part(c, c.name, &c.args[0]),
    ),
    built(
        HIVE_SPARK,
        "dayofmonth, dayofweek, weekofyear",
        "any",
        |c| part(c, c.name, &c.args[0]),
    ),
    built(SPARK, "dayofyear, weekday", "any", |c| {
        part(c, c.name, &c.args[0])
    }),
    built(
        TRINO,
        "millisecond, week, week_of_year, day_of_month, day_of_week, dow, day_of_year, doy, year_of_week, yow",
        "any",
        |c| part(c, c.name, &c.args[0]),
    ),
    built(ALL, "EXTRACT", "any text", |c| {
        extract(c, &c.word(1)?, &c.args[0])
    }),
    built(SPARK, "date_part, datepart", "text any", |c| {
        extract(c, &c.word(0)?.to_lowercase(), &c.args[1])
    }),
    rows(SPARK, "dayname", "date", Text, |r| {
        ok(r.date(0)?.format("%a").to_string())
    }),
    rows(SPARK, "monthname", "date", Text, |r| {
        ok(r.date(0)?.format("%b").to_string())
    }),
];

fn extract(call: &Call<'_>, field: &str, value: &Value) -> Result<Value> {
    if !call.is(Dialect::Spark) {
        return part(call, field, value);
    }
    let field = match field {
        "y" | "years" | "yr" | "yrs" => "year",
        "qtr" => "quarter",
        "mon" | "mons" | "months" => "month",
        "w" | "weeks" => "week",
        "d" | "days" => "day",
        "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "day_of_week",
        "yearofweek" => "year_of_week",
        "h" | "hours" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        // Here they have their fraction.
        "s" | "sec" | "secs" | "second" | "seconds" => {
            let value = if value.kind() == Kind::Interval {
                value.clone()
            } else {
                wall_clock(call.rules, value)?
            };
            return Ok(
                call.rows("seconds", DataType::Decimal128(8, 6), &[value], |r| {
                    Ok(Datum::Decimal(
                        (r.int(0).rem_euclid(60 * SECOND)
                            + micros_of(r.interval(0)) % (60 * SECOND))
                            .into(),
                    ))
                }),
            );
        }
        other => other,
    };
    part(call, field, value)
}

fn part(call: &Call<'_>, field: &str, value: &Value) -> Result<Value> {
    let unknown = || untranslatable(format!("the {field} of {}", type_name(&value.data_type)));
    let is_of_day = ["hour", "minute", "second", "millisecond"].contains(&field);
    let time = match value.kind() {
        Kind::Interval => return of_interval(call, field, value).ok_or_else(unknown),
        Kind::Text if call.is(Dialect::Trino) => return Err(call.refusal()),
        // Hive takes the time of a string that has none for NULL, or for midnight, by version.
        Kind::Date | Kind::Text if is_of_day && call.is(Dialect::Hive) => return Err(unknown()),
        Kind::Date | Kind::Text | Kind::Null if !is_of_day => {
            call.convert(value, &DataType::Date32)?
        }
        Kind::Date | Kind::Text | Kind::Null | Kind::Timestamp => wall_clock(call.rules, value)?,
        _ => return Err(call.refusal()),
    };
    let own = |name: &str| {
        Ok(call.as_count(
            call.own()
                .call("date_part", &[Value::literal(name), time.clone()])?,
        ))
    };
    let of: fn(NaiveDateTime) -> i64 = match field {
        "year" | "quarter" | "month" | "day" | "hour" | "minute" | "week" => return own(field),
        "dayofmonth" | "day_of_month" => return own("day"),
        "weekofyear" | "week_of_year" => return own("week"),
        "dayofyear" | "day_of_year" | "doy" => return own("doy"),
        "second" => |time| time.second().into(),
        "millisecond" if call.is(Dialect::Trino) => |time| (time.nanosecond() / 1_000_000).into(),
        "dayofweek" => |time| time.weekday().number_from_sunday().into(),
        "day_of_week" | "dow" => |time| time.weekday().number_from_monday().into(),
        "weekday" => |time| time.weekday().num_days_from_monday().into(),
        "year_of_week" | "yow" => |time| time.iso_week().year().into(),
        _ => return Err(unknown()),
    };
    Ok(call.rows(field, call.type_of(Count), &[time], move |r| {
        ok(of(r.time(0)?))
    }))
}

fn of_interval(call: &Call<'_>, field: &str, value: &Value) -> Option<Value> {
    let unit = Unit::named(field)?;
    let most = match field {
        "year" | "day" => i64::MAX,
        "month" => 12,
        "hour" => 24,
        "minute" | "second" => 60,
        "millisecond" => 1_000,
        _ => return None,
    };
    Some(call.rows(
        field,
        call.type_of(Count),
        std::slice::from_ref(value),
        move |r| {
            let length = r.interval(0);
            ok(match unit {
                Unit::Months(months) => i64::from(length.months) / months,
                Unit::Days(_) => micros_of(length) / DAY,
                Unit::Micros(micros) => micros_of(length) / micros,
            } % most)
        },
    ))
}
