//! What the rules that mend a query's expressions share.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Rewrites the expressions of one step that have a part of interest. Its columns keep their names,
/// by which later steps find them.
pub(super) fn keeping_names(
    step: LogicalPlan,
    is_of_interest: impl Fn(&Expr) -> bool,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&step);
    step.map_expressions(|expr| {
        if !expr.exists(|part| Ok(is_of_interest(part)))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|it| name.restore(it)))
    })
}
