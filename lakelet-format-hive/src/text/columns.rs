//! Builds an Arrow array from the text of one column.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, NullArray, PrimitiveBuilder, StringViewBuilder,
};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use lakelet_core::{Error, Result};

use super::times::Times;
use super::values;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Where a table spells values otherwise than Hive does by default.
#[derive(Debug, Default)]
pub(super) struct Spelling {
    /// In a string, it makes the next byte an ordinary one.
    pub(super) escape: Option<u8>,
    /// Whether `t`, `1`, `f` and `0` are booleans.
    pub(super) short_booleans: bool,
    pub(super) binary_is_base64: bool,
    /// Whether an integer must have no fraction, and a decimal may have commas.
    pub(super) spark_numbers: bool,
    /// More words for NaN and the infinities.
    pub(super) float_words: Vec<(String, f32)>,
    pub(super) dates: Times,
    pub(super) timestamps: Times,
}

/// The values of one column in a block of lines.
pub(crate) struct Cells<'a> {
    pub(super) text: &'a [u8],
    /// The same text, if it is known to be UTF-8 and to have no escapes.
    pub(super) plain_text: Option<&'a str>,
    pub(super) spans: &'a [Span],
}

/// Where a value is in its block.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    /// No text has this range.
    pub(super) const NULL: Self = Self { start: 1, end: 0 };

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(crate) trait TextColumn: Send {
    /// Adds a value, or NULL. False if the text, or a part of it, did not parse and so became NULL.
    fn append(&mut self, text: Option<&[u8]>) -> bool;

    /// Adds many values in one dynamic call, and counts the faulty ones.
    fn append_cells(&mut self, cells: &Cells<'_>) -> u64 {
        let mut faulty = 0;
        for span in cells.spans {
            faulty += u64::from(!self.append(cells.text.get(span.range())));
        }
        faulty
    }

    /// Takes the values so far.
    fn finish(&mut self) -> Result<ArrayRef>;
}

/// For values in Hive's default spelling, as those of partitions are.
pub(crate) fn plain_column(field: &Field) -> Result<Box<dyn TextColumn>> {
    if field.data_type().is_nested() || field.data_type().is_null() {
        return Err(Error::unsupported(format!(
            "the type of partition column `{}` is not supported",
            field.name()
        )));
    }
    Ok(scalar_column(field.data_type(), &Arc::default()))
}

pub(super) fn scalar_column(data_type: &DataType, spelling: &Arc<Spelling>) -> Box<dyn TextColumn> {
    let spelling = Arc::clone(spelling);
    match *data_type {
        DataType::Boolean => Box::new(Booleans(BooleanBuilder::new(), spelling.short_booleans)),
        DataType::Int8 => integers::<Int8Type>(&spelling),
        DataType::Int16 => integers::<Int16Type>(&spelling),
        DataType::Int32 => integers::<Int32Type>(&spelling),
        DataType::Int64 => integers::<Int64Type>(&spelling),
        DataType::Float32 => floats::<Float32Type>(spelling),
        DataType::Float64 => floats::<Float64Type>(spelling),
        DataType::Decimal128(precision, scale) => {
            primitives::<Decimal128Type>(data_type, move |text| {
                values::decimal(text, precision, scale).or_else(|| {
                    let ungrouped = text.iter().copied().filter(|byte| *byte != b',');
                    let digits = spelling.spark_numbers.then(|| Vec::from_iter(ungrouped))?;
                    values::decimal(&digits, precision, scale)
                })
            })
        }
        DataType::Date32 => {
            primitives::<Date32Type>(data_type, move |text| spelling.dates.date(text))
        }
        DataType::Timestamp(_, ref zone) => {
            let mut times = spelling.timestamps.clone();
            if zone.is_some() {
                times = times.with_zones();
            }
            primitives::<TimestampMicrosecondType>(data_type, move |text| times.timestamp(text))
        }
        DataType::Utf8 => Box::new(Strings(StringViewBuilder::new(), spelling.escape)),
        DataType::Binary => Box::new(Binaries(BinaryBuilder::new(), spelling.binary_is_base64)),
        _ => Box::new(Unreadable(0)),
    }
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
    spelling: &Spelling,
) -> Box<dyn TextColumn> {
    if !spelling.spark_numbers {
        return primitives::<T>(&T::DATA_TYPE, values::integer);
    }
    primitives::<T>(&T::DATA_TYPE, |text| {
        values::integer(text).filter(|_| !text.contains(&b'.'))
    })
}

fn floats<T: ArrowPrimitiveType<Native: std::str::FromStr + From<f32>>>(
    spelling: Arc<Spelling>,
) -> Box<dyn TextColumn> {
    primitives::<T>(&T::DATA_TYPE, move |text| {
        let word = (spelling.float_words.iter()).find(|(word, _)| word.as_bytes() == text);
        word.map(|(_, value)| T::Native::from(*value))
            .or_else(|| values::float(text))
    })
}

fn primitives<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&[u8]) -> Option<T::Native> + Send + 'static,
) -> Box<dyn TextColumn> {
    let builder = PrimitiveBuilder::<T>::new().with_data_type(data_type.clone());
    Box::new(Primitives(builder, parse))
}

/// An empty field is the usual way to leave a number out, so it is not counted as a fault.
#[inline]
fn parsed_or_blank<T>(value: &Option<T>, text: Option<&[u8]>) -> bool {
    value.is_some() || text.is_none_or(<[u8]>::is_empty)
}

struct Primitives<T: ArrowPrimitiveType, Parse>(PrimitiveBuilder<T>, Parse);

impl<T: ArrowPrimitiveType, Parse: Fn(&[u8]) -> Option<T::Native> + Send> TextColumn
    for Primitives<T, Parse>
{
    #[inline]
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let value = text.and_then(&self.1);
        self.0.append_option(value);
        parsed_or_blank(&value, text)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// With whether the short forms count.
struct Booleans(BooleanBuilder, bool);

impl TextColumn for Booleans {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let value = text.and_then(|text| values::boolean(text, self.1));
        self.0.append_option(value);
        parsed_or_blank(&value, text)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// With the escape.
struct Strings(StringViewBuilder, Option<u8>);

impl Strings {
    /// False if some bytes are not UTF-8. They become U+FFFD, as in Java.
    fn append_checked(&mut self, text: Option<&[u8]>) -> bool {
        let Some(text) = text.map(|text| values::unescaped(text, self.1)) else {
            self.0.append_null();
            return true;
        };
        let text = str::from_utf8(&text).map_or_else(|_| String::from_utf8_lossy(&text), Cow::from);
        self.0.append_value(&text);
        matches!(text, Cow::Borrowed(_))
    }
}

impl TextColumn for Strings {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        self.append_checked(text);
        true
    }

    fn append_cells(&mut self, cells: &Cells<'_>) -> u64 {
        let mut faulty = 0;
        for span in cells.spans {
            match cells.plain_text.and_then(|text| text.get(span.range())) {
                Some(value) => self.0.append_value(value),
                None => faulty += u64::from(!self.append_checked(cells.text.get(span.range()))),
            }
        }
        faulty
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// With whether values are in base64. One that is not valid base64 is taken as it is.
struct Binaries(BinaryBuilder, bool);

impl TextColumn for Binaries {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let encoded = text.filter(|_| self.1);
        let decoded = encoded.and_then(|text| BASE64.decode(text).ok());
        self.0.append_option(decoded.as_deref().or(text));
        true
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// Keeps the place of a column whose type is not supported. No query gets to read it.
struct Unreadable(usize);

impl TextColumn for Unreadable {
    fn append(&mut self, _: Option<&[u8]>) -> bool {
        self.0 += 1;
        true
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(NullArray::new(std::mem::take(&mut self.0))))
    }
}
