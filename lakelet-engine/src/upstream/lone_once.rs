//! Takes out each [`Once`] that has no copy, and would only stand in the optimizer's way.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use lakelet_dialects::once::Once;

#[derive(Debug)]
pub(super) struct DropLoneOnce {
    /// DataFusion drops columns of a recursive query that its own next round needs.
    pub(super) spares_recursion: bool,
}

impl OptimizerRule for DropLoneOnce {
    fn name(&self) -> &str {
        "drop_lone_once"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let copies = Once::count_copies(&plan)?;
        if copies.values().all(|count| *count > 1) {
            return Ok(Transformed::no(plan));
        }
        plan.transform_up_with_subqueries(|step| match Once::of(&step) {
            Some(once)
                if self.spares_recursion
                    && matches!(once.input(), LogicalPlan::RecursiveQuery(_)) =>
            {
                Ok(Transformed::no(step))
            }
            Some(once) if copies[&once.number] == 1 => Ok(Transformed::yes(once.input().clone())),
            _ => Ok(Transformed::no(step)),
        })
    }
}
