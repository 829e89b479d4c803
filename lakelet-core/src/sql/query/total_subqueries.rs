//! EXISTS and IN over a correlated aggregate without GROUP BY.
//!
//! Such an aggregate has a row even where no row matches. DataFusion makes a join of it, which has none.

use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::optimizer::AnalyzerRule;

use super::rewriting::keeping_names;

#[derive(Debug)]
pub(super) struct TotalsHaveOneRow;

impl AnalyzerRule for TotalsHaveOneRow {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|step| {
            let is_test = |it: &Expr| matches!(it, Expr::Exists(_) | Expr::InSubquery(_));
            keeping_names(step, is_test, |expr| expr.transform_up(mended))
        });
        Ok(rewritten?.data)
    }

    fn name(&self) -> &str {
        "TotalsHaveOneRow"
    }
}

fn mended(expr: Expr) -> Result<Transformed<Expr>> {
    Ok(match expr {
        Expr::Exists(test) if is_correlated_total(&test.subquery)? => {
            Transformed::yes(lit(!test.negated))
        }
        Expr::InSubquery(test) if is_correlated_total(&test.subquery)? => {
            let compare = if test.negated { Expr::not_eq } else { Expr::eq };
            Transformed::yes(compare(*test.expr, Expr::ScalarSubquery(test.subquery)))
        }
        other => Transformed::no(other),
    })
}

/// Fails if the subquery has such an aggregate, but may have another number of rows than one.
fn is_correlated_total(subquery: &Subquery) -> Result<bool> {
    let is_it = |step: &LogicalPlan| match step {
        LogicalPlan::Aggregate(total) if total.group_expr.is_empty() => {
            total.input.exists(|it| Ok(it.contains_outer_reference()))
        }
        _ => Ok(false),
    };
    let mut top = subquery.subquery.as_ref();
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = top {
        top = top.inputs()[0];
    }
    if !is_it(top)? && top.exists(is_it)? {
        return not_impl_err!(
            "EXISTS or IN over a correlated aggregate without GROUP BY, under HAVING or another \
             clause; compare a scalar subquery instead"
        );
    }
    is_it(top)
}
