//! `+`, `-`, `*`, `/` and `%` of integers and decimals. A result that does not fit is an error.

use datafusion::arrow::array::{ArrayRef, Datum, new_empty_array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator as Sign};

use super::{Kernel, Operands, Operator, decimals, type_of_first, type_of_last};
use crate::types::type_name;
use crate::{Error, Result};

pub(crate) static ADD: Operator = operator("Add", |args| compute(args, Sign::Plus));
pub(crate) static SUBTRACT: Operator = operator("Subtract", |args| compute(args, Sign::Minus));
pub(crate) static MULTIPLY: Operator = operator("Multiply", |args| compute(args, Sign::Multiply));
/// Fails on zero.
pub static DIVIDE: Operator = operator("Divide", |args| compute(args, Sign::Divide));
pub(crate) static REMAINDER: Operator = operator("Remainder", |args| compute(args, Sign::Modulo));

/// Of a decimal. DataFusion's fails on a constant NULL.
pub static NEGATE: Operator = Operator::infallible("Negate", type_of_first, |operands| {
    Ok(numeric::neg(&operands.array(0)?)?)
});

/// Takes two integers of the result's type, or any two decimals.
const fn operator(name: &'static str, run: Kernel) -> Operator {
    Operator::fallible(name, type_of_last, run)
}

/// The checked form of `+`, `-`, `*`, `/` or `%`.
pub fn of_sign(sign: Sign) -> &'static Operator {
    match sign {
        Sign::Plus => &ADD,
        Sign::Minus => &SUBTRACT,
        Sign::Multiply => &MULTIPLY,
        Sign::Divide => &DIVIDE,
        _ => &REMAINDER,
    }
}

/// A decimal result has room for any operands, unless it would need over 38 digits.
pub(super) fn always_succeeds(operator: &Operator, operands: &[Expr]) -> bool {
    let [_, right, Expr::Literal(result, _)] = operands else {
        return false;
    };
    let is_divisor = |value: &ScalarValue| {
        ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| *value > zero)
    };
    let has_room = matches!(result, ScalarValue::Decimal128(_, ..38, _));
    if [&DIVIDE, &REMAINDER].contains(&operator) {
        let fits = has_room || result.data_type().is_integer();
        return fits && right.as_literal().is_some_and(is_divisor);
    }
    has_room && [&ADD, &SUBTRACT, &MULTIPLY].contains(&operator)
}

fn compute(operands: &Operands<'_>, sign: Sign) -> Result<ArrayRef> {
    if operands.rows == 0 {
        return Ok(new_empty_array(operands.result));
    }
    let overflow = || {
        let result = type_name(operands.result);
        Error::invalid(format!(
            "overflow: a result of `{sign}` does not fit in {result}"
        ))
    };
    if operands.result.is_decimal() {
        return decimals::compute(operands, sign, overflow);
    }
    let kernel = match sign {
        Sign::Plus => numeric::add,
        Sign::Minus => numeric::sub,
        Sign::Multiply => numeric::mul,
        Sign::Divide => numeric::div,
        _ => numeric::rem,
    };
    let datum = |position: usize| -> Result<Box<dyn Datum>> {
        Ok(match &operands.values[position] {
            ColumnarValue::Array(array) => Box::new(ArrayRef::clone(array)),
            ColumnarValue::Scalar(value) => Box::new(value.to_scalar()?),
        })
    };
    kernel(&*datum(0)?, &*datum(1)?).map_err(|error| match error {
        ArrowError::ArithmeticOverflow(_) => overflow(),
        ArrowError::DivideByZero => division_by_zero(),
        other => other.into(),
    })
}

pub(super) fn division_by_zero() -> Error {
    Error::invalid("division by zero")
}
