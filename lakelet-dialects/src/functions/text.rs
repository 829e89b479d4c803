//! Functions of text.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Int64Array, ListBuilder, StringArray, StringBuilder,
};
use datafusion::arrow::compute::kernels::length::{bit_length, length};
use datafusion::arrow::datatypes::DataType::{self, Int32, Utf8, Utf8View};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions::{string, unicode};
use datafusion::functions_nested::{array_has, reverse};

use super::call::{Call, delegate};
use super::floats;
use super::parameters::Parameter::{Binary, Integer, Printed, Text};
use super::scalar::{Gives, Scalar};

pub(super) fn functions() -> Vec<Scalar> {
    let count_bytes = |call: &Call| Ok(length(&call.array(0)?)?);
    let count_bits = |call: &Call| Ok(bit_length(&call.array(0)?)?);
    let overlay_parameters = [Printed, Printed, Integer, Integer];
    let texts = DataType::new_list(Utf8, true);
    vec![
        Scalar::over(unicode::substr()).optional(&[Printed, Integer, Integer], 2, Utf8View, substr),
        Scalar::over(string::concat())
            .repeated(&[Binary], Gives::Original, delegate)
            .repeated(&[Printed], Gives::Original, delegate),
        Scalar::over(string::concat_ws()).repeated(&[Printed, Printed], Gives::Original, delegate),
        Scalar::over(unicode::reverse())
            .on_lists(reverse::array_reverse_udf(), delegate)
            .form(&[Printed], Gives::Original, delegate),
        Scalar::over(string::contains())
            .on_lists(array_has::array_has_udf(), floats::compare)
            .otherwise(delegate),
        Scalar::over(unicode::character_length())
            .form(&[Binary], Int32, count_bytes)
            .form(&[Printed], Gives::Original, delegate),
        Scalar::over(string::octet_length())
            .form(&[Binary], Int32, count_bytes)
            .otherwise(delegate),
        Scalar::over(string::bit_length())
            .form(&[Binary], Int32, count_bits)
            .otherwise(delegate),
        Scalar::over(unicode::lpad()).optional(&[Printed, Integer, Printed], 2, Utf8, pad),
        Scalar::over(unicode::rpad()).optional(&[Printed, Integer, Printed], 2, Utf8, pad),
        Scalar::over(string::repeat()).form(&[Text, Integer], Utf8, repeat),
        Scalar::over(string::split_part()).otherwise(split_part),
        Scalar::over(unicode::substr_index()).form(
            &[Printed, Printed, Integer],
            Utf8,
            substring_index,
        ),
        Scalar::over(unicode::initcap()).form(&[Text], Utf8, initcap),
        Scalar::new("overlay", &[]).optional(&overlay_parameters, 3, Utf8, overlay),
        Scalar::over(string::to_hex()).form(&[Integer], Utf8, to_hex),
        Scalar::new("string_to_array", &["string_to_list"]).optional(
            &[Text; 3],
            2,
            texts,
            string_to_array,
        ),
    ]
}

/// A negative start counts from the end, and a negative length takes nothing.
fn substr(call: &Call) -> Result<ArrayRef> {
    let is_plain =
        |position| matches!(call.constant(position), Some(ScalarValue::Int64(Some(0..))));
    let mut arguments = call.arguments().to_vec();
    if !is_plain(1) {
        let texts = call.texts(0)?;
        let starts = call.integers(1)?;
        let starts = call.each_row::<Int64Array, _>(|row| {
            Ok(match starts.value(row) {
                start @ 0.. => start,
                start => start + 1 + texts.value(row).chars().count() as i64,
            })
        })?;
        arguments[1] = starts.into();
    }
    if call.has(2) && !is_plain(2) {
        let lengths: Int64Array = call.integers(2)?.unary(|length| length.max(0));
        arguments[2] = (Arc::new(lengths) as ArrayRef).into();
    }
    call.delegate_with(arguments)
}

fn pad(call: &Call) -> Result<ArrayRef> {
    call.check_size(&call.integers(1)?, |_| char::MAX.len_utf8())?;
    call.delegate()
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let counts = call.integers(1)?;
    call.check_size(&counts, |row| texts.value(row).len())?;
    call.each_row::<StringArray, _>(|row| {
        Ok(texts.value(row).repeat(counts.value(row).max(0) as usize))
    })
}

/// The parts are found from the start, even when they are counted from the end.
fn split_part(call: &Call) -> Result<ArrayRef> {
    let positions = call.integers(2)?;
    if positions.iter().flatten().all(|position| position > 0) {
        return call.delegate();
    }
    let texts = call.texts(0)?;
    let separators = call.texts(1)?;
    call.each_row::<StringArray, _>(|row| {
        let parts: Vec<_> = match separators.value(row) {
            "" => vec![texts.value(row)],
            separator => texts.value(row).split(separator).collect(),
        };
        let index = match positions.value(row) {
            0 => return Err(call.error("counts from 1, and has no part 0")),
            position @ 1.. => position - 1,
            position => position + parts.len() as i64,
        };
        let part = parts.get(usize::try_from(index).unwrap_or(usize::MAX));
        Ok(part.copied().unwrap_or_default())
    })
}

/// Separators that overlap each count.
fn substring_index(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let separators = call.texts(1)?;
    let counts = call.integers(2)?;
    call.each_row::<StringArray, _>(|row| {
        let text = texts.value(row);
        let separator = separators.value(row);
        let count = counts.value(row);
        if count == 0 || separator.is_empty() {
            return Ok("");
        }
        let starts = text.char_indices().map(|(start, _)| start);
        let mut found = starts.filter(|start| text[*start..].starts_with(separator));
        let skipped = count.unsigned_abs() as usize - 1;
        Ok(if count > 0 {
            found.nth(skipped).map_or(text, |start| &text[..start])
        } else {
            found
                .nth_back(skipped)
                .map_or(text, |start| &text[start + separator.len()..])
        })
    })
}

/// Only a space ends a word.
fn initcap(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.each_row::<StringArray, _>(|row| {
        let mut result = String::new();
        for word in texts.value(row).to_lowercase().split_inclusive(' ') {
            let mut rest = word.chars();
            let mut capital = rest.next().into_iter().flat_map(char::to_uppercase);
            result.extend(capital.next());
            result.extend(capital.flat_map(char::to_lowercase));
            result.push_str(rest.as_str());
        }
        Ok(result)
    })
}

fn overlay(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let inserts = call.texts(1)?;
    let starts = call.integers(2)?;
    let lengths = call.has(3).then(|| call.integers(3)).transpose()?;
    call.each_row::<StringArray, _>(|row| {
        let text = texts.value(row);
        let insert = inserts.value(row);
        let start = starts.value(row);
        let length = lengths.as_ref().map(|lengths| lengths.value(row));
        let length = length.filter(|length| *length >= 0);
        let resumed = match start.saturating_add(length.unwrap_or(insert.chars().count() as i64)) {
            position @ 0.. => position - 1,
            position => position + text.chars().count() as i64,
        };
        let before = text.chars().take(start.saturating_sub(1).max(0) as usize);
        let after = text.chars().skip(resumed.max(0) as usize);
        Ok(String::from_iter(before.chain(insert.chars()).chain(after)))
    })
}

fn to_hex(call: &Call) -> Result<ArrayRef> {
    let numbers = call.integers(0)?;
    call.each_row::<StringArray, _>(|row| Ok(format!("{:X}", numbers.value(row))))
}

/// A third argument is the text of the parts that become NULL.
fn string_to_array(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let separators = call.texts(1)?;
    let null_texts = call.has(2).then(|| call.texts(2)).transpose()?;
    let mut lists = ListBuilder::new(StringBuilder::new());
    for (row, (text, separator)) in texts.iter().zip(&separators).enumerate() {
        let parts: Option<Vec<_>> = text.map(|text| match separator {
            Some("") if !text.is_empty() => text.split_inclusive(|_| true).collect(),
            Some("") | None => vec![text],
            Some(separator) => text.split(separator).collect(),
        });
        let null_texts = null_texts.as_ref().filter(|texts| texts.is_valid(row));
        let null_text = null_texts.map(|texts| texts.value(row));
        let unless_null = |part| Some(part).filter(|part| Some(*part) != null_text);
        lists.append_option(parts.map(|parts| parts.into_iter().map(unless_null)));
    }
    Ok(Arc::new(lists.finish()))
}
