//! How one value is spelled, as text and as JSON. A nested value is JSON in both.

use std::fmt::{Display, Write};
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowNativeType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use lakelet_core::{Context, Error, Result};

/// The columns of a batch, ready to print.
pub(super) fn columns(batch: &RecordBatch) -> Result<Vec<Values<'_>>> {
    let fields = batch.schema_ref().fields().iter();
    let columns = fields.zip(batch.columns());
    let values = columns.map(|(field, array)| Values::new(array, field.name()));
    values.collect()
}

pub(super) struct Values<'a> {
    column: &'a str,
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

type Spell<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;
type Ranges<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

enum Shape<'a> {
    /// Needs no quotes in JSON.
    Bare(Spell<'a>),
    Float(Spell<'a>),
    Text(Box<dyn Fn(usize) -> &'a str + 'a>),
    /// A string in JSON, such as a date.
    Quoted(Spell<'a>),
    List(Ranges<'a>, Box<Values<'a>>),
    Map(Ranges<'a>, Box<[Values<'a>; 2]>),
    Struct(Vec<(&'a str, Values<'a>)>),
    Dictionary(Vec<usize>, Box<Values<'a>>),
}

impl<'a> Values<'a> {
    fn new(array: &'a dyn Array, column: &'a str) -> Result<Self> {
        Ok(Self {
            column,
            nulls: array.logical_nulls(),
            shape: Shape::of(array, column).context(|| cannot_print(column))?,
        })
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// `None` is NULL.
    pub(super) fn text(&self, row: usize) -> Result<Option<String>> {
        if self.is_null(row) {
            return Ok(None);
        }
        let mut text = String::new();
        self.write_text(row, &mut text)?;
        Ok(Some(text))
    }

    /// Appends a value that is not NULL, with no quotes around it.
    pub(super) fn write_text(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.shape {
            Shape::Bare(spell) | Shape::Quoted(spell) => {
                spell(row, out).context(|| cannot_print(self.column))?;
            }
            Shape::Float(spell) => {
                spell(row, out)?;
                if out.ends_with("inf") {
                    out.truncate(out.len() - "inf".len());
                    out.push_str("Infinity");
                }
            }
            Shape::Text(text) => out.push_str(text(row)),
            Shape::Dictionary(keys, values) => values.write_text(keys[row], out)?,
            Shape::List(..) | Shape::Map(..) | Shape::Struct(_) => self.write_json(row, out)?,
        }
        Ok(())
    }

    pub(super) fn write_json(&self, row: usize, out: &mut String) -> Result<()> {
        if self.is_null(row) {
            out.push_str("null");
            return Ok(());
        }
        match &self.shape {
            Shape::Bare(_) => self.write_text(row, out),
            Shape::Float(_) => {
                let start = out.len();
                self.write_text(row, out)?;
                // JSON has no number for NaN or an infinity.
                if !out.ends_with(|last: char| last.is_ascii_digit()) {
                    quote_from(start, out);
                }
                Ok(())
            }
            Shape::Text(text) => {
                write_json_string(text(row), out);
                Ok(())
            }
            Shape::Quoted(_) => self.write_as_string(row, out),
            Shape::Dictionary(keys, values) => values.write_json(keys[row], out),
            Shape::List(ranges, items) => write_each(['[', ']'], ranges(row), out, |item, out| {
                items.write_json(item, out)
            }),
            Shape::Map(ranges, entries) => write_each(['{', '}'], ranges(row), out, |at, out| {
                let [keys, values] = entries.as_ref();
                keys.write_as_string(at, out)?;
                out.push(':');
                values.write_json(at, out)
            }),
            Shape::Struct(fields) => write_each(['{', '}'], fields, out, |(name, values), out| {
                write_json_string(name, out);
                out.push(':');
                values.write_json(row, out)
            }),
        }
    }

    fn write_as_string(&self, row: usize, out: &mut String) -> Result<()> {
        let start = out.len();
        if self.is_null(row) {
            out.push_str("null");
        } else {
            self.write_text(row, out)?;
        }
        quote_from(start, out);
        Ok(())
    }
}

impl<'a> Shape<'a> {
    fn of(array: &'a dyn Array, column: &'a str) -> Result<Self> {
        let inner = |array| Values::new(array, column);
        let list = |ranges, items| inner(items).map(|items| Self::List(ranges, Box::new(items)));
        let plain = FormatOptions::new();
        Ok(match array.data_type() {
            DataType::Utf8 => {
                let array = array.as_string::<i32>();
                Self::Text(Box::new(|row| array.value(row)))
            }
            DataType::Utf8View => {
                let array = array.as_string_view();
                Self::Text(Box::new(|row| array.value(row)))
            }
            DataType::Boolean => Self::Bare(arrow_spelling(array, plain)?),
            kind if kind.is_integer() => Self::Bare(arrow_spelling(array, plain)?),
            kind if kind.is_floating() => Self::Float(arrow_spelling(array, plain)?),
            DataType::Decimal32(_, scale) => decimal::<Decimal32Type>(array, *scale),
            DataType::Decimal64(_, scale) => decimal::<Decimal64Type>(array, *scale),
            DataType::Decimal128(_, scale) => decimal::<Decimal128Type>(array, *scale),
            DataType::Decimal256(_, scale) => decimal::<Decimal256Type>(array, *scale),
            DataType::Timestamp(_, Some(zone)) if zone.contains('/') => regional_time(array)?,
            DataType::List(_) => {
                let array = array.as_list::<i32>();
                list(between(array.value_offsets()), array.values())?
            }
            DataType::LargeList(_) => {
                let array = array.as_list::<i64>();
                list(between(array.value_offsets()), array.values())?
            }
            DataType::FixedSizeList(_, size) => {
                let size = size.as_usize();
                let ranges = Box::new(move |row| row * size..(row + 1) * size);
                list(ranges, array.as_fixed_size_list().values())?
            }
            DataType::Map(..) => {
                let array = array.as_map();
                let entries = [inner(array.keys())?, inner(array.values())?];
                Self::Map(between(array.value_offsets()), Box::new(entries))
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(array.as_struct().columns());
                let fields =
                    fields.map(|(field, array)| Ok((field.name().as_str(), inner(array)?)));
                Self::Struct(fields.collect::<Result<_>>()?)
            }
            // An empty dictionary holds only NULLs, and `normalized_keys` panics on it.
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let array = array.as_any_dictionary();
                Self::Dictionary(array.normalized_keys(), Box::new(inner(array.values())?))
            }
            _ => Self::Quoted(arrow_spelling(array, plain)?),
        })
    }
}

fn cannot_print(column: &str) -> String {
    format!("cannot print column `{column}`")
}

fn between<'a>(offsets: &'a [impl ArrowNativeType]) -> Ranges<'a> {
    Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn arrow_spelling<'a>(array: &'a dyn Array, options: FormatOptions<'a>) -> Result<Spell<'a>> {
    let formatter = ArrayFormatter::try_new(array, &options)?;
    Ok(Box::new(move |row, out| {
        Ok(formatter.value(row).write(out)?)
    }))
}

/// Arrow's own spelling drops the digits beyond the precision, which a sum can have.
fn decimal<T: ArrowPrimitiveType<Native: Display>>(array: &dyn Array, scale: i8) -> Shape<'_> {
    let array = array.as_primitive::<T>();
    let places = usize::from(scale.unsigned_abs());
    Shape::Bare(Box::new(move |row, out| {
        let start = out.len();
        write!(out, "{}", array.value(row)).map_err(Error::internal)?;
        let digits = start + usize::from(out[start..].starts_with('-'));
        if scale > 0 {
            while out.len() - digits <= places {
                out.insert(digits, '0');
            }
            out.insert(out.len() - places, '.');
        } else if &out[digits..] != "0" {
            out.extend(std::iter::repeat_n('0', places));
        }
        Ok(())
    }))
}

/// Before standard time a region's offset had seconds, which Arrow's own spelling rounds away.
fn regional_time(array: &dyn Array) -> Result<Shape<'_>> {
    let exact = FormatOptions::new().with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.f%::z"));
    let spell = arrow_spelling(array, exact)?;
    Ok(Shape::Quoted(Box::new(move |row, out| {
        spell(row, out)?;
        if out.ends_with(":00") {
            out.truncate(out.len() - ":00".len());
        }
        Ok(())
    })))
}

fn write_each<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// Makes a JSON string of the end of `out`.
fn quote_from(start: usize, out: &mut String) {
    if out[start..].bytes().any(needs_escape) {
        let text = out.split_off(start);
        write_json_string(&text, out);
    } else {
        out.insert(start, '"');
        out.push('"');
    }
}

pub(super) fn write_json_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = text.bytes().position(needs_escape) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            control => out.push_str(&format!("\\u{control:04x}")),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Decimal128Array, StringArray};
    use proptest::prelude::*;

    use super::*;

    fn json(array: &dyn Array) -> String {
        let mut out = String::new();
        let values = Values::new(array, "c").unwrap();
        values.write_json(0, &mut out).unwrap();
        out
    }

    #[test]
    fn decimals_keep_every_digit() {
        for (unscaled, scale, expected) in [
            (123_456, 2, "1234.56"),
            (-5, 3, "-0.005"),
            (0, 2, "0.00"),
            (-120, 0, "-120"),
            (12, -2, "1200"),
            (0, -2, "0"),
        ] {
            let array = Decimal128Array::from(vec![unscaled]);
            let array = array.with_precision_and_scale(3, scale).unwrap();
            assert_eq!(json(&array), expected);
        }
    }

    proptest! {
        #[test]
        fn any_text_reads_back_from_json(characters: Vec<char>) {
            let text = String::from_iter(characters);
            let printed = json(&StringArray::from(vec![text.as_str()]));
            prop_assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), text);
        }
    }
}
