//! The ways in which tables spell dates and timestamps.

use chrono::{DateTime, NaiveDateTime, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use lakelet_core::{Context, Result};

use super::settings::Settings;
use super::values;
use crate::time_pattern::{Library, TimePattern};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// By default, Hive's own spelling and no other.
#[derive(Clone, Debug, Default)]
pub(super) struct Times {
    /// Tried first, in order.
    pub(super) patterns: Vec<TimePattern>,
    /// Whether nothing is tried after them.
    pub(super) only_patterns: bool,
    /// What a bare number counts from 1970, if one is a time.
    pub(super) numbers: Option<Unit>,
    /// If set, a time may name its zone, is in this one otherwise, and is moved to UTC.
    pub(super) zone: Option<Tz>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Days,
    Seconds,
    Millis,
    /// Milliseconds if it is an integer of 13 characters or more.
    SecondsOrMillis,
}

impl Times {
    pub(super) fn counting(unit: Unit) -> Self {
        Self {
            numbers: Some(unit),
            ..Self::default()
        }
    }

    /// By a SerDe's `timestamp.formats`: patterns between commas, of which `millis` is special.
    pub(super) fn of_serde(settings: Settings<'_, '_>, library: Library) -> Result<Self> {
        Self::listed(settings, "timestamp.formats", library)
    }

    /// By another setting of that form.
    pub(super) fn listed(settings: Settings<'_, '_>, key: &str, library: Library) -> Result<Self> {
        let formats = (settings.get(key).unwrap_or_default()).replace("\\,", "\0");
        let mut times = Self::default();
        for format in formats.split(',').filter(|format| !format.is_empty()) {
            let format = format.trim().replace('\0', ",");
            if format.eq_ignore_ascii_case("millis") {
                times.numbers = Some(Unit::Millis);
            } else {
                times.patterns.push(pattern(key, &format, library)?);
            }
        }
        Ok(times)
    }

    /// By a Spark option such as `dateFormat`.
    pub(super) fn of_spark(options: Settings<'_, '_>, key: &str) -> Result<Self> {
        let format = options.get(key);
        let pattern = format.map(|format| pattern(key, format, Library::JavaTime));
        Ok(Self {
            only_patterns: pattern.is_some(),
            patterns: Vec::from_iter(pattern.transpose()?),
            zone: options.parsed("timeZone", |zone| zone_named(zone.as_bytes()))?,
            ..Self::default()
        })
    }

    /// Lets a time name its zone, with UTC as the default.
    pub(super) fn with_zones(mut self) -> Self {
        self.zone = self.zone.or_else(|| zone_named(b"Z"));
        self
    }

    /// Days since 1970.
    #[inline]
    pub(super) fn date(&self, text: &[u8]) -> Option<i32> {
        if !self.patterns.is_empty() {
            return Some(values::days_since_1970(self.by_pattern(text)?.0.date()));
        }
        values::date(text).or_else(|| Some(self.by_number(text)?.div_euclid(MICROS_PER_DAY) as i32))
    }

    /// Microseconds since 1970.
    pub(super) fn timestamp(&self, text: &[u8]) -> Option<i64> {
        let (time, zone) = match self.by_pattern(text) {
            Some((time, Some(offset))) => (time.checked_sub_signed(offset)?, None),
            Some((time, None)) => (time, self.zone),
            None if self.only_patterns => return self.by_number(text),
            None => match values::date_time(text) {
                Some((time, [])) => (time, self.zone),
                Some((time, zone)) => (time, Some(self.zone.and_then(|_| zone_named(zone))?)),
                None => return self.by_number(text),
            },
        };
        let in_utc = zone.map_or(Some(time), |zone| to_utc(time, zone))?;
        Some(in_utc.and_utc().timestamp_micros())
    }

    fn by_pattern(&self, text: &[u8]) -> Option<(NaiveDateTime, Option<TimeDelta>)> {
        (self.patterns.iter()).find_map(|pattern| pattern.parse(str::from_utf8(text).ok()?))
    }

    fn by_number(&self, text: &[u8]) -> Option<i64> {
        let whole = || values::integer::<i64>(text);
        let micros = match self.numbers? {
            Unit::Days => whole()?.checked_mul(MICROS_PER_DAY)?,
            Unit::Seconds => whole()?.checked_mul(1_000_000)?,
            Unit::SecondsOrMillis if text.len() < 13 || text.contains(&b'.') => {
                i64::try_from(values::decimal(text, 28, 9)? / 1_000_000 * 1000).ok()?
            }
            Unit::Millis | Unit::SecondsOrMillis => whole()?.checked_mul(1000)?,
        };
        // One past the last year of the calendar could not be shown.
        DateTime::from_timestamp_micros(micros).map(|_| micros)
    }
}

fn pattern(key: &str, format: &str, library: Library) -> Result<TimePattern> {
    TimePattern::new(format, library).context(|| format!("cannot use its {key}"))
}

pub(super) fn zone_named(name: &[u8]) -> Option<Tz> {
    match name.trim_ascii() {
        b"Z" | b"z" => "+00".parse().ok(),
        name => str::from_utf8(name).ok()?.parse().ok(),
    }
}

/// As in Java, a time that the clocks skipped or repeated takes the offset from before the change.
pub(super) fn to_utc(time: NaiveDateTime, zone: Tz) -> Option<NaiveDateTime> {
    let exactly = |time| Some(zone.from_local_datetime(&time).earliest()?.naive_utc());
    let day = TimeDelta::days(1);
    exactly(time).or_else(|| exactly(time.checked_sub_signed(day)?)?.checked_add_signed(day))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn timestamps_round_trip(micros in -62_135_596_800_000_000..253_402_300_800_000_000i64) {
            let text = DateTime::from_timestamp_micros(micros).unwrap().naive_utc().to_string();
            let times = Times::default();
            let zoned = format!("{text} +01:00");
            prop_assert_eq!(times.timestamp(text.as_bytes()), Some(micros));
            prop_assert_eq!(times.date(text.as_bytes()).map(i64::from), Some(micros.div_euclid(MICROS_PER_DAY)));
            prop_assert_eq!(times.timestamp(zoned.as_bytes()), None);
            prop_assert_eq!(times.with_zones().timestamp(zoned.as_bytes()), Some(micros - 3_600_000_000));
        }
    }
}
