//! Moves the FILTER of a window's aggregate into its argument. DataFusion does not show the FILTER of a
//! planned call, and so only DataFusion could compute one that has it.
//!
//! ```text
//! sum(x) FILTER (WHERE p) OVER ()  =>  sum(CASE WHEN p THEN x END) OVER ()
//! ```

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, when};

use super::rule::Rewritten;

/// Aggregates to which a NULL argument is as no row, and whose state is small unless they are DISTINCT.
pub(crate) const SKIPPING_NULLS: [&str; 11] = [
    "avg",
    "bool_and",
    "bool_or",
    "count",
    "max",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
];

pub(super) fn filter_arguments(plan: LogicalPlan) -> Rewritten {
    if !matches!(plan, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let rewritten = expr.transform_down(|mut part| {
            if let Expr::WindowFunction(call) = &mut part
                && SKIPPING_NULLS.contains(&call.fun.name())
                && let Some(argument) = call.params.args.first_mut()
                && let Some(filter) = call.params.filter.take()
            {
                *argument = when(*filter, std::mem::take(argument)).end()?;
                return Ok(Transformed::yes(part));
            }
            Ok(Transformed::no(part))
        })?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    })
}
