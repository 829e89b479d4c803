//! Builds an Arrow array from the text of one column.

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

use super::dialect::Dialect;
use super::nested::{Nested, Shape};
use super::values;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(crate) trait TextColumn: Send {
    /// Adds a value, or NULL. False if the text, or a part of it, did not parse and so became NULL.
    fn append(&mut self, text: Option<&[u8]>) -> bool;

    /// Takes the values so far.
    fn finish(&mut self) -> Result<ArrayRef>;
}

/// For a column of a text file.
pub(super) fn column(data_type: &DataType, dialect: &Arc<Dialect>) -> Result<Box<dyn TextColumn>> {
    at_level(data_type, dialect, 1)
}

/// For values that stand alone, with no escapes and no word for NULL, as those of partitions do.
pub(crate) fn plain_column(field: &Field) -> Result<Box<dyn TextColumn>> {
    if field.data_type().is_nested() || field.data_type().is_null() {
        return Err(Error::unsupported(format!(
            "the type of partition column `{}` is not supported",
            field.name()
        )));
    }
    column(field.data_type(), &Arc::default())
}

/// `level` is that of the separator between the value's items, if it has any.
pub(super) fn at_level(
    data_type: &DataType,
    dialect: &Arc<Dialect>,
    level: usize,
) -> Result<Box<dyn TextColumn>> {
    let nested = |shape, fields: &[Arc<Field>]| Nested::column(shape, fields, dialect, level);
    Ok(match *data_type {
        DataType::Boolean => Box::new(Booleans(BooleanBuilder::new(), dialect.short_booleans)),
        DataType::Int8 => primitive::<Int8Type>(data_type, values::integer),
        DataType::Int16 => primitive::<Int16Type>(data_type, values::integer),
        DataType::Int32 => primitive::<Int32Type>(data_type, values::integer),
        DataType::Int64 => primitive::<Int64Type>(data_type, values::integer),
        DataType::Float32 => primitive::<Float32Type>(data_type, values::float),
        DataType::Float64 => primitive::<Float64Type>(data_type, values::float),
        DataType::Decimal128(precision, scale) => {
            primitive::<Decimal128Type>(data_type, move |text| {
                values::decimal(text, precision, scale)
            })
        }
        DataType::Date32 => primitive::<Date32Type>(data_type, values::date),
        DataType::Timestamp(..) if dialect.timestamp_formats.is_some() => {
            return Err(Error::unsupported("timestamp.formats is not supported"));
        }
        DataType::Timestamp(_, None) => {
            primitive::<TimestampMicrosecondType>(data_type, values::timestamp)
        }
        DataType::Timestamp(_, Some(_)) => {
            primitive::<TimestampMicrosecondType>(data_type, values::instant)
        }
        DataType::Utf8 => Box::new(Strings(StringViewBuilder::new(), Arc::clone(dialect))),
        DataType::Binary => Box::new(Binaries(BinaryBuilder::new(), dialect.binary_is_base64)),
        DataType::List(ref element) => nested(Shape::List, std::slice::from_ref(element))?,
        DataType::Struct(ref fields) => nested(Shape::Struct, fields)?,
        DataType::Map(ref entry, _) if let DataType::Struct(fields) = entry.data_type() => {
            nested(Shape::Map, fields)?
        }
        _ => Box::new(Unreadable(0)),
    })
}

fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&[u8]) -> Option<T::Native> + Send + 'static,
) -> Box<dyn TextColumn> {
    Box::new(Primitives(
        PrimitiveBuilder::<T>::new().with_data_type(data_type.clone()),
        parse,
    ))
}

/// An empty field is the usual way to leave a number out, so it is not counted as a fault.
fn parsed_or_blank<T>(value: &Option<T>, text: Option<&[u8]>) -> bool {
    value.is_some() || text.is_none_or(<[u8]>::is_empty)
}

struct Primitives<T: ArrowPrimitiveType, Parse>(PrimitiveBuilder<T>, Parse);

impl<T: ArrowPrimitiveType, Parse: Fn(&[u8]) -> Option<T::Native> + Send> TextColumn
    for Primitives<T, Parse>
{
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let value = text.and_then(&self.1);
        self.0.append_option(value);
        parsed_or_blank(&value, text)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// With whether `t`, `1`, `f` and `0` count.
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

struct Strings(StringViewBuilder, Arc<Dialect>);

impl TextColumn for Strings {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let Some(text) = text.map(|text| self.1.unescape(text)) else {
            self.0.append_null();
            return true;
        };
        match str::from_utf8(&text) {
            Ok(valid) => self.0.append_value(valid),
            // Java shows such bytes as U+FFFD too.
            Err(_) => self.0.append_value(String::from_utf8_lossy(&text)),
        }
        true
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

/// With whether values are in base64. One that is not valid base64 is taken as it is.
struct Binaries(BinaryBuilder, bool);

impl TextColumn for Binaries {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let decoded = text
            .filter(|_| self.1)
            .and_then(|text| BASE64.decode(text).ok());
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
