//! Making dates and timestamps, and arithmetic on them.

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use datafusion::common::ScalarValue;

use super::prelude::*;
use crate::foreign::operators::{interval_of_micros, micros_of};
use crate::functions::calendar::{DAY, SECOND, Unit, add_months, months_since_year_zero};

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "current_date", "", today),
    built(SPARK, "curdate", "", today),
    built(ALL, "date", "any", to_date),
    built(HIVE_SPARK, "to_date", "any", to_date),
    rows(SPARK, "make_date", "integer integer integer", Date, |r| {
        day(r).map_or_else(|| r.fail("was given no date"), ok)
    }),
    built(SPARK, "unix_date", "date", |c| {
        Ok(c.arg(0).widened(&DataType::Int32))
    }),
    built(SPARK, "date_from_unix_date", "integer", |c| {
        Ok(c.arg(0)
            .widened(&DataType::Int32)
            .widened(&DataType::Date32))
    }),
    built(HIVE_SPARK, "date_add, dateadd", "date integer", |c| {
        c.as_own("date_add")
    }),
    built(HIVE_SPARK, "date_sub", "date integer", |c| {
        c.as_own("date_sub")
    }),
    built(HIVE_SPARK, "datediff, date_diff", "date date", |c| {
        c.as_own("date_diff")
    }),
    built(SPARK, "add_months", "date integer", |c| {
        c.as_own("add_months")
    }),
    built(HIVE_SPARK, "last_day", "date", |c| {
        Ok(as_result_date(c, c.as_own("last_day")?))
    }),
    built(TRINO, "last_day_of_month", "time", |c| c.as_own("last_day")),
    built(SPARK, "next_day", "date text", |c| c.as_own("next_day")),
    built(TRINO, "date_add", "text integer date", |c| {
        unit(c).and_then(|_| c.as_own("date_add"))
    }),
    built(TRINO, "date_add", "text integer timestamp", |c| {
        unit(c).and_then(|_| c.as_own("date_add"))
    }),
    built(TRINO, "date_diff", "text alike alike", units_between),
    rows(SPARK, "months_between", "time time boolean?", Double, |r| {
        let (end, start) = (r.time(0)?, r.time(1)?);
        let months = (months_since_year_zero(end) - months_since_year_zero(start)) as f64;
        if end.day() == start.day() || (is_last_day(end) && is_last_day(start)) {
            return ok(months);
        }
        let seconds = |time: NaiveDateTime| {
            i64::from(time.day()) * 86_400 + time.and_utc().timestamp().rem_euclid(86_400)
        };
        let exact = months + (seconds(end) - seconds(start)) as f64 / (31.0 * 86_400.0);
        ok(if r.flag_or(2, true) {
            (exact * 1e8 + 0.5).floor() / 1e8
        } else {
            exact
        })
    }),
    built(HIVE_SPARK, "trunc", "date text", |c| {
        // Hive knows the units only in upper case.
        let word = if c.is(Dialect::Hive) {
            c.word(1)?
        } else {
            c.word(1)?.to_uppercase()
        };
        let unit = long_unit(&word)
            .filter(|unit| *unit != "week" || c.is(Dialect::Spark))
            .ok_or_else(|| unknown_unit(c, &word))?;
        Ok(as_result_date(
            c,
            truncated(c, unit, c.arg(0))?.widened(&DataType::Date32),
        ))
    }),
    built(SPARK, "date_trunc", "text time", |c| {
        let word = c.word(0)?.to_uppercase().replace("DD", "DAY");
        let lower = word.to_lowercase();
        let unit = long_unit(&word).or(Unit::named(&lower).map(|_| lower.as_str()));
        truncated(c, unit.ok_or_else(|| unknown_unit(c, &word))?, c.arg(1))
    }),
    built(TRINO, "date_trunc", "text date", |c| match unit(c)? {
        Unit::Micros(_) => Err(c.refusal()),
        _ => Ok(c.as_own("date_trunc")?.widened(&DataType::Date32)),
    }),
    built(TRINO, "date_trunc", "text timestamp", |c| {
        unit(c).and_then(|_| c.as_own("date_trunc"))
    }),
    rows(
        SPARK,
        "make_dt_interval",
        "integer? integer? integer? decimal?",
        Interval,
        |r| {
            let whole = [(0, DAY), (1, 3_600 * SECOND), (2, 60 * SECOND)]
                .into_iter()
                .try_fold(micros(r, 3), |sum, (position, length)| {
                    sum.checked_add(r.int(position).checked_mul(length)?)
                });
            ok(interval_of_micros(
                whole.ok_or_else(|| r.invalid("overflows"))?,
            ))
        },
    ),
    rows(
        SPARK,
        "make_ym_interval",
        "integer? integer?",
        Interval,
        |r| {
            let months = i32::try_from(r.int(0).saturating_mul(12).saturating_add(r.int(1)))
                .map_err(|_| r.invalid("overflows"))?;
            ok(datafusion::arrow::datatypes::IntervalMonthDayNano::new(
                months, 0, 0,
            ))
        },
    ),
    rows(TRINO, "to_milliseconds", "interval", Long, |r| {
        ok(micros_of(r.interval(0)) / 1_000)
    }),
    rows(TRINO, "parse_duration", "text", Interval, |r| {
        let (count, unit) = r
            .text(0)
            .split_at(r.text(0).find(char::is_alphabetic).unwrap_or(0));
        let units = [
            ("ns", 1e-6),
            ("us", 1e-3),
            ("ms", 1.0),
            ("s", 1e3),
            ("m", 6e4),
            ("h", 3.6e6),
            ("d", 8.64e7),
        ];
        let length = units.iter().find(|(name, _)| *name == unit.trim()).zip(
            count
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|count| (0.0..1e9).contains(count)),
        );
        let ((_, millis), count) =
            length.ok_or_else(|| r.invalid("takes a text such as '1.5h'"))?;
        ok(interval_of_micros(
            ((count * millis).round() as i64).saturating_mul(1_000),
        ))
    }),
    rows(TRINO, "human_readable_seconds", "double", Text, |r| {
        let seconds = Some(r.double(0).abs().round())
            .filter(|seconds| seconds.is_finite())
            .ok_or_else(|| r.invalid("takes a finite number"))? as i64;
        let units = [
            ("week", 604_800, i64::MAX),
            ("day", 86_400, 7),
            ("hour", 3_600, 24),
            ("minute", 60, 60),
            ("second", 1, 60),
        ];
        let counts = units
            .into_iter()
            .map(|(name, length, most)| (name, seconds / length % most))
            .filter(|(name, count)| *count > 0 || (seconds == 0 && *name == "second"));
        ok(Vec::from_iter(
            counts.map(|(name, count)| {
                format!("{count} {name}{}", if count == 1 { "" } else { "s" })
            }),
        )
        .join(", "))
    }),
];

fn today(call: &Call<'_>) -> Result<Value> {
    Ok(Value::literal(ScalarValue::Date32(Some(
        call.rules.today.to_epoch_days(),
    ))))
}

fn to_date(call: &Call<'_>) -> Result<Value> {
    call.convert(&call.args[0], &DataType::Date32)
}

/// Of the first three arguments.
pub(super) fn day(row: &Row<'_>) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(
        row.int(0).try_into().ok()?,
        row.int(1).try_into().ok()?,
        row.int(2).try_into().ok()?,
    )
}

/// Of an argument that counts seconds.
pub(super) fn micros(row: &Row<'_>, position: usize) -> i64 {
    match row
        .has(position)
        .then(|| (row.datum(position), row.data_type(position)))
    {
        Some((Datum::Decimal(digits), DataType::Decimal128(_, scale))) => {
            let text = crate::foreign::printing::decimal(digits, *scale);
            lakelet_core::operators::casts::decimal_of(&text, 18, 6)
                .map_or(i64::MAX, |micros| micros as i64)
        }
        _ => 0,
    }
}

fn as_result_date(call: &Call<'_>, date: Value) -> Value {
    if call.is(Dialect::Hive) {
        date.widened(&DataType::Utf8)
    } else {
        date
    }
}

fn long_unit(word: &str) -> Option<&'static str> {
    Some(match word {
        "YY" | "YYYY" | "YEAR" => "year",
        "MM" | "MON" | "MONTH" => "month",
        "QUARTER" => "quarter",
        "WEEK" => "week",
        _ => return None,
    })
}

fn truncated(call: &Call<'_>, unit: &str, time: Value) -> Result<Value> {
    call.own().call("date_trunc", &[Value::literal(unit), time])
}

fn unknown_unit(call: &Call<'_>, unit: &str) -> Error {
    untranslatable(format!("{} with the unit '{unit}'", call.name))
}

/// Trino's, in the first argument.
fn unit(call: &Call<'_>) -> Result<Unit> {
    let word = call.word(0)?.to_lowercase();
    Unit::named(&word)
        .filter(|_| word != "microsecond")
        .ok_or_else(|| unknown_unit(call, &word))
}

fn is_last_day(time: NaiveDateTime) -> bool {
    time.day() == u32::from(time.num_days_in_month())
}

/// Whole units, after what is finer than a millisecond is dropped.
fn units_between(call: &Call<'_>) -> Result<Value> {
    let unit = unit(call)?;
    let is_local = |data_type| {
        crate::functions::calendar::zone_of(data_type).is_none_or(crate::foreign::rules::is_utc)
    };
    let from = &call.args[1].data_type;
    if !matches!(Kind::of(from), Kind::Date | Kind::Timestamp | Kind::Null)
        || !(is_local(from) || matches!(unit, Unit::Micros(_)))
    {
        return Err(call.refusal());
    }
    let times = [1, 2].map(|position| call.arg(position).widened(&TIMESTAMP));
    Ok(
        call.rows(&call.word(0)?, DataType::Int64, &times, move |r| {
            let in_millis = |position| {
                Ok::<_, Error>(
                    r.time(position)? - TimeDelta::microseconds(r.int(position).rem_euclid(1_000)),
                )
            };
            let (start, end) = (in_millis(0)?, in_millis(1)?);
            let millis = (end - start).num_milliseconds();
            ok(match unit {
                Unit::Micros(length) => millis / (length / 1_000),
                Unit::Days(days) => millis / (days * DAY / 1_000),
                Unit::Months(length) => {
                    let (early, late) = (start.min(end), start.max(end));
                    let months = months_since_year_zero(late) - months_since_year_zero(early);
                    millis.signum() * (months - i64::from(add_months(early, months) > Some(late)))
                        / length
                }
            })
        }),
    )
}
