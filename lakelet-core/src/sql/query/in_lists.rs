//! Keeps DataFusion from merging IN lists where that changes the answer.
//!
//! It treats two lists on one operand as sets of distinct values. That is wrong if an item is NULL
//! or a column, and where they cancel out it gives true or false for an operand that is NULL.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, cast};
use datafusion::optimizer::AnalyzerRule;

use super::rewriting::keeping_names;

#[derive(Debug)]
pub(super) struct KeepListsApart;

impl AnalyzerRule for KeepListsApart {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|step| {
            let is_condition = matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
            keeping_names(step, may_become_list, |expr| guarded(expr, is_condition))
        });
        Ok(rewritten?.data)
    }

    fn name(&self) -> &str {
        "KeepListsApart"
    }
}

/// In a condition, NULL is as good as false.
fn guarded(expr: Expr, is_condition: bool) -> Result<Transformed<Expr>> {
    let is_logic = matches!(&expr, Expr::BinaryExpr(it) if it.op.is_logic_operator());
    let inside = expr.map_children(|part| guarded(part, is_condition && is_logic))?;
    inside.transform_data(|expr| match expr {
        Expr::InList(ref it)
            if it.list.iter().any(is_variable)
                || ((it.negated || !is_condition) && it.list.iter().any(may_be_null)) =>
        {
            Ok(Transformed::yes(opaque(expr)))
        }
        Expr::BinaryExpr(both) if may_cancel_out(&both, is_condition) => Ok(Transformed::yes(
            binary_expr(*both.left, both.op, opaque(*both.right)),
        )),
        other => Ok(Transformed::no(other)),
    })
}

fn may_cancel_out(BinaryExpr { left, op, right }: &BinaryExpr, is_condition: bool) -> bool {
    let is_negated =
        |it: &Expr| matches!(it, Expr::Not(_)) || matches!(it, Expr::InList(list) if list.negated);
    let would_show = match op {
        Operator::And => !is_condition && (may_become_list(right) || is_negated(right)),
        Operator::Or => is_negated(right),
        _ => false,
    };
    would_show && operand(right).is_some_and(|it| operand(left) == Some(it))
}

fn may_become_list(expr: &Expr) -> bool {
    matches!(expr, Expr::InList(_)) || matches!(expr, Expr::BinaryExpr(it) if it.op == Operator::Or)
}

/// What a list, or a combination of lists and equalities, tests.
fn operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::InList(list) => Some(&list.expr),
        Expr::Not(inner) => operand(inner),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq if left.any_column_refs() => Some(left),
            Operator::Eq => Some(right),
            Operator::And | Operator::Or => operand(right),
            _ => None,
        },
        _ => None,
    }
}

fn is_variable(item: &Expr) -> bool {
    let varies = |it: &Expr| {
        Ok(matches!(
            it,
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_)
        ))
    };
    item.exists(varies).unwrap_or(true)
}

fn may_be_null(constant: &Expr) -> bool {
    let is_null = |it: &Expr| match it {
        Expr::Literal(value, _) => Ok(value.is_null()),
        Expr::Cast(_) | Expr::Negative(_) => Ok(false),
        _ => Ok(true),
    };
    constant.exists(is_null).unwrap_or(true)
}

/// The same value, in a form that the simplifier does not look into.
fn opaque(condition: Expr) -> Expr {
    cast(cast(condition, DataType::Int8), DataType::Boolean)
}
