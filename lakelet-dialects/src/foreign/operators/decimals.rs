//! Decimal arithmetic. Each engine has its own digits for a result, and rounds half away from zero
//! where Arrow truncates.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::logical_expr::Operator;
use lakelet_core::Result;
use lakelet_core::operators::arithmetic::of_sign;
use lakelet_core::operators::decimals::{self, decimal_type, rounded};

use super::literals;
use crate::foreign::kernel::kernel;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::{Value, type_name};

/// The precision and scale of a decimal, or of the one that an integer becomes.
pub(in crate::foreign) fn digits(rules: Rules, data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::{Decimal128, Int8, Int16, Int32, Int64};
    match data_type {
        Int64 if rules.dialect != Dialect::Spark => Some((19, 0)),
        Int8 | Int16 | Int32 | Int64 | Decimal128(..) => decimals::digits(data_type),
        _ => None,
    }
}

/// Except in Trino, an integer literal has only the digits that it shows.
pub(in crate::foreign) fn as_decimal(rules: Rules, value: &Value) -> Value {
    let shown = value.as_integer().filter(|_| !rules.is_trino());
    let shown = shown.and_then(|integer| literals::decimal(rules, &integer.to_string()));
    match (shown, digits(rules, &value.data_type)) {
        (Some(literal), _) => Value::literal(literal),
        (None, Some(digits)) => value.clone().widened(&decimal_type(digits)),
        (None, None) => value.clone(),
    }
}

pub(super) fn arithmetic(rules: Rules, left: &Value, sign: &str, right: &Value) -> Option<Value> {
    let left = as_decimal(rules, left);
    let right = as_decimal(rules, right);
    let (p1, s1) = digits(rules, &left.data_type)?;
    let (p2, s2) = digits(rules, &right.data_type)?;
    let most_whole = (p1 - s1).max(p2 - s2);
    let least_whole = (p1 - s1).min(p2 - s2);
    let most_places = s1.max(s2);
    let (operator, precision, mut scale) = match (sign, rules.is_trino()) {
        ("+", _) => (Operator::Plus, most_whole + most_places + 1, most_places),
        ("-", _) => (Operator::Minus, most_whole + most_places + 1, most_places),
        ("*", true) => (Operator::Multiply, p1 + p2, s1 + s2),
        ("*", false) => (Operator::Multiply, p1 + p2 + 1, s1 + s2),
        ("/", true) => (Operator::Divide, p1 + s2 + (s2 - s1).max(0), most_places),
        ("/", false) => {
            let scale = (s1 + p2 + 1).max(6);
            (Operator::Divide, p1 - s1 + s2 + scale, scale)
        }
        ("%", _) => (Operator::Modulo, least_whole + most_places, most_places),
        _ => return None,
    };
    let is_exact = precision <= 38 && matches!(sign, "+" | "-" | "*");
    if precision > 38 && !rules.is_trino() {
        scale = (38 - (precision - scale)).max(scale.min(6));
    }
    let is_rounded_alike = !matches!(sign, "+" | "-" | "%") || scale == most_places;
    if scale <= 38 && (is_exact || (rules.strict && is_rounded_alike)) {
        let result = decimal_type((precision, scale));
        return Some(Value::new(
            of_sign(operator)
                .call_as(&result, [left.expr, right.expr])
                .ok()?,
            result,
        ));
    }
    (scale <= 38).then(|| decimal_kernel(rules, &left, operator, &right, (precision, scale)))
}

/// The exact result for two decimals, rounded to a precision and scale.
pub(in crate::foreign) fn decimal_kernel(
    rules: Rules,
    left: &Value,
    operator: Operator,
    right: &Value,
    (precision, scale): (i32, i32),
) -> Value {
    let result = decimal_type((precision, scale));
    let shown = type_name(&result);
    let limit = 10_u128.pow(precision.min(38) as u32);
    let name = rules.name(&format!("{operator:?}_as_{shown}").to_lowercase());
    kernel(name, result.clone(), [left, right], move |arrays| {
        let [lefts, rights] = [0, 1].map(|side| arrays[side].as_primitive::<Decimal128Type>());
        let scales = [lefts.scale(), rights.scale()].map(i32::from);
        let results = lefts.iter().zip(rights).map(|pair| match pair {
            (Some(_), Some(0)) if matches!(operator, Operator::Divide | Operator::Modulo) => {
                rules.failure(|| "division by zero".into())
            }
            (Some(a), Some(b)) => match rounded([a, b], scales, operator, scale) {
                Some(value) if value.unsigned_abs() < limit => Ok(Some(value)),
                _ => rules.failure(|| format!("a result does not fit in {shown}")),
            },
            _ => Ok(None),
        });
        let results = results.collect::<Result<Decimal128Array>>()?;
        Ok(Arc::new(results.with_data_type(result.clone())))
    })
}
