//! Operators that pick a value, or a part of one.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, is_not_null};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;

use super::{Operands, Operator, type_of_first, type_of_last};
use crate::arrays::masked;
use crate::{Error, Result};

/// The first operand that is not NULL. All of them are computed.
pub static COALESCE: Operator =
    Operator::infallible("Coalesce", type_of_first, coalesce).called_on_null();

/// The same of two operands, where the second may be computed only for the rows that need it. The
/// planner sees to that once the query is planned.
pub static COALESCE_LAZILY: Operator =
    Operator::infallible("CoalesceLazily", type_of_first, coalesce).called_on_null();

/// The field of a struct at a position. DataFusion's takes what lies under a NULL struct.
pub static FIELD: Operator = Operator::infallible("Field", type_of_last, field);

/// The value of a scalar subquery, given how many rows that has.
pub static ONLY_ROW: Operator =
    Operator::fallible("OnlyRow", type_of_first, only_row).called_on_null();

/// A LIKE pattern with the backslash, which alone Arrow knows, in place of its own escape.
pub static LIKE_PATTERN: Operator =
    Operator::fallible("LikePattern", |_| DataType::Utf8, like_pattern);

fn coalesce(operands: &Operands<'_>) -> Result<ArrayRef> {
    let mut found = operands.array(0)?;
    for position in 1..operands.values.len() {
        if found.logical_null_count() > 0 {
            let others = cast(&operands.array(position)?, found.data_type())?;
            found = zip(&is_not_null(&found)?, &found, &others)?;
        }
    }
    Ok(found)
}

fn field(operands: &Operands<'_>) -> Result<ArrayRef> {
    let records = operands.array(0)?;
    let position = ScalarValue::try_from_array(&operands.values[1].to_array(1)?, 0)?;
    masked(records.as_struct(), u64::try_from(position)? as usize)
}

fn only_row(operands: &Operands<'_>) -> Result<ArrayRef> {
    let counts = operands.array(1)?;
    let mut counts = counts.as_primitive::<Int64Type>().iter();
    if counts.any(|rows| rows > Some(1)) {
        let problem = "a subquery that is used as a value gives more than one row";
        return Err(Error::invalid(problem));
    }
    operands.array(0)
}

fn like_pattern(operands: &Operands<'_>) -> Result<ArrayRef> {
    let texts = |position| Result::<_>::Ok(cast(&operands.array(position)?, &DataType::Utf8)?);
    let patterns = texts(0)?;
    let escapes = texts(1)?;
    let patterns = patterns.as_string::<i32>().iter();
    let pairs = patterns.zip(escapes.as_string::<i32>());
    let patterns = pairs.map(|(pattern, escape)| {
        let escape = escape.and_then(|text| text.chars().next());
        pattern
            .map(|text| with_backslashes(text, escape))
            .transpose()
    });
    Ok(Arc::new(patterns.collect::<Result<StringArray>>()?))
}

fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<String> {
    let mut respelled = String::new();
    let mut characters = pattern.chars();
    while let Some(mut character) = characters.next() {
        let is_escaped = Some(character) == escape;
        if is_escaped {
            character = characters.next().ok_or_else(|| {
                Error::invalid(format!("the pattern '{pattern:.100}' ends with its escape"))
            })?;
        }
        if character == '\\' || (is_escaped && matches!(character, '%' | '_')) {
            respelled.push('\\');
        }
        respelled.push(character);
    }
    Ok(respelled)
}
