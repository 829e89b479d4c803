//! Makes an optimizer rule of a function.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rewritten = Result<Transformed<LogicalPlan>>;

/// A rule that gives each step of a plan to `rewrite`, after the step's inputs.
pub(super) fn bottom_up(
    name: &'static str,
    rewrite: impl Fn(LogicalPlan) -> Rewritten + Send + Sync + 'static,
) -> Arc<dyn OptimizerRule + Send + Sync> {
    let rewrite = Box::new(rewrite);
    Arc::new(BottomUp { name, rewrite })
}

struct BottomUp {
    name: &'static str,
    rewrite: Box<dyn Fn(LogicalPlan) -> Rewritten + Send + Sync>,
}

impl OptimizerRule for BottomUp {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        (self.rewrite)(plan)
    }
}

impl fmt::Debug for BottomUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
