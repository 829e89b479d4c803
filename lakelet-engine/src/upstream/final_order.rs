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
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

/// Marks the sort that orders the result, where DataFusion 54 does not look for it.
///
/// DataFusion's search stops at a node with several children, such as the one that runs scalar
/// subqueries. An unmarked sort is then removed as needless if a projection drops or casts its key.
#[derive(Debug)]
pub(super) struct KeepFinalOrder;

impl PhysicalOptimizerRule for KeepFinalOrder {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if plan.downcast_ref::<ScalarSubqueryExec>().is_none() {
            return Ok(plan);
        }
        // The first child is the main query. DataFusion's own rule removes the mark later.
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        children[0] = OutputRequirements::new_add_mode().optimize(children[0].clone(), config)?;
        plan.with_new_children(children)
    }

    fn name(&self) -> &str {
        "KeepFinalOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Keeps a sorted result in one partition.
///
/// DataFusion protects the sort, but not a projection above it, such as the one that turns string
/// views into strings. It deals the sorted batches out to all threads for that projection, and they
/// come back in any order.
#[derive(Debug)]
pub(super) struct KeepSortedTogether;

impl PhysicalOptimizerRule for KeepSortedTogether {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        without_final_dealing(plan)
    }

    fn name(&self) -> &str {
        "KeepSortedTogether"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn without_final_dealing(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    if let Some(dealer) = plan.downcast_ref::<RepartitionExec>()
        && matches!(dealer.partitioning(), Partitioning::RoundRobinBatch(_))
        && dealer.input().output_partitioning().partition_count() == 1
        && is_sorted(dealer.input())
    {
        return Ok(Arc::clone(dealer.input()));
    }
    let passes_result_on = plan.downcast_ref::<ProjectionExec>().is_some()
        || plan.downcast_ref::<ScalarSubqueryExec>().is_some()
        || plan.downcast_ref::<CoalescePartitionsExec>().is_some()
        || plan.downcast_ref::<DataSinkExec>().is_some();
    if !passes_result_on {
        return Ok(plan);
    }
    let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
    let input = without_final_dealing(Arc::clone(&children[0]))?;
    if Arc::ptr_eq(&input, &children[0]) {
        return Ok(plan);
    }
    children[0] = input;
    plan.with_new_children(children)
}

/// Also by a key that a projection has since dropped.
fn is_sorted(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.output_ordering().is_some()
        || (plan.maintains_input_order().first() == Some(&true)
            && plan
                .children()
                .first()
                .is_some_and(|input| is_sorted(input)))
}
