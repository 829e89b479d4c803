//! Casts from strings.
//!
//! All engines read the usual spellings alike, and reject plain nonsense. Between the two they differ,
//! often by version, and there the query fails rather than guess.

use std::sync::Arc;

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array,
    TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::{DataType, Date32Type};
use lakelet_core::operators::casts;
use lakelet_core::{Error, Result};

use crate::foreign::kernel::{kernel, texts};
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::{Value, type_name};

#[derive(Debug, PartialEq)]
enum Failure {
    Invalid,
    Disputed,
}

type Parsed<T> = std::result::Result<T, Failure>;

/// `outcome` says how an invalid string ends. Unless `exact`, '1.5' is an integer.
pub(super) fn parse(outcome: Rules, exact: bool, text: &Value, to: &DataType) -> Value {
    let verb = if exact { "parse" } else { "read" };
    let name = outcome.name(&format!("{verb}_{}", type_name(to)));
    let target = Target {
        rules: outcome,
        to: to.clone(),
    };
    kernel(name, to.clone(), [text], move |arrays| {
        let texts = &arrays[0];
        let to = &target.to;
        let dialect = outcome.dialect;
        let array: ArrayRef = match to {
            DataType::Boolean => Arc::new(BooleanArray::from(
                target.each(texts, |text| boolean(text, dialect))?,
            )),
            DataType::Float32 => Arc::new(Float32Array::from(target.each(texts, float)?)),
            DataType::Float64 => Arc::new(Float64Array::from(target.each(texts, float)?)),
            DataType::Decimal128(..) => {
                let values = Decimal128Array::from(target.each(texts, |text| decimal(text, to))?);
                Arc::new(values.with_data_type(to.clone()))
            }
            DataType::Date32 => Arc::new(Date32Array::from(
                target.each(texts, |text| date(text, dialect))?,
            )),
            DataType::Timestamp(_, zone) => {
                let values = target.each(texts, |text| timestamp(text, dialect))?;
                Arc::new(TimestampMicrosecondArray::from(values).with_timezone_opt(zone.clone()))
            }
            _ => Arc::new(Int64Array::from(
                target.each(texts, |text| integer(text, to, exact))?,
            )),
        };
        Ok(array)
    })
}

struct Target {
    rules: Rules,
    to: DataType,
}

impl Target {
    fn each<T>(
        &self,
        array: &ArrayRef,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Result<Vec<Option<T>>> {
        let one = |text: &str| {
            let cannot = || format!("cannot cast '{text:.100}' to {}", type_name(&self.to));
            let bare = text.trim_matches(|c: char| c <= ' ');
            // Spark trims everything. The others do for some types, in some versions.
            let is_padded = bare != text && self.rules.dialect != Dialect::Spark;
            match parse(bare) {
                Ok(value) if !is_padded || self.rules.strict || self.to.is_floating() => {
                    Ok(Some(value))
                }
                Err(Failure::Invalid) if !bare.chars().any(|c| !c.is_ascii() && c.is_numeric()) => {
                    self.rules.failure(cannot)
                }
                _ => Err(Error::unsupported(format!(
                    "{} as {} would: it is not in a usual form",
                    cannot(),
                    self.rules.dialect
                ))),
            }
        };
        texts(array)?
            .iter()
            .map(|text| text.map_or(Ok(None), one))
            .collect()
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The sign, and the digits before and after the point.
fn split_number(text: &str) -> Option<(&str, &str, &str)> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    (all_digits(whole) && all_digits(fraction) && whole.len() + fraction.len() > 0)
        .then(|| (&text[..text.len() - digits.len()], whole, fraction))
}

fn boolean(text: &str, dialect: Dialect) -> Parsed<bool> {
    match (text.to_ascii_lowercase().as_str(), dialect) {
        ("t" | "true" | "1", _) | ("y" | "yes", Dialect::Spark) => Ok(true),
        ("f" | "false" | "0", _) | ("n" | "no", Dialect::Spark) => Ok(false),
        _ => Err(Failure::Invalid),
    }
}

fn integer(text: &str, to: &DataType, exact: bool) -> Parsed<i64> {
    let digits = match split_number(text) {
        _ if exact => text,
        Some((sign, whole, _)) if !whole.is_empty() => &text[..sign.len() + whole.len()],
        _ if text.trim_start_matches(['+', '-']).starts_with('.') => return Err(Failure::Disputed),
        _ => text,
    };
    let spare_bits = 64 - 8 * to.primitive_width().unwrap_or(8);
    let fits = |number: &i64| (i64::MIN >> spare_bits..=i64::MAX >> spare_bits).contains(number);
    digits.parse().ok().filter(fits).ok_or(Failure::Invalid)
}

fn float<T: std::str::FromStr>(text: &str) -> Parsed<T> {
    let unsigned = text.trim_start_matches(['+', '-']);
    let is_usual =
        !unsigned.starts_with(char::is_alphabetic) || ["NaN", "Infinity"].contains(&unsigned);
    // Java also reads `1d`, `1f` and hexadecimal.
    let without_suffix = text.trim_end_matches(['d', 'D', 'f', 'F']);
    let is_javas =
        without_suffix.parse::<T>().is_ok() || unsigned.to_ascii_lowercase().starts_with("0x");
    match text.parse() {
        Ok(number) if is_usual => Ok(number),
        Err(_) if !is_javas => Err(Failure::Invalid),
        _ => Err(Failure::Disputed),
    }
}

fn decimal(text: &str, to: &DataType) -> Parsed<i128> {
    let has_exponent = text.contains(['e', 'E']) && text.parse::<f64>().is_ok();
    match decimal_of(text, to) {
        Some(unscaled) => Ok(unscaled),
        None if has_exponent => Err(Failure::Disputed),
        None => Err(Failure::Invalid),
    }
}

/// `None` if the text is not digits with a point, or does not fit.
pub(super) fn decimal_of(text: &str, to: &DataType) -> Option<i128> {
    let DataType::Decimal128(precision, scale) = *to else {
        return None;
    };
    split_number(text).and_then(|_| casts::decimal_of(text, precision, scale))
}

/// A date, and what follows the space or the `T` after it.
fn split_time(text: &str, dialect: Dialect) -> Parsed<(NaiveDate, Option<&str>)> {
    let (day, time) = match text.split_once([' ', 'T']) {
        Some((day, time)) => (day, Some(time)),
        None => (text, None),
    };
    let has_t = text[day.len()..].starts_with('T');
    if let [year, month, day] = day.split('-').collect::<Vec<_>>()[..]
        && year.len() == 4
        && [month, day].iter().all(|part| matches!(part.len(), 1 | 2))
        && [year, month, day].into_iter().all(all_digits)
        && (!has_t || dialect == Dialect::Spark)
    {
        let number = |digits: &str| digits.parse::<u32>().unwrap_or_default();
        return match NaiveDate::from_ymd_opt(number(year) as i32, number(month), number(day)) {
            Some(date) => Ok((date, time)),
            // Hive 2 rolls over into the next month.
            None if dialect == Dialect::Hive => Err(Failure::Disputed),
            None => Err(Failure::Invalid),
        };
    }
    // Such as a year alone, a time alone, or one of Spark's words.
    let unsigned = text.trim_start_matches(['+', '-', 'T']);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let starts_like_one = matches!(unsigned.len() - rest.len(), 1..=7)
        && (rest.is_empty() || rest.starts_with(['-', ':']));
    let is_word = ["epoch", "now", "today", "tomorrow", "yesterday"]
        .iter()
        .any(|word| day.eq_ignore_ascii_case(word));
    if starts_like_one || is_word {
        return Err(Failure::Disputed);
    }
    Err(Failure::Invalid)
}

fn date(text: &str, dialect: Dialect) -> Parsed<i32> {
    match (split_time(text, dialect)?, dialect) {
        ((_, Some(_)), Dialect::Trino) => Err(Failure::Invalid),
        ((_, Some(time)), Dialect::Hive) if time_of_day(time).is_none() => Err(Failure::Disputed),
        ((date, _), _) => Ok(Date32Type::from_naive_date(date)),
    }
}

fn timestamp(text: &str, dialect: Dialect) -> Parsed<i64> {
    let time = match split_time(text, dialect)? {
        (date, None) => NaiveDateTime::from(date),
        (date, Some(time))
            if dialect == Dialect::Spark
                && let Some(at) = time.find(['Z', '+', '-']) =>
        {
            let offset: FixedOffset = time[at..]
                .replace('Z', "+00:00")
                .parse()
                .ok()
                .filter(|_| matches!(time.len() - at, 1 | 6))
                .ok_or(Failure::Disputed)?;
            date.and_time(time_of_day(&time[..at]).ok_or(Failure::Disputed)?) - offset
        }
        (date, Some(time)) if dialect != Dialect::Hive && time.len() == 5 => {
            date.and_time(time_of_day(&format!("{time}:00")).ok_or(Failure::Disputed)?)
        }
        (date, Some(time)) => date.and_time(time_of_day(time).ok_or(Failure::Disputed)?),
    };
    let time = time.and_utc();
    match time.timestamp_subsec_nanos() % 1_000 {
        0 => Ok(time.timestamp_micros()),
        _ => Err(Failure::Disputed),
    }
}

/// As Spark reads it, if it is in a usual form.
pub(in crate::foreign) fn date_of(text: &str) -> Option<i32> {
    date(text, Dialect::Spark).ok()
}

pub(in crate::foreign) fn timestamp_of(text: &str) -> Option<i64> {
    timestamp(text, Dialect::Spark).ok()
}

/// No engine here has leap seconds.
fn time_of_day(text: &str) -> Option<NaiveTime> {
    let text = Some(text).filter(|text| !text.contains(":60") && !text.contains(' '))?;
    NaiveTime::parse_from_str(text, "%H:%M:%S%.f").ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_timestamp_is_also_its_date(text in "20[0-9]{2}-[01]?[0-9]-[0-3]?[0-9]([ Té][0-9:.]{0,9})?") {
            if let Ok(micros) = timestamp(&text, Dialect::Spark) {
                let day = micros.div_euclid(86_400_000_000) as i32;
                prop_assert_eq!(date(&text, Dialect::Spark), Ok(day));
            }
        }
    }
}
