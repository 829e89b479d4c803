//! The narrowest type that loses nothing of the values seen so far.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use lakelet_core::{Context, Error, Result};

use crate::text::json::parser::{Kind, Value};
use crate::text::strict::dates::{self, Calendar};
use crate::text::strict::numbers::{Notation, Point};
use crate::text::strict::scalars::{DAY_FIRST, DECIMAL_SEPARATOR, Spelling, is_null};
use crate::text::times::Times;

const MOST_COLUMNS: usize = 10_000;
/// Below that, a value of JSON stays text.
const MOST_LEVELS: usize = 30;
const MOST_DECIMAL_DIGITS: usize = 38;

#[derive(Clone, Debug, Default)]
pub(in crate::text::strict) enum Seen {
    #[default]
    Nothing,
    Flag,
    Number(Digits),
    Time(Moments),
    Text,
    List(Box<Seen>),
    Object(Members),
    /// Values that have two readings.
    Doubt(Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::text::strict) struct Digits {
    whole: usize,
    places: usize,
    is_fraction: bool,
    has_exponent: bool,
    exceeds_bigint: bool,
    exceeds_double: bool,
    separator: Option<char>,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::text::strict) struct Moments {
    has_clock: bool,
    has_zone: bool,
    is_day_first: Option<bool>,
}

/// Whether a text is a value of another type than text, or NULL.
pub(in crate::text::strict) fn is_typed(text: &str) -> bool {
    let text = text.trim();
    let is_number = || {
        !matches!(
            Notation { separator: None }.plain(text, Point::Likely),
            Ok(None)
        )
    };
    let is_time = || !matches!(Calendar::new(&Times::default()).moment(text), Ok(None));
    let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
    !text.is_empty()
        && (is_flag(text)
            || is_null(text)
            || is_special(text)
            || (has_digit && (is_number() || is_time())))
}

fn is_flag(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

fn is_special(text: &str) -> bool {
    ["NaN", "nan", "inf", "-inf", "Infinity", "-Infinity"].contains(&text)
}

/// Whether it is a quantity, and not a code such as `007`, a telephone number or an address.
fn is_quantity(text: &str) -> bool {
    match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', b'0'..=b'9', ..] => false,
        [b'+', digits @ ..] => digits.len() < 7 || digits.contains(&b'.'),
        [_, _, _, b'.', _, _, _, b'.', _, _, _, b'.', ..] => false,
        _ => true,
    }
}

/// Whether a DOUBLE keeps what a plain number says. Programs print one in up to 17 digits.
fn fits_double(plain: &str) -> bool {
    if plain.len() <= 15 {
        return true;
    }
    let digits = plain
        .split(['e', 'E'])
        .next()
        .unwrap_or_default()
        .trim_matches(['-', '0', '.']);
    let count = digits.bytes().filter(u8::is_ascii_digit).count();
    let printed = |number: f64| format!("{number:.*e}", count - 1).replace(['-', '.'], "");
    count <= 15
        || plain
            .parse()
            .is_ok_and(|number| printed(number).starts_with(&digits.replace('.', "")))
}

/// Whether a value below the sample loses nothing in the type that the sample showed.
pub(in crate::text::strict) fn keeps_digits(text: &str, data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean => is_flag(text),
        DataType::Float64 => is_quantity(text) && (text.contains(',') || fits_double(text)),
        DataType::Int64 | DataType::Decimal128(..) => is_quantity(text),
        DataType::Timestamp(_, zone) => fits_micros(text) && has_zone(text) == zone.is_some(),
        _ => true,
    }
}

fn fits_micros(text: &str) -> bool {
    let fraction = text
        .find(':')
        .and_then(|clock| text[clock..].split_once('.'))
        .map_or("", |(_, rest)| rest);
    fraction
        .bytes()
        .take_while(u8::is_ascii_digit)
        .skip(6)
        .all(|digit| digit == b'0')
}

fn has_zone(text: &str) -> bool {
    let clock = text.find(':').map_or("", |at| &text[at..]);
    let rest = clock.trim_start_matches(|mark: char| mark.is_ascii_digit() || ":. ".contains(mark));
    !["", "am", "pm"]
        .iter()
        .any(|half| half.eq_ignore_ascii_case(rest))
}

impl Seen {
    /// Of one column of one file.
    pub(in crate::text::strict) fn of_texts(
        texts: &[&str],
        point: Point,
        spelling: &Spelling,
    ) -> Self {
        let texts = Vec::from_iter(
            texts
                .iter()
                .map(|text| text.trim())
                .filter(|text| !is_null(text)),
        );
        match texts.as_slice() {
            [] => Self::Nothing,
            all if all.iter().all(|text| is_flag(text)) => Self::Flag,
            all => {
                let declared = || {
                    Self::of_times(all, spelling).filter(|_| !spelling.times.patterns.is_empty())
                };
                let found = declared().or_else(|| Self::of_numbers(all, point, spelling));
                found
                    .or_else(|| Self::of_times(all, spelling))
                    .unwrap_or(Self::Text)
            }
        }
    }

    fn of_numbers(texts: &[&str], point: Point, spelling: &Spelling) -> Option<Self> {
        // Any value may show the way of the column, for those above it too.
        let mut notation = Notation {
            separator: spelling.decimal_separator,
        };
        for text in texts {
            if notation.separator.is_some()
                || matches!(notation.plain(text, Point::Doubtful), Ok(None))
            {
                break;
            }
        }
        let (mut seen, mut doubt) = (Digits::default(), None);
        for text in texts {
            if is_special(text) {
                (seen.is_fraction, seen.has_exponent) = (true, true);
                continue;
            }
            if !is_quantity(text) {
                return None;
            }
            match notation.plain(text, point) {
                Ok(plain) => seen.add(Digits::of(&plain?)?),
                Err(error) if notation.separator.is_none() => doubt = doubt.or(Some(error)),
                Err(_) => return None,
            }
        }
        seen.separator = notation.separator;
        Some(doubt.map_or(Self::Number(seen), Self::Doubt))
    }

    fn of_times(texts: &[&str], spelling: &Spelling) -> Option<Self> {
        let mut calendar = Calendar::new(&spelling.times);
        let is_telling = |text: &&&str| !text.contains('.');
        for text in texts.iter().filter(is_telling) {
            if calendar.is_day_first.is_some() || matches!(calendar.moment(text), Ok(None)) {
                break;
            }
        }
        let (mut has_clock, mut doubt) = (false, None);
        let is_zoned = has_zone(texts[0]);
        for text in texts {
            match calendar.moment(text) {
                Ok(moment) => {
                    let (time, zone) = moment?;
                    dates::micros(time, zone)
                        .filter(|_| has_zone(text) == is_zoned && fits_micros(text))?;
                    has_clock |= text.contains(':') || time.time() != chrono::NaiveTime::MIN;
                }
                Err(error) if calendar.is_day_first.is_none() => doubt = doubt.or(Some(error)),
                Err(_) => return None,
            }
        }
        let seen = Moments {
            has_clock,
            has_zone: is_zoned,
            is_day_first: calendar.is_day_first,
        };
        Some(doubt.map_or(Self::Time(seen), Self::Doubt))
    }

    /// A string of JSON is text, unless it is a time that has one reading.
    pub(in crate::text::strict) fn add_json(
        &mut self,
        value: Value<'_>,
        level: usize,
        spelling: &Spelling,
    ) -> Result<()> {
        match (value.kind(), &mut *self) {
            (Kind::Null, _) | (_, Self::Text) => {}
            (Kind::Array | Kind::Object, _) if level > MOST_LEVELS => *self = Self::Text,
            (Kind::Array, Self::Nothing) => {
                *self = Self::List(Box::default());
                self.add_json(value, level, spelling)?;
            }
            (Kind::Object, Self::Nothing) => {
                *self = Self::Object(Members::default());
                self.add_json(value, level, spelling)?;
            }
            (Kind::Array, Self::List(seen)) => value
                .items()
                .try_for_each(|item| seen.add_json(item, level + 1, spelling))?,
            (Kind::Object, Self::Object(members)) => {
                members.add_json(value, level + 1, spelling)?
            }
            (Kind::Word, _) => {
                self.add(&Self::of_texts(&[value.source()], Point::Certain, spelling))?
            }
            (Kind::String, _) => {
                let text = value.text();
                let is_code = text.bytes().all(|byte| byte.is_ascii_digit())
                    && spelling.times.patterns.is_empty();
                let time = Self::of_times(&[&text], spelling).filter(|seen| {
                    !is_code && matches!(seen, Self::Time(time) if time.is_day_first.is_none())
                });
                self.add(&time.unwrap_or(Self::Text))?;
            }
            _ => *self = Self::Text,
        }
        Ok(())
    }

    pub(super) fn add(&mut self, other: &Self) -> Result<()> {
        match (&mut *self, other) {
            (_, Self::Nothing) | (Self::Text, _) | (Self::Flag, Self::Flag) => {}
            (Self::Nothing, _)
            | (_, Self::Text)
            | (Self::Number(_) | Self::Time(_), Self::Doubt(_)) => *self = other.clone(),
            (Self::Doubt(_), Self::Number(_) | Self::Time(_) | Self::Doubt(_)) => {}
            (Self::Number(digits), Self::Number(more)) => digits.add(*more),
            (Self::Time(time), Self::Time(more)) if time.has_zone == more.has_zone => {
                time.has_clock |= more.has_clock
            }
            (Self::List(seen), Self::List(more)) => seen.add(more)?,
            (Self::Object(members), Self::Object(more)) => {
                for (name, seen) in &more.list {
                    members.of(name)?.add(seen)?;
                }
            }
            _ => *self = Self::Text,
        }
        Ok(())
    }

    fn field(&self, name: &str) -> Result<Field> {
        let data_type = match self {
            Self::Doubt(error) => return Err(error.clone()).context(|| format!("in `{name}`")),
            Self::Flag => DataType::Boolean,
            Self::Number(digits) => digits.data_type(),
            Self::Time(time) if time.has_clock => {
                DataType::Timestamp(TimeUnit::Microsecond, time.has_zone.then(|| "UTC".into()))
            }
            Self::Time(_) => DataType::Date32,
            Self::List(seen) => DataType::List(Arc::new(seen.field("item")?)),
            Self::Object(members) if !members.list.is_empty() => {
                DataType::Struct(members.fields()?)
            }
            Self::Nothing | Self::Text | Self::Object(_) => DataType::Utf8,
        };
        Ok(Field::new(name, data_type, true))
    }
}

impl Digits {
    fn of(plain: &str) -> Option<Self> {
        plain
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())?;
        let (whole, places) = plain
            .trim_start_matches('-')
            .split_once('.')
            .unwrap_or((plain, ""));
        let has_exponent = plain.contains(['e', 'E']);
        Some(Self {
            whole: whole.len(),
            places: places.len(),
            is_fraction: has_exponent || plain.contains('.'),
            has_exponent,
            exceeds_bigint: plain.parse::<i64>().is_err(),
            exceeds_double: !fits_double(plain),
            separator: None,
        })
    }

    fn add(&mut self, more: Self) {
        self.whole = self.whole.max(more.whole);
        self.places = self.places.max(more.places);
        self.is_fraction |= more.is_fraction;
        self.has_exponent |= more.has_exponent;
        self.exceeds_bigint |= more.exceeds_bigint;
        self.exceeds_double |= more.exceeds_double;
    }

    fn data_type(self) -> DataType {
        match self {
            Self {
                is_fraction: false,
                exceeds_bigint: false,
                ..
            } => DataType::Int64,
            Self {
                is_fraction: true,
                exceeds_double: false,
                ..
            } => DataType::Float64,
            _ if self.has_exponent || self.whole + self.places > MOST_DECIMAL_DIGITS => {
                DataType::Utf8
            }
            _ => DataType::Decimal128(MOST_DECIMAL_DIGITS as u8, self.places as i8),
        }
    }
}

/// Columns or keys in the order of their first sight, whatever their case.
#[derive(Clone, Debug, Default)]
pub(in crate::text::strict) struct Members {
    list: Vec<(String, Seen)>,
    places: HashMap<String, usize>,
}

impl Members {
    pub(super) fn of(&mut self, name: &str) -> Result<&mut Seen> {
        let place = *self
            .places
            .entry(name.to_lowercase())
            .or_insert(self.list.len());
        if place == MOST_COLUMNS {
            return Err(Error::unsupported(format!(
                "it has more than {MOST_COLUMNS} columns, or keys in one place"
            )));
        }
        if place == self.list.len() {
            self.list.push((name.to_owned(), Seen::Nothing));
        }
        Ok(&mut self.list[place].1)
    }

    pub(in crate::text::strict) fn add_json(
        &mut self,
        object: Value<'_>,
        level: usize,
        spelling: &Spelling,
    ) -> Result<()> {
        object
            .members()
            .try_for_each(|(key, value)| self.of(&key)?.add_json(value, level, spelling))
    }

    pub(super) fn into_list(self) -> Vec<(String, Seen)> {
        self.list
    }

    pub(super) fn fields(&self) -> Result<Fields> {
        self.list
            .iter()
            .map(|(name, seen)| seen.field(name))
            .collect()
    }

    /// With the type that all the files need, and the spelling that one of them has.
    pub(super) fn field_in_file(&self, name: &str, own: &Seen) -> Result<Field> {
        let place = self
            .places
            .get(&name.to_lowercase())
            .ok_or_else(|| Error::internal("a column is lost"))?;
        let spelling = match own {
            Seen::Number(digits) => digits
                .separator
                .map(|mark| (DECIMAL_SEPARATOR.into(), mark.to_string())),
            Seen::Time(time) => time
                .is_day_first
                .map(|is_so| (DAY_FIRST.into(), is_so.to_string())),
            _ => None,
        };
        Ok(self.list[*place]
            .1
            .field(name)?
            .with_metadata(HashMap::from_iter(spelling)))
    }
}
