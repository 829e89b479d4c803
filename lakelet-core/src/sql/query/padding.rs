//! Compares CHAR(n) columns without their trailing spaces, as Hive, Spark and Trino do.
//!
//! Some writers store the padding and others do not, so `code = 'ab'` would miss `'ab   '`.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::functions::string::expr_fn::rtrim;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::optimizer::AnalyzerRule;

use super::lineage::lineage;
use super::rewriting::keeping_names;
use crate::scan::SharedScan;

#[derive(Debug)]
pub(super) struct IgnorePadding;

impl AnalyzerRule for IgnorePadding {
    fn name(&self) -> &str {
        "ignore_padding"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut reads_padded = false;
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            reads_padded |=
                (0..plan.schema().fields().len()).any(|index| scans_padded(&plan, index));
            if !reads_padded {
                return Ok(Transformed::no(plan));
            }
            let padded = padded_inputs(&plan);
            let trim = |expr: Expr| expr.transform_up(|it| Ok(trim_operands(it, &padded)));
            keeping_names(plan, |_| true, trim)
        });
        Ok(rewritten?.data)
    }
}

/// The name of a CHAR(n) column whose padding could show in a function's result or a match.
pub(in crate::sql) fn padded_operand(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut found = None;
    plan.apply_with_subqueries(|plan| {
        let padded = padded_inputs(plan);
        plan.apply_expressions(|expr| {
            expr.apply(|expr| {
                let operands = match expr {
                    Expr::ScalarFunction(call)
                        if !["btrim", "rtrim", "coalesce"].contains(&call.name()) =>
                    {
                        call.args.iter().collect()
                    }
                    Expr::BinaryExpr(joined) if joined.op == Operator::StringConcat => {
                        vec![joined.left.as_ref(), joined.right.as_ref()]
                    }
                    Expr::Like(like) => vec![like.expr.as_ref()],
                    _ => Vec::new(),
                };
                let mut columns = operands.into_iter().filter_map(Expr::try_as_col);
                if let Some(column) = columns.find(|column| padded.contains(column)) {
                    found = Some(column.name.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

fn scans_padded(plan: &LogicalPlan, index: usize) -> bool {
    let LogicalPlan::TableScan(scan) = plan else {
        return false;
    };
    let name = plan.schema().field(index).name();
    source_as_provider(&scan.source).is_ok_and(|table| {
        table
            .downcast_ref::<SharedScan>()
            .is_some_and(|table| table.is_padded(name))
    })
}

fn padded_inputs(plan: &LogicalPlan) -> Vec<Column> {
    let columns = plan
        .inputs()
        .into_iter()
        .flat_map(|input| (0..input.schema().fields().len()).map(move |index| (input, index)));
    columns
        .filter(|start| lineage(*start).any(|(plan, index)| scans_padded(plan, index)))
        .map(|(input, index)| Column::from(input.schema().qualified_field(index)))
        .collect()
}

fn trim_operands(mut expr: Expr, padded: &[Column]) -> Transformed<Expr> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(binary)
            if matches!(
                binary.op,
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            ) =>
        {
            vec![&mut binary.left, &mut binary.right]
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(within) => within
            .list
            .iter_mut()
            .chain([within.expr.as_mut()])
            .collect(),
        Expr::Case(case) => {
            let tested = case
                .when_then_expr
                .iter_mut()
                .map(|(when, _)| when.as_mut());
            case.expr
                .as_deref_mut()
                .map(|operand| tested.chain([operand]).collect())
                .unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let is_padded = |operand: &Expr| {
        let is = |used: &Column, known: &Column| {
            used.name == known.name
                && used
                    .relation
                    .as_ref()
                    .zip(known.relation.as_ref())
                    .is_none_or(|(a, b)| a.resolved_eq(b))
        };
        operand
            .try_as_col()
            .is_some_and(|used| padded.iter().any(|known| is(used, known)))
    };
    let is_text = |operand: &Expr| {
        operand
            .as_literal()
            .is_some_and(|value| value.data_type().is_string())
    };
    // Anything else may be padded too, for all that the plan shows, and is then best left as it is.
    let applies = operands.iter().any(|operand| is_padded(operand))
        && operands
            .iter()
            .all(|operand| is_padded(operand) || operand.as_literal().is_some());
    for operand in operands
        .into_iter()
        .filter(|operand| applies && (is_padded(operand) || is_text(operand)))
    {
        *operand = rtrim(vec![std::mem::take(operand)]);
    }
    Transformed::new_transformed(expr, applies)
}
