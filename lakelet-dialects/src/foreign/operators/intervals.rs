//! Intervals. Each counts either months, or days and less, and a day has 24 hours.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use lakelet_core::operators::calendar::SHIFT;
use lakelet_core::{Error, Result};

use super::casts::{convert, wall_clock};
use crate::foreign::datum::{Datum, array_from, datums_of};
use crate::foreign::kernel::kernel;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::untranslatable;
use crate::foreign::value::{INTERVAL, Kind, Value};
use crate::functions::calendar::{DAY, Unit};

pub(in crate::foreign) fn interval_of_micros(micros: i64) -> IntervalMonthDayNano {
    IntervalMonthDayNano::new(0, (micros / DAY) as i32, micros % DAY * 1_000)
}

/// Without its months.
pub(in crate::foreign) fn micros_of(interval: IntervalMonthDayNano) -> i64 {
    i64::from(interval.days)
        .saturating_mul(DAY)
        .saturating_add(interval.nanoseconds / 1_000)
}

/// From the words after INTERVAL, in lower case.
pub(super) fn literal(text: &str) -> Result<Value> {
    let length = parse(text).ok_or_else(|| untranslatable(format!("INTERVAL {text}")))?;
    Ok(Value::literal(ScalarValue::IntervalMonthDayNano(Some(
        length,
    ))))
}

fn parse(text: &str) -> Option<IntervalMonthDayNano> {
    const FIELDS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
    let text = text.replace("- ", "-").replace("+ ", "").replace("--", "");
    let words = Vec::from_iter(
        text.split_whitespace()
            .map(|word| word.strip_suffix('s').unwrap_or(word)),
    );
    let parts = match words.as_slice() {
        [fields @ .., first, "to", last] => {
            let place = |unit| FIELDS.iter().position(|field| field == unit);
            let units = FIELDS.get(place(first)?..=place(last)?)?;
            let sign = if fields.first()?.starts_with('-') {
                "-"
            } else {
                ""
            };
            let counts = fields
                .iter()
                .flat_map(|word| word.trim_start_matches('-').split(['-', ':']));
            let counts = Vec::from_iter(counts.map(|count| format!("{sign}{count}")));
            (counts.len() == units.len())
                .then(|| Vec::from_iter(counts.into_iter().zip(units.iter().copied())))?
        }
        _ if words.is_empty() || words.len() % 2 == 1 => return None,
        _ => words
            .chunks(2)
            .map(|pair| (pair[0].to_owned(), pair[1]))
            .collect(),
    };
    let (mut months, mut days, mut micros) = (0_i64, 0_i64, 0_i64);
    for (count, unit) in parts {
        let (total, length) = match Unit::named(unit)? {
            Unit::Months(length) => (&mut months, length),
            Unit::Days(length) => (&mut days, length),
            Unit::Micros(length) => (&mut micros, length),
        };
        let amount = match unit {
            "second" => lakelet_core::operators::casts::decimal_of(&count, 18, 6)? as i64,
            _ => count.parse::<i64>().ok()?.checked_mul(length)?,
        };
        *total = total.checked_add(amount)?;
    }
    let is_of_one_kind = months == 0 || (days, micros) == (0, 0);
    is_of_one_kind.then_some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        micros.checked_mul(1_000)?,
    ))
}

/// `None` if there is no such operation on times and intervals.
pub(super) fn arithmetic(
    rules: Rules,
    left: &Value,
    sign: &str,
    right: &Value,
) -> Result<Option<Value>> {
    use Kind::{Date, Decimal, Float, Integer, Interval, Timestamp};
    let factor = || convert(rules, right, &DataType::Float64);
    Ok(Some(match (left.kind(), sign, right.kind()) {
        (Date | Timestamp, "+", Interval) => return shifted(rules, left, right),
        (Date | Timestamp, "-", Interval) => return shifted(rules, left, &negated(rules, right)),
        (Interval, "+", Date | Timestamp) | (Integer | Decimal | Float, "*", Interval) => {
            return arithmetic(rules, right, sign, left);
        }
        (Date | Timestamp, "-", Date | Timestamp) if rules.dialect != Dialect::Hive => {
            let both = super::unify(rules, "-", &[left.clone(), right.clone()])?;
            let tick = if both[0].kind() == Date { DAY } else { 1 };
            // Trino's intervals have milliseconds.
            let step = if rules.is_trino() { 1_000 } else { 1 };
            of_two(rules, "elapsed", &both[0], &both[1], move |end, start| {
                let micros = end
                    .integer()?
                    .checked_sub(start.integer()?)?
                    .checked_mul(tick)?;
                Some(interval_of_micros(
                    micros.checked_add(step / 2)?.div_euclid(step) * step,
                ))
            })
        }
        (Interval, "+" | "-", Interval) => {
            let right = if sign == "-" {
                negated(rules, right)
            } else {
                right.clone()
            };
            of_two(rules, "sum_of_intervals", left, &right, |one, other| {
                let (Datum::Interval(one), Datum::Interval(other)) = (one, other) else {
                    return None;
                };
                let months = one.months.checked_add(other.months)?;
                Some(IntervalMonthDayNano {
                    months,
                    ..interval_of_micros(micros_of(*one).checked_add(micros_of(*other))?)
                })
            })
        }
        (Interval, "*", Integer | Decimal | Float) => {
            scaled(rules, "times", left, &factor()?, |length, by| length * by)
        }
        (Interval, "/", Integer | Decimal | Float) => {
            scaled(rules, "over", left, &factor()?, |length, by| length / by)
        }
        _ => return Ok(None),
    }))
}

pub(super) fn negated(rules: Rules, interval: &Value) -> Value {
    match interval
        .expr
        .as_literal()
        .map(ScalarValue::arithmetic_negate)
    {
        Some(Ok(negative)) => Value::literal(negative),
        _ => scaled(
            rules,
            "times",
            interval,
            &Value::literal(-1.0),
            |length, by| length * by,
        ),
    }
}

/// Spark rounds, and Trino cuts.
fn scaled(
    rules: Rules,
    name: &str,
    interval: &Value,
    factor: &Value,
    scale: fn(f64, f64) -> f64,
) -> Value {
    of_two(rules, name, interval, factor, move |interval, factor| {
        let (Datum::Interval(interval), factor) = (interval, factor.double()?) else {
            return None;
        };
        let whole = |length: i64, step: f64| {
            let steps = scale(length as f64 / step, factor);
            Some(
                step * if rules.is_trino() {
                    steps.trunc()
                } else {
                    steps.round()
                },
            )
            .filter(|length| length.abs() < 9e18)
        };
        let micros = whole(
            micros_of(*interval),
            if rules.is_trino() { 1e3 } else { 1.0 },
        )? as i64;
        let months = (whole(interval.months.into(), 1.0)? as i64)
            .try_into()
            .ok()?;
        Some(IntervalMonthDayNano {
            months,
            ..interval_of_micros(micros)
        })
    })
}

fn of_two(
    rules: Rules,
    name: &str,
    left: &Value,
    right: &Value,
    body: impl Fn(&Datum, &Datum) -> Option<IntervalMonthDayNano> + Send + Sync + 'static,
) -> Value {
    kernel(rules.name(name), INTERVAL, [left, right], move |arrays| {
        let pairs = datums_of(&arrays[0])?
            .into_iter()
            .zip(datums_of(&arrays[1])?);
        let results = pairs.map(|(one, other)| match body(&one, &other) {
            None if !one.is_null() && !other.is_null() => Err(Error::invalid(
                "an interval overflows, or is divided by zero",
            )),
            length => Ok(length.into()),
        });
        array_from(&results.collect::<Result<Vec<_>>>()?, &INTERVAL)
    })
}

/// Whether a date stays one depends on the interval's unit, which only a literal shows.
fn shifted(rules: Rules, time: &Value, interval: &Value) -> Result<Option<Value>> {
    let time = match (time.kind(), interval.expr.as_literal(), rules.dialect) {
        (Kind::Timestamp, _, Dialect::Trino) => time.clone(),
        (Kind::Timestamp, ..) => wall_clock(rules, time)?,
        (_, Some(ScalarValue::IntervalMonthDayNano(Some(length))), dialect) => {
            match (length.days, length.nanoseconds, dialect) {
                (0, 0, _) | (_, 0, Dialect::Spark | Dialect::Trino) => time.clone(),
                (.., Dialect::Trino) => return Ok(None),
                _ => wall_clock(rules, time)?,
            }
        }
        _ => return Ok(None),
    };
    let mut interval = interval.clone();
    if let DataType::Timestamp(_, Some(_)) = time.data_type {
        interval = of_two(rules, "in_hours", &interval, &interval, |length, _| {
            let Datum::Interval(length) = length else {
                return None;
            };
            Some(IntervalMonthDayNano::new(
                length.months,
                0,
                micros_of(*length).checked_mul(1_000)?,
            ))
        });
    }
    Ok(Some(Value::new(
        SHIFT.call([time.expr, interval.expr]),
        time.data_type,
    )))
}
