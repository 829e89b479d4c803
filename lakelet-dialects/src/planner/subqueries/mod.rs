//! Makes joins of subqueries.
//!
//! Until its step is built, a subquery is a [`call`] in an expression. Its plan has a parameter for
//! each value of the outer row that it uses, and those values are the call's arguments. The
//! shapes in [`simple`] then become one join. Any other is run for all the distinct arguments at
//! once, as [`domain`] describes.

mod call;
mod domain;
mod joiner;
mod lateral;
mod simple;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use lakelet_core::operators::failures::can_fail;

pub(super) use self::call::{Subquery, is_call, parameter, with_arguments};
pub(super) use self::joiner::{attach, filter};
pub(super) use self::lateral::join;
use super::steps::contains;
use crate::once::Once;

fn has_step(plan: &LogicalPlan, is_wanted: impl Fn(&LogicalPlan) -> bool) -> bool {
    matches!(plan.exists(|step| Ok(is_wanted(step))), Ok(true))
}

fn has_expr(step: &LogicalPlan, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let found = step.apply_expressions(|expr| {
        if is_wanted(expr) {
            return Ok(TreeNodeRecursion::Stop);
        }
        Ok(TreeNodeRecursion::Continue)
    });
    matches!(found, Ok(TreeNodeRecursion::Stop))
}

fn is_correlated(plan: &LogicalPlan) -> bool {
    has_step(plan, |step| has_expr(step, Expr::contains_outer))
}

/// Whether it has scalar subqueries within one another, to so many levels.
fn nests_subqueries(plan: &LogicalPlan, levels: usize) -> bool {
    let is_deep = |part: &Expr| matches!(part, Expr::ScalarSubquery(inner) if nests_subqueries(&inner.subquery, levels - 1));
    levels == 0 || has_step(plan, |step| has_expr(step, |expr| contains(expr, is_deep)))
}

fn plan_can_fail(plan: &LogicalPlan) -> bool {
    has_step(plan, |step| {
        let schema = datafusion::logical_expr::utils::merge_schema(&step.inputs());
        has_expr(step, |expr| can_fail(expr, &schema))
    })
}

/// Whether it reads the last rows of the recursive query of this name, or of any.
pub(super) fn reads_work_table(plan: &LogicalPlan, name: Option<&str>) -> bool {
    let is_wanted = |table: &CteWorkTable| name.is_none_or(|name| table.name() == name);
    has_step(plan, |step| {
        matches!(step, LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source).is_ok_and(|table| table.downcast_ref().is_some_and(is_wanted)))
    })
}

/// A plan that gives the same rows wherever it is used.
fn repeatable(plan: LogicalPlan) -> LogicalPlan {
    if is_repeatable(&plan) || reads_work_table(&plan, None) {
        return plan;
    }
    Once::over(plan)
}

/// Not if chance, or the order in which rows arrive, may show in its result.
#[recursive::recursive]
fn is_repeatable(plan: &LogicalPlan) -> bool {
    let is_exact = |(call, result): (&Expr, &FieldRef)| match call.clone().unalias() {
        Expr::AggregateFunction(call) => match call.func.name() {
            "count" | "min" | "max" | "bool_and" | "bool_or" | "grouping" => true,
            "sum" => !result.data_type().is_floating(),
            _ => false,
        },
        _ => false,
    };
    let is_own_work_repeatable = match plan {
        _ if Once::of(plan).is_some() => return true,
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => false,
        LogicalPlan::Aggregate(step) => {
            let results = step.schema.fields().iter().rev();
            step.aggr_expr.iter().rev().zip(results).all(is_exact)
        }
        _ => true,
    };
    let may_differ = |part: &Expr| matches!(part, Expr::ScalarSubquery(inner) if !is_repeatable(&inner.subquery));
    is_own_work_repeatable
        && !has_expr(plan, |expr| {
            expr.is_volatile() || contains(expr, may_differ)
        })
        && plan.inputs().into_iter().all(is_repeatable)
}
