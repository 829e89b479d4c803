//! `round`, `trunc`, `ceil` and `floor`, which are exact on integers and decimals.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, DecimalType,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::ReturnFieldArgs;

use super::call::{Call, convert};
use super::parameters::Parameter::{Integer, Number};
use super::scalar::{Gives, Scalar};

#[derive(Clone, Copy)]
enum Toward {
    /// A half goes away from zero.
    Nearest,
    Zero,
    Up,
    Down,
}

pub(super) fn functions() -> Vec<Scalar> {
    let function = |name, takes, toward| {
        let body = move |call: &Call| round(call, toward);
        Scalar::new(name, &[]).optional(takes, 1, Gives::Derived(rounded_type), body)
    };
    let in_place = |name, toward| {
        let body = move |call: &Call| round(call, toward);
        let gives = Gives::Derived(|arguments| Ok(with_places(arguments, i64::MAX)));
        Scalar::new(name, &[]).form(&[Number, Integer], gives, body)
    };
    vec![
        in_place("Round", Toward::Nearest),
        in_place("Trunc", Toward::Zero),
        function("round", &[Number, Integer][..], Toward::Nearest),
        function("trunc", &[Number, Integer], Toward::Zero),
        function("ceil", &[Number], Toward::Up),
        function("floor", &[Number], Toward::Down),
    ]
}

/// The function to call if the places are not written as a number. The optimizer may still find
/// that they are constant, which must not change the type that was planned.
pub(crate) fn keeping_scale(name: &str) -> Option<&'static str> {
    match name {
        "round" => Some("Round"),
        "trunc" => Some("Trunc"),
        _ => None,
    }
}

fn rounded_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let places = match arguments.scalar_arguments.get(1) {
        None => 0,
        Some(Some(ScalarValue::Int64(Some(places)))) => *places,
        Some(_) => i64::MAX,
    };
    Ok(with_places(arguments, places))
}

/// A decimal loses the places that are cut, and gains a digit for the carry.
fn with_places(arguments: &ReturnFieldArgs, places: i64) -> DataType {
    let given = arguments.arg_fields[0].data_type();
    let &DataType::Decimal128(precision, scale) = given else {
        return given.clone();
    };
    let kept = places.max(0).min(scale.into());
    let digits = i64::from(precision) - i64::from(scale) + kept + 1;
    let digits = digits.clamp(1, DECIMAL128_MAX_PRECISION.into());
    DataType::Decimal128(digits as u8, kept as i8)
}

fn round(call: &Call, toward: Toward) -> Result<ArrayRef> {
    let places = call.has(1).then(|| call.integers(1)).transpose()?;
    let places = |row| places.as_ref().map_or(0, |places| places.value(row));
    match (call.data_type(0), call.result_type()) {
        (DataType::Decimal128(_, scale), &DataType::Decimal128(digits, kept)) => {
            let numbers = call.values::<Decimal128Type>(0)?;
            let dropped = 10_i128.pow(scale.abs_diff(kept).into());
            let rounded = call.each_row::<Decimal128Array, _>(|row| {
                let zeros = i64::from(scale).saturating_sub(places(row));
                let rounded = round_exactly(numbers.value(row), zeros, toward);
                let fits =
                    |number: &i128| Decimal128Type::is_valid_decimal_precision(*number, digits);
                let rounded = rounded.map(|number| number / dropped).filter(fits);
                rounded.ok_or_else(|| call.overflow())
            })?;
            let rounded = rounded.as_primitive::<Decimal128Type>().clone();
            Ok(Arc::new(rounded.with_data_type(call.result_type().clone())))
        }
        (DataType::Float32 | DataType::Float64, _) => {
            let numbers = call.doubles(0)?;
            call.each_row::<Float64Array, _>(|row| {
                Ok(round_float(numbers.value(row), places(row), toward))
            })
        }
        _ if !call.has(1) => call.array(0),
        _ => {
            let numbers = call.integers(0)?;
            let rounded = call.each_row::<Int64Array, _>(|row| {
                let zeros = places(row).saturating_neg();
                let rounded = round_exactly(numbers.value(row).into(), zeros, toward);
                let rounded = rounded.and_then(|number| i64::try_from(number).ok());
                rounded.ok_or_else(|| call.overflow())
            })?;
            convert(&rounded, call.result_type()).map_err(|_| call.overflow())
        }
    }
}

/// Makes the last digits zeros. `None` if the result is too large.
fn round_exactly(number: i128, zeros: i64, toward: Toward) -> Option<i128> {
    let unit = match zeros {
        ..=0 => return Some(number),
        1..=38 => 10_i128.pow(zeros as u32),
        _ => return Some(0),
    };
    let rest = number % unit;
    let carry = match toward {
        Toward::Nearest if rest.abs() >= unit / 2 => rest.signum(),
        Toward::Up if rest > 0 => 1,
        Toward::Down if rest < 0 => -1,
        _ => 0,
    };
    (number - rest).checked_add(carry * unit)
}

fn round_float(number: f64, places: i64, toward: Toward) -> f64 {
    let whole = match toward {
        Toward::Nearest => f64::round,
        Toward::Zero => f64::trunc,
        Toward::Up => f64::ceil,
        Toward::Down => f64::floor,
    };
    if places == 0 || !number.is_finite() {
        return whole(number);
    }
    let factor = 10_f64.powf(places.unsigned_abs() as f64);
    let (rounded, past_range) = if places > 0 {
        (whole(number * factor) / factor, number)
    } else {
        (whole(number / factor) * factor, 0.0)
    };
    if rounded.is_finite() {
        rounded
    } else {
        past_range
    }
}
