//! Puts back a sort that DataFusion took out, and then misses.
//!
//! It drops a sort by a key that is constant within each partition, and only later merges them.
//!
//! ```text
//! SortPreservingMerge BY a  =>  SortPreservingMerge BY a
//!   rows not sorted by a          Sort BY a, in each partition
//!                                   rows not sorted by a
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, with_new_children_if_necessary};

use super::Plan;

pub(super) fn restore_sorts(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let restored = |step: Plan| {
        let mut inputs = Vec::from_iter(step.children().into_iter().cloned());
        for (input, required) in inputs.iter_mut().zip(step.required_input_ordering()) {
            let Some(required) = required.map(|orders| orders.into_single()) else {
                continue;
            };
            let known = input.equivalence_properties();
            if !known.ordering_satisfy_requirement(required.clone())? {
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
