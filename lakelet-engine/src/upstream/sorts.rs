//! Puts back a sort that DataFusion took out, and then misses.
//!
//! It drops a sort by a key that is constant within each partition, and only later merges them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, with_new_children_if_necessary,
};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct RestoreSorts;

impl PhysicalOptimizerRule for RestoreSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let restored = |step: Plan| {
            let mut inputs = Vec::from_iter(step.children().into_iter().cloned());
            for (input, required) in inputs.iter_mut().zip(step.required_input_ordering()) {
                let Some(required) = required.map(|it| it.into_single()) else {
                    continue;
                };
                if !input
                    .equivalence_properties()
                    .ordering_satisfy_requirement(required.clone())?
                {
                    let sort = SortExec::new(LexOrdering::from(required), Arc::clone(input));
                    *input = Arc::new(sort.with_preserve_partitioning(true));
                }
            }
            let new = with_new_children_if_necessary(Arc::clone(&step), inputs)?;
            let is_changed = !Arc::ptr_eq(&new, &step);
            Ok(Transformed::new_transformed(new, is_changed))
        };
        Ok(plan.transform_up(restored)?.data)
    }

    fn name(&self) -> &str {
        "RestoreSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
