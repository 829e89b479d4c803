//! A projected key that steps through dates or times.

use std::ops::RangeInclusive;

use chrono::{Months, NaiveDate, NaiveDateTime, TimeDelta, Utc};
use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::domain::{Choice, Properties};
use crate::time_pattern::{Library, TimePattern};

#[derive(Clone, Copy, Debug)]
enum Unit {
    Seconds(i64),
    Months(i64),
}

/// The finest first.
const UNITS: [(&str, Unit); 7] = [
    ("SECOND", Unit::Seconds(1)),
    ("MINUTE", Unit::Seconds(60)),
    ("HOUR", Unit::Seconds(3600)),
    ("DAY", Unit::Seconds(86_400)),
    ("WEEK", Unit::Seconds(7 * 86_400)),
    ("MONTH", Unit::Months(1)),
    ("YEAR", Unit::Months(12)),
];

impl Unit {
    fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_uppercase();
        let singular = name.strip_suffix('S').unwrap_or(&name);
        Some(UNITS.iter().find(|(known, _)| *known == singular)?.1)
    }

    /// The finest that shows in a pattern.
    fn of(pattern: &TimePattern) -> Option<Self> {
        let start = NaiveDateTime::from(NaiveDate::from_ymd_opt(2001, 1, 1)?);
        let shows = |unit: &Self| {
            unit.add(start, 1).and_then(|next| pattern.format(next)) != pattern.format(start)
        };
        UNITS.into_iter().map(|(_, unit)| unit).find(shows)
    }

    fn add(self, time: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
        match self {
            Self::Seconds(each) => {
                time.checked_add_signed(TimeDelta::try_seconds(count.checked_mul(each)?)?)
            }
            Self::Months(each) => {
                let months = Months::new(count.checked_mul(each)?.unsigned_abs().try_into().ok()?);
                if count < 0 {
                    return time.checked_sub_months(months);
                }
                time.checked_add_months(months)
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Dates {
    pattern: TimePattern,
    range: RangeInclusive<NaiveDateTime>,
    interval: u32,
    unit: Unit,
}

impl Dates {
    pub(super) fn of(properties: Properties<'_, '_>) -> Result<Self> {
        let format = properties.required("format", Some)?;
        let pattern = TimePattern::new(format, Library::JavaTime)?;
        let finest = Unit::of(&pattern).ok_or_else(|| {
            Error::unsupported(format!("the format {format:?} has a zone, or no time"))
        })?;
        let now = Utc::now().naive_utc();
        let end = |text: &str| match relative_to(now, text) {
            // Cut to what the format shows, so that the steps fall on the starts of partitions.
            Some(time) => Some(pattern.parse(&pattern.format(time)?)?.0),
            None => Some(pattern.parse(text)?.0),
        };
        Ok(Self {
            range: properties.range(end)?,
            interval: properties.interval()?,
            unit: (properties.optional("interval.unit", Unit::named)?).unwrap_or(finest),
            pattern,
        })
    }

    /// A key that is a date or a timestamp gets the time, and any other gets the text.
    pub(super) fn choices(&self, key_type: &DataType) -> impl Iterator<Item = Choice> {
        let is_temporal = key_type.is_temporal();
        let time = |step: i64| {
            let distance = step * i64::from(self.interval);
            let time = self.unit.add(*self.range.start(), distance)?;
            self.range.contains(&time).then_some(time)
        };
        (0..).map_while(time).filter_map(move |time| {
            let in_path = self.pattern.format(time)?;
            let value = if is_temporal {
                time.to_string()
            } else {
                in_path.clone()
            };
            Some(Choice { value, in_path })
        })
    }
}

/// `NOW`, or such as `NOW - 3 YEARS`.
fn relative_to(now: NaiveDateTime, text: &str) -> Option<NaiveDateTime> {
    let text = String::from_iter(text.split_whitespace()).to_uppercase();
    match text.strip_prefix("NOW")? {
        "" => Some(now),
        shift => {
            let (count, unit) = shift.split_at(shift.find(char::is_alphabetic)?);
            Unit::named(unit)?.add(now, count.parse().ok()?)
        }
    }
}
