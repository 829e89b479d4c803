//! DataFusion's grouping for a single DISTINCT, unless it changes a type.
//!
//! It makes a sum of sums of a sum beside the DISTINCT, and of decimals that has more digits.
//!
//! ```text
//! Aggregate count(DISTINCT b) BY a  =>  Aggregate count(b) BY a
//!   Scan                                  Aggregate BY a, b
//!                                           Scan
//! ```

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::rule::Rewritten;

pub(super) fn group_for_distinct(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    if !matches!(plan, LogicalPlan::Aggregate(_)) {
        return Ok(Transformed::no(plan));
    }
    let grouped = SingleDistinctToGroupBy::new().rewrite(plan.clone(), config)?;
    let old = plan.schema().fields().iter();
    let mut columns = old.zip(grouped.data.schema().fields());
    if columns.any(|(old, new)| old.data_type() != new.data_type()) {
        return Ok(Transformed::no(plan));
    }
    Ok(grouped)
}
