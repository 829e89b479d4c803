//! Stores dates and timestamps as Hive does, so that Hive and Spark read back what was written.

use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};

use super::marks::HIVE_ZONE;
use super::{Calendar, SECONDS_IN_DAY, Zone, out_of_range};
use crate::arrays::map_children;
use crate::{Context, Error, Result};

const MICROS_IN_SECOND: i64 = 1_000_000;

/// A timestamp is stored as the instant at which a zone showed it, and the file names that zone.
#[derive(Clone, Debug)]
pub(crate) struct HiveTime {
    calendar: Calendar,
    zone: Zone,
    zone_name: Arc<str>,
}

impl HiveTime {
    pub(crate) fn gregorian(zone: &str) -> Result<Self> {
        Ok(Self {
            calendar: Calendar::Gregorian,
            zone: Zone::parse(zone)?,
            zone_name: zone.into(),
        })
    }

    /// For AvroSerDe, which before Hive 3 knows no other calendar. Spark still has that one.
    #[cfg(feature = "avro")]
    pub(crate) fn julian(zone: &str) -> Result<Self> {
        Ok(Self {
            calendar: Calendar::Julian,
            ..Self::gregorian(zone)?
        })
    }

    /// The key and the value that name the zone in a file's metadata.
    pub(crate) fn zone_mark(&self) -> (&'static str, &str) {
        (HIVE_ZONE, &self.zone_name)
    }

    /// The same for the calendar.
    #[cfg(feature = "avro")]
    pub(crate) fn calendar_mark(&self) -> (&'static str, &str) {
        let is_gregorian = self.calendar == Calendar::Gregorian;
        let flag = if is_gregorian { "true" } else { "false" };
        ("writer.proleptic", flag)
    }

    pub(crate) fn store(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if self.calendar == Calendar::Gregorian && self.zone == Zone::UTC {
            return Ok(rows.clone());
        }
        let mut columns = Vec::new();
        for (values, field) in rows.columns().iter().zip(rows.schema_ref().fields()) {
            let misfit = || format!("a value does not fit column `{}`", field.name());
            columns.push(self.store_values(values).context(misfit)?);
        }
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }

    fn store_values(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match values.data_type() {
            DataType::Date32 => {
                let days = values.as_primitive::<Date32Type>();
                Arc::new(days.try_unary::<_, Date32Type, Error>(|day| {
                    let stored = self.calendar.store_day(day.into())?;
                    stored.try_into().map_err(|_| out_of_range())
                })?)
            }
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                let times = values.as_primitive::<TimestampMicrosecondType>();
                let stored = times.try_unary::<_, TimestampMicrosecondType, _>(|micros| {
                    self.store_time(micros)
                })?;
                Arc::new(stored.with_timezone_opt(zone.clone()))
            }
            nested if nested.is_nested() => {
                map_children(values, nested, |child, _| self.store_values(child))?
            }
            _ => Arc::clone(values),
        })
    }

    fn store_time(&self, micros: i64) -> Result<i64> {
        let second = micros.div_euclid(MICROS_IN_SECOND);
        let day = second.div_euclid(SECONDS_IN_DAY);
        let shown = second + (self.calendar.store_day(day)? - day) * SECONDS_IN_DAY;
        let Some(instant) = self.zone.instant_showing(shown) else {
            let time = DateTime::from_timestamp(second, 0).ok_or_else(out_of_range)?;
            let time = time.naive_utc();
            let problem = format!("the clocks of {} skipped {time}", self.zone_name);
            return Err(Error::invalid(problem).with_help(
                "a Hive table stores a time by the session's zone; SET TIME ZONE 'UTC'",
            ));
        };
        let shift = (instant - second) * MICROS_IN_SECOND;
        micros.checked_add(shift).ok_or_else(out_of_range)
    }
}
