//! The calendar in which a writer counted the days before 1582-10-15.

use chrono::{Datelike, NaiveDate};

use crate::{Error, Result};

/// 1582-10-15, in days since 1970. From then on the calendars agree.
pub(in crate::scan) const FIRST_GREGORIAN_DAY: i64 = -141_427;
pub(in crate::scan) const SECONDS_IN_DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::scan) enum Calendar {
    /// The calendar of SQL and Arrow.
    #[default]
    Gregorian,
    /// That of `java.util.Date`.
    Julian,
    /// The writer had versions of each kind.
    Unknown,
}

impl Calendar {
    /// The day that has, in the Gregorian calendar, the date that a stored day has in this one.
    pub(in crate::scan) fn restore_day(self, day: i64) -> Result<i64> {
        match self {
            _ if day >= FIRST_GREGORIAN_DAY => Ok(day),
            Self::Gregorian => Ok(day),
            Self::Julian => {
                let (year, month, day) = julian_date(day);
                let date = (year.try_into().ok())
                    .and_then(|year| NaiveDate::from_ymd_opt(year, month, day));
                let Some(date) = date else {
return Err(Error::unsupported(format!(
                        "it holds {year:04}-{month:02}-{day:02} of the Julian calendar, \
                         a date that SQL's calendar lacks"
)));
};
Ok(date.to_epoch_days().into())
            }
            Self::Unknown => Err(Error::unsupported(
                "it holds a date before 1582-10-15, and its writer did not record whether that is \
                 in the Julian or the Gregorian calendar",
            )
            .with_help("read it with the engine that wrote it, and store it in a Parquet table with Spark 3 or later")),
        }
    }

    /// The reverse of [`Self::restore_day`].
    pub(super) fn store_day(self, day: i64) -> Result<i64> {
        if self == Self::Gregorian || day >= FIRST_GREGORIAN_DAY {
            return Ok(day);
        }
        let date = day.try_into().ok().and_then(NaiveDate::from_epoch_days);
        let date = date.ok_or_else(super::out_of_range)?;
        let stored = julian_day(date);
        if stored >= FIRST_GREGORIAN_DAY {
            return Err(Error::invalid(format!(
                "Hive's calendar has no {date}, since it goes from 1582-10-04 to 1582-10-15"
            )));
        }
        Ok(stored)
    }

    pub(super) fn restore_second(self, second: i64) -> Result<i64> {
        let day = second.div_euclid(SECONDS_IN_DAY);
        Ok(second + (self.restore_day(day)? - day) * SECONDS_IN_DAY)
    }
}

// Years that start in March end with their leap day, and any five months have 153 days.
const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_470;

/// The day that has this year, month and day in the Julian calendar.
fn julian_day(date: NaiveDate) -> i64 {
    let months = i64::from(date.year()) * 12 + i64::from(date.month()) - 3;
    let day_of_year = (153 * months.rem_euclid(12) + 2) / 5 + i64::from(date.day0());
    (months.div_euclid(12) * 1461).div_euclid(4) + day_of_year - DAYS_FROM_MARCH_OF_YEAR_0
}

fn julian_date(day: i64) -> (i64, u32, u32) {
    let quarter_days = 4 * (day + DAYS_FROM_MARCH_OF_YEAR_0) + 3;
    let year = quarter_days.div_euclid(1461);
    let day_of_year = (quarter_days.rem_euclid(1461) / 4) as u32;
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 {
        (year, month + 3, day)
    } else {
        (year + 1, month - 9, day)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_dates_count_back_from_the_reform() {
        let mut day = FIRST_GREGORIAN_DAY;
        for year in (-5..=1582).rev() {
            let february = if year % 4 == 0 { 29 } else { 28 };
            let lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
            let dates = (1..=12u32).flat_map(|month| {
                (1..=lengths[month as usize - 1]).map(move |day| (year, month, day))
            });
            for date in dates.rev().filter(|date| *date <= (1582, 10, 4)) {
                day -= 1;
                assert_eq!(julian_date(day), date);
            }
        }
    }

    #[test]
    fn a_stored_day_is_restored() {
        let last_julian_day = FIRST_GREGORIAN_DAY - 11;
        for day in (-800_000..=last_julian_day).rev().step_by(7) {
            let stored = Calendar::Julian.store_day(day).unwrap();
            assert_eq!(Calendar::Julian.restore_day(stored).unwrap(), day);
        }
        assert!(Calendar::Julian.store_day(last_julian_day + 1).is_err());
    }

    #[test]
    fn a_leap_day_that_only_the_julian_calendar_has_is_refused() {
        let day = (-400_000..0).find(|day| julian_date(*day) == (1000, 2, 29));
        let error = Calendar::Julian.restore_day(day.unwrap()).unwrap_err();
        assert!(error.to_string().contains("1000-02-29"), "{error}");
    }
}
