//! DataFusion's grouping for a single DISTINCT, unless it changes a type.
//!
//! It makes a sum of sums of a sum beside the DISTINCT, and of decimals that has more digits.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct GroupForDistinct;

impl OptimizerRule for GroupForDistinct {
    fn name(&self) -> &str {
        "group_for_distinct"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Aggregate(_)) {
            return Ok(Transformed::no(plan));
        }
        let grouped = SingleDistinctToGroupBy::new().rewrite(plan.clone(), config)?;
        let mut columns = plan
            .schema()
            .fields()
            .iter()
            .zip(grouped.data.schema().fields());
        Ok(
            match columns.all(|(old, new)| old.data_type() == new.data_type()) {
                true => grouped,
                false => Transformed::no(plan),
            },
        )
    }
}
