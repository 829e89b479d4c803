//! Simplifies each step's expressions, in place of DataFusion's rule. See [`Simplifier`].

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use lakelet_dialects::simplify::Simplifier;

use super::repeated_calls::without_repeated_calls;

#[derive(Debug)]
pub(super) struct Simplify;

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "simplify"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let schema = match plan.inputs().as_slice() {
            [input] => Arc::clone(input.schema()),
            inputs => Arc::new(merge_schema(inputs)),
        };
        let (simplifier, names) = (Simplifier::new(config, schema), NamePreserver::new(&plan));
        let simple = plan.map_expressions(|expr| match expr {
            Expr::Column(_) | Expr::Literal(..) | Expr::GroupingSet(_) => Ok(Transformed::no(expr)),
            _ => {
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(simplifier.simplify(expr)?)))
            }
        })?;
        simple.map_data(without_repeated_calls)
    }
}
