//! A writer's time zone, with the offsets that the writer believed in.

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::Tz;

use super::SECONDS_IN_DAY;
use crate::{Error, Result};

/// 1900-01-01, in seconds. `java.util.TimeZone` knows no history before it.
pub(super) const START_OF_1900: i64 = -2_208_988_800;
/// The zone database spells daylight saving out up to this year.
const LAST_LISTED_YEAR: i32 = 2099;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::scan) enum Zone {
    /// Seconds east of UTC.
    Fixed(i64),
    Named {
        rules: Tz,
        /// The offset that stands in for all history before 1900, if one does.
        before_1900: Option<i64>,
    },
}

impl Zone {
    pub(in crate::scan) const UTC: Self = Self::Fixed(0);

    /// A name from the zone database, or an offset such as `GMT+08:00`.
    pub(in crate::scan) fn parse(name: &str) -> Result<Self> {
        let short = name.strip_prefix("Etc/").filter(|rest| rest.len() == 3);
        if let Some(offset) = parse_offset(short.unwrap_or(name)) {
            return Ok(Self::Fixed(offset));
        }
        let unknown =
            |_| Error::unsupported(format!("it was written in the unknown time zone `{name}`"));
        Ok(Self::Named {
            rules: name.parse().map_err(unknown)?,
            before_1900: None,
        })
    }

    /// As `java.util.TimeZone` has it: with today's standard offset before 1900.
    pub(in crate::scan) fn of_old_java(self) -> Self {
        const JANUARY_2037: i64 = 2_114_380_800;
        const JULY_2037: i64 = 2_130_019_200;
        match self {
            Self::Fixed(_) => self,
            Self::Named { rules, .. } => Self::Named {
                rules,
                before_1900: self.offset(JANUARY_2037).min(self.offset(JULY_2037)),
            },
        }
    }

    /// What the zone's clocks showed at an instant. Both are in seconds since 1970.
    pub(super) fn wall_clock(self, instant: i64) -> Option<i64> {
        instant.checked_add(self.offset(instant)?)
    }

    /// The instant at which the zone's clocks really showed this; the later one, if there are two.
    pub(in crate::scan) fn instant(self, wall_clock: i64) -> Option<i64> {
        match self {
            Self::Fixed(offset) => wall_clock.checked_sub(offset),
            Self::Named { rules, .. } => {
                let shown = DateTime::from_timestamp(wall_clock, 0)?.naive_utc();
                Some(rules.from_local_datetime(&shown).latest()?.timestamp())
            }
        }
    }

    /// An instant for which [`Self::wall_clock`] gives this, unless the clocks skipped it.
    pub(super) fn instant_showing(self, wall_clock: i64) -> Option<i64> {
        let by_offset_near = |shift: i64| {
            let instant = wall_clock.checked_sub(self.offset(wall_clock.checked_add(shift)?)?)?;
            (self.wall_clock(instant)? == wall_clock).then_some(instant)
        };
        by_offset_near(-SECONDS_IN_DAY).or_else(|| by_offset_near(SECONDS_IN_DAY))
    }

    fn offset(self, instant: i64) -> Option<i64> {
        match self {
            Self::Fixed(offset) => Some(offset),
            Self::Named {
                before_1900: Some(offset),
                ..
            } if instant < START_OF_1900 => Some(offset),
            Self::Named { rules, .. } => {
                let time = DateTime::from_timestamp(instant, 0)?.naive_utc();
                let listed = listed_day_like(time.date())?.and_time(time.time());
                let offset = rules.offset_from_utc_datetime(&listed);
                Some(offset.fix().local_minus_utc().into())
            }
        }
    }
}

/// The day itself, or past the listed years one that daylight saving treats alike.
fn listed_day_like(day: NaiveDate) -> Option<NaiveDate> {
    if day.year() <= LAST_LISTED_YEAR {
        return Some(day);
    }
    (LAST_LISTED_YEAR - 28..=LAST_LISTED_YEAR)
        .filter_map(|year| day.with_year(year))
        .rfind(|other| other.weekday() == day.weekday())
}

fn parse_offset(name: &str) -> Option<i64> {
    let prefixes = ["GMT", "UTC", "Z"];
    let bare = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    let (sign, digits) = match bare {
        Some("") => return Some(0),
        _ => bare.unwrap_or(name).split_at_checked(1)?,
    };
    let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
    let number = |digits: &str| digits.parse::<u8>().ok().map(i64::from);
    let seconds = number(hours)? * 3600 + number(minutes)? * 60;
    match sign {
        "+" => Some(seconds),
        "-" => Some(-seconds),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours_east(zone: Zone, time: &str) -> f64 {
        let instant = DateTime::parse_from_rfc3339(time).unwrap().timestamp();
        zone.offset(instant).unwrap() as f64 / 3600.0
    }

    #[test]
    fn offsets_and_names_parse() {
        for (name, hours) in [
            ("Z", 0.0),
            ("Etc/UTC", 0.0),
            ("GMT+05:30", 5.5),
            ("-08:00", -8.0),
            ("Etc/GMT+8", -8.0),
            ("US/Pacific", -7.0),
        ] {
            let zone = Zone::parse(name).unwrap();
            assert_eq!(hours_east(zone, "2020-07-01T00:00:00Z"), hours, "{name}");
        }
        assert!(Zone::parse("Mars/Olympus").is_err());
        assert!(Zone::parse("").is_err());
    }

    #[test]
    fn daylight_saving_goes_on_for_ever() {
        let zone = Zone::parse("America/Los_Angeles").unwrap();
        assert_eq!(hours_east(zone, "9999-07-01T00:00:00Z"), -7.0);
        assert_eq!(hours_east(zone, "9999-12-31T00:00:00Z"), -8.0);
        assert_eq!(hours_east(zone, "2400-02-29T00:00:00Z"), -8.0);
    }

    #[test]
    fn old_java_knows_no_local_mean_time() {
        let zone = Zone::parse("America/Los_Angeles").unwrap();
        assert_ne!(hours_east(zone, "1850-07-01T00:00:00Z"), -8.0);
        assert_eq!(hours_east(zone.of_old_java(), "1850-07-01T00:00:00Z"), -8.0);
    }
}
