//! The whole condition of a DELETE or an OPTIMIZE, over the columns of its table.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};

/// `None` unless the optimized plan only filters one scan.
pub(in crate::sql) fn of(plan: &LogicalPlan) -> Option<Expr> {
    let mut step = plan;
    let mut parts = Vec::new();
    loop {
        step = match step {
            LogicalPlan::Filter(filter) => {
                parts.push(filter.predicate.clone());
                &filter.input
            }
            LogicalPlan::Projection(projection) => {
                let inline = |part| {
                    replace_columns(part, |name| {
                        let position = projection.schema.index_of_column_by_name(None, name)?;
                        Some(projection.expr[position].clone().unalias())
                    })
                };
                parts = parts.into_iter().map(inline).collect::<Option<_>>()?;
                &projection.input
            }
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => return Some(lit(false)),
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let all = conjunction(scan.filters.iter().cloned().chain(parts))
                    .unwrap_or_else(|| lit(true));
                return replace_columns(all, |name| Some(ident(name)));
            }
            _ => return None,
        };
    }
}

fn replace_columns(expr: Expr, by: impl Fn(&str) -> Option<Expr>) -> Option<Expr> {
    let mut is_complete = true;
    let replaced = expr.transform_up(|part| {
        let new = part.try_as_col().map(|column| by(&column.name));
        is_complete &= !matches!(new, Some(None));
        Ok(new
            .flatten()
            .map_or(Transformed::no(part), Transformed::yes))
    });
    Some(replaced.ok()?.data).filter(|_| is_complete)
}
