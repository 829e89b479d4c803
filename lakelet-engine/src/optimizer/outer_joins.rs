//! Makes an outer join an inner one where a join above it drops the rows that it would pad.
//!
//! DataFusion does so only for a filter above it.
//!
//! ```text
//! Inner join ON b.k = c.k  =>  Inner join ON b.k = c.k
//!   Left join of a and b         Inner join of a and b
//!   Scan c                       Scan c
//! ```

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, with_new_children_if_necessary};
use lakelet_core::expressions::as_column;

use crate::upstream::Plan;

/// The plan's rows in which one of the `needed` columns is NULL are of no use.
pub(super) fn without_needless_padding(plan: Plan, needed: &[usize]) -> Result<Plan> {
    if let Some(join) = plan.downcast_ref::<HashJoinExec>()
        && join.projection.is_none()
        && join.fetch().is_none()
    {
        let (kind, on_sides) = narrowed(join, needed);
        let sides = plan.children().into_iter().zip(&on_sides);
        let sides = sides.map(|(side, needed)| without_needless_padding(side.clone(), needed));
        let sides = sides.collect::<Result<_>>()?;
        if kind == join.join_type {
            return with_new_children_if_necessary(plan, sides);
        }
        return (join.builder().with_new_children(sides)?.with_type(kind)).build_exec();
    }
    let projection = plan.downcast_ref::<ProjectionExec>();
    let source = |column: &usize| as_column(&projection?.expr()[*column].expr);
    let needed = Vec::from_iter(needed.iter().filter_map(source));
    let inputs = plan.children().into_iter();
    let inputs = inputs.map(|input| without_needless_padding(Arc::clone(input), &needed));
    let inputs = inputs.collect::<Result<_>>()?;
    with_new_children_if_necessary(plan, inputs)
}

/// The kind of join that is enough, and the columns that are then needed of each side.
fn narrowed(join: &HashJoinExec, needed: &[usize]) -> (JoinType, [Vec<usize>; 2]) {
    let width = join.left().schema().fields().len();
    let (mut left, mut right): (Vec<_>, Vec<_>) =
        needed.iter().partition(|column| **column < width);
    right.iter_mut().for_each(|column| *column -= width);
    let is_inner = match join.join_type {
        JoinType::Left => !right.is_empty(),
        JoinType::Right => !left.is_empty(),
        kind => kind == JoinType::Inner,
    };
    if !is_inner {
        return (join.join_type, Default::default());
    }
    if join.null_equality == NullEquality::NullEqualsNothing {
        left.extend(join.on().iter().filter_map(|(key, _)| as_column(key)));
        right.extend(join.on().iter().filter_map(|(_, key)| as_column(key)));
    }
    (JoinType::Inner, [left, right])
}
