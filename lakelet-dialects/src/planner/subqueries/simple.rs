//! The subqueries whose use of the outer row can simply move into the condition of a join.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator, ident, lit};
use lakelet_core::Result;
use lakelet_core::operators::failures::can_fail;
use lakelet_core::operators::picks::COALESCE;

use super::{has_expr, is_correlated};
use crate::conditions::{all, conjuncts};
use crate::planner::steps::{aggregate, filter};

/// A plan with no parameters, and the conditions that were taken out of it, in their order.
pub(super) struct Lifted {
    pub(super) plan: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
}

/// `None` unless only the filters on top use parameters.
pub(super) fn lifted(plan: &LogicalPlan) -> Result<Option<Lifted>> {
    match plan {
        _ if !is_correlated(plan) => Ok(Some(Lifted {
            plan: plan.clone(),
            conditions: Vec::new(),
        })),
        LogicalPlan::Filter(step) => {
            let Some(Lifted {
                plan,
                mut conditions,
            }) = lifted(&step.input)?
            else {
                return Ok(None);
            };
            // What can fail must wait for the conditions that may guard it.
            let must_wait =
                |it: &Expr| it.contains_outer() || it.is_volatile() || can_fail(it, plan.schema());
            let (late, early): (Vec<_>, Vec<_>) = conjuncts(step.predicate.clone())
                .into_iter()
                .partition(must_wait);
            conditions.extend(late);
            Ok(Some(Lifted {
                plan: filter(plan, all(early))?,
                conditions,
            }))
        }
        LogicalPlan::Join(join)
            if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && !is_correlated(&join.right)
                && !has_expr(plan, |it| it.contains_outer() || can_fail(it, &join.schema)) =>
        {
            Ok(lifted(&join.left)?.map(|left| {
                let join = datafusion::logical_expr::Join {
                    left: Arc::new(left.plan),
                    ..join.clone()
                };
                Lifted {
                    plan: LogicalPlan::Join(join),
                    conditions: left.conditions,
                }
            }))
        }
        _ => Ok(None),
    }
}

/// Each total, and what it is once a row that has no group has got NULL for it. `None` unless all
/// are of functions whose result for no rows is known.
pub(super) fn after_outer_join(totals: &Aggregate) -> Option<Vec<(Expr, Expr)>> {
    let result = |(call, field): (&Expr, &FieldRef)| {
        let (Expr::AggregateFunction(call), total) = (call.clone().unalias(), ident(field.name()))
        else {
            return None;
        };
        match call.func.name() {
            "count" => Some((total.clone(), COALESCE.call([total, lit(0_i64)]))),
            "sum" | "avg" | "min" | "max" | "first_value" => Some((total.clone(), total)),
            _ => None,
        }
    };
    totals
        .aggr_expr
        .iter()
        .zip(totals.schema.fields())
        .map(result)
        .collect()
}

/// Totals for each value of the keys that the outer row's values must equal.
///
/// `None` unless the rows of these totals are chosen by equalities alone. All groups are then
/// computed, wanted or not, so nothing in them may fail.
pub(super) fn grouped(totals: &Aggregate) -> Result<Option<Lifted>> {
    let Some(Lifted { plan, conditions }) = lifted(&totals.input)? else {
        return Ok(None);
    };
    let is_safe =
        |it: &Expr| !it.contains_outer() && !it.is_volatile() && !can_fail(it, plan.schema());
    let (mut keys, mut on) = (Vec::new(), Vec::new());
    for condition in conditions {
        let is_of_outer_row = |it: &Expr| !it.any_column_refs();
        let (key, value) = match condition {
            _ if is_of_outer_row(&condition)
                && !condition.is_volatile()
                && !can_fail(&condition, plan.schema()) =>
            {
                on.push(condition);
                continue;
            }
            Expr::BinaryExpr(it)
                if it.op == Operator::Eq && is_safe(&it.left) && is_of_outer_row(&it.right) =>
            {
                (it.left, it.right)
            }
            Expr::BinaryExpr(it)
                if it.op == Operator::Eq && is_safe(&it.right) && is_of_outer_row(&it.left) =>
            {
                (it.right, it.left)
            }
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
    Ok(Some(Lifted {
        plan,
        conditions: on,
    }))
}
