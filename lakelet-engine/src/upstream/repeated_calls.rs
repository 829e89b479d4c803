//! Computes once the calls of a window or a grouping that simplifying has made the same.
//!
//! DataFusion would move such a call out of its window, or lose the number of the grouping set.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, Window};

pub(super) fn without_repeated_calls(plan: LogicalPlan) -> Result<LogicalPlan> {
    let named = match &plan {
        LogicalPlan::Window(step) => &step.window_expr,
        LogicalPlan::Aggregate(step) => &step.aggr_expr,
        _ => return Ok(plan),
    };
    let calls = Vec::from_iter(named.iter().map(|it| it.clone().unalias()));
    let first_like = |position: usize| {
        let is_same = |it: &Expr| *it == calls[position] && !it.is_volatile();
        calls.iter().position(is_same).unwrap_or(position)
    };
    let firsts = (0..calls.len()).filter(|it| first_like(*it) == *it);
    let kept = Vec::from_iter(firsts.map(|it| named[it].clone()));
    if kept.len() == calls.len() {
        return Ok(plan);
    }

    let mut columns = plan.schema().columns();
    let results = columns.split_off(columns.len() - calls.len());
    let result = |it: usize| Expr::Column(results[first_like(it)].clone()).alias(&results[it].name);
    let outputs = (columns.into_iter().map(Expr::Column)).chain((0..calls.len()).map(result));
    let step = match plan {
        LogicalPlan::Window(step) => LogicalPlan::Window(Window::try_new(kept, step.input)?),
        LogicalPlan::Aggregate(step) => {
            LogicalPlan::Aggregate(Aggregate::try_new(step.input, step.group_expr, kept)?)
        }
        other => other,
    };
    Projection::try_new(outputs.collect(), Arc::new(step)).map(LogicalPlan::Projection)
}
