//! Follows a column down a plan, for as long as it is only passed on or renamed.

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

/// A column of one node's output, by position.
pub(super) type Step<'a> = (&'a LogicalPlan, usize);

/// Ends at a scan, or where the column is computed. A union is followed into its first input.
pub(super) fn lineage(start: Step<'_>) -> impl Iterator<Item = Step<'_>> {
    std::iter::successors(Some(start), |&(plan, index)| {
        match (plan, expression((plan, index))) {
            (
                LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Union(_)
                | LogicalPlan::RecursiveQuery(_),
                _,
            ) => Some((*plan.inputs().first()?, index)),
            (_, Some(Expr::Alias(alias))) => among_inputs(plan, alias.expr.try_as_col()?),
            (_, Some(expr)) => among_inputs(plan, expr.try_as_col()?),
            (_, None) => among_inputs(plan, &Column::from(plan.schema().qualified_field(index))),
        }
    })
}

/// What a select list has for the column.
pub(super) fn expression((plan, index): Step<'_>) -> Option<&Expr> {
    match plan {
        LogicalPlan::Projection(projection) => projection.expr.get(index),
        LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.select_expr.get(index),
        _ => None,
    }
}

fn among_inputs<'a>(plan: &'a LogicalPlan, column: &Column) -> Option<Step<'a>> {
    let found =
        |input: &'a LogicalPlan| Some((input, input.schema().maybe_index_of_column(column)?));
    plan.inputs().into_iter().find_map(found)
}
