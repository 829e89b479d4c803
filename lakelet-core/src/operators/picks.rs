//! Operators that pick a value, or a part of one.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, is_not_null, is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;

use super::{Operands, Operator, type_of_first, type_of_last};
use crate::{Error, Result};

/// The first operand that is not NULL. All of them are computed.
pub static COALESCE: Operator = Operator {
    name: "Coalesce",
    result: type_of_first,
    run: coalesce,
    can_fail: false,
    keeps_null: false,
};

/// The field of a struct at a position. DataFusion's takes what lies under a NULL struct.
pub static FIELD: Operator = Operator {
    name: "Field",
    result: type_of_last,
    run: field,
    can_fail: false,
    keeps_null: true,
};

/// The value of a scalar subquery, given how many rows that has.
pub static ONLY_ROW: Operator = Operator {
    name: "OnlyRow",
    result: type_of_first,
    run: only_row,
    can_fail: true,
    keeps_null: false,
};

/// A LIKE pattern with the backslash, which alone Arrow knows, in place of its own escape.
pub static LIKE_PATTERN: Operator = Operator {
    name: "LikePattern",
    result: |_| DataType::Utf8,
    run: like_pattern,
    can_fail: true,
    keeps_null: true,
};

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
    let values = records
        .as_struct()
        .column(u64::try_from(position)? as usize);
    Ok(
        match records.null_count() > 0 && !values.data_type().is_null() {
            true => nullif(values, &is_null(&records)?)?,
            false => Arc::clone(values),
        },
    )
}

fn only_row(operands: &Operands<'_>) -> Result<ArrayRef> {
    let counts = operands.array(1)?;
    match counts
        .as_primitive::<Int64Type>()
        .iter()
        .any(|rows| rows > Some(1))
    {
        true => Err(Error::invalid(
            "a subquery that is used as a value gives more than one row",
        )),
        false => operands.array(0),
    }
}

fn like_pattern(operands: &Operands<'_>) -> Result<ArrayRef> {
    let texts = |position| Result::<_>::Ok(cast(&operands.array(position)?, &DataType::Utf8)?);
    let (patterns, escapes) = (texts(0)?, texts(1)?);
    let pairs = patterns
        .as_string::<i32>()
        .iter()
        .zip(escapes.as_string::<i32>());
    let patterns = pairs.map(|(pattern, escape)| {
        let escape = escape.and_then(|it| it.chars().next());
        pattern.map(|it| with_backslashes(it, escape)).transpose()
    });
    Ok(Arc::new(patterns.collect::<Result<StringArray>>()?))
}

fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<String> {
    let (mut respelled, mut characters) = (String::new(), pattern.chars());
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
