//! Dates and timestamps from text with a pattern, and from or to counts since 1970.

use std::sync::Arc;

use chrono::format::{ParseResult, Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{NaiveDateTime, NaiveTime};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::datatypes::DataType::{self, Date32, Float64, Utf8};
use datafusion::arrow::datatypes::TimeUnit::{Microsecond, Nanosecond};
use datafusion::arrow::datatypes::{Decimal128Type, Int64Type};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::ReturnFieldArgs;
use lakelet_core::operators::calendar::TIME;

use super::calendar::{Clock, DAY, SECOND, days_of, in_range, midnight, plain_time};
use super::call::{Call, Compiled, first_argument};
use super::date_formatting::format;
use super::date_patterns::{Pattern, Piece, word_field};
use super::parameters::Parameter::{
    Date, Double, Instant, Integer, Number, Printed, Text, Time, Timestamp,
};
use super::parameters::timestamp;
use super::scalar::{Gives, Scalar};

const NANOS_IN_SECOND: i64 = 1_000_000_000;
const INSTANT: Gives = Gives::Instant(Microsecond);

pub(super) fn functions() -> Vec<Scalar> {
    let zoned_or_text = Gives::Derived(zoned_or_text);
    vec![
        to_timestamp("to_timestamp", NANOS_IN_SECOND, 1),
        to_timestamp("to_timestamp_seconds", NANOS_IN_SECOND, SECOND),
        to_timestamp("to_timestamp_millis", 1_000_000, 1_000),
        to_timestamp("to_timestamp_micros", 1_000, 1),
        to_timestamp("to_timestamp_nanos", 1, 1),
        Scalar::new("to_date", &[])
            .form(&[Date], Date32, first_argument)
            .form(&[Integer], Date32, date_of_days)
            .repeated(&[Printed, Text], Date32, |call: &Call| {
                let clock = call.session_clock()?;
                read_each(call, |read| Ok(days_of(read.local(clock)?).into()))
            }),
        Scalar::new("to_time", &[])
            .form(&[Time], TIME, first_argument)
            .form(&[Text], TIME, first_argument)
            .form(&[Timestamp], TIME, time_of_day)
            .repeated(&[Text, Text], TIME, |call: &Call| {
                read_each(call, |read| {
                    Ok(read.time.and_utc().timestamp_micros().rem_euclid(DAY))
                })
            }),
        Scalar::new("from_unixtime", &[])
            .form(&[Number], INSTANT, |call: &Call| {
                Ok(Arc::new(count_as_micros(call, NANOS_IN_SECOND)?) as _)
            })
            .form(&[Number, Text], zoned_or_text, from_unixtime),
        Scalar::new("to_unixtime", &[])
            .form(&[Instant], Float64, |call: &Call| {
                Ok(seconds_of(&call.integers(0)?))
            })
            .form(&[Double], Float64, first_argument)
            .repeated(&[Text, Text], Float64, |call: &Call| {
                Ok(seconds_of(&read_instants(call)?))
            }),
    ]
}

/// A number counts units of `unit_nanos`, and the result is cut to a multiple of `kept_micros`.
fn to_timestamp(name: &str, unit_nanos: i64, kept_micros: i64) -> Scalar {
    let cut = move |instants: Int64Array| -> Result<ArrayRef> {
        let cut = |micros: i64| micros.saturating_sub(micros.rem_euclid(kept_micros));
        Ok(Arc::new(instants.unary::<_, Int64Type>(cut)))
    };
    let of_instant = move |call: &Call| cut(call.integers(0)?);
    let of_count = move |call: &Call| cut(count_as_micros(call, unit_nanos)?);
    let of_text = move |call: &Call| cut(read_instants(call)?);
    let mut function = Scalar::new(name, &[]).form(&[Instant], INSTANT, of_instant);
    if unit_nanos == 1 {
        // Every BIGINT fits, and microseconds would lose digits.
        function = function.form(&[Integer], Gives::Instant(Nanosecond), first_argument);
    }
    function
        .form(&[Number], INSTANT, of_count)
        .repeated(&[Printed, Text], INSTANT, of_text)
}

fn count_as_micros(call: &Call, unit_nanos: i64) -> Result<Int64Array> {
    let exact = |count: i128, scale: i8| {
        let (count, scale) = match u32::try_from(scale) {
            // Finer digits cannot show, and could overflow.
            Ok(scale @ 10..) => (count.div_euclid(10_i128.pow(scale - 9)), 9),
            Ok(scale) => (count, scale),
            Err(_) => {
                let factor = 10_i128.checked_pow(scale.unsigned_abs().into())?;
                (count.checked_mul(factor)?, 0)
            }
        };
        let scaled_nanos = count.checked_mul(unit_nanos.into())?;
        i64::try_from(scaled_nanos.div_euclid(1_000 * 10_i128.pow(scale))).ok()
    };
    let micros = match call.data_type(0) {
        DataType::Decimal128(_, scale) => {
            let counts = call.values::<Decimal128Type>(0)?;
            call.each_row::<Int64Array, _>(|row| in_range(exact(counts.value(row), scale)))?
        }
        DataType::Float32 | Float64 => {
            let counts = call.doubles(0)?;
            call.each_row::<Int64Array, _>(|row| {
                let micros = counts.value(row) * (unit_nanos as f64 / 1e3);
                in_range(micros.is_finite().then_some(micros.round() as i64))
            })?
        }
        _ => {
            let counts = call.integers(0)?;
            call.each_row::<Int64Array, _>(|row| in_range(exact(counts.value(row).into(), 0)))?
        }
    };
    Ok(micros.as_primitive().clone())
}

fn seconds_of(instants: &Int64Array) -> ArrayRef {
    let seconds: Float64Array = instants.unary(|micros| micros as f64 / SECOND as f64);
    Arc::new(seconds)
}

fn date_of_days(call: &Call) -> Result<ArrayRef> {
    let days = call.integers(0)?;
    call.each_row::<Int64Array, _>(|row| midnight(days.value(row)).map(|_| days.value(row)))
}

fn time_of_day(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(&call.data_type(0))?;
    let instants = call.integers(0)?;
    call.each_row::<Int64Array, _>(|row| {
        Ok(clock.local_micros(instants.value(row))?.rem_euclid(DAY))
    })
}

/// The second argument of `from_unixtime` is a zone in Trino, and a pattern in Spark.
fn zoned_or_text(arguments: &ReturnFieldArgs) -> Result<DataType> {
    match arguments.scalar_arguments[1].and_then(|text| text.try_as_str()) {
        Some(Some(zone)) if Clock::in_zone(Some(zone)).is_ok() => Ok(timestamp(Some(zone.into()))),
        Some(_) => Ok(Utf8),
        None => plan_err!("from_unixtime takes a time zone or a pattern as constant text"),
    }
}

fn from_unixtime(call: &Call) -> Result<ArrayRef> {
    let instants = count_as_micros(call, NANOS_IN_SECOND)?;
    if *call.result_type() != Utf8 {
        return Ok(Arc::new(instants));
    }
    let clock = call.session_clock()?;
    format(call, &instants, Some(clock), Pattern::java_or_mysql)
}

/// What a text says.
pub(crate) struct Reading {
    pub(crate) time: NaiveDateTime,
    pub(crate) offset_seconds: Option<i32>,
}

impl Reading {
    fn instant(&self, clock: Clock) -> Result<i64> {
        match self.offset_seconds {
            Some(offset) => Ok(self.time.and_utc().timestamp_micros() - i64::from(offset) * SECOND),
            None => clock.instant(self.time),
        }
    }

    fn local(&self, clock: Clock) -> Result<NaiveDateTime> {
        match self.offset_seconds {
            Some(_) => clock.local(self.instant(clock)?),
            None => Ok(self.time),
        }
    }
}

fn read_instants(call: &Call) -> Result<Int64Array> {
    let clock = call.session_clock()?;
    let instants = read_each(call, |read| read.instant(clock))?;
    Ok(instants.as_primitive().clone())
}

/// Reads each text by the first of the patterns that fits it.
fn read_each(call: &Call, result: impl Fn(Reading) -> Result<i64>) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let columns = (1..call.arguments().len()).map(|position| call.texts(position));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut compiled = Compiled::new();
    let results = texts.iter().enumerate().map(|(row, text)| {
        let Some(text) = text else { return Ok(None) };
        let mut tried = None;
        for column in columns.iter().filter(|column| column.is_valid(row)) {
            let pattern = column.value(row);
            match read(text, compiled.get(pattern, Pattern::java_or_strftime)?) {
                Some(reading) => return result(reading).map(Some),
                None => tried = Some(pattern),
            }
        }
        match tried {
            Some(pattern) => exec_err!("'{text}' is not a date or time of the pattern '{pattern}'"),
            None => Ok(None),
        }
    });
    Ok(Arc::new(results.collect::<Result<Int64Array>>()?))
}

/// What the pattern leaves out is as at the start of 1970.
pub(crate) fn read(text: &str, pattern: &Pattern) -> Option<Reading> {
    let mut fields = Parsed::new();
    match pattern {
        Pattern::Strftime(items) => parse(&mut fields, text, items.iter()).ok()?,
        Pattern::Java(pieces) => read_pieces(&mut fields, text, pieces)?
            .is_empty()
            .then_some(())?,
    }
    let nanos = fields.nanosecond().unwrap_or(0);
    if let Some(seconds) = fields.timestamp() {
        let micros = seconds.checked_mul(SECOND)?;
        return Some(Reading {
            time: plain_time(micros.checked_add(i64::from(nanos / 1_000))?).ok()?,
            offset_seconds: Some(0),
        });
    }
    let year = fields.year().or(fields.year_mod_100());
    let iso_year = fields.isoyear().or(fields.isoyear_mod_100());
    if year.is_none() && iso_year.is_none() {
        fields.set_year(1970).ok()?;
    }
    let week = fields.week_from_mon().or(fields.week_from_sun());
    if fields.ordinal().is_none() && fields.isoweek().is_none() && week.is_none() {
        fields.set_month(fields.month().unwrap_or(1).into()).ok()?;
        fields.set_day(fields.day().unwrap_or(1).into()).ok()?;
    }
    let hour = fields.hour_div_12().unwrap_or(0) * 12 + fields.hour_mod_12().unwrap_or(0);
    let minute = fields.minute().unwrap_or(0);
    let second = fields.second().unwrap_or(0);
    let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?;
    Some(Reading {
        time: fields.to_naive_date().ok()?.and_time(time),
        offset_seconds: fields.offset(),
    })
}

/// Gives the text that is left.
fn read_pieces<'a>(fields: &mut Parsed, text: &'a str, pieces: &[Piece]) -> Option<&'a str> {
    pieces.iter().try_fold(text, |rest, piece| match piece {
        Piece::Text(literal) => {
            let (start, rest) = rest.split_at_checked(literal.len())?;
            start.eq_ignore_ascii_case(literal).then_some(rest)
        }
        Piece::Field(letter, width) => read_field(fields, rest, *letter, *width),
        Piece::Optional(inner) => {
            let mut more = fields.clone();
            let Some(after) = read_pieces(&mut more, rest, inner) else {
                return Some(rest);
            };
            *fields = more;
            Some(after)
        }
    })
}

fn read_field<'a>(
    fields: &mut Parsed,
    text: &'a str,
    letter: char,
    width: usize,
) -> Option<&'a str> {
    let offset = matches!(letter, 'X' | 'x' | 'Z').then_some("%#z");
    if let Some(field) = word_field(letter, width).or(offset) {
        return parse_and_remainder(fields, text, StrftimeItems::new(field)).ok();
    }
    let (least, most) = match (letter, width) {
        ('S', _) => (1, width),
        ('y', 1 | 3) => (width, 6),
        ('D', _) => (width, 3),
        (_, 1) => (1, 2),
        _ => (width, width),
    };
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    let length = digits.take(most).count();
    let number: i64 = text[..length].parse().ok().filter(|_| length >= least)?;
    let set: ParseResult<()> = match (letter, number) {
        ('y', _) if width == 2 => fields.set_year(2000 + number),
        ('y', _) => fields.set_year(number),
        ('M' | 'L', _) => fields.set_month(number),
        ('d', _) => fields.set_day(number),
        ('D', _) => fields.set_ordinal(number),
        ('H', _) => fields.set_hour(number),
        ('k', 1..=24) => fields.set_hour(number % 24),
        ('h', _) => fields.set_hour12(number),
        ('K', 0..=11) => fields.set_hour12((number + 11) % 12 + 1),
        ('m', _) => fields.set_minute(number),
        ('s', _) => fields.set_second(number),
        ('S', _) => fields.set_nanosecond(number * 10_i64.pow(9 - length as u32)),
        _ => return None,
    };
    set.ok().map(|()| &text[length..])
}
