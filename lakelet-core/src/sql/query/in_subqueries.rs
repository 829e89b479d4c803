//! Gives `IN (SELECT ...)` the NULLs that SQL gives it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when,
};
use datafusion::optimizer::AnalyzerRule;

/// Spells the NULL cases out in conditions where DataFusion would lose them.
#[derive(Debug)]
pub(super) struct ThreeValuedIn;

impl AnalyzerRule for ThreeValuedIn {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|step| match Place::of(&step) {
            Place::Value => Ok(Transformed::no(step)),
            place => step.map_expressions(|condition| made_exact(condition, place)),
        });
        Ok(rewritten?.data)
    }

    fn name(&self) -> &str {
        "ThreeValuedIn"
    }
}

fn made_exact(condition: Expr, place: Place) -> Result<Transformed<Expr>> {
    if in_is_exact(&condition, place) {
        return Ok(Transformed::no(condition));
    }
    let mut parts = Vec::new();
    for part in split_conjunction_owned(condition) {
        let is_exact = in_is_exact(&part, place);
        let part = part.transform_up(|expr| match expr {
            Expr::InSubquery(test) if !is_exact => spelled_out(test).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        });
        parts.push(part?.data);
    }
    Ok(Transformed::yes(conjunction(parts).unwrap_or(lit(true))))
}

/// With no match, the answer is NULL if the subquery gives a NULL, or gives anything for a NULL value.
fn spelled_out(
    InSubquery {
        expr,
        subquery,
        negated,
    }: InSubquery,
) -> Result<Expr> {
    let rows = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery));
    let column = Expr::Column(Column::from(rows.schema().qualified_field(0)));
    let exists = |rows: LogicalPlanBuilder| -> Result<Expr> {
        // Without a key to join on, each row would be paired with all of them.
        let fetch = subquery.outer_ref_columns.is_empty().then_some(1);
        let rows = if fetch.is_some() {
            rows.limit(0, fetch)?
        } else {
            rows
        };
        let subquery = Subquery {
            subquery: Arc::new(rows.build()?),
            ..subquery.clone()
        };
        Ok(Expr::Exists(Exists::new(subquery, false)))
    };
    let gives_null = exists(rows.clone().filter(column.is_null())?)?;
    let is_unknown = gives_null.or(expr.clone().is_null().and(exists(rows)?));
    let matches = Expr::InSubquery(InSubquery::new(expr, subquery, false));
    when(matches, lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(negated))
}

/// Whether DataFusion alone gets every `IN (SELECT ...)` right in an expression of this step.
pub(in crate::sql) fn keeps_nulls(expr: &Expr, step: &LogicalPlan) -> bool {
    in_is_exact(expr, Place::of(step))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// NULL differs from false.
    Value,
    /// NULL is as good as false.
    Alternative,
    /// It must hold for a row to pass.
    Condition,
}

impl Place {
    fn of(step: &LogicalPlan) -> Self {
        match step {
            LogicalPlan::Filter(_) => Self::Condition,
            LogicalPlan::Join(_) => Self::Alternative,
            _ => Self::Value,
        }
    }
}

/// DataFusion makes `IN (SELECT ...)` true or false, never NULL. The exception is an uncorrelated
/// NOT IN that is a condition by itself.
fn in_is_exact(expr: &Expr, place: Place) -> bool {
    let is_exact = |test: &InSubquery, negated: bool| match negated {
        true => place == Place::Condition && test.subquery.outer_ref_columns.is_empty(),
        false => place != Place::Value,
    };
    match expr {
        Expr::BinaryExpr(both) if matches!(both.op, Operator::And | Operator::Or) => {
            let place = if both.op == Operator::Or {
                place.min(Place::Alternative)
            } else {
                place
            };
            in_is_exact(&both.left, place) && in_is_exact(&both.right, place)
        }
        Expr::InSubquery(test) => is_exact(test, test.negated),
        Expr::Not(inner) if let Expr::InSubquery(test) = inner.as_ref() => {
            is_exact(test, !test.negated)
        }
        _ => matches!(
            expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_)))),
            Ok(false)
        ),
    }
}
