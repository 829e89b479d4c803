//! Literals, operators and the other syntax whose meaning depends on types.

mod arithmetic;
mod casts;
mod coercion;
mod comparison;
mod decimals;
mod intervals;
mod literals;
mod nested;
mod parsing;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use lakelet_core::Result;

pub(super) use self::arithmetic::arithmetic;
pub(super) use self::casts::{cast, convert, round_time, type_named, wall_clock};
pub(super) use self::coercion::unify;
pub(super) use self::comparison::{compare, members};
pub(super) use self::decimals::{decimal_kernel, digits};
pub(super) use self::intervals::{interval_of_micros, micros_of};
pub(super) use self::parsing::{date_of, timestamp_of};
use super::rules::Rules;
use super::value::{Kind, Value, no_rule};
use crate::conditions::case_of;
use crate::planner::{exprs_of, unpadded};

/// `None` if there is no such operator for these operands.
pub(super) fn translate(rules: Rules, name: &str, operands: &[Value]) -> Result<Option<Value>> {
    let operator = match name {
        "=" => Some(Operator::Eq),
        "<>" => Some(Operator::NotEq),
        "<" => Some(Operator::Lt),
        "<=" => Some(Operator::LtEq),
        ">" => Some(Operator::Gt),
        ">=" => Some(Operator::GtEq),
        "<=>" => Some(Operator::IsNotDistinctFrom),
        _ => None,
    };
    let word = operands.last().and_then(Value::as_text).unwrap_or_default();
    let value = match (name, operands) {
        (_, [left, right]) if let Some(operator) = operator => {
            compare(rules, left, operator, right)
        }
        ("+" | "-" | "*" | "/" | "%" | "DIV", [left, right]) => {
            arithmetic(rules, left, name, right)
        }
        ("NEGATION", [number]) => arithmetic::negation(rules, number),
        ("PLUS", [number]) if number.kind().is_number() || number.kind() == Kind::Interval => {
            Ok(number.clone())
        }
        ("BETWEEN", [value, low, high]) => {
            let above = compare(rules, value, Operator::GtEq, low)?.expr;
            let below = compare(rules, value, Operator::LtEq, high)?.expr;
            Ok(Value::boolean(above.and(below)))
        }
        ("IN", [_, _, ..]) => comparison::in_list(rules, operands),
        ("CASE", [branches @ .., otherwise]) => {
            let branch = |pair: &[Value]| (pair[0].clone(), pair[1].clone());
            case(rules, branches.chunks(2).map(branch).collect(), otherwise)
        }
        ("CASE OF", [tested, branches @ .., otherwise]) => {
            let branch = |pair: &[Value]| {
                let both = unpadded(vec![tested.clone(), pair[0].clone()]);
                let test = compare(rules, &both[0], Operator::Eq, &both[1])?;
                Ok((test, pair[1].clone()))
            };
            let branches = branches.chunks(2).map(branch);
            case(rules, branches.collect::<Result<_>>()?, otherwise)
        }
        ("CAST", [value, _]) => casts::cast(rules, value, word, false),
        ("TRY_CAST", [value, _]) => casts::cast(rules, value, word, true),
        ("NUMBER", _) => literals::number(rules, word),
        ("LITERAL", [text, _]) => literals::typed(rules, text, word),
        ("INTERVAL", [_]) => intervals::literal(word),
        _ => return Ok(None),
    };
    value.map(Some)
}

/// Takes each condition with its result.
pub(super) fn case(
    rules: Rules,
    branches: Vec<(Value, Value)>,
    otherwise: &Value,
) -> Result<Value> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    if !(conditions.iter()).all(|test| matches!(test.kind(), Kind::Boolean | Kind::Null)) {
        return Err(no_rule("WHEN", &conditions));
    }
    results.push(otherwise.clone());
    let results = unify(rules, "CASE", &results)?;
    let data_type = results[0].data_type.clone();
    let tests = conditions.into_iter();
    let tests = tests.map(|test| test.widened(&DataType::Boolean).expr);
    let case = case_of(None, tests.collect(), exprs_of(results));
    Ok(Value::new(case, data_type))
}
