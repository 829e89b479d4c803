//! Builds the array of a column that is not nested, and says why a value does not fit it.

use std::borrow::Cow;
use std::str::FromStr;

use chrono::NaiveTime;
use datafusion::arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, NullBuilder, PrimitiveBuilder,
    StringViewBuilder,
};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use lakelet_core::types::hive_type_name;
use lakelet_core::{Error, Result};

use super::dates::{self, Calendar};
use super::numbers::{Notation, Point, fits_places};
use crate::text::settings::Settings;
use crate::text::times::Times;
use crate::text::values;
use crate::time_pattern::Library;

/// What a sample showed, in the metadata of an inferred column.
pub(super) const DECIMAL_SEPARATOR: &str = "decimal.separator";
pub(super) const DAY_FIRST: &str = "day.first";

/// What a table says of the values in its files.
#[derive(Debug)]
pub(super) struct Spelling {
    pub(super) decimal_separator: Option<char>,
    pub(super) times: Times,
    /// Whether the types are those of a sample, in which nothing may be lost.
    pub(super) is_inferred: bool,
}

impl Spelling {
    pub(super) fn new(settings: Settings<'_, '_>) -> Result<Self> {
        let mut times = Times::of_serde(settings, Library::Joda)?;
        let dates = Times::listed(settings, "date.formats", Library::Joda)?;
        times.patterns.extend(dates.patterns);
        times.only_patterns = true;
        let separator = |text: &str| text.parse().ok().filter(|mark| matches!(mark, '.' | ','));
        Ok(Self {
            decimal_separator: settings.parsed(DECIMAL_SEPARATOR, separator)?,
            is_inferred: settings.get(super::INFERRED).is_some(),
            times,
        })
    }
}

pub(super) trait Scalars: Send {
    fn append(&mut self, text: Option<&str>, point: Point) -> Result<()>;

    /// Takes the values so far.
    fn finish(&mut self) -> ArrayRef;
}

pub(super) fn of_field(field: &Field, spelling: &Spelling) -> Box<dyn Scalars> {
    let data_type = field.data_type();
    let shown = |key| field.metadata().get(key);
    let mut notation = Notation {
        separator: shown(DECIMAL_SEPARATOR)
            .and_then(|mark| mark.parse().ok())
            .or(spelling.decimal_separator),
    };
    let mut calendar = Calendar::new(&spelling.times);
    calendar.is_day_first = shown(DAY_FIRST).and_then(|is_so| is_so.parse().ok());
    match *data_type {
        DataType::Int8 => integers::<Int8Type>(notation),
        DataType::Int16 => integers::<Int16Type>(notation),
        DataType::Int32 => integers::<Int32Type>(notation),
        DataType::Int64 => integers::<Int64Type>(notation),
        DataType::Float32 => floats::<Float32Type>(notation),
        DataType::Float64 => floats::<Float64Type>(notation),
        DataType::Decimal128(precision, scale) => {
            primitives::<Decimal128Type>(data_type, move |text, point| {
                let plain = notation.plain(text, point)?;
                Ok(exact_decimal(plain, precision, scale))
            })
        }
        DataType::Date32 => primitives::<Date32Type>(data_type, move |text, _| {
            let moment = calendar.moment(text)?;
            let midnight = moment.filter(|(time, zone)| {
                time.time() == NaiveTime::MIN && dates::micros(*time, zone).is_some()
            });
            Ok(midnight.map(|(time, _)| values::days_since_1970(time.date())))
        }),
        DataType::Timestamp(..) => {
            primitives::<TimestampMicrosecondType>(data_type, move |text, _| {
                Ok((calendar.moment(text)?).and_then(|(time, zone)| dates::micros(time, zone)))
            })
        }
        DataType::Boolean => built(BooleanBuilder::new(), |values, text, _| {
            let flag = parsed(text, &DataType::Boolean, |text| Ok(boolean(text)))?;
            values.append_option(flag);
            Ok(())
        }),
        DataType::Utf8 => built(StringViewBuilder::new(), |values, text, _| {
            values.append_option(text);
            Ok(())
        }),
        DataType::Binary => built(BinaryBuilder::new(), |values, text, _| {
            let bytes = |text| hex::decode(text).map_err(|_| misfit(text, &DataType::Binary));
            values.append_option(text.map(bytes).transpose()?);
            Ok(())
        }),
        // No query gets to read a column whose type is not supported.
        _ => built(NullBuilder::new(), |values, _, _| {
            values.append_null();
            Ok(())
        }),
    }
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    mut notation: Notation,
) -> Box<dyn Scalars> {
    primitives::<T>(&T::DATA_TYPE, move |text, mut point| {
        // A whole number is as likely to be written `1.000` for a thousand as for one.
        if point == Point::Likely {
            point = Point::Doubtful;
        }
        let whole = match text.parse::<i64>() {
            Ok(whole) => Some(i128::from(whole)),
            Err(_) => exact_decimal(notation.plain(text, point)?, 38, 0),
        };
        Ok(whole.and_then(|whole| whole.try_into().ok()))
    })
}

/// `None` if the number would have to be rounded.
fn exact_decimal(plain: Option<Cow<'_, str>>, precision: u8, scale: i8) -> Option<i128> {
    let exact = plain.filter(|plain| fits_places(plain, scale))?;
    values::decimal(exact.as_bytes(), precision, scale)
}

fn floats<T: ArrowPrimitiveType<Native: FromStr + Into<f64>>>(
    mut notation: Notation,
) -> Box<dyn Scalars> {
    primitives::<T>(&T::DATA_TYPE, move |text, point| {
        // NaN and the infinities.
        if text.ends_with(|last: char| last.is_ascii_alphabetic()) {
            return Ok(text.parse().ok());
        }
        let plain = notation.plain(text, point)?;
        let number = plain.and_then(|plain| plain.parse().ok());
        Ok(number.filter(|number: &T::Native| Into::<f64>::into(*number).is_finite()))
    })
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

fn primitives<T: ArrowPrimitiveType>(
    data_type: &DataType,
    mut parse: impl FnMut(&str, Point) -> Result<Option<T::Native>> + Send + 'static,
) -> Box<dyn Scalars> {
    let data_type = data_type.clone();
    let values = PrimitiveBuilder::<T>::new().with_data_type(data_type.clone());
    built(values, move |values, text, point| {
        values.append_option(parsed(text, &data_type, |text| parse(text, point))?);
        Ok(())
    })
}

/// `parse` gives `None` for a text that is not of the type.
fn parsed<T>(
    text: Option<&str>,
    data_type: &DataType,
    parse: impl FnOnce(&str) -> Result<Option<T>>,
) -> Result<Option<T>> {
    match text.map(str::trim) {
        None => Ok(None),
        Some(text) if is_null(text) => Ok(None),
        Some(text) => Ok(Some(parse(text)?.ok_or_else(|| misfit(text, data_type))?)),
    }
}

/// In any column but one of text.
pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "null" | "NULL" | r"\N")
}

/// For a value below the rows that showed its column's type.
pub(super) fn late_misfit(text: &str, data_type: &DataType) -> Error {
    let shown = hive_type_name(data_type);
    Error::invalid(format!("`{text:.60}` does not fit the type {shown}, which the first rows show")).with_help("look at more rows with sample_mib => 256, or read every column as text with all_varchar => true")
}

pub(super) fn misfit(text: &str, data_type: &DataType) -> Error {
    let is_number = text.parse().is_ok_and(f64::is_finite);
    let help = match data_type {
        DataType::Date32 | DataType::Timestamp(..) if is_number => {
            "programs count days and seconds from different starts: save it as a date, or declare a number"
        }
        DataType::Date32 => {
            "create the table with its pattern in 'date.formats', or declare a TIMESTAMP if it has a time of day"
        }
        DataType::Timestamp(..) => "create the table with its pattern in 'timestamp.formats'",
        DataType::Binary => "write bytes in hexadecimal, or declare a STRING",
        _ if is_number && data_type.is_numeric() => "declare a type that holds all its digits",
        _ => {
            "correct it or declare a STRING; in CSV, 'serialization.null.format' names a text that means NULL"
        }
    };
    let wanted = hive_type_name(data_type);
    Error::invalid(format!("`{text:.60}` is not a value of type {wanted}")).with_help(help)
}

fn built<B: ArrayBuilder>(
    builder: B,
    append: impl FnMut(&mut B, Option<&str>, Point) -> Result<()> + Send + 'static,
) -> Box<dyn Scalars> {
    Box::new(Built { builder, append })
}

struct Built<B, Append> {
    builder: B,
    append: Append,
}

impl<B, Append> Scalars for Built<B, Append>
where
    B: ArrayBuilder,
    Append: FnMut(&mut B, Option<&str>, Point) -> Result<()> + Send,
{
    fn append(&mut self, text: Option<&str>, point: Point) -> Result<()> {
        (self.append)(&mut self.builder, text, point)
    }

    fn finish(&mut self) -> ArrayRef {
        self.builder.finish()
    }
}
