//! Dates, times and intervals: their arithmetic, and the way between instants and wall clocks.

use std::sync::Arc;

use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};

use super::{Operands, Operator, type_of_first};
use crate::arrays::retyped;
use crate::{Error, Result};

/// SQL's INTERVAL.
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// SQL's TIMESTAMP, without a zone.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// SQL's TIME.
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

pub(crate) const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// Of a day without a change of offset.
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// How far from 1970 a time may be: about 250,000 years, which `chrono` can still put in any zone.
const CALENDAR_RANGE: i128 = 250_000 * 365 * NANOS_PER_DAY;

/// A date, a timestamp, a time or an interval, plus an interval. A date gets whole days only.
pub static SHIFT: Operator = Operator::fallible("Shift", type_of_first, shift);

/// The interval from the second timestamp to the first, in days and less.
pub static ELAPSED: Operator = Operator::fallible("Elapsed", |_| INTERVAL, elapsed);

/// An interval times a double.
pub static SCALE: Operator = Operator::fallible("Scale", |_| INTERVAL, scale);

/// How a type of date, time or timestamp counts.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    nanos_per_tick: i128,
    /// `None` for a time on the wall clock.
    pub zone: Option<Tz>,
}

impl Clock {
    /// A type without a unit of time counts days. Fails for a zone that is unknown.
    pub fn of(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let unit = match data_type {
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(*unit),
            Date64 => Some(TimeUnit::Millisecond),
            _ => None,
        };
        let nanos_per_tick = match unit {
            None => NANOS_PER_DAY,
            Some(TimeUnit::Second) => NANOS_PER_SECOND,
            Some(TimeUnit::Millisecond) => 1_000_000,
            Some(TimeUnit::Microsecond) => 1_000,
            Some(TimeUnit::Nanosecond) => 1,
        };
        let zone = match data_type {
            Timestamp(_, Some(zone)) => Some(zone.parse()?),
            _ => None,
        };
        Ok(Self {
            nanos_per_tick,
            zone,
        })
    }

    /// A stored count, in nanoseconds.
    pub fn nanos(self, ticks: i64) -> i128 {
        i128::from(ticks) * self.nanos_per_tick
    }

    /// Rounded down. `None` outside the type's range, or the calendar's.
    pub fn ticks(self, nanos: i128) -> Option<i64> {
        let ticks = nanos.div_euclid(self.nanos_per_tick).try_into().ok();
        ticks.filter(|_| nanos.abs() < CALENDAR_RANGE)
    }

    pub(crate) fn nearest_ticks(self, nanos: i128) -> Option<i64> {
        self.ticks(nanos + self.nanos_per_tick / 2)
    }

    /// What the zone's clocks show at an instant.
    pub fn local(self, instant: i128) -> Option<i128> {
        Some(instant + self.offset_at(instant)?)
    }

    /// A time that comes twice is the first. One that is skipped moves on by the gap.
    pub fn instant(self, local: i128) -> Option<i128> {
        let Some(zone) = self.zone else {
            return Some(local);
        };
        let offsets = zone.offset_from_local_datetime(&date_time(local)?);
        let offset = match offsets.earliest() {
            Some(offset) => i128::from(offset.fix().local_minus_utc()) * NANOS_PER_SECOND,
            None => self.offset_at(local - NANOS_PER_DAY)?,
        };
        Some(local - offset)
    }

    fn offset_at(self, instant: i128) -> Option<i128> {
        let Some(zone) = self.zone else {
            return Some(0);
        };
        let offset = zone.offset_from_utc_datetime(&date_time(instant)?).fix();
        Some(i128::from(offset.local_minus_utc()) * NANOS_PER_SECOND)
    }

    /// Months and days move the wall clock, and the rest is time that passes.
    fn shifted(self, ticks: i64, by: IntervalMonthDayNano) -> Option<i64> {
        let mut time = self.nanos(ticks);
        if by.months == 0 && self.zone.is_none() {
            time += i128::from(by.days) * NANOS_PER_DAY;
        } else if by.months != 0 || by.days != 0 {
            let local = date_time(self.local(time)?)?;
            let months = Months::new(by.months.unsigned_abs());
            let local = if by.months < 0 {
                local.checked_sub_months(months)?
            } else {
                local.checked_add_months(months)?
            };
            let local = local.checked_add_signed(TimeDelta::try_days(by.days.into())?)?;
            time = self.instant(nanos_of(local))?;
        }
        self.ticks(time + i128::from(by.nanoseconds))
    }
}

/// From nanoseconds since 1970. `None` past the calendar's range.
pub fn date_time(nanos: i128) -> Option<NaiveDateTime> {
    let seconds =
        (nanos.abs() < CALENDAR_RANGE).then_some(nanos.div_euclid(NANOS_PER_SECOND) as i64)?;
    let time = DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?;
    Some(time.naive_utc())
}

/// Nanoseconds since 1970.
pub fn nanos_of(time: NaiveDateTime) -> i128 {
    let time = time.and_utc();
    i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos())
}

/// With 30 days to a month, as intervals compare.
pub(crate) fn length_of(interval: IntervalMonthDayNano) -> i128 {
    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
    days * NANOS_PER_DAY + i128::from(interval.nanoseconds)
}

pub(crate) fn interval_of(nanos: i128) -> Option<IntervalMonthDayNano> {
    let days = (nanos / NANOS_PER_DAY).try_into().ok()?;
    let rest = (nanos % NANOS_PER_DAY) as i64;
    Some(IntervalMonthDayNano::new(0, days, rest))
}

/// The counts that a temporal array holds.
pub fn ticks_in(times: &ArrayRef) -> Result<Int64Array> {
    let whole = match times.data_type() {
        DataType::Time32(_) => &cast(times, &DataType::Int32)?,
        _ => times,
    };
    Ok(cast(whole, &DataType::Int64)?.as_primitive().clone())
}

/// Undoes [`ticks_in`].
pub fn from_ticks(ticks: &Int64Array, to: &DataType) -> Result<ArrayRef> {
    Ok(match to {
        DataType::Date32 | DataType::Time32(_) => cast(&cast(ticks, &DataType::Int32)?, to)?,
        // Arrow would read the counts as the zone's wall clock.
        DataType::Timestamp(_, Some(_)) => retyped(ticks, to)?,
        _ => cast(ticks, to)?,
    })
}

/// Applies `change` to the rows where both are present.
fn pairwise<A, B, R, C: FromIterator<Option<R>>>(
    lefts: impl IntoIterator<Item = Option<A>>,
    rights: impl IntoIterator<Item = Option<B>>,
    change: impl Fn(A, B) -> Option<R>,
) -> Result<C> {
    let out_of_range = || Error::invalid("overflow: a date, a time or an interval is out of range");
    let results = lefts.into_iter().zip(rights).map(|(a, b)| match a.zip(b) {
        Some((a, b)) => change(a, b).map(Some).ok_or_else(out_of_range),
        None => Ok(None),
    });
    results.collect()
}

fn shift(operands: &Operands<'_>) -> Result<ArrayRef> {
    let times = operands.array(0)?;
    let intervals = operands.array(1)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    if let Some(firsts) = times.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let sums: IntervalMonthDayNanoArray = pairwise(firsts, intervals, |a, b| a.checked_add(b))?;
        return Ok(Arc::new(sums));
    }
    let clock = Clock::of(operands.result)?;
    let ticks = ticks_in(&times)?;
    let shifted = match operands.result {
        DataType::Time32(_) | DataType::Time64(_) => pairwise(&ticks, intervals, |time, by| {
            clock.ticks((clock.nanos(time) + length_of(by)).rem_euclid(NANOS_PER_DAY))
        })?,
        _ => pairwise(&ticks, intervals, |time, by| clock.shifted(time, by))?,
    };
    from_ticks(&shifted, operands.result)
}

fn elapsed(operands: &Operands<'_>) -> Result<ArrayRef> {
    let ends = operands.array(0)?;
    let starts = operands.array(1)?;
    let clock = Clock::of(ends.data_type())?;
    let between = |end, start| interval_of(clock.nanos(end) - clock.nanos(start));
    let intervals: IntervalMonthDayNanoArray =
        pairwise(&ticks_in(&ends)?, &ticks_in(&starts)?, between)?;
    Ok(Arc::new(intervals))
}

fn scale(operands: &Operands<'_>) -> Result<ArrayRef> {
    let intervals = operands.array(0)?;
    let factors = operands.array(1)?;
    let scaled: IntervalMonthDayNanoArray = pairwise(
        intervals.as_primitive::<IntervalMonthDayNanoType>(),
        factors.as_primitive::<Float64Type>(),
        scaled,
    )?;
    Ok(Arc::new(scaled))
}

/// What is left of a month becomes days, and of a day, time.
fn scaled(interval: IntervalMonthDayNano, factor: f64) -> Option<IntervalMonthDayNano> {
    let months = f64::from(interval.months) * factor;
    let days = f64::from(interval.days) * factor + months.fract() * 30.0;
    let nanos = if factor.fract() == 0.0 {
        i128::from(interval.nanoseconds).checked_mul(factor as i128)?
    } else {
        let nanos = interval.nanoseconds as f64 * factor + days.fract() * NANOS_PER_DAY as f64;
        ((nanos / 1e3).round() as i128).checked_mul(1_000)?
    };
    let nanos = nanos.try_into().ok()?;
    let whole = |part: f64| i32::try_from(part as i64).ok().filter(|_| part.is_finite());
    let days = whole(days)?;
    Some(IntervalMonthDayNano::new(whole(months)?, days, nanos))
}
