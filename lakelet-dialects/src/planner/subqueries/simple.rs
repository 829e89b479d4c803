//! The subqueries whose use of the outer row can simply move into the condition of a join.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, LogicalPlan, Operator, ident, lit};
use lakelet_core::Result;
use lakelet_core::operators::failures::can_fail;
use lakelet_core::operators::picks::COALESCE;

use super::{has_expr, is_correlated};
use crate::conditions::{all, conjuncts};
use crate::planner::steps::{aggregate, filter};

/// A plan with no parameters, and the conditions that were taken out of it, in their order.
pub(super) struct PulledUp {
    pub(super) plan: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
}

/// `None` unless only the filters on top use parameters.
pub(super) fn pull_up(plan: &LogicalPlan) -> Result<Option<PulledUp>> {
    match plan {
        _ if !is_correlated(plan) => Ok(Some(PulledUp {
            plan: plan.clone(),
            conditions: Vec::new(),
        })),
        LogicalPlan::Filter(step) => {
            let Some(mut rows) = pull_up(&step.input)? else {
                return Ok(None);
            };
            // What can fail must wait for the conditions that may guard it.
            let must_wait = |test: &Expr| {
                test.contains_outer() || test.is_volatile() || can_fail(test, rows.plan.schema())
            };
            let (late, early): (Vec<_>, Vec<_>) = conjuncts(step.predicate.clone())
                .into_iter()
                .partition(must_wait);
            rows.conditions.extend(late);
            rows.plan = filter(rows.plan, all(early))?;
            Ok(Some(rows))
        }
        LogicalPlan::Join(join)
            if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && !is_correlated(&join.right)
                && !has_expr(plan, |expr| {
                    expr.contains_outer() || can_fail(expr, &join.schema)
                }) =>
        {
            let Some(mut rows) = pull_up(&join.left)? else {
                return Ok(None);
            };
            let mut join = join.clone();
            join.left = Arc::new(rows.plan);
            rows.plan = LogicalPlan::Join(join);
            Ok(Some(rows))
        }
        _ => Ok(None),
    }
}

/// Each total, and what it is once a row that has no group has got NULL for it. `None` unless all
/// are of functions whose result for no rows is known.
pub(super) fn after_outer_join(totals: &Aggregate) -> Option<Vec<(Expr, Expr)>> {
    let result = |(call, field): (&Expr, &FieldRef)| {
        let Expr::AggregateFunction(call) = call.clone().unalias() else {
            return None;
        };
        let total = ident(field.name());
        match call.func.name() {
            "count" => Some((total.clone(), COALESCE.call([total, lit(0_i64)]))),
            "sum" | "avg" | "min" | "max" | "first_value" => Some((total.clone(), total)),
            _ => None,
        }
    };
    let calls = totals.aggr_expr.iter().zip(totals.schema.fields());
    calls.map(result).collect()
}

/// Totals for each value of the keys that the outer row's values must equal.
///
/// `None` unless the rows of these totals are chosen by equalities alone. All groups are then
/// computed, wanted or not, so nothing in them may fail.
pub(super) fn grouped(totals: &Aggregate) -> Result<Option<PulledUp>> {
    let Some(PulledUp { plan, conditions }) = pull_up(&totals.input)? else {
        return Ok(None);
    };
    let is_safe = |expr: &Expr| {
        !expr.contains_outer() && !expr.is_volatile() && !can_fail(expr, plan.schema())
    };
    let mut keys = Vec::new();
    let mut on = Vec::new();
    for condition in conditions {
        let is_of_outer_row = |expr: &Expr| !expr.any_column_refs();
        let (key, value) = match condition {
            _ if is_of_outer_row(&condition)
                && !condition.is_volatile()
                && !can_fail(&condition, plan.schema()) =>
            {
                on.push(condition);
                continue;
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::Eq if is_safe(&left) && is_of_outer_row(&right) => (left, right),
                Operator::Eq if is_safe(&right) && is_of_outer_row(&left) => (right, left),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let name = format!("Key{}", keys.len());
        on.push((*value).eq(ident(&name)));
        keys.push(key.alias(name));
    }

    if !totals.aggr_expr.iter().all(is_safe) {
        return Ok(None);
    }
    let plan = aggregate(plan, keys, totals.aggr_expr.clone())?;
    Ok(Some(PulledUp {
        plan,
        conditions: on,
    }))
}
