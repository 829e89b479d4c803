//! Keeps a join's filter from skipping NULL keys where they matter.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

/// Stands in for DataFusion's rule that hands the keys of a join's one side to the other side's scan.
///
/// That scan may then skip all other keys, NULL among them. But one NULL changes every answer of
/// NOT IN, and under INTERSECT or IS NOT DISTINCT FROM it is a match.
#[derive(Debug)]
pub(super) struct KeepNullKeys(FilterPushdown);

impl KeepNullKeys {
    pub(super) fn new() -> Self {
        Self(FilterPushdown::new_post_optimization())
    }
}

impl PhysicalOptimizerRule for KeepNullKeys {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let needs_nulls = |join: &HashJoinExec| {
            join.null_aware || join.null_equality() == NullEquality::NullEqualsNull
        };
        if !plan.exists(|step| Ok(step.downcast_ref().is_some_and(needs_nulls)))? {
            return self.0.optimize(plan, config);
        }
        let mut config = config.clone();
        config.optimizer.enable_join_dynamic_filter_pushdown = false;
        self.0.optimize(plan, &config)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
