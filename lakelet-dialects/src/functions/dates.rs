//! The parts of dates and timestamps, and arithmetic on them.

use std::sync::Arc;

use chrono::{Datelike, Days, NaiveDateTime, Weekday};
use datafusion::arrow::array::{ArrayRef, Date32Array, Float64Array, Int64Array};
use datafusion::arrow::compute::{DatePart, date_part};
use datafusion::arrow::datatypes::DataType::{self, Date32, Float64, Int32, Int64};
use datafusion::arrow::datatypes::IntervalMonthDayNanoType;
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::datetime as theirs;
use datafusion::logical_expr::ReturnFieldArgs;
use lakelet_core::operators::calendar::TIME;

use super::calendar::{
    Clock, DAY, SECOND, Unit, add_months, days_of, in_range, midnight, months_since_year_zero,
    out_of_range, plain_time, zone_of,
};
use super::call::{Call, Compiled, delegate};
use super::parameters::Parameter::{
    Date, Double, Integer, Interval, IntervalOrText, PlainDate, Text, Time, Timestamp,
};
use super::parameters::timestamp;
use super::scalar::{Gives, Scalar};

pub(super) fn functions() -> Vec<Scalar> {
    let part_type = || Gives::Derived(part_type);
    let bin_parameters = [IntervalOrText, Timestamp, Timestamp];
    vec![
        Scalar::over(theirs::date_part())
            .with_preimage()
            .form(&[Text, PlainDate], part_type(), part)
            .form(&[Text, Timestamp], part_type(), part)
            .form(&[Text, Time], part_type(), part)
            .form(&[Text, Interval], part_type(), part_of_interval),
        time_part("hour", DatePart::Hour),
        time_part("minute", DatePart::Minute),
        time_part("second", DatePart::Second),
        Scalar::over(theirs::date_trunc())
            .form(&[Text, Timestamp], Gives::Argument(1), truncate)
            .form(&[Text, Time], TIME, delegate),
        Scalar::over(theirs::date_bin())
            .optional(&bin_parameters, 2, Gives::Argument(1), bin)
            .optional(&[IntervalOrText, Time, Time], 2, TIME, delegate),
        Scalar::new("date_add", &["dateadd"])
            .form(&[Date, Integer], Date32, |call: &Call| shift_days(call, 1))
            .form(&[Timestamp, Interval], Gives::Argument(0), add_interval)
            .form(&[Text, Integer, PlainDate], Date32, add_units_to_date)
            .form(&[Text, Integer, Timestamp], Gives::Argument(2), add_units),
        Scalar::new("date_sub", &[])
            .form(&[Date, Integer], Date32, |call: &Call| shift_days(call, -1)),
        Scalar::new("date_diff", &["datediff"])
            .form(&[Date, Date], Int32, days_between)
            .form(&[Text, Timestamp, Timestamp], Int64, units_between),
        Scalar::new("add_months", &[]).form(&[Date, Integer], Date32, shift_months),
        Scalar::new("last_day", &[]).form(&[Date], Date32, |call: &Call| {
            each_date(call, |_, date| {
                Ok(date.with_day(date.num_days_in_month().into()))
            })
        }),
        Scalar::new("next_day", &[]).form(&[Date, Text], Date32, next_day),
        Scalar::new("make_time", &[]).form(&[Integer, Integer, Double], TIME, make_time),
        Scalar::new("to_local_time", &[]).form(&[Timestamp], timestamp(None), to_local_time),
    ]
}

/// DataFusion's name for a part that an engine names otherwise.
fn part_name(name: &str) -> String {
    let name = name.trim_matches(['\'', '"']).to_lowercase();
    let known = match name.as_str() {
        "dayofweek" | "weekday" => "dow",
        "day_of_week" | "dayofweek_iso" | "dow_iso" => "isodow",
        "dayofmonth" | "day_of_month" => "day",
        "dayofyear" | "day_of_year" => "doy",
        "weekofyear" | "week_of_year" => "week",
        "yearofweek" | "year_of_week" | "yow" => "isoyear",
        _ => return name,
    };
    known.to_owned()
}

fn part_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let name = arguments.scalar_arguments[0].and_then(|name| name.try_as_str().flatten());
    match name.map(part_name).as_deref() {
        Some("epoch") => Ok(Float64),
        Some("nanosecond" | "nanoseconds") => Ok(Int64),
        Some(_) => Ok(Int32),
        None => plan_err!("date_part takes the name of a part as constant text"),
    }
}

fn part(call: &Call) -> Result<ArrayRef> {
    let name = part_name(call.constant_text(0).unwrap_or_default());
    call.delegate_with(vec![
        ScalarValue::from(name).into(),
        call.arguments()[1].clone(),
    ])
}

/// In the seconds of an interval, a month has 30 days and a year 365 and a quarter.
fn part_of_interval(call: &Call) -> Result<ArrayRef> {
    if call.result_type() != &Float64 {
        return part(call);
    }
    let intervals = call.values::<IntervalMonthDayNanoType>(1)?;
    call.each_row::<Float64Array, _>(|row| {
        let interval = intervals.value(row);
        let years = interval.months / 12;
        let months = interval.months % 12;
        let days = f64::from(years) * 365.25 + f64::from(months * 30) + f64::from(interval.days);
        Ok(days * 86_400.0 + interval.nanoseconds as f64 / 1e9)
    })
}

fn time_part(name: &str, part: DatePart) -> Scalar {
    let body = move |call: &Call| Ok(date_part(&call.array(0)?, part)?);
    Scalar::new(name, &[])
        .form(&[Timestamp], Int32, body)
        .form(&[Time], Int32, body)
        .form(&[Interval], Int32, body)
}

fn unit_named(call: &Call, name: &str) -> Result<Unit> {
    let lower = name.to_lowercase();
    let unit = Unit::named(lower.strip_suffix('s').unwrap_or(&lower));
    unit.ok_or_else(|| call.error(format!("has no unit '{name}'")))
}

/// Calls `body` with each row and the unit that the first argument names.
fn each_unit(call: &Call, body: impl Fn(usize, Unit) -> Result<i64>) -> Result<ArrayRef> {
    let parse = |name: &str| unit_named(call, name);
    if let Some(name) = call.constant_text(0) {
        let unit = parse(name)?;
        return call.each_row::<Int64Array, _>(|row| body(row, unit));
    }
    let names = call.texts(0)?;
    let mut units = Compiled::new();
    call.each_row::<Int64Array, _>(|row| body(row, *units.get(names.value(row), parse)?))
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(&call.data_type(1))?;
    let instants = call.integers(1)?;
    let unit = call.constant_text(0).map(|name| unit_named(call, name));
    if let Some(length) = (unit.transpose()?).and_then(|unit| clock.fixed_length(unit)) {
        // Neighbours mostly share their start, which then takes no division.
        let mut last = 0;
        let start = |&instant: &i64| {
            if instant < last || instant.abs_diff(last) >= length.unsigned_abs() {
                last = instant.checked_sub(instant.rem_euclid(length))?;
            }
            Some(last)
        };
        if let Some(starts) = (instants.values().iter().map(start)).collect::<Option<Vec<_>>>() {
            return Ok(Arc::new(Int64Array::new(starts.into(), call.nulls())));
        }
    }
    each_unit(call, |row, unit| {
        let local = clock.local(instants.value(row))?;
        let start = unit.start(local).ok_or_else(out_of_range)?;
        match (unit, (local - start).num_microseconds()) {
            // An hour that comes twice keeps its offset.
            (Unit::Micros(_), Some(passed)) => Ok(instants.value(row) - passed),
            _ => clock.instant(start),
        }
    })
}

/// Bins are laid from the origin in UTC, whatever the zone.
fn bin(call: &Call) -> Result<ArrayRef> {
    let widths = call.values::<IntervalMonthDayNanoType>(0)?;
    let instants = call.integers(1)?;
    let origins = call.has(2).then(|| call.integers(2)).transpose()?;
    let utc = Clock::in_zone(None)?;
    call.each_row::<Int64Array, _>(|row| {
        let width = widths.value(row);
        let instant = instants.value(row);
        let origin = origins.as_ref().map_or(0, |origins| origins.value(row));
        let micros =
            i128::from(width.days) * i128::from(DAY) + i128::from(width.nanoseconds / 1_000);
        match (i64::from(width.months), micros) {
            (0, 1..) => {
                let passed = (i128::from(instant) - i128::from(origin)).rem_euclid(micros);
                in_range((i128::from(instant) - passed).try_into().ok())
            }
            (months @ 1.., 0) => {
                let passed = months_since_year_zero(utc.local(instant)?)
                    - months_since_year_zero(utc.local(origin)?);
                let whole = passed - passed.rem_euclid(months);
                match utc.shift(origin, whole, 0, 0)? {
                    start if start <= instant => Ok(start),
                    _ => utc.shift(origin, whole - months, 0, 0),
                }
            }
            _ => Err(call.error("takes a positive interval, of months or of shorter units")),
        }
    })
}

/// The body gives `None` past the calendar's range.
fn each_date(
    call: &Call,
    body: impl Fn(usize, NaiveDateTime) -> Result<Option<NaiveDateTime>>,
) -> Result<ArrayRef> {
    let dates = call.integers(0)?;
    call.each_row::<Date32Array, _>(|row| {
        let date = body(row, midnight(dates.value(row))?)?;
        date.map(days_of).ok_or_else(out_of_range)
    })
}

fn shift_days(call: &Call, sign: i64) -> Result<ArrayRef> {
    let dates = call.integers(0)?;
    let counts = call.integers(1)?;
    call.each_row::<Date32Array, _>(|row| {
        let days = counts.value(row).saturating_mul(sign);
        midnight(dates.value(row).saturating_add(days)).map(days_of)
    })
}

fn shift_months(call: &Call) -> Result<ArrayRef> {
    let counts = call.integers(1)?;
    each_date(call, |row, date| Ok(add_months(date, counts.value(row))))
}

fn next_day(call: &Call) -> Result<ArrayRef> {
    let names = call.texts(1)?;
    each_date(call, |row, date| {
        let name = names.value(row);
        let by_two_letters = ["mo", "tu", "we", "th", "fr", "sa", "su"]
            .iter()
            .position(|short| short.eq_ignore_ascii_case(name));
        let wanted = by_two_letters
            .and_then(|day| Weekday::try_from(day as u8).ok())
            .or(name.parse().ok());
        let wanted =
            wanted.ok_or_else(|| call.error(format!("knows no day of the week '{name}'")))?;
        let ahead = wanted.days_since(date.weekday().succ()) + 1;
        Ok(date.checked_add_days(Days::new(ahead.into())))
    })
}

fn add_interval(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(&call.data_type(0))?;
    let instants = call.integers(0)?;
    let intervals = call.values::<IntervalMonthDayNanoType>(1)?;
    call.each_row::<Int64Array, _>(|row| clock.add(instants.value(row), intervals.value(row)))
}

fn shift(clock: Clock, instant: i64, unit: Unit, count: i64) -> Result<i64> {
    let times = |length: i64| count.checked_mul(length).ok_or_else(out_of_range);
    match unit {
        Unit::Months(length) => clock.shift(instant, times(length)?, 0, 0),
        Unit::Days(length) => clock.shift(instant, 0, times(length)?, 0),
        Unit::Micros(length) => clock.shift(instant, 0, 0, times(length)?),
    }
}

fn add_units(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(&call.data_type(2))?;
    let counts = call.integers(1)?;
    let instants = call.integers(2)?;
    each_unit(call, |row, unit| {
        shift(clock, instants.value(row), unit, counts.value(row))
    })
}

fn add_units_to_date(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::in_zone(None)?;
    let counts = call.integers(1)?;
    let dates = call.integers(2)?;
    each_unit(call, |row, unit| match unit {
        Unit::Micros(_) => Err(call.error("cannot add less than a day to a date")),
        _ => {
            let start = dates.value(row).saturating_mul(DAY);
            Ok(shift(clock, start, unit, counts.value(row))? / DAY)
        }
    })
}

/// The end comes first.
fn days_between(call: &Call) -> Result<ArrayRef> {
    let ends = call.integers(0)?;
    let starts = call.integers(1)?;
    call.each_row::<Int64Array, _>(|row| Ok(ends.value(row) - starts.value(row)))
}

/// Counts the starts of a unit that are passed, except that a week is any seven days.
fn units_between(call: &Call) -> Result<ArrayRef> {
    let starts = call.integers(1)?;
    let ends = call.integers(2)?;
    let types = [call.data_type(1), call.data_type(2)];
    let zoned = types.iter().find(|data_type| zone_of(data_type).is_some());
    let clock = Clock::of(zoned.unwrap_or(&types[0]))?;
    // Beside a timestamp with a zone, one without is in that zone.
    let read = |position: usize, micros: i64| match types[position] {
        DataType::Timestamp(_, None) => clock.instant(plain_time(micros)?),
        _ => in_range(Some(micros)),
    };
    each_unit(call, |row, unit| {
        let start = read(0, starts.value(row))?;
        let end = read(1, ends.value(row))?;
        let from = clock.local(start)?;
        let to = clock.local(end)?;
        Ok(match unit {
            Unit::Months(length) => {
                months_since_year_zero(to).div_euclid(length)
                    - months_since_year_zero(from).div_euclid(length)
            }
            Unit::Days(length) => i64::from(days_of(to) - days_of(from)) / length,
            Unit::Micros(length) => {
                let passed = end.div_euclid(length).checked_sub(start.div_euclid(length));
                passed.ok_or_else(|| call.overflow())?
            }
        })
    })
}

fn make_time(call: &Call) -> Result<ArrayRef> {
    let hours = call.integers(0)?;
    let minutes = call.integers(1)?;
    let seconds = call.doubles(2)?;
    call.each_row::<Int64Array, _>(|row| {
        let hour = hours.value(row);
        let minute = minutes.value(row);
        let second = seconds.value(row);
        let micros = (second * SECOND as f64).round();
        if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0.0..60e6).contains(&micros)
        {
            return exec_err!("{hour}:{minute}:{second} is not a time of day");
        }
        Ok((hour * 60 + minute) * 60 * SECOND + micros as i64)
    })
}

fn to_local_time(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(&call.data_type(0))?;
    let instants = call.integers(0)?;
    call.each_row::<Int64Array, _>(|row| clock.local_micros(instants.value(row)))
}
