//! Time zones and units of time. An instant is a count of microseconds since 1970.

use chrono::{
    DateTime, Datelike, Days, FixedOffset, Months, NaiveDate, NaiveDateTime, TimeDelta, Timelike,
};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use lakelet_core::operators::calendar::{self, date_time, nanos_of};

use super::parameters::timestamp;

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// Converts between instants and what a wall clock shows. With no zone, the two are the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock(calendar::Clock);

impl Clock {
    pub(crate) fn in_zone(zone: Option<&str>) -> Result<Self> {
        // UTC needs no look at a table of offsets.
        let data_type = timestamp(zone.filter(|zone| *zone != "UTC").map(Into::into));
        Ok(Self(calendar::Clock::of(&data_type)?))
    }

    /// The clock on which values of this type are read.
    pub(crate) fn of(data_type: &DataType) -> Result<Self> {
        Self::in_zone(zone_of(data_type))
    }

    /// In microseconds, if all such units are as long, and one starts with 1970.
    pub(super) fn fixed_length(self, unit: Unit) -> Option<i64> {
        match unit {
            _ if self.0.zone.is_some() => None,
            Unit::Micros(length) => Some(length),
            Unit::Days(1) => Some(DAY),
            _ => None,
        }
    }

    pub(crate) fn offset(self, instant: i64) -> Result<FixedOffset> {
        let seconds = (self.local(instant)? - plain_time(instant)?).num_seconds();
        FixedOffset::east_opt(seconds as i32).ok_or_else(out_of_range)
    }

    pub(crate) fn local(self, instant: i64) -> Result<NaiveDateTime> {
        if self.0.zone.is_none() {
            return plain_time(instant);
        }
        let local = self.0.local(self.0.nanos(instant));
        local.and_then(date_time).ok_or_else(out_of_range)
    }

    /// What the wall clock shows, as a timestamp with no zone.
    pub(super) fn local_micros(self, instant: i64) -> Result<i64> {
        Ok(self.local(instant)?.and_utc().timestamp_micros())
    }

    pub(crate) fn instant(self, local: NaiveDateTime) -> Result<i64> {
        if self.0.zone.is_none() {
            return Ok(local.and_utc().timestamp_micros());
        }
        let nanos = self.0.instant(nanos_of(local)).ok_or_else(out_of_range)?;
        self.0.ticks(nanos).ok_or_else(out_of_range)
    }

    /// Months and days go by the wall clock, and the rest by time that passes.
    pub(crate) fn shift(self, instant: i64, months: i64, days: i64, micros: i64) -> Result<i64> {
        let mut instant = instant;
        if (months, days) != (0, 0) {
            let local = add_months(self.local(instant)?, months);
            let local =
                local.and_then(|local| local.checked_add_signed(TimeDelta::try_days(days)?));
            instant = self.instant(local.ok_or_else(out_of_range)?)?;
        }
        in_range(instant.checked_add(micros))
    }

    pub(super) fn add(self, instant: i64, interval: IntervalMonthDayNano) -> Result<i64> {
        let micros = interval.nanoseconds / 1_000;
        self.shift(
            instant,
            interval.months.into(),
            interval.days.into(),
            micros,
        )
    }
}

pub(crate) fn zone_of(data_type: &DataType) -> Option<&str> {
    match data_type {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    }
}

pub(crate) fn plain_time(micros: i64) -> Result<NaiveDateTime> {
    let time = DateTime::from_timestamp_micros(micros).ok_or_else(out_of_range)?;
    Ok(time.naive_utc())
}

/// Fails for an instant that overflowed, or that the calendar does not reach.
pub(super) fn in_range(instant: Option<i64>) -> Result<i64> {
    let instant = instant.ok_or_else(out_of_range)?;
    plain_time(instant).map(|_| instant)
}

pub(super) fn midnight(days: i64) -> Result<NaiveDateTime> {
    plain_time(days.saturating_mul(DAY))
}

pub(super) fn days_of(time: NaiveDateTime) -> i32 {
    time.date().to_epoch_days()
}

pub(super) fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("overflow: a date is out of range")
}

/// A day that the new month lacks becomes its last.
pub(crate) fn add_months(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let length = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 {
        time.checked_sub_months(length)
    } else {
        time.checked_add_months(length)
    }
}

pub(crate) fn months_since_year_zero(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    /// The name is in lower case, and singular.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Days(7),
            "day" => Self::Days(1),
            "hour" => Self::Micros(3_600 * SECOND),
            "minute" => Self::Micros(60 * SECOND),
            "second" => Self::Micros(SECOND),
            "millisecond" => Self::Micros(1_000),
            "microsecond" => Self::Micros(1),
            _ => return None,
        })
    }

    /// The start of the unit that holds this time. A week starts on Monday.
    pub(crate) fn start(self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        match self {
            Self::Months(months) => {
                let month = time.month() - time.month0() % months as u32;
                Some(NaiveDate::from_ymd_opt(time.year(), month, 1)?.into())
            }
            Self::Days(days) => {
                let passed = u64::from(time.weekday().num_days_from_monday()) % days as u64;
                Some(time.date().checked_sub_days(Days::new(passed))?.into())
            }
            Self::Micros(length) => {
                let seconds = i64::from(time.num_seconds_from_midnight());
                let passed = (seconds * SECOND + i64::from(time.nanosecond() / 1_000)) % length;
                time.checked_sub_signed(TimeDelta::microseconds(passed))
            }
        }
    }
}
