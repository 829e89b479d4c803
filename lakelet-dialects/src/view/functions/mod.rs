//! The functions that a view may call. Each match arm allows one name for some types of arguments.

mod aggregates;
mod calendar;
mod collections;
mod dates;
mod numbers;
mod patterns;
mod text;

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::core::expr_fn::{coalesce, greatest, least};
use datafusion::logical_expr::{Expr, Operator, cast};
use lakelet_core::Result;

pub(super) use self::aggregates::{aggregate, is_aggregate};
use super::dialect::{Dialect, Rules};
use super::operators::{case, compare, unify};
use super::value::{Kind, Value};
use crate::planner::exprs_of;

/// One call of a function.
struct Call<'a> {
    rules: Rules,
    name: &'a str,
    args: &'a [Value],
    kinds: &'a [Kind],
}

/// `None` if the dialect has no such function for these arguments, or it is not translated.
pub(super) fn translate(rules: Rules, name: &str, args: &[Value]) -> Result<Option<Value>> {
    let kinds: Vec<_> = args.iter().map(Value::kind).collect();
    let call = Call {
        rules,
        name,
        args,
        kinds: &kinds,
    };
    let families = [
        conditional,
        text::translate,
        patterns::translate,
        numbers::translate,
        dates::translate,
        collections::translate,
    ];
    let translate = |family: &fn(&Call) -> Result<Option<Value>>| family(&call).transpose();
    families.iter().find_map(translate).transpose()
}

impl Call<'_> {
    fn expr(&self, position: usize) -> Expr {
        self.args[position].expr.clone()
    }

    /// The argument, if it is a string literal.
    fn text(&self, position: usize) -> Option<&str> {
        self.args.get(position)?.as_text()
    }

    /// The same, with a default for an argument that is left out.
    fn text_or(&self, position: usize, default: &'static str) -> Option<&str> {
        self.args
            .get(position)
            .map_or(Some(default), Value::as_text)
    }

    /// The argument, if it is an integer literal.
    fn integer(&self, position: usize) -> Option<i64> {
        self.args.get(position)?.as_integer()
    }
}

/// A length, a position or a part of a date: a BIGINT in Trino, and an INT elsewhere.
fn count_type(rules: Rules) -> DataType {
    if rules.is_trino() {
        DataType::Int64
    } else {
        DataType::Int32
    }
}

/// For a count whose type DataFusion chooses.
fn count(rules: Rules, expr: Expr) -> Value {
    Value::new(cast(expr, count_type(rules)), count_type(rules))
}

fn conditional(call: &Call<'_>) -> Result<Option<Value>> {
    let rules = call.rules;
    let null = Value::null();
    let is_null = |value: &Value| Value::boolean(value.expr.clone().is_null());
    let choose =
        |test: Value, then: &Value, otherwise| case(rules, vec![(test, then.clone())], otherwise);
    let unified = |function: fn(Vec<Expr>) -> Expr| -> Result<Value> {
        let values = unify(rules, call.name, call.args)?;
        let data_type = values[0].data_type.clone();
        Ok(Value::new(function(exprs_of(values)), data_type))
    };
    let value = match (call.name, call.args, rules.is_trino()) {
        ("coalesce", [_, ..], _) | ("nvl" | "ifnull", [_, _], false) => unified(coalesce)?,
        ("nvl2", [tested, then, otherwise], false) => choose(is_null(tested), otherwise, then)?,
        ("if", [test, then, otherwise], _) => choose(test.clone(), then, otherwise)?,
        ("if", [test, then], true) => choose(test.clone(), then, &null)?,
        ("nullif", [value, other], _) => {
            choose(compare(rules, value, Operator::Eq, other)?, &null, value)?
        }
        ("isnull", [value], false) => is_null(value),
        ("isnotnull", [value], false) => Value::boolean(value.expr.clone().is_not_null()),
        ("greatest" | "least", [first, _, ..], _) if are_ordered_with(call.kinds, first.kind()) => {
            let is_least = call.name == "least";
            let extreme = unified(if is_least { least } else { greatest })?;
            let nulls = call.args.iter().map(|value| is_null(value).expr);
            // Spark, like DataFusion, passes over NULLs.
            match nulls.reduce(Expr::or) {
                Some(any_null) if rules.dialect != Dialect::Spark => {
                    choose(Value::boolean(any_null), &null, &extreme)?
                }
                _ => extreme,
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

fn are_ordered_with(kinds: &[Kind], other: Kind) -> bool {
    kinds.iter().all(|&one| {
        (one == other && !one.is_nested())
            || (one.is_number() && other.is_number())
            || one == Kind::Null
    })
}
