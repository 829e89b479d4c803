//! Keeps DataFusion from answering an aggregate from the wrong statistics.
//!
//! Those of grouping sets miss the total of no rows. And for a total with a FILTER it takes the
//! answer of another total further down. In a plan with neither, its rule runs:
//!
//! ```text
//! Aggregate count(*)         =>  Projection 42
//!   Scan of exactly 42 rows
//! ```

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::Plan;

pub(super) fn has_grouping_sets(step: &Plan) -> bool {
    let grouping = step.downcast_ref::<AggregateExec>();
    grouping.is_some_and(|grouping| grouping.group_expr().has_grouping_set())
}

fn is_filtered_total(step: &Plan) -> bool {
    step.downcast_ref::<AggregateExec>().is_some_and(|total| {
        total.group_expr().is_empty() && total.filter_expr().iter().any(Option::is_some)
    })
}

#[derive(Debug)]
pub(super) struct AnswerFromStatistics;

impl PhysicalOptimizerRule for AnswerFromStatistics {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        if plan.exists(|step| Ok(has_grouping_sets(step) || is_filtered_total(step)))? {
            return Ok(plan);
        }
        AggregateStatistics::new().optimize(plan, options)
    }

    fn name(&self) -> &str {
        "AnswerFromStatistics"
    }

    fn schema_check(&self) -> bool {
        AggregateStatistics::new().schema_check()
    }
}
