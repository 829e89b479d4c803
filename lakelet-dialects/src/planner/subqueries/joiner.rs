//! Joins the subqueries of a step's expressions to its input.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, ScalarValue, Spans};
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::logical_expr::{
    self, BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr, case, ident, lit,
};
use lakelet_core::Result;
use lakelet_core::operators::failures::can_fail;
use lakelet_core::operators::picks::COALESCE;

use super::call::{Wanted, as_call};
use super::domain::Domain;
use super::simple::{self, Lifted};
use super::{
    Subquery, is_call, is_repeatable, plan_can_fail, reads_work_table, repeatable, with_arguments,
};
use crate::conditions::{all, any, conjuncts, operands};
use crate::planner::Value;
use crate::planner::steps::{
    self, Names, contains, extend, has_columns, one_row, only_where, replaced,
};

/// Gives the plan the columns with which the expressions no longer need subqueries.
pub(in crate::planner) fn attach<'e>(
    plan: LogicalPlan,
    exprs: impl IntoIterator<Item = &'e mut Expr>,
    names: &mut Names,
) -> Result<LogicalPlan> {
    let mut joiner = Joiner::new(plan, names);
    for expr in exprs {
        *expr = joiner.resolve(std::mem::take(expr), &[])?;
    }
    Ok(joiner.plan)
}

/// The rows that pass, perhaps with more columns.
pub(in crate::planner) fn filter(
    plan: LogicalPlan,
    condition: Expr,
    names: &mut Names,
) -> Result<LogicalPlan> {
    if !contains(&condition, is_call) {
        return steps::filter(plan, Some(condition));
    }
    // The keys of joins must come first. Of the rest, what can fail keeps its place.
    let is_key = |it: &Expr| matches!(it, Expr::BinaryExpr(both) if both.op == Operator::Eq && both.left.any_column_refs() && both.right.any_column_refs());
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for condition in conjuncts(with_null_as_false(condition)?) {
        let may_lead =
            later.is_empty() || is_key(&condition) || !can_fail(&condition, plan.schema());
        if may_lead && !contains(&condition, is_call) {
            &mut first
        } else {
            &mut later
        }
        .push(condition);
    }
    let mut joiner = Joiner::new(steps::filter(plan, all(first))?, names);
    for condition in later {
        joiner.keep_where(condition)?;
    }
    Ok(joiner.plan)
}

/// In a condition, NULL is as good as false. That frees IN of its test for NULLs.
#[recursive::recursive]
fn with_null_as_false(condition: Expr) -> Result<Expr> {
    let is_false = |it: &Expr| it.as_literal() == Some(&ScalarValue::from(false));
    let each = |operator, chain| {
        operands(operator, chain)
            .into_iter()
            .map(with_null_as_false)
            .collect::<Result<Vec<_>>>()
    };
    let (is_negated, test) = match &condition {
        Expr::Not(inner) => (true, inner.as_ref()),
        other => (false, other),
    };
    Ok(match &condition {
        _ if test.as_literal().is_some_and(ScalarValue::is_null) => lit(false),
        _ if let Some((Wanted::AnyTrue, subquery)) = as_call(test) => {
            let passes = subquery.column();
            match is_negated {
                true => !subquery.filtered(passes.is_not_false())?.exists()?,
                false => subquery.filtered(passes)?.exists()?,
            }
        }
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::And, ..
        }) => {
            let parts = each(Operator::And, condition)?;
            if parts.iter().any(is_false) {
                None
            } else {
                all(parts)
            }
            .unwrap_or(lit(false))
        }
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Or, ..
        }) => any(each(Operator::Or, condition)?
            .into_iter()
            .filter(|it| !is_false(it)))
        .unwrap_or(lit(false)),
        _ => condition,
    })
}

pub(super) struct Joiner<'a> {
    pub(super) plan: LogicalPlan,
    /// The plan before some of the joins, from which a domain is cheaper to take.
    base: LogicalPlan,
    /// Whether the base has rows that the plan has not.
    has_dropped_rows: bool,
    names: &'a mut Names,
    /// Calls that were resolved with no guard, and their results.
    resolved: Vec<(Expr, Expr)>,
}

impl<'a> Joiner<'a> {
    pub(super) fn new(plan: LogicalPlan, names: &'a mut Names) -> Self {
        Self {
            base: one_row(),
            plan,
            has_dropped_rows: false,
            names,
            resolved: Vec::new(),
        }
    }

    fn change(&mut self, change: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>) -> Result<()> {
        self.plan = change(std::mem::take(&mut self.plan))?;
        Ok(())
    }

    fn keep_where(&mut self, condition: Expr) -> Result<()> {
        let (kind, test) = match &condition {
            Expr::Not(inner) => (JoinType::LeftAnti, inner.as_ref()),
            other => (JoinType::LeftSemi, other),
        };
        match as_call(test) {
            Some((Wanted::AnyRow, subquery)) if subquery.is_correlated() => {
                let subquery = self.with_plain_arguments(subquery, &[])?;
                let rows = match simple::lifted(&subquery.plan)? {
                    Some(rows) => with_outer_row(rows, &subquery, None)?,
                    None => self.for_domain(subquery, &[], Domain::push)?,
                };
                self.join(kind, rows)?;
            }
            _ => {
                let condition = self.resolve(condition, &[])?;
                self.change(|plan| steps::filter(plan, Some(condition)))?;
            }
        }
        self.has_dropped_rows = true;
        Ok(())
    }

    /// The expression is computed only for the rows that pass all the `guards`.
    #[recursive::recursive]
    fn resolve(&mut self, expr: Expr, guards: &[Expr]) -> Result<Expr> {
        if !contains(&expr, is_call) {
            return Ok(expr);
        }
        if let Some((_, result)) = self.resolved.iter().find(|(call, _)| *call == expr) {
            return Ok(result.clone());
        }
        if let Some((wanted, subquery)) = as_call(&expr) {
            let subquery = self.with_plain_arguments(subquery, guards)?;
            let result = self.result_of(wanted, subquery, guards)?;
            self.resolved
                .extend(guards.is_empty().then(|| (expr, result.clone())));
            return Ok(result);
        }
        let mut guards = guards.to_vec();
        Ok(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_logic_operator() => {
                let left = self.resolve(*left, &guards)?;
                guards.push(if op == Operator::And {
                    left.clone().is_not_false()
                } else {
                    left.clone().is_not_true()
                });
                binary_expr(left, op, self.resolve(*right, &guards)?)
            }
            Expr::Case(Case {
                expr: operand,
                when_then_expr,
                else_expr,
            }) => {
                let operand = operand.map(|it| self.resolve(*it, &guards)).transpose()?;
                let mut branches = Vec::new();
                for (when, then) in when_then_expr {
                    let when = self.resolve(*when, &guards)?;
                    let test = operand
                        .clone()
                        .map_or(when.clone(), |it| it.eq(when.clone()));
                    let then =
                        self.resolve(*then, &[&guards[..], std::slice::from_ref(&test)].concat())?;
                    guards.push(test.is_not_true());
                    branches.push((Box::new(when), Box::new(then)));
                }
                let otherwise = else_expr.map(|it| self.resolve(*it, &guards)).transpose()?;
                Expr::Case(Case::new(
                    operand.map(Box::new),
                    branches,
                    otherwise.map(Box::new),
                ))
            }
            other => {
                other
                    .map_children(|part| Ok(Transformed::yes(self.resolve(part, &guards)?)))?
                    .data
            }
        })
    }

    /// Arguments that can be computed for every row, any number of times.
    pub(super) fn with_plain_arguments(
        &mut self,
        mut subquery: Subquery,
        guards: &[Expr],
    ) -> Result<Subquery> {
        for argument in &mut subquery.arguments {
            let mut expr = self.resolve(std::mem::take(&mut argument.expr), guards)?;
            if can_fail(&expr, self.plan.schema()) {
                expr = only_where(all(guards.to_vec()).as_ref(), expr);
            }
            if expr.is_volatile() {
                let name = self.names.fresh("argument");
                self.change(|plan| extend(plan, [expr.alias(&name)]))?;
                expr = ident(name);
            }
            argument.expr = expr;
        }
        Ok(subquery)
    }

    fn result_of(&mut self, wanted: Wanted, subquery: Subquery, guards: &[Expr]) -> Result<Expr> {
        if wanted == Wanted::AnyRow {
            let has_rows = Value::new(count(lit(1_i64)).gt(lit(0_i64)), DataType::Boolean);
            return self.resolve(subquery.cut_to(1)?.total(has_rows)?.expr, guards);
        }
        if wanted == Wanted::AnyTrue {
            let rank = case(subquery.column())
                .when(lit(true), lit(2))
                .when(lit(false), lit(0))
                .otherwise(lit(1))?;
            let truth = case(max(rank))
                .when(lit(2), lit(true))
                .when(lit(1), lit(ScalarValue::Boolean(None)))
                .otherwise(lit(false))?;
            return self.resolve(subquery.total(Value::boolean(truth))?.expr, guards);
        }
        if !subquery.is_correlated() && !reads_work_table(&subquery.plan, None) {
            let (subquery, outer_ref_columns) = (Arc::new(subquery.plan), Vec::new());
            let value = Expr::ScalarSubquery(logical_expr::Subquery {
                subquery,
                outer_ref_columns,
                spans: Spans::new(),
            });
            // DataFusion forgets that it is NULL where there is no row, but knows that a call may be.
            return Ok(COALESCE.call([value]));
        }
        let column = subquery.column();
        let arguments = Vec::from_iter(subquery.arguments.iter().map(|it| it.expr.clone()));
        // Where there is always one row, what is computed from it stays in the outer expression.
        let (bare, value) = subquery.clone().bared(column.clone())?;
        let (rows, value) = match &bare.plan {
            LogicalPlan::EmptyRelation(it) if it.produce_one_row => {
                return with_arguments(value, &arguments);
            }
            LogicalPlan::Aggregate(totals) if totals.group_expr.is_empty() => {
                match (simple::after_outer_join(totals), simple::grouped(totals)?) {
                    (Some(results), Some(groups)) => (
                        with_outer_row(groups, &bare, all(guards.to_vec()))?,
                        replaced(value, &results)?,
                    ),
                    (Some(results), None) => (
                        self.for_domain(bare, guards, Domain::push_groups)?,
                        replaced(value, &results)?,
                    ),
                    (None, _) => (self.for_domain(bare, guards, Domain::push)?, value),
                }
            }
            _ => (self.for_domain(subquery, guards, Domain::push)?, column),
        };
        let changes = self.join(JoinType::Left, rows)?;
        with_arguments(replaced(value, &changes)?, &arguments)
    }

    /// The subquery's rows for all the arguments that are wanted.
    pub(super) fn for_domain(
        &mut self,
        subquery: Subquery,
        guards: &[Expr],
        push: fn(&Domain, LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<Matching> {
        if !subquery.is_correlated() {
            return Ok(Matching {
                plan: subquery.plan,
                conditions: Vec::new(),
                arguments: Vec::new(),
            });
        }
        let is_risky = plan_can_fail(&subquery.plan)
            || subquery
                .arguments
                .iter()
                .any(|it| can_fail(&it.expr, self.plan.schema()));
        let guard = all(guards.to_vec()).filter(|it| is_risky && !it.is_volatile());
        let mut needed = subquery.arguments.iter().map(|it| &it.expr).chain(&guard);
        let base_serves = !matches!(self.base, LogicalPlan::EmptyRelation(_))
            && needed.all(|it| has_columns(&self.base, it))
            && !(is_risky && self.has_dropped_rows);
        if !base_serves {
            if !is_repeatable(&self.plan) {
                self.change(|plan| Ok(repeatable(plan)))?;
            }
            (self.base, self.has_dropped_rows) = (self.plan.clone(), false);
        }
        let domain = Domain::distinct(
            steps::filter(self.base.clone(), guard)?,
            &subquery.arguments,
        )?;
        let arguments = Vec::from_iter(subquery.arguments.iter().map(|it| it.expr.clone()));
        let parameters = subquery
            .arguments
            .iter()
            .enumerate()
            .map(|(position, it)| super::parameter(position, &it.data_type));
        Ok(Matching {
            plan: push(&domain, subquery.plan)?,
            conditions: vec![domain.equals(parameters)],
            arguments,
        })
    }

    /// Returns what the joined columns were called, with what they are called now.
    pub(super) fn join(&mut self, kind: JoinType, rows: Matching) -> Result<Vec<(Expr, Expr)>> {
        let (right, changes) = self.names.rename(rows.plan, |_| true)?;
        let conditions = (rows.conditions.into_iter())
            .map(|it| with_arguments(replaced(it, &changes)?, &rows.arguments));
        let condition = all(conditions.collect::<Result<Vec<_>>>()?);
        self.change(|plan| steps::join(plan, kind, right, condition))?;
        Ok(changes)
    }
}

/// Rows, and the conditions on which one belongs to an outer row. These have parameters.
pub(super) struct Matching {
    pub(super) plan: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
    arguments: Vec<Expr>,
}

fn with_outer_row(rows: Lifted, subquery: &Subquery, guard: Option<Expr>) -> Result<Matching> {
    let Lifted {
        plan,
        mut conditions,
    } = rows;
    let mut arguments = Vec::from_iter(subquery.arguments.iter().map(|it| it.expr.clone()));
    // The outer side of a key is computed for every row, guarded or not.
    if let Some(guard) = guard.filter(|_| conditions.iter().any(|it| can_fail(it, plan.schema()))) {
        let is_wanted = super::parameter(arguments.len(), &DataType::Boolean);
        arguments.push(guard);
        for condition in &mut conditions {
            if let Expr::BinaryExpr(key) = condition {
                *key.left = only_where(Some(&is_wanted), std::mem::take(&mut key.left));
            }
        }
    }
    Ok(Matching {
        plan,
        conditions,
        arguments,
    })
}
