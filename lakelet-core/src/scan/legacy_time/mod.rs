//! Gives back the dates and timestamps that were written, where Hive or Spark stored them in the
//! Julian calendar or moved them by its time zone.

mod calendar;
mod hive_time;
mod marks;
mod parquet;
mod zone;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};

pub(super) use self::calendar::{Calendar, FIRST_GREGORIAN_DAY, SECONDS_IN_DAY};
pub(crate) use self::hive_time::HiveTime;
pub(super) use self::marks::WriterMarks;
pub(super) use self::parquet::RebasedColumns;
use self::zone::START_OF_1900;
pub(super) use self::zone::Zone;
use super::conversion::checked_cast;
use crate::arrays::retyped;
use crate::{Error, Result};

/// How the values of one date or timestamp field were stored.
#[derive(Clone, Debug)]
pub(super) enum Stored {
    AsWritten,
    Days(Calendar),
    /// A reading of a clock, stored as the instant at which the writer's zone showed it.
    WallClock(Calendar, Zone),
    /// An instant, stored as the one that has the same date and time in `java.util.Calendar`.
    JavaInstant(Zone),
    /// It cannot be told, for this reason.
    Unreadable(Error),
}

impl Stored {
    /// Whether every value from this second on is stored as it was written.
    pub(super) fn is_exact_from(&self, second: Option<i64>) -> bool {
        let from = |first: i64| second.is_some_and(|second| second >= first);
        match self {
            Self::AsWritten
            | Self::Days(Calendar::Gregorian)
            | Self::WallClock(Calendar::Gregorian, Zone::UTC) => true,
            Self::Days(_) | Self::WallClock(_, Zone::UTC) | Self::JavaInstant(Zone::UTC) => {
                from(FIRST_GREGORIAN_DAY * SECONDS_IN_DAY)
            }
            Self::JavaInstant(_) => from(START_OF_1900),
            Self::WallClock(..) | Self::Unreadable(_) => false,
        }
    }

    /// The second that was written, given the one that is stored.
    pub(super) fn restore_second(&self, second: i64) -> Result<i64> {
        let wall_clock = |zone: Zone| zone.wall_clock(second).ok_or_else(out_of_range);
        match self {
            Self::AsWritten => Ok(second),
            Self::Days(calendar) => calendar.restore_second(second),
            Self::WallClock(calendar, zone) => calendar.restore_second(wall_clock(*zone)?),
            Self::JavaInstant(_) if second >= START_OF_1900 => Ok(second),
            Self::JavaInstant(zone) => {
                let shown = Calendar::Julian.restore_second(wall_clock(zone.of_old_java())?)?;
                zone.instant(shown).ok_or_else(out_of_range)
            }
            Self::Unreadable(reason) => Err(reason.clone()),
        }
    }

    /// Restores an array of dates or timestamps.
    pub(super) fn restore(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match array.data_type() {
            _ if self.is_exact_from(None) => Ok(Arc::clone(array)),
            DataType::Date32 => {
                let days = array.as_primitive::<Date32Type>();
                Ok(Arc::new(days.try_unary::<_, Date32Type, Error>(|day| {
                    let second = self.restore_second(i64::from(day) * SECONDS_IN_DAY)?;
                    i32::try_from(second / SECONDS_IN_DAY).map_err(|_| out_of_range())
                })?))
            }
            DataType::Timestamp(unit, _) => {
                let in_second = units_in_second(*unit);
                let values = checked_cast(array, &DataType::Int64)?;
                let values = values.as_primitive::<Int64Type>();
                let values = values.try_unary::<_, Int64Type, Error>(|value| {
                    let second = value.div_euclid(in_second);
                    (self.restore_second(second)? - second)
                        .checked_mul(in_second)
                        .and_then(|shift| value.checked_add(shift))
                        .ok_or_else(out_of_range)
                })?;
                retyped(&values, array.data_type())
            }
            other => Err(Error::unsupported(format!(
                "its dates need converting, which {other} does not allow"
            ))),
        }
    }
}

pub(super) fn units_in_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

pub(super) fn out_of_range() -> Error {
    Error::corrupt("a date or timestamp is out of range")
}
