//! Parses values as Hive does. Each function gives `None` where Hive gives NULL.
//!
//! The usual spelling of a number or a date has a quick path, and any other goes the general way.

use std::borrow::Cow;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveDateTime};

/// So many digits always fit in an `i64`.
const SAFE_DIGITS: usize = 18;
const DAYS_FROM_YEAR_1_TO_1970: i32 = 719_163;
const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The escape makes the next byte an ordinary one, except in `\n` and `\r`.
pub(super) fn unescaped(text: &[u8], escape: Option<u8>) -> Cow<'_, [u8]> {
    let Some(escape) = escape.filter(|escape| text.contains(escape)) else {
        return text.into();
    };
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == escape).then(|| bytes.next()).flatten() {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            escaped => escaped.unwrap_or(byte),
        });
    }
    plain.into()
}

pub(super) fn boolean(text: &[u8], short_forms: bool) -> Option<bool> {
    match text {
        [b't' | b'T' | b'1'] if short_forms => Some(true),
        [b'f' | b'F' | b'0'] if short_forms => Some(false),
        _ if text.eq_ignore_ascii_case(b"true") => Some(true),
        _ => text.eq_ignore_ascii_case(b"false").then_some(false),
    }
}

/// A fraction is cut off. Blanks are not allowed.
#[inline]
pub(super) fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    T::try_from(short_integer(text).or_else(|| any_integer(text))?).ok()
}

#[inline]
fn short_integer(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = sign(text);
    if !(1..=SAFE_DIGITS).contains(&digits.len()) {
        return None;
    }
    let magnitude = only_digits(digits)?;
    Some(if is_negative { -magnitude } else { magnitude })
}

fn any_integer(text: &[u8]) -> Option<i64> {
    let (is_negative, mut rest) = sign(text);
    let whole = digits(&mut rest);
    fraction_digits(&mut rest);
    if whole.is_empty() || !rest.is_empty() {
        return None;
    }
    // Summed as a negative number, whose range is the wider.
    let negated = whole.iter().try_fold(0i64, |sum, digit| {
        sum.checked_mul(10)?.checked_sub(i64::from(digit - b'0'))
    })?;
    if is_negative {
        return Some(negated);
    }
    negated.checked_neg()
}

/// Java's syntax, which spells `NaN` and `Infinity` just so, and allows a type suffix.
pub(super) fn float<T: FromStr>(text: &[u8]) -> Option<T> {
    let text = text.trim_ascii();
    let number = match (sign(text).1, text) {
        (b"NaN" | b"Infinity", _) => text,
        ([b'0'..=b'9' | b'.', ..], [number @ .., b'f' | b'F' | b'd' | b'D'] | number) => number,
        _ => return None,
    };
    str::from_utf8(number).ok()?.parse().ok()
}

/// The value times ten to the `scale`, rounded half away from zero.
#[inline]
pub(super) fn decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    short_decimal(text, precision, scale).or_else(|| any_decimal(text, precision, scale))
}

/// One with no exponent, that needs no rounding.
#[inline]
fn short_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (is_negative, text) = sign(text);
    if text.len() > SAFE_DIGITS || !text.first()?.is_ascii_digit() {
        return None;
    }
    let mut unscaled = 0i64;
    let mut places = None;
    for (position, byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..10 => unscaled = unscaled * 10 + i64::from(digit),
            _ if *byte == b'.' && places.is_none() => places = Some(text.len() - position - 1),
            _ => return None,
        }
    }
    let padding = (usize::try_from(scale).ok()?).checked_sub(places.unwrap_or(0))?;
    let limit = POWERS_OF_TEN.get(usize::from(precision).checked_sub(padding)?)?;
    let signed = if is_negative { -unscaled } else { unscaled };
    (i128::from(unscaled) < *limit).then(|| i128::from(signed) * POWERS_OF_TEN[padding])
}

fn any_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (is_negative, mut rest) = sign(text.trim_ascii());
    let whole = digits(&mut rest);
    let fraction = fraction_digits(&mut rest);
    let exponent: i16 = match rest {
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
        _ => return None,
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }

    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(0);
    };
    let written = whole.iter().chain(fraction);
    let mut all = written
        .map(|digit| i128::from(digit - b'0'))
        .chain(std::iter::repeat(0));
    let append = |sum: i128, digit| sum.checked_mul(10)?.checked_add(digit);
    let truncated = all.by_ref().take(kept).try_fold(0, append)?;
    let magnitude = truncated.checked_add(i128::from(all.next() >= Some(5)))?;
    let signed = if is_negative { -magnitude } else { magnitude };
    (magnitude < 10i128.pow(precision.into())).then_some(signed)
}

/// Days since 1970. A time of day after the date is dropped.
#[inline]
pub(super) fn date(text: &[u8]) -> Option<i32> {
    let day = match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] if let Some(day) = padded_date(text) => day,
        _ if let Some((time, [])) = date_time(text) => time.date(),
        _ => return None,
    };
    Some(days_since_1970(day))
}

#[inline]
fn padded_date(text: &[u8]) -> Option<NaiveDate> {
    let month = only_digits(&text[5..7])?;
    let day = only_digits(&text[8..10])?;
    NaiveDate::from_ymd_opt(only_digits(&text[..4])? as i32, month as u32, day as u32)
}

#[inline]
pub(super) fn days_since_1970(day: NaiveDate) -> i32 {
    day.num_days_from_ce() - DAYS_FROM_YEAR_1_TO_1970
}

/// `yyyy-m-d`, perhaps with `h:m`, seconds and up to nine more digits; and the text after that.
pub(super) fn date_time(text: &[u8]) -> Option<(NaiveDateTime, &[u8])> {
    let mut rest = text.trim_ascii();
    let year = Some(digits(&mut rest)).filter(|year| year.len() == 4)?;
    let month = part(&mut rest, b'-')?;
    let day = part(&mut rest, b'-')?;
    let date = NaiveDate::from_ymd_opt(number(year) as i32, month, day)?;
    let [separator @ (b' ' | b'T'), b'0'..=b'9', ..] = *rest else {
        return Some((date.into(), rest));
    };

    let hour = part(&mut rest, separator)?;
    let minute = part(&mut rest, b':')?;
    let second = match rest {
        [b':', ..] => part(&mut rest, b':')?,
        _ => 0,
    };
    let fraction = Some(fraction_digits(&mut rest)).filter(|digits| digits.len() <= 9)?;
    let nanos = number(fraction) * 10u32.pow(9 - fraction.len() as u32);
    Some((date.and_hms_nano_opt(hour, minute, second, nanos)?, rest))
}

/// A separator and one or two digits.
fn part(rest: &mut &[u8], separator: u8) -> Option<u32> {
    *rest = rest.strip_prefix(&[separator])?;
    let digits = digits(rest);
    matches!(digits.len(), 1 | 2).then(|| number(digits))
}

fn number(digits: &[u8]) -> u32 {
    let append = |sum, digit: &u8| sum * 10 + u32::from(digit - b'0');
    digits.iter().fold(0, append)
}

/// The value of at most [`SAFE_DIGITS`] bytes, if all are digits.
#[inline]
fn only_digits(text: &[u8]) -> Option<i64> {
    text.iter().try_fold(0, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + i64::from(digit))
    })
}

#[inline]
fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn digits<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let (digits, after) =
        rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *rest = after;
    digits
}

/// Takes a point and the digits after it, if there is one.
fn fraction_digits<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let Some(after) = rest.strip_prefix(b".") else {
        return &[];
    };
    *rest = after;
    digits(rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_round_trip(whole: i64, real: f64, cents in -99_999..=99_999i128) {
            prop_assert_eq!(integer(whole.to_string().as_bytes()), Some(whole));
            prop_assert_eq!(integer(whole.to_string().as_bytes()), i32::try_from(whole).ok());
            prop_assert_eq!(float(format!("{real:E}").as_bytes()), Some(real));
            prop_assert_eq!(decimal(format!("{cents}e-2").as_bytes(), 5, 2), Some(cents));
            let rounded = (cents + 5 * cents.signum()) / 10;
            prop_assert_eq!(decimal(format!("{cents}e-2").as_bytes(), 5, 1), Some(rounded));
        }

        #[test]
        fn quick_paths_agree_with_the_general_ones(
            number in "[+-]?[0-9]{0,20}(\\.[0-9.]{0,4})?",
            precision in 4..=38u8,
            scale in 0..=4i8,
            day in "[0-9]{4}-[01][0-9]-[0-3][0-9 ]",
        ) {
            let number = number.as_bytes();
            let day = day.as_bytes();
            prop_assert_eq!(integer(number), any_integer(number));
            prop_assert_eq!(decimal(number, precision, scale), any_decimal(number, precision, scale));
            prop_assert_eq!(date(day), date_time(day).map(|(time, _)| days_since_1970(time.date())));
        }

        #[test]
        fn any_text_gives_a_value_in_range_or_none(text in "(2024-02-)?[0-9eE.:+ T-]{0,45}") {
            let text = text.as_bytes();
            prop_assert!(decimal(text, 38, 10).is_none_or(|value| value.abs() < 10i128.pow(38)));
            prop_assert!(integer::<i8>(text).is_none() || float::<f64>(text).is_some());
            prop_assert!(date(text).is_none() || date_time(text).is_some());
        }
    }
}
