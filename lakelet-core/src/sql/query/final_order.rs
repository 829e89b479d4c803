//! Keeps the ORDER BY of a query that has a scalar subquery.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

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
