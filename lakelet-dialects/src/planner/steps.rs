//! Builds the steps of a plan. Their columns have no qualifiers, and no two have one name.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, LogicalPlan, Projection, Union, ident,
};
use lakelet_core::Result;

use crate::conditions::case_of;

/// Makes names for the columns inside one SELECT.
///
/// The names that users give are in lower case. Those made here have a `#`, which no column keeps on
/// its way into or out of a SELECT, and all other made names have a capital letter.
#[derive(Default)]
pub(super) struct Names(usize);

impl Names {
    pub(super) fn fresh(&mut self, hint: &str) -> String {
        self.0 += 1;
        format!("{:.40}#{}", as_given(hint), self.0)
    }

    /// Gives new names to the columns that `must_change`. Returns the old columns with the new.
    pub(super) fn rename(
        &mut self,
        plan: LogicalPlan,
        must_change: impl Fn(&str) -> bool,
    ) -> Result<(LogicalPlan, Vec<(Expr, Expr)>)> {
        let mut picks = Vec::new();
        let mut changes = Vec::new();
        for old in names_of(&plan) {
            let mut new = old.clone();
            if must_change(&old) {
                new = self.fresh(&old);
            }
            if new != old {
                changes.push((ident(&old), ident(&new)));
            }
            picks.push(named(ident(old), new));
        }
        Ok((project(plan, picks)?, changes))
    }
}

/// What a column was called before it got a fresh name.
pub(super) fn as_given(name: &str) -> &str {
    name.rsplit_once('#').map_or(name, |(given, _)| given)
}

pub(super) fn names_of(plan: &LogicalPlan) -> Vec<String> {
    let names = plan.schema().fields().iter().map(|field| field.name());
    let visible = names.filter(|name| *name != Aggregate::INTERNAL_GROUPING_ID);
    visible.cloned().collect()
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    names_of(plan).into_iter().map(ident).collect()
}

pub(super) fn has_columns(plan: &LogicalPlan, expr: &Expr) -> bool {
    let mut columns = expr.column_refs().into_iter();
    columns.all(|column| plan.schema().has_column(column))
}

pub(super) fn named(expr: Expr, name: impl Into<String>) -> Expr {
    let name = name.into();
    match expr.try_as_col() {
        Some(column) if column.relation.is_none() && column.name == name => expr,
        _ => expr.unalias().alias(name),
    }
}

pub(super) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(datafusion::common::DFSchema::empty()),
    })
}

/// Adds no step if the expressions are just the plan's columns.
pub(super) fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if exprs == plan.schema().iter().map(Expr::from).collect::<Vec<_>>() {
        return Ok(plan);
    }
    let projection = Projection::try_new(exprs, Arc::new(plan))?;
    Ok(LogicalPlan::Projection(projection))
}

/// With more columns.
pub(super) fn extend(
    plan: LogicalPlan,
    more: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let exprs = columns_of(&plan).into_iter().chain(more).collect();
    project(plan, exprs)
}

pub(super) fn filter(plan: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
    Ok(match condition {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?),
        None => plan,
    })
}

/// The optimizer finds the keys in the condition.
pub(super) fn join(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Join(Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?))
}

pub(super) fn aggregate(
    plan: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), keys, calls)?);
    // Without the column that DataFusion adds to grouping sets.
    extend(plan, [])
}

pub(super) fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.swap_remove(0));
    }
    let inputs = inputs.into_iter().map(Arc::new).collect();
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?))
}

/// Replaces the outermost parts for which there is a replacement.
pub(super) fn rewritten(
    expr: Expr,
    mut by: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match by(&part)? {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced?.data)
}

pub(super) fn replaced(expr: Expr, changes: &[(Expr, Expr)]) -> Result<Expr> {
    rewritten(expr, |part| {
        let change = changes.iter().find(|(old, _)| old == part);
        Ok(change.map(|(_, new)| new.clone()))
    })
}

/// An expression over a projection's columns, in terms of its input.
pub(super) fn inlined(expr: Expr, projection: &Projection) -> Result<Expr> {
    rewritten(expr, |part| {
        let column = part.try_as_col();
        let position = column.and_then(|column| projection.schema.maybe_index_of_column(column));
        Ok(position.map(|index| projection.expr[index].clone().unalias()))
    })
}

pub(super) fn contains(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    matches!(expr.exists(|part| Ok(is_wanted(part))), Ok(true))
}

/// The outermost parts of a kind, each once.
pub(super) fn parts<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    is_wanted: impl Fn(&Expr) -> bool,
) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for expr in exprs {
        expr.apply(|part| {
            if !is_wanted(part) {
                return Ok(TreeNodeRecursion::Continue);
            }
            if seen.insert(part) {
                found.push(part.clone());
            }
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(found)
}

/// NULL, and not computed, on the rows that fail the condition.
pub(super) fn only_where(condition: Option<&Expr>, value: Expr) -> Expr {
    let is_constant = !value.any_column_refs() && !value.contains_outer();
    match condition.filter(|_| !is_constant && value.try_as_col().is_none()) {
        Some(condition) => case_of(None, vec![condition.clone()], vec![value]),
        None => value,
    }
}
