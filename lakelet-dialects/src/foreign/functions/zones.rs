//! Instants: now, counts since 1970, and time zones.

use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::ScalarValue;

use super::dates::{day, micros};
use super::prelude::*;
use crate::functions::calendar::{Clock, SECOND, zone_of};

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "current_timestamp", "", now),
    built(SPARK_TRINO, "now", "", now),
    built(SPARK_TRINO, "localtimestamp", "", |c| {
        c.convert(&now(c)?, &TIMESTAMP)
    }),
    built(SPARK_TRINO, "current_timezone", "", |c| {
        Ok(Value::literal(c.zone()))
    }),
    built(
        SPARK,
        "timestamp_seconds, timestamp_millis, timestamp_micros",
        "integer",
        |c| {
            let tick = tick(c);
            Ok(c.rows("", instant(), &c.args, move |r| {
                ok(r.int(0)
                    .checked_mul(tick)
                    .ok_or_else(|| r.invalid("overflows"))?)
            }))
        },
    ),
    rows(
        SPARK,
        "timestamp_seconds",
        "decimal",
        Of(|_| instant()),
        |r| {
            ok(Some(micros(r, 0))
                .filter(|micros| *micros < i64::MAX)
                .ok_or_else(|| r.invalid("overflows"))?)
        },
    ),
    built(
        SPARK,
        "unix_seconds, unix_millis, unix_micros",
        "time",
        |c| {
            let tick = tick(c);
            Ok(c.rows("", DataType::Int64, &c.args, move |r| {
                ok(r.int(0).div_euclid(tick))
            }))
        },
    ),
    built(HIVE_SPARK, "unix_timestamp", "", |c| {
        Ok(Value::literal(c.rules.now.timestamp()))
    }),
    built(
        HIVE_SPARK,
        "unix_timestamp, to_unix_timestamp",
        "time",
        |c| seconds_of(c, c.arg(0)),
    ),
    built(
        HIVE_SPARK,
        "unix_timestamp, to_unix_timestamp",
        "date",
        |c| seconds_of(c, c.arg(0).widened(&TIMESTAMP)),
    ),
    built(TRINO, "to_unixtime", "timestamp", |c| {
        let instants = if zone_of(&c.args[0].data_type).is_some() {
            c.arg(0)
        } else {
            c.convert(&c.args[0], &instant())?
        };
        Ok(c.rows("", DataType::Float64, &[instants], |r| {
            ok(r.int(0) as f64 / 1e6)
        }))
    }),
    built(TRINO, "from_unixtime", "double text?", |c| {
        let zone = if c.args.len() > 1 {
            c.word(1)?
        } else {
            c.zone().to_owned()
        };
        Ok(c.rows("", zoned(&zone)?, &c.args[..1], |r| {
            match (r.double(0) * 1e3 + 0.5).floor() {
                millis if millis.abs() < 2e15 => ok(millis as i64 * 1_000),
                _ => Err(r.invalid("overflows")),
            }
        }))
    }),
    built(TRINO, "AT TIME ZONE, at_timezone", "timestamp text", |c| {
        let instants = if zone_of(&c.args[0].data_type).is_some() {
            c.arg(0)
        } else {
            c.convert(&c.args[0], &instant())?
        };
        Ok(instants.widened(&zoned(&c.word(1)?)?))
    }),
    built(TRINO, "with_timezone", "timestamp text", |c| {
        match c.args[0].data_type {
            DataType::Timestamp(_, Some(_)) => Err(c.refusal()),
            _ => Ok(c.rows("", zoned(&c.word(1)?)?, &c.args, |r| {
                ok(clock(r, 1)?.instant(r.time(0)?)?)
            })),
        }
    }),
    rows(TRINO, "timezone_hour", "timestamp", Long, |r| {
        ok(offset_minutes(r)? / 60)
    }),
    rows(TRINO, "timezone_minute", "timestamp", Long, |r| {
        ok(offset_minutes(r)? % 60)
    }),
    rows(
        HIVE_SPARK,
        "from_utc_timestamp",
        "time text",
        Timestamp,
        |r| ok(clock(r, 1)?.local(r.int(0))?),
    ),
    rows(
        HIVE_SPARK,
        "to_utc_timestamp",
        "time text",
        Timestamp,
        |r| ok(clock(r, 1)?.instant(r.time(0)?)?),
    ),
    rows(
        SPARK,
        "convert_timezone",
        "text text time",
        Timestamp,
        |r| ok(clock(r, 1)?.local(clock(r, 0)?.instant(r.time(2)?)?)?),
    ),
    rows(SPARK, "convert_timezone", "text time", Timestamp, |r| {
        ok(clock(r, 0)?.local(r.int(1))?)
    }),
    built(
        SPARK,
        "make_timestamp, make_timestamp_ltz, make_timestamp_ntz",
        "integer integer integer integer integer decimal text?",
        |c| {
            c.rules.require_utc()?;
            Ok(c.rows("", TIMESTAMP, &c.args, |r| {
                // The sixtieth second starts the next minute.
                let minute = day(r).and_then(|day| {
                    day.and_hms_opt(r.int(3).try_into().ok()?, r.int(4).try_into().ok()?, 0)
                });
                let Some(minute) = minute.filter(|_| (0..=60 * SECOND).contains(&micros(r, 5)))
                else {
                    return r.fail("was given no time");
                };
                let local = minute + chrono::TimeDelta::microseconds(micros(r, 5));
                if r.has(6) {
                    ok(clock(r, 6)?.instant(local)?)
                } else {
                    ok(local)
                }
            }))
        },
    ),
];

fn now(call: &Call<'_>) -> Result<Value> {
    let (micros, zone) = if call.is(Dialect::Trino) {
        (call.rules.now.timestamp_millis() * 1_000, call.zone())
    } else {
        (call.rules.now.timestamp_micros(), "UTC")
    };
    Ok(Value::literal(ScalarValue::TimestampMicrosecond(
        Some(micros),
        Some(zone.into()),
    )))
}

/// In microseconds, by the end of the function's name.
fn tick(call: &Call<'_>) -> i64 {
    match call.name.rsplit('_').next() {
        Some("seconds") => SECOND,
        Some("millis") => 1_000,
        _ => 1,
    }
}

/// Before 1970, Spark rounds up.
pub(super) fn seconds_of(call: &Call<'_>, time: Value) -> Result<Value> {
    call.rules.require_utc()?;
    Ok(call.rows("seconds", DataType::Int64, &[time], |r| {
        ok(if r.is(Dialect::Spark) {
            r.int(0) / SECOND
        } else {
            r.int(0).div_euclid(SECOND)
        })
    }))
}

fn clock_in(zone: &str) -> Result<Clock> {
    Clock::in_zone(Some(zone)).map_err(|_| untranslatable(format!("the time zone '{zone}'")))
}

fn zoned(zone: &str) -> Result<DataType> {
    clock_in(zone).map(|_| DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())))
}

fn clock(row: &Row<'_>, position: usize) -> Result<Clock> {
    Ok(*row.compiled(row.text(position), clock_in)?)
}

fn offset_minutes(row: &Row<'_>) -> Result<i32> {
    if zone_of(row.data_type(0)).is_none() {
        row.rules.require_utc()?;
    }
    Ok(Clock::of(row.data_type(0))?
        .offset(row.int(0))?
        .local_minus_utc()
        / 60)
}
