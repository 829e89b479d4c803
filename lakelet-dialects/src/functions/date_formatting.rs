//! Dates and timestamps as text, by a pattern.

use std::fmt::{self, Write};

use chrono::format::DelayedFormat;
use chrono::{Datelike, FixedOffset, NaiveDateTime, Timelike};
use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;

use super::calendar::{Clock, zone_of};
use super::call::{Call, Compiled};
use super::date_patterns::{Pattern, Piece, refusal, word_field};
use super::parameters::Parameter::{Text, Time, Timestamp};
use super::scalar::Scalar;

type Reader = fn(&str) -> Result<Pattern>;

pub(super) fn functions() -> Vec<Scalar> {
    let function = |name, read: Reader| {
        let body = move |call: &Call| {
            let zone = zone_of(&call.data_type(0)).map(|zone| Clock::in_zone(Some(zone)));
            format(call, &call.integers(0)?, zone.transpose()?, read)
        };
        Scalar::new(name, &[])
            .form(&[Timestamp, Text], Utf8, body)
            .form(&[Time, Text], Utf8, body)
    };
    vec![
        function("date_format", Pattern::java_or_mysql),
        function("to_char", Pattern::java_or_strftime),
    ]
}

/// Formats by the patterns at position 1. Times with no clock show the offset of the session's.
pub(super) fn format(
    call: &Call,
    times: &Int64Array,
    clock: Option<Clock>,
    read: Reader,
) -> Result<ArrayRef> {
    let patterns = call.texts(1)?;
    let mut compiled = Compiled::new();
    let utc = Clock::in_zone(None)?;
    let session = call.session_clock()?;
    call.each_row::<StringArray, _>(|row| {
        let local = clock.unwrap_or(utc).local(times.value(row))?;
        let offset = match clock {
            Some(clock) => clock.offset(times.value(row))?,
            None => session.offset(session.instant(local)?)?,
        };
        let mut text = String::new();
        let written = match compiled.get(patterns.value(row), read)? {
            Pattern::Java(pieces) => write_pieces(&mut text, pieces, local, offset),
            Pattern::Strftime(items) => DelayedFormat::new_with_offset(
                Some(local.date()),
                Some(local.time()),
                &offset,
                items.iter(),
            )
            .write_to(&mut text),
        };
        written.map_err(|_| refusal(patterns.value(row), "has a field that cannot be written"))?;
        Ok(text)
    })
}

pub(crate) fn write_pieces(
    text: &mut String,
    pieces: &[Piece],
    time: NaiveDateTime,
    offset: FixedOffset,
) -> fmt::Result {
    pieces.iter().try_for_each(|piece| match *piece {
        Piece::Text(ref literal) => text.write_str(literal),
        Piece::Optional(ref inner) => write_pieces(text, inner, time, offset),
        Piece::Field(letter @ ('X' | 'x' | 'Z'), width) => {
            write_offset(text, letter, width, offset)
        }
        Piece::Field(letter, width) => write_field(text, letter, width, time),
    })
}

fn write_field(text: &mut String, letter: char, width: usize, time: NaiveDateTime) -> fmt::Result {
    let number = match (letter, width) {
        ('y', 2) => time.year().unsigned_abs() % 100,
        ('y', _) => {
            let digits = time.year().unsigned_abs();
            if time.year() < 0 {
                text.push('-');
            } else if width >= 4 && digits >= 10_u32.pow(width as u32) {
                text.push('+');
            }
            digits
        }
        ('G', _) => return text.write_str(if time.year() > 0 { "AD" } else { "BC" }),
        _ if let Some(field) = word_field(letter, width) => {
            return time.format(field).write_to(text);
        }
        ('Q' | 'q', 3) => return write!(text, "Q{}", time.quarter()),
        ('Q' | 'q', 4) => {
            let ordinal = ["1st", "2nd", "3rd", "4th"][time.month0() as usize / 3];
            return write!(text, "{ordinal} quarter");
        }
        ('Q' | 'q', _) => time.quarter(),
        ('M' | 'L', _) => time.month(),
        ('d', _) => time.day(),
        ('D', _) => time.ordinal(),
        ('F', _) => time.day0() % 7 + 1,
        ('H', _) => time.hour(),
        ('k', _) => (time.hour() + 23) % 24 + 1,
        ('K', _) => time.hour() % 12,
        ('h', _) => time.hour12().1,
        ('m', _) => time.minute(),
        ('s', _) => time.second(),
        ('S', _) => time.nanosecond() / 10_u32.pow(9 - width as u32),
        _ => return Err(fmt::Error),
    };
    write!(text, "{number:0width$}")
}

fn write_offset(text: &mut String, letter: char, width: usize, offset: FixedOffset) -> fmt::Result {
    let total = offset.local_minus_utc() / 60;
    if total == 0 && (letter == 'X' || width == 5) {
        return text.write_str("Z");
    }
    let sign = if total < 0 { '-' } else { '+' };
    let hours = total.abs() / 60;
    let minutes = total.abs() % 60;
    match (letter, width) {
        ('X' | 'x', 1) if minutes == 0 => write!(text, "{sign}{hours:02}"),
        ('X' | 'x', 3) | ('Z', 5) => write!(text, "{sign}{hours:02}:{minutes:02}"),
        _ => write!(text, "{sign}{hours:02}{minutes:02}"),
    }
}
