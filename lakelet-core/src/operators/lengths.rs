//! Brings text to the length of its CHAR(n) or VARCHAR(n) column.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, UInt32Type};

use super::{Operands, Operator, type_of_first};
use crate::Result;

/// Hive allows CHAR(255). A record that claims billions must not fill the memory with spaces.
const LONGEST_PADDING: usize = 65_535;

/// Adds spaces up to the length that is its second operand.
pub static PAD: Operator =
    Operator::infallible("Pad", type_of_first, |operands| each_text(operands, padded));

/// Drops the characters past that length.
pub static CUT: Operator = Operator::infallible("Cut", type_of_first, |operands| {
    each_text(operands, |text, length| cut(text, length).into())
});

/// With spaces, up to so many characters.
pub fn padded(text: &str, length: usize) -> Cow<'_, str> {
    let length = length.min(LONGEST_PADDING);
    match length.saturating_sub(text.chars().count()) {
        0 => text.into(),
        missing => (text.to_owned() + &" ".repeat(missing)).into(),
    }
}

/// At most so many characters.
pub fn cut(text: &str, length: usize) -> &str {
    if text.len() <= length {
        return text;
    }
    let first_dropped = text.char_indices().nth(length);
    first_dropped.map_or(text, |(end, _)| &text[..end])
}

fn each_text(operands: &Operands<'_>, change: fn(&str, usize) -> Cow<'_, str>) -> Result<ArrayRef> {
    let texts = cast(&operands.array(0)?, &DataType::Utf8View)?;
    let lengths = operands.array(1)?;
    let lengths = lengths.as_primitive::<UInt32Type>().values();
    let changed = (texts.as_string_view().iter().zip(lengths))
        .map(|(text, length)| Some(change(text?, *length as usize)));
    let changed: ArrayRef = Arc::new(StringViewArray::from_iter(changed));
    Ok(cast(&changed, operands.result)?)
}
