//! Makes an optimizer rule of a function.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use lakelet_core::cancellation;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
pub(super) type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
pub(super) type Rewritten = Result<Transformed<LogicalPlan>>;

/// With no `order`, `rewrite` gets the whole plan.
pub(super) fn logical(
    name: &'static str,
    order: Option<ApplyOrder>,
    rewrite: impl Fn(LogicalPlan, &dyn OptimizerConfig) -> Rewritten + Send + Sync + 'static,
) -> LogicalRule {
    Arc::new(Logical {
        name,
        order,
        rewrite,
    })
}

/// A rule that gives each step of a plan to `rewrite`, after the step's inputs.
pub(super) fn bottom_up(
    name: &'static str,
    rewrite: impl Fn(LogicalPlan) -> Rewritten + Send + Sync + 'static,
) -> LogicalRule {
    let order = Some(ApplyOrder::BottomUp);
    logical(name, order, move |plan, _| rewrite(plan))
}

/// A rule that keeps the plan's schema.
pub(crate) fn physical(
    name: &'static str,
    optimize: fn(Plan, &ConfigOptions) -> Result<Plan>,
) -> PhysicalRule {
    Arc::new(Physical { name, optimize })
}

struct Logical<F> {
    name: &'static str,
    order: Option<ApplyOrder>,
    rewrite: F,
}

impl<F: Fn(LogicalPlan, &dyn OptimizerConfig) -> Rewritten> OptimizerRule for Logical<F> {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.order
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        cancellation::check()?;
        (self.rewrite)(plan, config)
    }
}

impl<F> fmt::Debug for Logical<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Debug)]
struct Physical {
    name: &'static str,
    optimize: fn(Plan, &ConfigOptions) -> Result<Plan>,
}

impl PhysicalOptimizerRule for Physical {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        cancellation::check()?;
        (self.optimize)(plan, config)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
