//! Functions of numbers.

use std::sync::Arc;

use datafusion::arrow::array::Float64Array;
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn as ours;
use datafusion::logical_expr::Operator;
use lakelet_core::Result;
use lakelet_core::operators::casts::decimal_of;

use super::Call;
use crate::view::dialect::Dialect::{Hive, Spark, Trino};
use crate::view::dialect::Rules;
use crate::view::kernel::{doubles, kernel, map_double};
use crate::view::operators::{arithmetic, case, compare, decimal_kernel, digits};
use crate::view::value::Kind::{Decimal, Float, Integer};
use crate::view::value::Value;

pub(super) fn translate(call: &Call<'_>) -> Result<Option<Value>> {
    let rules = call.rules;
    let dialect = call.rules.dialect;
    let are_numbers = call.kinds.iter().all(|kind| kind.is_number());
    let Some(number) = call.args.first().filter(|_| are_numbers) else {
        return Ok(None);
    };
    let own_type = number.data_type.clone();
    let double = |function: fn(f64) -> f64| {
        // Hive and Spark have NULL for a logarithm that does not exist, and Hive for such a root.
        let is_null = match (call.name, dialect) {
            ("sqrt", Hive) => |x: f64| x < 0.0,
            ("ln" | "log" | "log2" | "log10", Hive | Spark) => |x: f64| x <= 0.0,
            _ => |_| false,
        };
        map_double(rules.name(call.name), number, move |x| {
            (!is_null(x)).then(|| function(x))
        })
    };
    let value = match (call.name, call.kinds, dialect) {
        ("abs", [_], _) => Value::new(ours::abs(call.expr(0)), own_type),
        ("mod", [_, _], _) => arithmetic(rules, number, "%", &call.args[1])?,
        ("sqrt", [_], _) => double(f64::sqrt),
        ("exp", [_], _) => double(f64::exp),
        ("ln", [_], _) | ("log", [_], Hive | Spark) => double(f64::ln),
        ("log2", [_], _) => double(|x| x.ln() / std::f64::consts::LN_2),
        ("log10", [_], _) => double(f64::log10),
        ("pow" | "power", [_, _], _) => {
            kernel("java_pow", DataType::Float64, call.args, |arrays| {
                let bases = doubles(&arrays[0])?;
                let powers = doubles(&arrays[1])?;
                let results: Float64Array = binary(&bases, &powers, java_pow)?;
                Ok(Arc::new(results))
            })
        }
        ("floor" | "ceil" | "ceiling", [kind], _) => {
            let down = call.name == "floor";
            let whole = if down { f64::floor } else { f64::ceil };
            match (kind, dialect) {
                (Integer, Trino) => number.clone(),
                (Integer, _) => number.clone().widened(&DataType::Int64),
                (Float, Trino) => double(whole).widened(&own_type),
                (Float, _) => double(whole).widened(&DataType::Int64),
                _ => whole_decimal(rules, number, down)?,
            }
        }
        ("round", [kind] | [kind, Integer], _)
            if let Some(places @ 0..=30) =
                call.integer(1).or((call.args.len() == 1).then_some(0)) =>
        {
            match (kind, digits(rules, &own_type)) {
                (Decimal, Some((precision, scale))) => {
                    let places = (places as i32).min(scale);
                    let rounded =
                        round_decimal(rules, number, (precision - scale + places + 1, places));
                    if dialect == Trino && call.args.len() == 2 {
                        round_decimal(rules, &rounded, (precision + 1, scale))
                    } else {
                        rounded
                    }
                }
                (Float, _) => round_float(rules, number, places as i8).widened(&own_type),
                _ => number.clone(),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

fn java_pow(base: f64, power: f64) -> f64 {
    if base.abs() == 1.0 && !power.is_finite() {
        f64::NAN
    } else {
        base.powf(power)
    }
}

fn round_decimal(rules: Rules, number: &Value, digits: (i32, i32)) -> Value {
    let one = Value::literal(ScalarValue::Decimal128(Some(1), 1, 0));
    decimal_kernel(rules, number, Operator::Multiply, &one, digits)
}

/// The nearest whole number, or its neighbour if that is on the wrong side.
fn whole_decimal(rules: Rules, number: &Value, down: bool) -> Result<Value> {
    let (precision, scale) = digits(rules, &number.data_type).unwrap_or((38, 0));
    let nearest = round_decimal(rules, number, (precision - scale + scale.min(1), 0));
    let (wrong_side, sign) = if down {
        (Operator::Gt, "-")
    } else {
        (Operator::Lt, "+")
    };
    let neighbour =
        arithmetic(rules, &nearest, sign, &Value::literal(1))?.widened(&nearest.data_type);
    let is_wrong = compare(rules, &nearest, wrong_side, number)?;
    case(rules, vec![(is_wrong, neighbour)], &nearest)
}

/// Trino scales the number. Hive and Spark round its shortest digits, so that 1.005 becomes 1.01.
fn round_float(rules: Rules, number: &Value, places: i8) -> Value {
    let factor = 10_f64.powi(places.into());
    map_double(rules.name(&format!("round_{places}")), number, move |x| {
        let rounded = match rules.dialect {
            Trino => Some((x * factor).round() / factor).filter(|rounded| rounded.is_finite()),
            Hive | Spark => decimal_of(&x.to_string(), 38, places)
                .and_then(|digits| format!("{digits}e-{places}").parse().ok()),
        };
        Some(rounded.unwrap_or(x))
    })
}
