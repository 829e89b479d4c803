//! Aggregate and window functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_aggregate::{bool_and_or, min_max, stddev, variance};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, WindowUDF, lit};
use lakelet_core::Result;
use lakelet_core::operators::sum::checked_sum;

use super::count;
use crate::planner::{Clauses, extreme, unpadded};
use crate::view::dialect::Dialect::{Hive, Spark, Trino};
use crate::view::dialect::Rules;
use crate::view::operators::{as_decimal, convert, decimal_kernel, digits, unify};
use crate::view::untranslatable;
use crate::view::value::Kind::{Boolean, Decimal, Float, Integer, Null, Text};
use crate::view::value::{Value, no_rule};

/// The names that are aggregates even with no DISTINCT, FILTER or OVER.
pub(in crate::view) fn is_aggregate(name: &str) -> bool {
    matches!(
        name,
        "avg" | "bool_and" | "bool_or" | "count" | "count_if" | "max" | "min" | "sum"
    ) || matches!(name, "stddev" | "stddev_pop" | "stddev_samp")
        || matches!(name, "variance" | "var_pop" | "var_samp")
}

pub(in crate::view) fn aggregate(
    rules: Rules,
    name: &str,
    args: &[Value],
    clauses: &Clauses,
) -> Result<Value> {
    if clauses.null_treatment.is_some() && !["first_value", "last_value"].contains(&name) {
        return Err(untranslatable(format!("IGNORE NULLS with {name}")));
    }
    let is_plain = clauses.has_window() && !clauses.is_distinct && clauses.filter.is_none();
    let call = Call { rules, clauses };
    let value = match (args, call.window(name, args).filter(|_| is_plain)) {
        (_, Some(window)) => Some(window),
        ([value], None) => call.aggregate(name, value)?,
        _ => None,
    };
    value.ok_or_else(|| no_rule(name, args))
}

struct Call<'a> {
    rules: Rules,
    clauses: &'a Clauses,
}

impl Call<'_> {
    fn aggregate(&self, name: &str, value: &Value) -> Result<Option<Value>> {
        let rules = self.rules;
        let dialect = self.rules.dialect;
        let of_doubles = |function| -> Result<Value> {
            let doubles = convert(rules, value, &DataType::Float64)?;
            let result = self.call(function, doubles, DataType::Float64);
            let stays_single =
                dialect == Trino && matches!(name, "sum" | "avg") && value.kind() == Float;
            if stays_single {
                return Ok(result.widened(&value.data_type));
            }
            Ok(result)
        };
        let own = |function| self.call(function, value.clone(), value.data_type.clone());
        let number_of = |value| self.call(count_udaf(), value, DataType::Int64);
        Ok(Some(match (name, value.kind(), dialect) {
            ("count", ..) => number_of(value.clone()),
            ("count_if", Boolean, Spark | Trino) => {
                let if_true = nullif(value.expr.clone(), lit(false));
                number_of(Value::boolean(if_true))
            }
            ("bool_and", Boolean, Spark | Trino) => own(bool_and_or::bool_and_udaf()),
            ("bool_or", Boolean, Spark | Trino) => own(bool_and_or::bool_or_udaf()),
            ("min", kind, _) if !kind.is_nested() => {
                extreme(min_max::min_udaf(), value.clone(), self.clauses)
            }
            ("max", kind, _) if !kind.is_nested() => {
                extreme(min_max::max_udaf(), value.clone(), self.clauses)
            }
            // As a decimal it cannot wrap around, and the cast back fails if it is too large.
            ("sum", Integer, _) if rules.strict && value.data_type == DataType::Int64 => {
                self.decimal_sum(value).widened(&DataType::Int64)
            }
            ("sum", Integer, _) => {
                let longs = value.clone().widened(&DataType::Int64);
                self.call(sum_udaf(), longs, DataType::Int64)
            }
            ("sum", Decimal, Trino) if let DataType::Decimal128(_, scale) = value.data_type => self
                .decimal_sum(value)
                .widened(&DataType::Decimal128(38, scale)),
            ("sum", Decimal, _) => self.decimal_sum(value),
            ("avg", Decimal, _)
                if let Some((precision, scale)) = digits(rules, &value.data_type) =>
            {
                let more = match dialect {
                    Hive => (38 - precision).min(4),
                    Spark => (38 - scale).min(4),
                    Trino => 0,
                };
                let sum = self.decimal_sum(value);
                let rows = as_decimal(rules, &number_of(value.clone()));
                let digits = (precision + more, scale + more);
                decimal_kernel(rules, &sum, Operator::Divide, &rows, digits)
            }
            (_, Integer | Decimal | Float, _) | (_, Text, Hive | Spark) => {
                of_doubles(match (name, dialect) {
                    ("sum", _) => checked_sum(),
                    ("avg", _) => avg_udaf(),
                    ("stddev_pop", _) | ("stddev", Hive) => stddev::stddev_pop_udaf(),
                    ("stddev_samp" | "stddev", _) => stddev::stddev_udaf(),
                    ("var_pop", _) | ("variance", Hive) => variance::var_pop_udaf(),
                    ("var_samp" | "variance", _) => variance::var_samp_udaf(),
                    _ => return Ok(None),
                })?
            }
            _ => return Ok(None),
        }))
    }

    fn decimal_sum(&self, value: &Value) -> Value {
        let value = as_decimal(self.rules, value);
        let (precision, scale) = digits(self.rules, &value.data_type).unwrap_or((38, 0));
        let result = DataType::Decimal128((precision + 10).min(38) as u8, scale as i8);
        self.call(checked_sum(), value, result)
    }

    fn window(&self, name: &str, args: &[Value]) -> Option<Value> {
        let rules = self.rules;
        let fraction = |function| Value::new(self.over(function, Vec::new()), DataType::Float64);
        let number = |function| count(rules, self.over(function, Vec::new()));
        let pick = |function, value: &Value, more: &[Expr]| {
            let operands = [std::slice::from_ref(&value.expr), more].concat();
            Value::new(self.over(function, operands), value.data_type.clone())
        };
        Some(match (name, args) {
            ("row_number", []) => number(row_number::row_number_udwf()),
            ("rank", []) => number(rank::rank_udwf()),
            ("dense_rank", []) => number(rank::dense_rank_udwf()),
            ("percent_rank", []) => fraction(rank::percent_rank_udwf()),
            ("cume_dist", []) => fraction(cume_dist::cume_dist_udwf()),
            ("ntile", [tiles]) => {
                let tiles = lit(tiles.as_integer()?);
                count(rules, self.over(ntile::ntile_udwf(), vec![tiles]))
            }
            ("first_value", [value]) => pick(nth_value::first_value_udwf(), value, &[]),
            ("last_value", [value]) => pick(nth_value::last_value_udwf(), value, &[]),
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let offset = rest.first().map_or(Some(1), Value::as_integer);
                let mut operands = vec![lit(offset.filter(|rows| *rows >= 0)?)];
                if let Some(default) = rest.get(1).filter(|default| default.kind() != Null) {
                    let both = unify(rules, name, &[value.clone(), default.clone()]).ok()?;
                    let keeps_type = both[0].expr == value.expr;
                    let default = default.expr.as_literal().filter(|_| keeps_type)?;
                    operands.push(lit(default.cast_to(&value.data_type).ok()?));
                }
                match name {
                    "lag" => pick(lead_lag::lag_udwf(), value, &operands),
                    _ => pick(lead_lag::lead_udwf(), value, &operands),
                }
            }
            _ => return None,
        })
    }

    fn call(&self, function: Arc<AggregateUDF>, mut value: Value, result: DataType) -> Value {
        if self.clauses.is_distinct {
            value = unpadded(vec![value]).swap_remove(0);
        }
        Value::new(self.clauses.aggregate(function, vec![value.expr]), result)
    }

    fn over(&self, function: Arc<WindowUDF>, args: Vec<Expr>) -> Expr {
        self.clauses.window(function.into(), args)
    }
}
