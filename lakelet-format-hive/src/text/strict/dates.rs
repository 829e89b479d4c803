//! Dates and times as people write them: `31/01/2026`, `31.1.2026 9:30` or `Jan 31, 2026 9:30 PM`.

use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveDateTime, Timelike};
use lakelet_core::{Error, Result};

use crate::text::times::{Times, to_utc, zone_named};
use crate::text::values;

/// The way that one column of one file writes dates.
pub(super) struct Calendar {
    /// The table's patterns.
    declared: Times,
    /// Whether the day stands before the month, once a value has shown it.
    pub(super) is_day_first: Option<bool>,
}

impl Calendar {
    pub(super) fn new(declared: &Times) -> Self {
        Self {
            declared: declared.clone(),
            is_day_first: None,
        }
    }

    /// The time on the wall clock and the name of any zone, or `None` if it is no date.
    pub(super) fn moment<'a>(&mut self, text: &'a str) -> Result<Option<(NaiveDateTime, &'a str)>> {
        if let Some(time) = self.as_declared(text) {
            return Ok(Some((time, "")));
        }
        if let Some((time, rest)) = values::date_time(text.as_bytes())
            && (rest.is_empty() || text.contains(':'))
            && !rest.starts_with(b",")
        {
            return Ok(with_half_of_day(time, &text[text.len() - rest.len()..]));
        }
        let before_minutes = text.split_once(':').map(|(before, _)| before);
        let date = before_minutes.map_or(text, |before| {
            before.trim_end_matches(|digit: char| digit.is_ascii_digit())
        });
        let clock = &text[date.len()..];
        let Some(day) = self.day(date.trim_end_matches([' ', ',', 'T']))? else {
            return Ok(None);
        };
        let usual = format!("{day} {clock}");
        let parsed = values::date_time(usual.as_bytes());
        Ok(parsed.and_then(|(time, rest)| {
            with_half_of_day(time, clock.get(clock.len().checked_sub(rest.len())?..)?)
        }))
    }

    fn as_declared(&self, text: &str) -> Option<NaiveDateTime> {
        let time = DateTime::from_timestamp_micros(self.declared.timestamp(text.as_bytes())?)?;
        // A pattern's `yyyy` also takes two digits, for a year of the first century.
        Some(time.naive_utc()).filter(|time| time.year() >= 100)
    }

    fn day(&mut self, text: &str) -> Result<Option<NaiveDate>> {
        let parts = text.split(['-', '/', '.', ' ', ',']);
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        Ok(match parts[..] {
            [digits] if is_compact_date(digits) => date(&digits[..4], &digits[4..6], &digits[6..]),
            [year, month, day] if is_year(year) => date(year, month, day),
            [day, month, year] if month.parse::<Month>().is_ok() => date(year, month, day),
            [month, day, year] if month.parse::<Month>().is_ok() => date(year, month, day),
            // The table has said which comes first.
            _ if !self.declared.patterns.is_empty() => None,
            [first, second, year] => {
                self.either(text, date(year, second, first), date(year, first, second))?
            }
            _ => None,
        })
    }

    fn either(
        &mut self,
        text: &str,
        day_first: Option<NaiveDate>,
        month_first: Option<NaiveDate>,
    ) -> Result<Option<NaiveDate>> {
        let help = "create the table with 'date.formats' = 'dd/MM/yyyy' or 'MM/dd/yyyy', or give read_csv such a dateformat";
        let is_day_first = match (day_first, month_first) {
            _ if day_first == month_first => return Ok(day_first),
            (Some(_), None) => true,
            (None, _) => false,
            _ if let Some(known) = self.is_day_first => known,
            // Those who write dates with points put the day first.
            _ if text.contains('.') => true,
            _ => {
                let cause = format!("`{text}` may have the day first, or the month");
                return Err(Error::invalid(cause).with_help(help));
            }
        };
        if *self.is_day_first.get_or_insert(is_day_first) != is_day_first {
            let cause = format!(
                "`{text}` has the day and the month in another order than the dates above it"
            );
            return Err(Error::invalid(cause).with_help("write all of them one way"));
        }
        Ok(if is_day_first { day_first } else { month_first })
    }
}

/// Microseconds since 1970. A time that names its zone is moved to UTC.
pub(super) fn micros(time: NaiveDateTime, zone: &str) -> Option<i64> {
    let in_utc = match zone {
        "" => time,
        _ => to_utc(time, zone_named(zone.as_bytes())?)?,
    };
    Some(in_utc.and_utc().timestamp_micros())
}

/// As `20260131` is.
fn is_compact_date(text: &str) -> bool {
    text.len() == 8 && text.is_ascii() && matches!(&text[..2], "19" | "20")
}

fn is_year(text: &str) -> bool {
    text.len() == 4 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn date(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let named = |name: &str| Some(name.parse::<Month>().ok()?.number_from_month());
    let month = month.parse().ok().or_else(|| named(month))?;
    let year = year.parse().ok().filter(|_| is_year(year))?;
    NaiveDate::from_ymd_opt(year, month, day.parse().ok()?)
}

/// Applies the AM or PM that `rest` may start with, and gives what is left.
fn with_half_of_day(time: NaiveDateTime, rest: &str) -> Option<(NaiveDateTime, &str)> {
    let rest = rest.trim_start();
    let (word, zone) = rest.split_once(' ').unwrap_or((rest, ""));
    let is_pm = word.eq_ignore_ascii_case("pm");
    if !is_pm && !word.eq_ignore_ascii_case("am") {
        return Some((time, rest));
    }
    let hour = Some(time.hour()).filter(|hour| (1..=12).contains(hour))?;
    let hour = hour % 12 + if is_pm { 12 } else { 0 };
    Some((time.with_hour(hour)?, zone))
}
