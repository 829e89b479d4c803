//! `+`, `-`, `*`, `/`, `%` and `DIV`.

use std::sync::Arc;

use datafusion::arrow::array::Float64Array;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Operator, binary_expr, lit};
use lakelet_core::Result;

use super::casts::{convert, wall_clock};
use super::coercion::common_type;
use super::decimals;
use crate::view::dialect::{Dialect, Rules};
use crate::view::kernel::{doubles, kernel};
use crate::view::value::{Kind, Value, no_rule};

pub(in crate::view) fn arithmetic(
    rules: Rules,
    left: &Value,
    sign: &str,
    right: &Value,
) -> Result<Value> {
    let result = match (left.kind(), sign, right.kind()) {
        (Kind::Date | Kind::Timestamp, "+" | "-", Kind::Interval) => {
            shift(rules, left, sign, right)?
        }
        (Kind::Interval, "+", Kind::Date | Kind::Timestamp) => shift(rules, right, sign, left)?,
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
    let checked = match (operator, common.is_integer(), rules.strict) {
        (Operator::Plus, true, true) => numeric::add,
        (Operator::Minus, true, true) => numeric::sub,
        (Operator::Multiply, true, true) => numeric::mul,
        (Operator::Divide | Operator::Modulo, false, _) if !rules.is_trino() => {
            return Ok(Some(float_division(rules, &left, operator, &right)));
        }
        (_, is_integer, strict) => {
            // Arrow, like Trino, fails on an integer zero and gives an infinity for a float.
            if matches!(operator, Operator::Divide | Operator::Modulo) && is_integer && !strict {
                right.expr = nullif(right.expr, lit(ScalarValue::new_zero(&common)?));
            }
            let result = binary_expr(left.expr, operator, right.expr);
            return Ok(Some(Value::new(result, common)));
        }
    };
    let name = format!("checked_{operator:?}").to_lowercase();
    Ok(Some(kernel(name, common, [&left, &right], move |x| {
        Ok(checked(&x[0], &x[1])?)
    })))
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

fn shift(rules: Rules, time: &Value, sign: &str, interval: &Value) -> Result<Option<Value>> {
    let Some(ScalarValue::IntervalMonthDayNano(Some(length))) = interval.expr.as_literal() else {
        return Ok(None);
    };
    let stays_a_date = time.kind() == Kind::Date
        && length.nanoseconds == 0
        && (length.days == 0 || rules.dialect != Dialect::Hive);
    let time = if stays_a_date {
        time.clone()
    } else {
        wall_clock(rules, time)?
    };
    let shifted = match sign {
        "+" => time.expr + interval.expr.clone(),
        _ => time.expr - interval.expr.clone(),
    };
    Ok(Some(Value::new(shifted, time.data_type)))
}
