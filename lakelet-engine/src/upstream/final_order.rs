//! Keeps the ORDER BY of a query's result, where DataFusion would lose it.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::Plan;

/// Marks the sort that orders the result, where DataFusion 54 does not look for it.
///
/// DataFusion's search stops at a node with several children, such as the one that runs scalar
/// subqueries. An unmarked sort is then removed as needless if a projection drops or casts its key.
///
/// ```text
/// ScalarSubquery  =>  ScalarSubquery
///   Sort BY a           OutputRequirement BY a
///                         Sort BY a
/// ```
pub(super) fn keep_final_order(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if !plan.is::<ScalarSubqueryExec>() {
        return Ok(plan);
    }
    // The first child is the main query. DataFusion's own rule removes the mark later.
    let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
    children[0] = OutputRequirements::new_add_mode().optimize(children[0].clone(), config)?;
    plan.with_new_children(children)
}

/// Keeps a sorted result in one partition.
///
/// DataFusion protects the sort, but not a projection above it, such as the one that turns string
/// views into strings. It deals the sorted batches out to all threads for that projection, and they
/// come back in any order.
///
/// ```text
/// Projection                 =>  Projection
///   Repartition round robin        Sort BY a
///     Sort BY a
/// ```
pub(super) fn keep_sorted_together(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    without_final_repartition(plan)
}

fn without_final_repartition(plan: Plan) -> Result<Plan> {
    if let Some(repartition) = plan.downcast_ref::<RepartitionExec>()
        && matches!(repartition.partitioning(), Partitioning::RoundRobinBatch(_))
        && repartition.input().output_partitioning().partition_count() == 1
        && is_sorted(repartition.input())
    {
        return Ok(Arc::clone(repartition.input()));
    }
    let passes_result_on = plan.is::<ProjectionExec>()
        || plan.is::<ScalarSubqueryExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<DataSinkExec>();
    if !passes_result_on {
        return Ok(plan);
    }
    let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
    let input = without_final_repartition(Arc::clone(&children[0]))?;
    if Arc::ptr_eq(&input, &children[0]) {
        return Ok(plan);
    }
    children[0] = input;
    plan.with_new_children(children)
}

/// Also by a key that a projection has since dropped.
fn is_sorted(plan: &Plan) -> bool {
    let keeps_order = plan.maintains_input_order().first() == Some(&true);
    let input = plan.children().into_iter().next();
    plan.output_ordering().is_some() || (keeps_order && input.is_some_and(is_sorted))
}
