//! Joins whose right side, or whose condition's subquery, depends on the row.

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use lakelet_core::Result;

use super::domain::{Domain, is_of_one_row};
use super::joiner::Joiner;
use super::{Subquery, attach, filter, is_call};
use crate::planner::steps::{
    self, Names, columns_of, contains, has_columns, named, names_of, parts, project, replaced,
    rewritten,
};
use crate::planner::{Value, refusal};

/// No column of one side has the name of one of the other.
pub(in crate::planner) fn join(
    mut left: LogicalPlan,
    kind: JoinType,
    mut right: Subquery,
    mut condition: Option<Expr>,
    names: &mut Names,
) -> Result<LogicalPlan> {
    use JoinType::*;
    if kind == Inner
        && let Some(condition) =
            condition.take_if(|test| contains(test, is_call) || right.is_correlated())
    {
        return filter(join(left, kind, right, None, names)?, condition, names);
    }
    if let Some(condition) = &mut condition
        && !right.is_correlated()
    {
        // A subquery that uses only one side belongs to that side.
        for side in [&mut left, &mut right.plan] {
            let written = parts([&*condition], |part| {
                is_call(part) && has_columns(side, part)
            })?;
            let mut results = written.clone();
            *side = attach(std::mem::take(side), &mut results, names)?;
            let changes = Vec::from_iter(written.into_iter().zip(results));
            *condition = replaced(std::mem::take(condition), &changes)?;
        }
    }
    if !right.is_correlated()
        && !condition
            .as_ref()
            .is_some_and(|test| contains(test, is_call))
    {
        return steps::join(left, kind, right.plan, condition);
    }
    match kind {
        Inner if is_of_one_row(&right.plan) => row_by_row(left, right),
        Inner | Left | LeftSemi | LeftAnti => dependent(left, kind, right, condition, names),
        _ if right.is_correlated() => Err(refusal("LATERAL in a RIGHT or FULL JOIN")),
        Full => Err(refusal(
            "a subquery that uses both sides of a FULL JOIN, in its condition,",
        )),
        _ => {
            let left = Subquery::new(left, Vec::new())?;
            dependent(right.plan, kind.swap(), left, condition, names)
        }
    }
}

/// As for UNNEST: the right side's steps can run on the left side's rows themselves.
fn row_by_row(left: LogicalPlan, right: Subquery) -> Result<LogicalPlan> {
    let names = names_of(&left);
    let mut values = right.arguments;
    let first = values.len();
    for column in columns_of(&left) {
        values.push(Value::new(column.clone(), column.get_type(left.schema())?));
    }
    let domain = Domain::of(left, &values)?;
    let own = columns_of(&right.plan);
    let kept = domain.columns[first..].iter().zip(names);
    let kept = kept.map(|(column, name)| named(column.expr.clone(), name));
    project(domain.push(right.plan)?, kept.chain(own).collect())
}

/// The condition becomes a filter of the right side, with parameters for what it uses of the left.
fn dependent(
    left: LogicalPlan,
    kind: JoinType,
    mut right: Subquery,
    condition: Option<Expr>,
    names: &mut Names,
) -> Result<LogicalPlan> {
    let mut columns = columns_of(&left);
    let theirs = columns_of(&right.plan);
    if !right.is_correlated() && super::is_correlated(&right.plan) {
        // Its parameters are those of the query around both sides.
        right.plan = with_parameters_passed(std::mem::take(&mut right.plan), &mut right)?;
    }
    if let Some(condition) = condition {
        let condition = passed(condition, &left, &mut right)?;
        right.plan = project(filter(right.plan, condition, names)?, theirs.clone())?;
    }
    let mut joiner = Joiner::new(left, names);
    let right = joiner.with_plain_arguments(right, &[])?;
    let rows = joiner.for_domain(right, &[], Domain::push)?;
    let changes = joiner.join(kind, rows)?;
    if matches!(kind, JoinType::Inner | JoinType::Left) {
        for column in theirs {
            let name = column.schema_name().to_string();
            columns.push(named(replaced(column, &changes)?, name));
        }
    }
    project(joiner.plan, columns)
}

fn passed(expr: Expr, left: &LogicalPlan, right: &mut Subquery) -> Result<Expr> {
    rewritten(expr, |part| {
        let is_outer = match part {
            Expr::Column(column) => left.schema().has_column(column),
            other => matches!(other, Expr::OuterReferenceColumn(..)),
        };
        let data_type = is_outer.then(|| part.get_type(left.schema())).transpose()?;
        Ok(data_type.map(|data_type| right.pass(Value::new(part.clone(), data_type)).expr))
    })
}

fn with_parameters_passed(plan: LogicalPlan, subquery: &mut Subquery) -> Result<LogicalPlan> {
    let none = steps::one_row();
    let plan = plan.transform_up(|step| {
        step.map_expressions(|expr| Ok(Transformed::yes(passed(expr, &none, subquery)?)))
    });
    Ok(plan?.data)
}
