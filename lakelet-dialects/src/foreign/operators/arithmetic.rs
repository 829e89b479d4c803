//! `+`, `-`, `*`, `/`, `%` and `DIV`.

use std::sync::Arc;

use datafusion::arrow::array::Float64Array;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Operator, binary_expr, lit};
use lakelet_core::Result;
use lakelet_core::operators::arithmetic::of_sign;

use super::casts::convert;
use super::coercion::common_type;
use super::{decimals, intervals};
use crate::foreign::kernel::{doubles, kernel};
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::{Kind, Value, no_rule};

pub(in crate::foreign) fn arithmetic(
    rules: Rules,
    left: &Value,
    sign: &str,
    right: &Value,
) -> Result<Value> {
    let result = match (left.kind(), sign, right.kind()) {
        _ if let Some(result) = intervals::arithmetic(rules, left, sign, right)? => Some(result),
        (Kind::Integer, "+", Kind::Date) => Some(arithmetic(rules, right, sign, left)?),
        (Kind::Null, _, Kind::Null) => Some(left.clone().widened(&DataType::Float64)),
        (Kind::Date, "+" | "-", Kind::Integer) if rules.dialect == Dialect::Spark => {
            let days = |value: &Value| value.clone().widened(&DataType::Int32);
            Some(arithmetic(rules, &days(left), sign, &days(right))?.widened(&DataType::Date32))
        }
        _ => match (
            as_number(rules, left, right)?,
            as_number(rules, right, left)?,
        ) {
            (Some(left), Some(right)) => of_numbers(rules, &left, sign, &right)?,
            _ => None,
        },
    };
    result.ok_or_else(|| no_rule(sign, &[left.clone(), right.clone()]))
}

pub(super) fn negation(rules: Rules, number: &Value) -> Result<Value> {
    let data_type = number.data_type.clone();
    match number.kind() {
        Kind::Integer if rules.strict => Ok(kernel("checked_negation", data_type, [number], |x| {
            Ok(numeric::neg(&x[0])?)
        })),
        Kind::Interval => Ok(intervals::negated(rules, number)),
        Kind::Null => Ok(number.clone()),
        kind if kind.is_number() => Ok(Value::new(-number.expr.clone(), data_type)),
        _ => Err(no_rule("-", std::slice::from_ref(number))),
    }
}

fn as_number(rules: Rules, value: &Value, beside: &Value) -> Result<Option<Value>> {
    let to = match value.kind() {
        kind if kind.is_number() => Some(value.data_type.clone()),
        Kind::Null if beside.kind().is_number() => Some(beside.data_type.clone()),
        Kind::Text if !rules.strict => Some(DataType::Float64),
        Kind::Text if beside.kind().is_number() => {
            common_type(rules, &value.data_type, &beside.data_type)
        }
        _ => None,
    };
    to.map(|to| convert(rules, value, &to)).transpose()
}

fn of_numbers(rules: Rules, left: &Value, sign: &str, right: &Value) -> Result<Option<Value>> {
    let kinds = [left.kind(), right.kind()];
    if kinds.contains(&Kind::Decimal) && !kinds.contains(&Kind::Float) {
        return Ok(decimals::arithmetic(rules, left, sign, right));
    }
    let Some(common) = common_type(rules, &left.data_type, &right.data_type) else {
        return Ok(None);
    };
    let (operator, common) = match (sign, rules.dialect) {
        ("+", _) => (Operator::Plus, common),
        ("-", _) => (Operator::Minus, common),
        ("*", _) => (Operator::Multiply, common),
        ("%", _) => (Operator::Modulo, common),
        ("/", Dialect::Trino) => (Operator::Divide, common),
        ("/", Dialect::Spark) if common == DataType::Float32 => {
            let [left, right] = [left, right].map(|side| side.clone().widened(&common));
            return of_numbers(rules, &left, sign, &right.widened(&DataType::Float64));
        }
        ("/", _) => (Operator::Divide, DataType::Float64),
        ("DIV", _) if common.is_integer() => (Operator::Divide, DataType::Int64),
        _ => return Ok(None),
    };
    let [left, mut right] = [left, right].map(|side| side.clone().widened(&common));
    match (operator, common.is_integer(), rules.strict) {
        (_, true, true) => {
            return Ok(Some(Value::new(
                of_sign(operator).call_as(&common, [left.expr, right.expr])?,
                common,
            )));
        }
        (Operator::Divide | Operator::Modulo, false, _) if !rules.is_trino() => {
            return Ok(Some(float_division(rules, &left, operator, &right)));
        }
        (Operator::Divide | Operator::Modulo, true, _) => {
            right.expr = nullif(right.expr, lit(ScalarValue::new_zero(&common)?))
        }
        // Arrow's integers wrap around, and its floats become infinite.
        _ => {}
    }
    Ok(Some(Value::new(
        binary_expr(left.expr, operator, right.expr),
        common,
    )))
}

fn float_division(rules: Rules, left: &Value, operator: Operator, right: &Value) -> Value {
    let name = rules.name(&format!("{operator:?}").to_lowercase());
    kernel(name, left.data_type.clone(), [left, right], move |arrays| {
        let dividends = doubles(&arrays[0])?;
        let divisors = doubles(&arrays[1])?;
        let results = dividends.iter().zip(&divisors).map(|pair| match pair {
            (Some(_), Some(0.0)) => rules.failure(|| "division by zero".into()),
            (Some(a), Some(b)) if operator == Operator::Divide => Ok(Some(a / b)),
            (Some(a), Some(b)) => Ok(Some(a % b)),
            _ => Ok(None),
        });
        Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
    })
}
