//! Functions that users of Hive and Spark expect, under names that DataFusion leaves free.
//!
//! Those of dates, arrays and maps are with their families.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, StringArray};
use datafusion::arrow::datatypes::DataType::{self, Float64, Int32, Utf8};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use datafusion_spark::function::{datetime, hash, math, string};
use regex::{Captures, Regex};

use super::call::{Call, delegate, first_argument};
use super::numbers::of_two;
use super::parameters::Parameter::{Binary, Date, Double, Float, Integer, Printed, Text};
use super::scalar::Scalar;

const UNCHANGED: &str = "base64 bin bit_count crc32 hex if sha1 shiftleft shiftright \
    shiftrightunsigned soundex unbase64 unhex url_decode url_encode xxhash64";

pub(super) fn unchanged() -> Vec<Arc<ScalarUDF>> {
    let mut functions = datafusion_spark::all_default_scalar_functions();
    functions.retain(|function| UNCHANGED.split(' ').any(|name| name == function.name()));
    functions
}

pub(super) fn functions() -> Vec<Scalar> {
    vec![
        Scalar::over(math::modulus())
            .form(&[Float, Double], Float64, float_remainder)
            .form(&[Double, Float], Float64, float_remainder)
            .otherwise(delegate),
        Scalar::over(math::pmod())
            .form(&[Float, Double], Float64, positive_float_remainder)
            .form(&[Double, Float], Float64, positive_float_remainder)
            .otherwise(|call: &Call| check_divisor(call).and_then(|()| call.delegate())),
        Scalar::over(math::rint()).form(&[Double], Float64, delegate),
        Scalar::over(string::format_string()).otherwise(format_string),
        Scalar::new("char", &[]).form(&[Integer], Utf8, character),
        Scalar::over(string::space()).form(&[Integer], Utf8, space),
        Scalar::over(string::elt()).repeated(&[Integer, Printed], Utf8, elt),
        Scalar::over(hash::sha2())
            .form(&[Binary, Integer], Utf8, sha2)
            .form(&[Text, Integer], Utf8, sha2),
        Scalar::over(datetime::unix_date()).form(&[Date], Int32, first_argument),
    ]
}

fn float_remainder(call: &Call) -> Result<ArrayRef> {
    of_two(call, |dividend, divisor| dividend % divisor)
}

fn positive_float_remainder(call: &Call) -> Result<ArrayRef> {
    check_divisor(call)?;
    of_two(call, |dividend, divisor| match dividend % divisor {
        rest if rest < 0.0 => (rest + divisor) % divisor,
        rest => rest,
    })
}

fn check_divisor(call: &Call) -> Result<()> {
    let dividends = call.array(0)?;
    let divisors = call.doubles(1)?;
    let mut divisors = divisors.iter().enumerate();
    if divisors.any(|(row, divisor)| divisor == Some(0.0) && dividends.is_valid(row)) {
        return exec_err!("division by zero in {}", call.name);
    }
    Ok(())
}

/// Only the last byte of a code counts.
fn character(call: &Call) -> Result<ArrayRef> {
    let codes = call.integers(0)?;
    call.each_row::<StringArray, _>(|row| {
        Ok(match codes.value(row) {
            ..0 => String::new(),
            code => char::from(code as u8).into(),
        })
    })
}

fn space(call: &Call) -> Result<ArrayRef> {
    let counts = call.integers(0)?;
    call.check_size(&counts, |_| 1)?;
    call.each_row::<StringArray, _>(|row| Ok(" ".repeat(counts.value(row).max(0) as usize)))
}

fn elt(call: &Call) -> Result<ArrayRef> {
    let choices = call.arguments().len() as i64 - 1;
    let is_outside = |index: &i64| !(1..=choices).contains(index);
    match call.integers(0)?.iter().flatten().find(is_outside) {
        Some(index) => Err(call.error(format!("has no value {index} among its {choices}"))),
        None => call.delegate(),
    }
}

/// A field of `format_string`: the number of its argument, its width, its precision and its letter.
static FIELD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"%(?:([0-9]+)\$)?[-#+ 0,(<]*([0-9]*)(?:\.([0-9]+))?(.)").ok());

fn format_string(call: &Call) -> Result<ArrayRef> {
    let patterns = call.texts(0)?;
    let mut arguments = call.arguments().to_vec();
    let fields = |pattern| {
        FIELD
            .iter()
            .flat_map(move |field| field.captures_iter(pattern))
    };
    let number = |field: &Captures, group| field.get(group)?.as_str().parse::<usize>().ok();
    let all_fields = patterns.iter().flatten().flat_map(fields);
    let sizes = all_fields.flat_map(|field| [number(&field, 2), number(&field, 3)]);
    call.check_bytes(sizes.flatten().map(|size| size as u128).sum())?;

    let mut next_positions = 1..;
    for field in call.constant_text(0).into_iter().flat_map(fields) {
        if field[0].contains('<') || matches!(&field[4], "%" | "n") {
            continue;
        }
        let position = number(&field, 1).or_else(|| next_positions.next());
        if let Some(position) = position.filter(|position| &field[4] == "f" && call.has(*position))
            && let Float64 | DataType::Decimal128(..=15, _) = call.data_type(position)
        {
            let places = number(&field, 3).unwrap_or(6);
            let numbers = call.doubles(position)?;
            let numbers: Float64Array = numbers.unary(|number| past_half(number, places));
            arguments[position] = ColumnarValue::Array(Arc::new(numbers));
        }
    }
    call.delegate_with(arguments)
}

/// Java rounds a number's shortest digits, and a half away from zero. Rust rounds its exact value.
fn past_half(number: f64, places: usize) -> f64 {
    match number.to_string().split_once('.') {
        Some((_, fraction)) if fraction.len() - 1 == places && fraction.ends_with('5') => {
            number.abs().next_up().copysign(number)
        }
        _ => number,
    }
}

fn sha2(call: &Call) -> Result<ArrayRef> {
    let bytes = call.arguments()[0].cast_to(&DataType::Binary, None)?;
    call.delegate_with(vec![bytes, call.arguments()[1].cast_to(&Int32, None)?])
}
