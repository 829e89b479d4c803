//! Makes an outer join an inner one where a join above it drops the rows that it would pad.
//!
//! DataFusion does so only for a filter above it.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, with_new_children_if_necessary};
use lakelet_core::expressions::as_column;

type Plan = Arc<dyn ExecutionPlan>;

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
        return match kind == join.join_type {
            true => with_new_children_if_necessary(plan, sides),
            false => (join.builder().with_new_children(sides)?.with_type(kind)).build_exec(),
        };
    }
    let needed = match plan.downcast_ref::<ProjectionExec>() {
        Some(step) => (needed
            .iter()
            .filter_map(|it| as_column(&step.expr()[*it].expr)))
        .collect(),
        None => Vec::new(),
    };
    let inputs = plan.children().into_iter();
    let inputs = inputs.map(|input| without_needless_padding(Arc::clone(input), &needed));
    let inputs = inputs.collect::<Result<_>>()?;
    with_new_children_if_necessary(plan, inputs)
}

/// The kind of join that is enough, and the columns that are then needed of each side.
fn narrowed(join: &HashJoinExec, needed: &[usize]) -> (JoinType, [Vec<usize>; 2]) {
    let width = join.left().schema().fields().len();
    let (mut left, mut right): (Vec<_>, Vec<_>) = needed.iter().partition(|it| **it < width);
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
