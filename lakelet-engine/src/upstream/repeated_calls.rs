//! Computes once the calls of a window or a grouping that simplifying has made the same.
//!
//! DataFusion would move such a call out of its window, or lose the number of the grouping set.
//!
//! ```text
//! Aggregate sum(a) AS x, sum(a) AS y  =>  Projection x, x AS y
//!   Scan                                    Aggregate sum(a) AS x
//!                                             Scan
//! ```

use std::collections::HashMap;

use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::steps::{projected, windowed};

pub(super) fn without_repeated_calls(plan: LogicalPlan) -> Result<LogicalPlan> {
    let named = match &plan {
        LogicalPlan::Window(step) => &step.window_expr,
        LogicalPlan::Aggregate(step) => &step.aggr_expr,
        _ => return Ok(plan),
    };
    let calls = Vec::from_iter(named.iter().map(|call| call.clone().unalias()));
    let mut positions = HashMap::new();
    for (position, call) in calls.iter().enumerate() {
        if !call.is_volatile() {
            positions.entry(call).or_insert(position);
        }
    }
    let first_like = |position: usize| *positions.get(&calls[position]).unwrap_or(&position);
    let firsts = (0..calls.len()).filter(|index| first_like(*index) == *index);
    let kept = Vec::from_iter(firsts.map(|index| named[index].clone()));
    if kept.len() == calls.len() {
        return Ok(plan);
    }

    let mut columns = plan.schema().columns();
    let results = columns.split_off(columns.len() - calls.len());
    let result =
        |index: usize| Expr::Column(results[first_like(index)].clone()).alias(&results[index].name);
    let outputs = (columns.into_iter().map(Expr::Column)).chain((0..calls.len()).map(result));
    let step = match plan {
        LogicalPlan::Window(step) => windowed(step.input, kept)?,
        LogicalPlan::Aggregate(step) => {
            LogicalPlan::Aggregate(Aggregate::try_new(step.input, step.group_expr, kept)?)
        }
        other => other,
    };
    projected(step, outputs)
}
