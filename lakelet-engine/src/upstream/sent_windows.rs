//! Has the sort before a window on a cluster go by all of its keys.
//!
//! DataFusion leaves out a key that is constant, or equal to another. A worker knows neither of the rows
//! that reach it, and would find them out of order.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::{ForgetExec, Plan};

pub(crate) fn sort_by_all_window_keys(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let guarded = |step: Plan| {
        let is_window = step.is::<WindowAggExec>() || step.is::<BoundedWindowAggExec>();
        match step.children().as_slice() {
            [input] if is_window && !input.equivalence_properties().eq_group().is_empty() => {
                let input = ForgetExec::over(Plan::clone(input));
                step.with_new_children(vec![input]).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(step)),
        }
    };
    Ok(plan.transform_up(guarded)?.data)
}
