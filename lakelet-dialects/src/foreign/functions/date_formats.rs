//! Dates and timestamps to and from text, by Java's patterns, and in Trino also by MySQL's.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, TimeDelta};

use super::prelude::*;
use super::zones::seconds_of;
use crate::foreign::operators::round_time;
use crate::functions::calendar::{Clock, SECOND};
use crate::functions::date_formatting::write_pieces;
use crate::functions::date_parsing::read;
use crate::functions::date_patterns::{self, Pattern, Piece, mysql_field};

const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "date_format", "time text", |c| {
        format(c, c.arg(0), c.arg(1))
    }),
    built(SPARK, "to_char, to_varchar", "date text", |c| {
        format(c, c.arg(0).widened(&TIMESTAMP), c.arg(1))
    }),
    built(SPARK, "to_char, to_varchar", "time text", |c| {
        format(c, c.arg(0), c.arg(1))
    }),
    built(
        TRINO,
        "date_format, format_datetime",
        "timestamp text",
        |c| format(c, round_time(&c.args[0], 3), c.arg(1)),
    ),
    built(HIVE_SPARK, "from_unixtime", "integer text?", |c| {
        c.rules.require_utc()?;
        let time = c.rows("", TIMESTAMP, &c.args[..1], |r| {
            ok(r.int(0)
                .checked_mul(SECOND)
                .ok_or_else(|| r.invalid("overflows"))?)
        });
        format(c, time, c.arg_or(1, USUAL))
    }),
    built(SPARK, "to_date", "text text", |c| {
        Ok(parse(c, c.arg(1), TIMESTAMP)?.widened(&DataType::Date32))
    }),
    built(
        SPARK,
        "to_timestamp, to_timestamp_ltz, to_timestamp_ntz",
        "any",
        |c| c.convert(&c.args[0], &TIMESTAMP),
    ),
    built(
        SPARK,
        "to_timestamp, to_timestamp_ltz, to_timestamp_ntz",
        "text text",
        |c| {
            c.rules
                .require_utc()
                .and_then(|()| parse(c, c.arg(1), TIMESTAMP))
        },
    ),
    built(
        SPARK,
        "unix_timestamp, to_unix_timestamp",
        "text text?",
        |c| seconds_of(c, parse(c, c.arg_or(1, USUAL), TIMESTAMP)?),
    ),
    built(TRINO, "date_parse", "text text", |c| {
        parse(c, c.arg(1), TIMESTAMP)
    }),
    built(TRINO, "parse_datetime", "text text", |c| {
        c.rules
            .require_utc()
            .and_then(|()| parse(c, c.arg(1), instant()))
    }),
    rows(TRINO, "to_iso8601", "date", Text, |r| {
        ok(r.date(0)?.to_string())
    }),
    rows(TRINO, "from_iso8601_date", "text", Date, |r| {
        ok(r.text(0).parse::<NaiveDate>().map_err(|_| unusual_iso(r))?)
    }),
    // A value with another offset would keep it as its zone.
    rows(
        TRINO,
        "from_iso8601_timestamp",
        "text",
        Of(|_| instant()),
        |r| {
            let text = r.text(0);
            let in_utc = DateTime::parse_from_rfc3339(text)
                .ok()
                .filter(|time| time.offset().local_minus_utc() == 0 && text.contains('T'))
                .map(|time| time.naive_utc());
            let local = text
                .parse::<NaiveDateTime>()
                .or_else(|_| text.parse::<NaiveDate>().map(Into::into))
                .ok()
                .filter(|_| r.rules.in_utc);
            ok(in_utc
                .or(local)
                .ok_or_else(|| unusual_iso(r))?
                .and_utc()
                .timestamp_millis()
                * 1_000)
        },
    ),
];

/// One that does not start with a digit is surely none.
fn unusual_iso(row: &Row<'_>) -> Error {
    let text = format!("'{:.100}'", row.text(0));
    if row.text(0).starts_with(|sign: char| sign.is_ascii_digit()) {
        row.unusual(text)
    } else {
        row.invalid(format!("cannot read {text}"))
    }
}

pub(super) fn java_pieces(pattern: &str) -> Result<Vec<Piece>> {
    date_patterns::java_pieces(pattern)
        .map_err(|reason| untranslatable(format!("the pattern '{pattern}', that {reason}")))
}

/// Hive's are those of `SimpleDateFormat`, and Trino's those of Joda-Time. They share some letters with Spark's.
fn pieces(pattern: &str, dialect: Dialect, function: &str) -> Result<Vec<Piece>> {
    let refusal = |field: String| untranslatable(format!("`{field}` in the pattern '{pattern}'"));
    let is_read = function.contains("parse");
    let pieces = match (dialect, function) {
        (Dialect::Spark, _) => return java_pieces(pattern),
        (Dialect::Trino, "date_format" | "date_parse") => of_mysql(pattern).map_err(refusal)?,
        _ if pattern.contains('[') => return Err(refusal("[".into())),
        // Joda's year of the era is the usual one.
        (Dialect::Trino, _) if !pattern.contains('\'') => java_pieces(&pattern.replace('Y', "y"))?,
        _ => java_pieces(pattern)?,
    };
    let adapted = pieces.into_iter().map(|piece| match (piece, dialect) {
        (Piece::Field('y', 2), _) if is_read => Err(refusal("yy".into())),
        (Piece::Field(letter @ ('M' | 'd' | 'H' | 'h' | 'm' | 's'), 2), _) if is_read => {
            Ok(Piece::Field(letter, 1))
        }
        (Piece::Field('S', _), Dialect::Trino) if function == "date_parse" => {
            Ok(Piece::Field('S', 9))
        }
        (Piece::Field('Z', 2), Dialect::Trino) => Ok(Piece::Field('x', 3)),
        (piece @ (Piece::Field('S', _) | Piece::Field('Z', 1)), Dialect::Trino) => Ok(piece),
        (Piece::Field(letter, width), _)
            if !"yMdDEaHhms".contains(letter) && (letter, width) != ('S', 3) =>
        {
            Err(refusal(letter.to_string().repeat(width)))
        }
        (piece, _) => Ok(piece),
    });
    adapted.collect()
}

/// The error is the field that has no translation.
fn of_mysql(pattern: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let in_java = match rest.clone().next().filter(|_| character == '%') {
            None => {
                pieces.push(Piece::Text(character.into()));
                continue;
            }
            Some('M') => "MMMM",
            Some('W') => "EEEE",
            Some('c') => "M",
            Some('h') => "hh",
            Some(field) => mysql_field(field).map_err(|_| format!("%{field}"))?,
        };
        rest.next();
        pieces.extend(date_patterns::java_pieces(in_java)?);
    }
    Ok(pieces)
}

/// A constant pattern that has no translation is refused before any row is read.
fn check(call: &Call<'_>, pattern: &Value) -> Result<()> {
    pattern
        .as_text()
        .map(|pattern| pieces(pattern, call.rules.dialect, call.name))
        .transpose()
        .map(drop)
}

fn format(call: &Call<'_>, time: Value, pattern: Value) -> Result<Value> {
    check(call, &pattern)?;
    let clock = Clock::of(&time.data_type)?;
    Ok(
        call.rows("as text", DataType::Utf8, &[time, pattern], move |r| {
            let pieces = r.compiled(r.text(1), |pattern| {
                pieces(pattern, r.rules.dialect, r.name)
            })?;
            let offset: FixedOffset = clock.offset(r.int(0))?;
            let mut text = String::new();
            write_pieces(&mut text, &pieces, clock.local(r.int(0))?, offset)
                .map_err(|_| r.unusual(format!("the pattern '{}'", r.text(1))))?;
            ok(text)
        }),
    )
}

fn parse(call: &Call<'_>, pattern: Value, result: DataType) -> Result<Value> {
    check(call, &pattern)?;
    Ok(call.rows("as time", result, &[call.arg(0), pattern], |r| {
        let pattern = r.compiled(r.text(1), |pattern| {
            pieces(pattern, r.rules.dialect, r.name).map(Pattern::Java)
        })?;
        let Some(read) = read(r.text(0), &pattern) else {
            return r.fail(format!(
                "cannot read '{:.100}' by the pattern '{}'",
                r.text(0),
                r.text(1)
            ));
        };
        let offset = read.offset_seconds.unwrap_or(0);
        match r.is(Dialect::Trino) {
            true if offset != 0 => Err(r.unusual("an offset from UTC")),
            true => ok(read.time.and_utc().timestamp_millis() * 1_000),
            false => ok(read.time - TimeDelta::seconds(offset.into())),
        }
    }))
}
