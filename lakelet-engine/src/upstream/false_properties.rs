//! Makes DataFusion forget what it wrongly believes of a step's rows, and would skip a sort for.
//!
//! - It takes a column that was constant, or equal to an expression, to stay so, though an outer
//!   join or a grouping set has made it NULL.
//! - It takes a join of two sorted sides to be sorted by the keys of one and then those of the
//!   other, which is so only if the first has no ties.
//! - It takes `min` or `max` over a frame that shrinks to be sorted with NULLs first. They come last.
//! - It leaves a key out of a sort if each branch of a union has one value of it, though with a LIMIT
//!   the branches share the least row that they still want.
//!
//! ```text
//! Sort BY a                     =>  Sort BY a
//!   Aggregate BY ROLLUP (a)           Forget
//!     Filter a = 1                      Aggregate BY ROLLUP (a)
//!                                         Filter a = 1
//! ```

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::SetMonotonicity;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr};
use datafusion::physical_expr::{AcrossPartitions, ConstExpr, EquivalenceProperties};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, make_with_child};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use lakelet_core::expressions::as_column;

use super::Plan;
use super::statistics::has_grouping_sets;

pub(super) fn forget_false_properties(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let guarded = |step: Plan| {
        if has_grouping_sets(&step)
            || unites_other_constants(&step)
            || has_moving_extreme(&step)
            || is_misjudged_join(&step)?
        {
            return Ok(Transformed::yes(ForgetExec::over(step)));
        }
        Ok(Transformed::no(step))
    };
    Ok(plan.transform_up(guarded)?.data)
}

/// A frame that grows counts too, since DataFusion may yet turn it around.
fn has_moving_extreme(step: &Plan) -> bool {
    let whole = step.downcast_ref().map(WindowAggExec::window_expr);
    let bounded = step.downcast_ref().map(BoundedWindowAggExec::window_expr);
    whole.or(bounded).unwrap_or_default().iter().any(|call| {
        let frame = call.get_window_frame();
        let moves = !frame.start_bound.is_unbounded() || !frame.end_bound.is_unbounded();
        let call = call.as_any();
        let growing = (call.downcast_ref()).map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding = (call.downcast_ref()).map(SlidingAggregateWindowExpr::get_aggregate_expr);
        let is_extreme = growing.or(sliding).is_some_and(|aggregate| {
            aggregate.is_nullable() && aggregate.set_monotonicity() != SetMonotonicity::NotMonotonic
        });
        moves && is_extreme
    })
}

fn unites_other_constants(step: &Plan) -> bool {
    let is_known = |constant: &ConstExpr| {
        let across = &constant.across_partitions;
        matches!(across, AcrossPartitions::Uniform(Some(_)))
    };
    let constants = || step.equivalence_properties().constants();
    step.is::<UnionExec>() && !constants().iter().all(is_known)
}

fn is_misjudged_join(step: &Plan) -> Result<bool> {
    use JoinType::{Full, Inner, Left, Right};
    if let Some(join) = step.downcast_ref::<HashJoinExec>() {
        let keeps_order = matches!(join.join_type, Inner | Right);
        return Ok(pads_known_values(join.join_type, join.left(), join.right())
            || (keeps_order && may_be_sorted(join.left())?));
    }
    if let Some(join) = step.downcast_ref::<SortMergeJoinExec>() {
        return match join.join_type() {
            // Both sides are always sorted by their keys, which padding puts out of order.
            Left | Right | Full => Ok(true),
            Inner => may_be_sorted(join.right()),
            _ => Ok(false),
        };
    }
    let join = step.downcast_ref::<NestedLoopJoinExec>();
    Ok(join.is_some_and(|join| pads_known_values(*join.join_type(), join.left(), join.right())))
}

fn pads_known_values(kind: JoinType, left: &Plan, right: &Plan) -> bool {
    match kind {
        JoinType::Left => has_known_values(right),
        JoinType::Right => has_known_values(left),
        JoinType::Full => has_known_values(left) || has_known_values(right),
        _ => false,
    }
}

/// Columns that only equal each other are padded together, and so stay equal.
fn has_known_values(side: &Plan) -> bool {
    let known = side.equivalence_properties();
    let mut members = known.eq_group().iter().flat_map(|class| class.iter());
    members.any(|member| as_column(member).is_none() || known.is_expr_constant(member).is_some())
}

/// The sorts that windows and merging joins need are not in the plan yet.
fn may_be_sorted(side: &Plan) -> Result<bool> {
    side.exists(|step| {
        let needs_order = step.required_input_ordering().iter().any(Option::is_some);
        Ok(needs_order || step.output_ordering().is_some())
    })
}

/// Passes its input's rows on, and claims nothing of their order, values or partitions.
#[derive(Debug)]
pub struct ForgetExec {
    input: Plan,
    properties: Arc<PlanProperties>,
    hides_statistics: bool,
}

impl ForgetExec {
    /// Puts the step above `input`.
    pub fn over(input: Plan) -> Plan {
        Self::of(input, false)
    }

    /// The same, but it claims nothing of their number either.
    pub(crate) fn hiding_statistics(input: Plan) -> Plan {
        Self::of(input, true)
    }

    fn of(input: Plan, hides_statistics: bool) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Arc::new(Self {
            input,
            properties,
            hides_statistics,
        })
    }
}

impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::of(children.swap_remove(0), self.hides_statistics))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        if self.hides_statistics {
            return Ok(Arc::new(Statistics::new_unknown(&self.schema())));
        }
        self.input.partition_statistics(partition)
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    /// So that a join can still leave out the columns that are not needed.
    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        let input = make_with_child(projection, &self.input)?;
        Ok(Some(Self::of(input, self.hides_statistics)))
    }
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format == DisplayFormatType::TreeRender {
            return Ok(());
        }
        f.write_str(self.name())
    }
}
