//! Refuses what only a view's finished plan shows.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator};

use super::untranslatable;
use super::value::{Kind, Value, no_rule};
use crate::sql::query::padded_operand;
use crate::{Error, ErrorKind, Result};

/// A view that reads another twice doubles the plan, so short texts can stand for huge ones.
const MAX_STEPS: usize = 10_000;

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    plan.apply_with_subqueries(|step| {
        steps += 1;
        if steps > MAX_STEPS {
            let message = format!("its plan has more than {MAX_STEPS} steps");
            return Err(Error::new(ErrorKind::LimitExceeded, message).into());
        }
        if let LogicalPlan::Join(join) = step {
            check_using(join)?;
        }
        let place = match step {
            LogicalPlan::Filter(_) => Place::Condition,
            LogicalPlan::Join(_) => Place::Alternative,
            _ => Place::Value,
        };
        step.apply_expressions(|expr| match in_is_exact(expr, place) {
            true => Ok(TreeNodeRecursion::Continue),
            false => Err(untranslatable("a subquery after IN whose NULLs would be lost").into()),
        })
    })?;
    // One engine pads a CHAR(n) when it reads it, and another trims it.
    match padded_operand(plan)? {
        Some(column) => Err(untranslatable(format!(
            "the CHAR column `{column}` in a function or a pattern"
        ))),
        None => Ok(()),
    }
}

/// These keys would be compared by DataFusion's rules.
fn check_using(join: &Join) -> Result<()> {
    for (left, right) in &join.on {
        let left = Value::of(left.clone(), join.left.schema())?;
        let right = Value::of(right.clone(), join.right.schema())?;
        let alike = matches!(left.kind(), Kind::Integer | Kind::Text | Kind::Binary)
            && left.kind() == right.kind();
        if !alike && left.data_type != right.data_type {
            return Err(no_rule("USING", &[left, right]));
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// NULL differs from false.
    Value,
    /// NULL is as good as false.
    Alternative,
    /// It must hold for a row to pass.
    Condition,
}

/// DataFusion makes `IN (SELECT ...)` true or false, never NULL. The exception is an uncorrelated
/// NOT IN that is a condition by itself.
fn in_is_exact(expr: &Expr, place: Place) -> bool {
    let is_exact = |test: &InSubquery, negated: bool| match negated {
        true => place == Place::Condition && test.subquery.outer_ref_columns.is_empty(),
        false => place != Place::Value,
    };
    match expr {
        Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
            let place = if both.op == Operator::Or {
                place.min(Place::Alternative)
            } else {
                place
            };
            in_is_exact(&both.left, place) && in_is_exact(&both.right, place)
        }
        Expr::InSubquery(test) => is_exact(test, test.negated),
        Expr::Not(inner) if let Expr::InSubquery(test) = inner.as_ref() => {
            is_exact(test, !test.negated)
        }
        _ => matches!(
            expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_)))),
            Ok(false)
        ),
    }
}
