//! Powers, logarithms, remainders and the like.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Float64Array};
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::DataType::{Decimal128, Float64};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result;
use datafusion::functions::math;

use super::call::{Call, delegate};
use super::parameters::Parameter::{Double, Integer};
use super::scalar::Scalar;

/// These would work in 32 bits on a FLOAT, and the engines work in 64.
const OF_ONE_DOUBLE: &str = "acos acosh asin asinh atan atanh cbrt cos cosh cot degrees exp ln log10 \
    log2 radians sin sinh sqrt tan tanh";

pub(super) fn functions() -> Vec<Scalar> {
    let mut functions = vec![
        Scalar::over(math::power()).form(&[Double, Double], Float64, |call: &Call| {
            of_two(call, f64::powf)
        }),
        Scalar::over(math::log())
            .form(&[Double], Float64, common_logarithm)
            .form(&[Double, Double], Float64, |call: &Call| {
                of_two(call, |base, number| number.ln() / base.ln())
            }),
        Scalar::over(math::atan2()).form(&[Double, Double], Float64, delegate),
        Scalar::over(math::nanvl()).form(&[Double, Double], Float64, delegate),
        Scalar::over(math::signum()).form(&[Double], Float64, signum),
        Scalar::over(math::factorial()).form(&[Integer], Decimal128(38, 0), factorial),
    ];
    let is_listed = |name: &str| OF_ONE_DOUBLE.split(' ').any(|listed| listed == name);
    for function in math::functions() {
        if is_listed(function.name()) {
            functions.push(Scalar::over(function).form(&[Double], Float64, delegate));
        }
    }
    functions
}

pub(super) fn of_two(call: &Call, function: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let left = call.doubles(0)?;
    let right = call.doubles(1)?;
    let results: Float64Array = binary(&left, &right, function)?;
    Ok(Arc::new(results))
}

fn common_logarithm(call: &Call) -> Result<ArrayRef> {
    let numbers = call.doubles(0)?;
    call.each_row::<Float64Array, _>(|row| match numbers.value(row) {
        number if number <= 0.0 => {
            Err(call.error(format!("takes a positive number, not {number}")))
        }
        number => Ok(number.log10()),
    })
}

fn signum(call: &Call) -> Result<ArrayRef> {
    let sign = |x: f64| if x == 0.0 { x } else { x.signum() };
    Ok(Arc::new(call.doubles(0)?.unary::<_, Float64Type>(sign)))
}

fn factorial(call: &Call) -> Result<ArrayRef> {
    let numbers = call.integers(0)?;
    let product = |number: i64| match number {
        ..0 => Err(call.error("takes no negative number")),
        0..=33 => Ok((1..=i128::from(number)).product::<i128>()),
        _ => Err(call.overflow()),
    };
    let products = numbers.iter().map(|number| number.map(product).transpose());
    let products: Decimal128Array = products.collect::<Result<_>>()?;
    Ok(Arc::new(
        products.with_data_type(call.result_type().clone()),
    ))
}
