//! Parses values as Hive does. Each function gives `None` where Hive gives NULL.

use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeZone};
use datafusion::arrow::array::timezone::Tz;

pub(super) fn boolean(text: &[u8], short_forms: bool) -> Option<bool> {
    match text {
        [b't' | b'T' | b'1'] if short_forms => Some(true),
        [b'f' | b'F' | b'0'] if short_forms => Some(false),
        _ if text.eq_ignore_ascii_case(b"true") => Some(true),
        _ => text.eq_ignore_ascii_case(b"false").then_some(false),
    }
}

/// A fraction is cut off. Blanks are not allowed.
pub(super) fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let (is_negative, mut rest) = sign(text);
    let whole = digits(&mut rest);
    if skip(&mut rest, b'.') {
        digits(&mut rest);
    }
    if whole.is_empty() || !rest.is_empty() {
        return None;
    }
    // Summed as a negative number, whose range is the wider.
    let negated = whole.iter().try_fold(0i64, |sum, digit| {
        sum.checked_mul(10)?.checked_sub(i64::from(digit - b'0'))
    })?;
    T::try_from(if is_negative {
        negated
    } else {
        negated.checked_neg()?
    })
    .ok()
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
pub(super) fn decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (is_negative, mut rest) = sign(text.trim_ascii());
    let whole = digits(&mut rest);
    let fraction = if skip(&mut rest, b'.') {
        digits(&mut rest)
    } else {
        &[]
    };
    let exponent: i16 = match rest {
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
        _ => return None,
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }

    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale))
    else {
        return Some(0);
    };
    let mut all = whole
        .iter()
        .chain(fraction)
        .map(|digit| i128::from(digit - b'0'))
        .chain(std::iter::repeat(0));
    let truncated = all
        .by_ref()
        .take(kept)
        .try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let magnitude = truncated.checked_add(i128::from(all.next() >= Some(5)))?;
    (magnitude < 10i128.pow(precision.into())).then_some(if is_negative {
        -magnitude
    } else {
        magnitude
    })
}

/// Days since 1970. A time of day after the date is dropped.
pub(super) fn date(text: &[u8]) -> Option<i32> {
    let (time, rest) = date_time(text)?;
    let days = (time.date() - DateTime::UNIX_EPOCH.date_naive()).num_days();
    rest.is_empty().then_some(days as i32)
}

/// Microseconds since 1970, on the wall clock.
pub(super) fn timestamp(text: &[u8]) -> Option<i64> {
    let (time, rest) = date_time(text)?;
    rest.is_empty().then(|| time.and_utc().timestamp_micros())
}

/// Microseconds since 1970, from a time and its zone. With no zone it is in UTC.
pub(super) fn instant(text: &[u8]) -> Option<i64> {
    let (time, rest) = date_time(text)?;
    let zone = match rest.trim_ascii() {
        b"" | b"Z" => "UTC",
        zone => str::from_utf8(zone).ok()?,
    };
    Some(
        zone.parse::<Tz>()
            .ok()?
            .from_local_datetime(&time)
            .earliest()?
            .timestamp_micros(),
    )
}

/// `yyyy-m-d`, perhaps with `h:m`, seconds and up to nine more digits; and the text after that.
fn date_time(text: &[u8]) -> Option<(NaiveDateTime, &[u8])> {
    let mut rest = text.trim_ascii();
    let year = Some(digits(&mut rest))
        .filter(|year| year.len() == 4)
        .map(number)?;
    let date =
        NaiveDate::from_ymd_opt(year as i32, part(&mut rest, b'-')?, part(&mut rest, b'-')?)?;
    let [separator @ (b' ' | b'T'), b'0'..=b'9', ..] = *rest else {
        return Some((date.into(), rest));
    };

    let (hour, minute) = (part(&mut rest, separator)?, part(&mut rest, b':')?);
    let second = if rest.starts_with(b":") {
        part(&mut rest, b':')?
    } else {
        0
    };
    let fraction = Some(if skip(&mut rest, b'.') {
        digits(&mut rest)
    } else {
        &[]
    })
    .filter(|digits| digits.len() <= 9)?;
    let nanos = number(fraction) * 10u32.pow(9 - fraction.len() as u32);
    Some((date.and_hms_nano_opt(hour, minute, second, nanos)?, rest))
}

/// A separator and one or two digits.
fn part(rest: &mut &[u8], separator: u8) -> Option<u32> {
    skip(rest, separator)
        .then(|| digits(rest))
        .filter(|digits| matches!(digits.len(), 1 | 2))
        .map(number)
}

fn number(digits: &[u8]) -> u32 {
    digits
        .iter()
        .fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
}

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

fn skip(rest: &mut &[u8], byte: u8) -> bool {
    rest.strip_prefix(&[byte])
        .map(|after| *rest = after)
        .is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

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
        fn timestamps_round_trip(micros in -62_135_596_800_000_000..253_402_300_800_000_000i64) {
            let text = DateTime::from_timestamp_micros(micros).unwrap().naive_utc().to_string();
            prop_assert_eq!(timestamp(text.as_bytes()), Some(micros));
            prop_assert_eq!(instant(format!("{text} +01:00").as_bytes()), Some(micros - 3_600_000_000));
            prop_assert_eq!(date(text.as_bytes()).map(i64::from), Some(micros.div_euclid(86_400_000_000)));
        }

        #[test]
        fn any_text_gives_a_value_in_range_or_none(text in "(2024-02-)?[0-9eE.:+ T-]{0,45}") {
            let text = text.as_bytes();
            prop_assert!(decimal(text, 38, 10).is_none_or(|value| value.abs() < 10i128.pow(38)));
            prop_assert!(integer::<i8>(text).is_none() || float::<f64>(text).is_some());
            prop_assert_eq!(date(text).is_some(), timestamp(text).is_some());
        }
    }
}
