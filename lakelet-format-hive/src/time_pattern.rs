//! Java's patterns for dates and times, such as `yyyy/MM/dd HH:mm`, translated into chrono's.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDateTime, TimeDelta, Utc};
use lakelet_core::date_pattern::{Token, tokens};
use lakelet_core::{Error, Result};

/// Each optional section doubles the forms to try.
const MAX_FORMS: usize = 64;

/// Whose pattern it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    /// Hive's.
    Joda,
    /// That of Spark, Athena and the OpenX SerDe.
    JavaTime,
}

#[derive(Clone, Debug)]
pub(crate) struct TimePattern {
    /// With and without each `[optional]` section, the fullest first.
    forms: Vec<Vec<Item<'static>>>,
    /// The first of the hundred years that two digits can mean.
    first_short_year: i32,
}

impl TimePattern {
    pub(crate) fn new(pattern: &str, library: Library) -> Result<Self> {
        let refusal = |what: &str| {
            Error::unsupported(format!(
                "{what} in the pattern {pattern:?} is not supported"
            ))
        };
        let mut forms = vec![String::new()];
        // For each open section, the forms that leave it out.
        let mut sections = Vec::new();
        let tokens = tokens(pattern).ok_or_else(|| refusal("an open quote"))?;
        let mut tokens = tokens.into_iter().peekable();
        let is_fraction = |token: &Token| matches!(token, Token::Field('S', _));
        while let Some(token) = tokens.next() {
            let translated = match token {
                Token::Quoted(text) => text.replace('%', "%%"),
                Token::Sign('[') if library == Library::JavaTime => {
                    sections.push(forms.clone());
                    String::new()
                }
                Token::Sign(']') if library == Library::JavaTime => {
                    forms.extend(sections.pop().ok_or_else(|| refusal("a stray `]`"))?);
                    String::new()
                }
                Token::Sign('.') if tokens.next_if(is_fraction).is_some() => "%.f".into(),
                Token::Field(letter, count) => {
                    let unknown = || refusal(&format!("`{}`", letter.to_string().repeat(count)));
                    let known = specifier(letter, count, library);
                    known.ok_or_else(unknown)?.into()
                }
                Token::Sign('%') => "%%".into(),
                Token::Sign(other) => other.to_string(),
            };
            if forms.len().max(sections.len()) > MAX_FORMS {
                return Err(refusal("that number of optional sections"));
            }
            forms.iter_mut().for_each(|form| form.push_str(&translated));
        }
        forms.extend(sections.into_iter().rev().flatten());
        let items = |form: &String| StrftimeItems::new(form).parse_to_owned();
        Ok(Self {
            forms: (forms.iter().map(items).collect::<Result<_, _>>()).map_err(Error::internal)?,
            first_short_year: match library {
                Library::Joda => Utc::now().year() - 80,
                Library::JavaTime => 2000,
            },
        })
    }

    /// The time on the wall clock, and its offset from UTC if the text gives one.
    pub(crate) fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<TimeDelta>)> {
        self.forms.iter().find_map(|form| {
            let mut parts = Parsed::new();
            chrono::format::parse(&mut parts, text, form.iter()).ok()?;
            let offset = (parts.offset()).map(|seconds| TimeDelta::seconds(seconds.into()));
            Some((self.completed(parts)?, offset))
        })
    }

    /// `None` if the pattern has a zone.
    pub(crate) fn format(&self, time: NaiveDateTime) -> Option<String> {
        let mut text = String::new();
        let formatted = time.format_with_items(self.forms.first()?.iter());
        write!(text, "{formatted}").ok()?;
        Some(text)
    }

    /// What the text leaves out is as at the start of 1970. A setter keeps a part that is already set.
    fn completed(&self, mut parts: Parsed) -> Option<NaiveDateTime> {
        let first = self.first_short_year;
        let year =
            (parts.year_mod_100()).map_or(1970, |short| first + (short - first).rem_euclid(100));
        let _ = parts.set_year(year.into());
        if parts.ordinal().is_none() {
            let _ = (parts.set_month(1), parts.set_day(1));
        }
        let _ = parts.set_ampm(false);
        let _ = parts.set_hour12(12);
        let _ = parts.set_minute(0);
        let _ = parts.set_second(0);
        let is_leap_second = parts.second() == Some(60);
        (parts.to_naive_datetime_with_offset(0).ok()).filter(|_| !is_leap_second)
    }
}

/// chrono's spelling of a letter that is repeated so often.
fn specifier(letter: char, count: usize, library: Library) -> Option<&'static str> {
    Some(match (letter, count) {
        // To java.time, `Y` is the year of the week.
        ('Y', _) if library == Library::JavaTime => return None,
        ('y' | 'Y' | 'u', 2) => "%y",
        ('y' | 'Y' | 'u', _) => "%Y",
        ('M', 1) => "%-m",
        ('M', 2) => "%m",
        ('M', 3) => "%b",
        ('M', 4) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 1) => "%-j",
        ('D', 3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('a', 1 | 2) => "%p",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('Z', 1 | 2) => "%#z",
        ('X' | 'x' | 'Z', 1..=3) if library == Library::JavaTime => "%#z",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn patterns_read_as_in_java() {
        for (pattern, text, expected) in [
            ("yyyyMMdd", "20240229", Some("2024-02-29 00:00:00")),
            ("yyyyMMdd", "20230229", None),
            (
                "M/d/yy h:mm a",
                "2/9/24 12:05 AM",
                Some("2024-02-09 00:05:00"),
            ),
            (
                "dd-MMM-yyyy hh a",
                "09-Feb-2024 01 PM",
                Some("2024-02-09 13:00:00"),
            ),
            ("yyyy-DDD", "2024-060", Some("2024-02-29 00:00:00")),
            (
                "yyyy-MM'T'HH[:mm[:ss,SSS]]",
                "2024-02T01:02",
                Some("2024-02-01 01:02:00"),
            ),
            (
                "HH:mm:ss.SSSSSS",
                "01:02:03.45",
                Some("1970-01-01 01:02:03.450"),
            ),
            ("HH:mm:ss", "23:59:60", None),
            ("yyyy'%d'", "2024%d", Some("2024-01-01 00:00:00")),
        ] {
            let time = TimePattern::new(pattern, Library::JavaTime)
                .unwrap()
                .parse(text);
            let time = time.map(|(time, _)| time.to_string());
            assert_eq!(time.as_deref(), expected, "{pattern}");
        }
    }

    proptest! {
        #[test]
        fn any_pattern_is_refused_or_usable(pattern in "[yMdHSXQ.'%é\\[\\]]{0,12}", text in "[0-9+Z.é]{0,12}") {
            match TimePattern::new(&pattern, Library::JavaTime) {
                Ok(parsed) => {
                    parsed.parse(&text);
                    prop_assert!(parsed.format(NaiveDateTime::default()).is_some() || pattern.contains('X'));
                }
                Err(error) => prop_assert!(error.summary().ends_with("is not supported")),
            }
        }
    }
}
