//! Reads text as a value of another type. Blanks around it do not count.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveTime};
use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array,
    StringViewArray,
};
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::Result;
use crate::operators::calendar::{Clock, NANOS_PER_SECOND, from_ticks, nanos_of};

/// With NULL for a text that is no such value.
pub(super) fn cast(values: &ArrayRef, to: &DataType, session_zone: &str) -> Result<ArrayRef> {
    let texts = arrow_cast(values, &DataType::Utf8View)?;
    let texts = texts.as_string_view();
    let ticks = |read: &dyn Fn(&str) -> Option<i64>| from_ticks(&each(texts, read), to);
    let clock = Clock::of(to)?;
    Ok(match *to {
        DataType::Boolean => Arc::new(each::<_, BooleanArray>(texts, boolean)),
        DataType::Float32 => Arc::new(each::<f32, Float32Array>(texts, parsed)),
        DataType::Float64 => Arc::new(each::<f64, Float64Array>(texts, parsed)),
        DataType::Decimal128(precision, scale) => {
            let decimals: Decimal128Array = each(texts, |text| decimal_of(text, precision, scale));
            Arc::new(decimals.with_data_type(to.clone()))
        }
        _ if to.is_signed_integer() => arrow_cast(&each::<i64, Int64Array>(texts, parsed), to)?,
        DataType::Date32 => ticks(&|text| clock.ticks(moment(text)?.day))?,
        DataType::Time32(_) | DataType::Time64(_) => ticks(&|text| match time_of_day(text) {
            Some((time, _)) => clock.ticks(time),
            None => clock.ticks(moment(text)?.time),
        })?,
        DataType::Timestamp(unit, ref zone) => {
            let session = Clock::of(&DataType::Timestamp(unit, Some(session_zone.into())))?;
            ticks(&|text| {
                let moment = moment(text)?;
                let local = moment.day + moment.time;
                let nanos = match moment.clock {
                    None => clock.instant(local)?,
                    Some(written) if zone.is_some() => written.instant(local)?,
                    Some(written) => session.local(written.instant(local)?)?,
                };
                // Digits past the microsecond are cut, and a coarser type is rounded to.
                match unit {
                    TimeUnit::Microsecond => clock.ticks(nanos),
                    _ => clock.nearest_ticks(nanos),
                }
            })?
        }
        _ => arrow_cast(&each::<_, StringViewArray>(texts, Some), to)?,
    })
}

fn each<'a, T, C: FromIterator<Option<T>>>(
    texts: &'a StringViewArray,
    read: impl Fn(&'a str) -> Option<T>,
) -> C {
    texts.iter().map(|text| read(text?.trim_ascii())).collect()
}

fn parsed<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// The unscaled value, rounded half away from zero. `None` if it is no number, or does not fit.
pub fn decimal_of(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(0);
    };
    let mut size = 0_i128;
    for _ in 0..kept {
        let digit = digits.next().unwrap_or(b'0') - b'0';
        size = size.checked_mul(10)?.checked_add(digit.into())?;
    }
    let size = size.checked_add((digits.next() >= Some(b'5')).into())?;
    let value = if number.starts_with('-') { -size } else { size };
    (size < 10_i128.pow(precision.into())).then_some(value)
}

/// A wall clock's day and time, in nanoseconds, and its zone if the text names one.
struct Moment {
    day: i128,
    time: i128,
    clock: Option<Clock>,
}

fn moment(text: &str) -> Option<Moment> {
    let (day, time) = text.split_once([' ', 'T', 't']).unwrap_or((text, ""));
    let (time, clock) = match time.trim_ascii_start() {
        "" => (0, None),
        time => time_of_day(time)?,
    };
    let day = nanos_of(date(day)?.into());
    Some(Moment { day, time, clock })
}

fn date(text: &str) -> Option<NaiveDate> {
    let separator = if text.contains('/') { '/' } else { '-' };
    let mut parts = text.rsplitn(3, separator);
    let day = parts.next()?;
    let month = parts.next()?;
    let year = parts.next()?;
    let small =
        |digits: &str| parsed(digits).filter(|_| digits.len() <= 2 && !digits.starts_with('+'));
    // A shorter year is more likely a day or a month, in another order.
    let year = parsed(year).filter(|_| year.trim_start_matches(['+', '-']).len() >= 4)?;
    NaiveDate::from_ymd_opt(year, small(month)?, small(day)?)
}

fn time_of_day(text: &str) -> Option<(i128, Option<Clock>)> {
    let zone = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '.');
    let clock = text.strip_suffix(zone)?;
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let small = |digits: &str| parsed(digits).filter(|_| digits.len() <= 2);
    let mut parts = clock.split(':').map(small);
    let hour = parts.next()??;
    let minute = parts.next()??;
    let second = parts.next().unwrap_or(fraction.is_empty().then_some(0))?;
    NaiveTime::from_hms_opt(hour, minute, second).filter(|_| parts.next().is_none())?;
    let nanos: i128 = format!("{fraction:0<9.9}").parse().ok()?;
    let seconds = i128::from(hour * 3_600 + minute * 60 + second);
    let clock = match zone.trim_ascii_start() {
        "" => None,
        zone => Some(clock_of(zone)?),
    };
    Some((seconds * NANOS_PER_SECOND + nanos, clock))
}

fn clock_of(zone: &str) -> Option<Clock> {
    let is_utc = zone.eq_ignore_ascii_case("z");
    let zone = if is_utc { "UTC" } else { zone };
    let instants = DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.into()));
    Clock::of(&instants).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn digits_round_half_away_from_zero(thousandths in -1_000_000..1_000_000_i128) {
            let sign = if thousandths < 0 { "-" } else { "" };
            let size = thousandths.abs();
            let hundredths = Some((size + 5) / 10 * thousandths.signum());
            let text = format!("{sign}{}.{:03}", size / 1_000, size % 1_000);
            prop_assert_eq!(decimal_of(&text, 38, 2), hundredths);
            prop_assert_eq!(decimal_of(&format!("{thousandths}e-3"), 38, 2), hundredths);
            prop_assert_eq!(decimal_of(&text, 38, 5), Some(thousandths * 100));
        }

        #[test]
        fn a_timestamp_is_read_as_it_was_written(seconds in -62_135_596_800..253_402_300_800_i64, nanos in 0..1_000_000_000_u32) {
            let written = chrono::DateTime::from_timestamp(seconds, nanos).unwrap().naive_utc();
            let read = moment(&written.to_string()).unwrap();
            prop_assert_eq!(read.day + read.time, nanos_of(written));
        }

        #[test]
        fn a_time_is_within_its_day(text in "2026-[01]?[0-9]-[0-3]?[0-9]([ Té][0-9:.+Z-]{0,12})?") {
            prop_assert!(moment(&text).is_none_or(|read| (0..86_400 * NANOS_PER_SECOND).contains(&read.time)));
        }
    }
}
