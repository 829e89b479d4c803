//! Simplifies each step's expressions, in place of DataFusion's rule. See [`Simplifier`].
//!
//! ```text
//! Filter a > 1 + 2 AND true  =>  Filter a > 3
//!   Scan                           Scan
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;
use lakelet_dialects::simplify::Simplifier;

use super::repeated_calls::without_repeated_calls;
use super::rule::Rewritten;

pub(super) fn simplify(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let schema = match plan.inputs().as_slice() {
        [input] => Arc::clone(input.schema()),
        inputs => Arc::new(merge_schema(inputs)),
    };
    let simplifier = Simplifier::new(config, schema);
    let names = NamePreserver::new(&plan);
    let simple = plan.map_expressions(|expr| match expr {
        Expr::Column(_) | Expr::Literal(..) | Expr::GroupingSet(_) => Ok(Transformed::no(expr)),
        _ => {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(simplifier.simplify(expr)?)))
        }
    })?;
    simple.map_data(without_repeated_calls)
}
