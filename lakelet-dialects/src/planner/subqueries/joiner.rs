//! Joins the subqueries of a step's expressions to its input.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, ScalarValue, Spans};
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::logical_expr::{
    self, BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, case, ident, lit,
};
use lakelet_core::Result;
use lakelet_core::operators::failures::can_fail;
use lakelet_core::operators::picks::COALESCE;

use super::call::{Wanted, as_call};
use super::domain::Domain;
use super::simple::{self, PulledUp};
use super::{
    Subquery, is_call, is_repeatable, nests_subqueries, plan_can_fail, reads_work_table,
    repeatable, with_arguments,
};
use crate::conditions::{all, any, case_of, conjuncts, operands};
use crate::planner::Value;
use crate::planner::size;
use crate::planner::steps::{
    self, Names, contains, extend, has_columns, one_row, only_where, replaced,
};

/// DataFusion's passes take twice as long for each level of its scalar subqueries. One that has so many
/// inside it becomes a join.
const MOST_NESTED_SUBQUERIES: usize = 2;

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
    let is_key = |expr: &Expr| matches!(expr, Expr::BinaryExpr(both) if both.op == Operator::Eq && both.left.any_column_refs() && both.right.any_column_refs());
    let mut first = Vec::new();
    let mut later = Vec::new();
    for condition in conjuncts(with_null_as_false(condition)?) {
        let may_lead =
            later.is_empty() || is_key(&condition) || !can_fail(&condition, plan.schema());
        if may_lead && !contains(&condition, is_call) {
            first.push(condition);
        } else {
            later.push(condition);
        }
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
    let is_false = |expr: &Expr| expr.as_literal() == Some(&ScalarValue::from(false));
    let each = |operator, chain| {
        let parts = operands(operator, chain).into_iter();
        parts.map(with_null_as_false).collect::<Result<Vec<_>>>()
    };
    let (is_negated, test) = match &condition {
        Expr::Not(inner) => (true, inner.as_ref()),
        other => (false, other),
    };
    Ok(match &condition {
        _ if test.as_literal().is_some_and(ScalarValue::is_null) => lit(false),
        _ if let Some((Wanted::AnyTrue, subquery)) = as_call(test) => {
            let passes = subquery.column();
            if is_negated {
                return Ok(!subquery.filtered(passes.is_not_false())?.exists()?);
            }
            subquery.filtered(passes)?.exists()?
        }
        Expr::BinaryExpr(both) if both.op == Operator::And => {
            let parts = each(Operator::And, condition)?;
            if parts.iter().any(is_false) {
                return Ok(lit(false));
            }
            all(parts).unwrap_or(lit(false))
        }
        Expr::BinaryExpr(both) if both.op == Operator::Or => {
            let parts = each(Operator::Or, condition)?.into_iter();
            any(parts.filter(|part| !is_false(part))).unwrap_or(lit(false))
        }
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
            Some((Wanted::Exists, subquery)) if subquery.is_correlated() => {
                let subquery = self.with_plain_arguments(subquery, &[])?;
                let rows = match simple::pull_up(&subquery.plan)? {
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
                guards.push(match op {
                    Operator::And => left.clone().is_not_false(),
                    _ => left.clone().is_not_true(),
                });
                binary_expr(left, op, self.resolve(*right, &guards)?)
            }
            Expr::Case(case) => {
                let operand = case.expr.map(|operand| self.resolve(*operand, &guards));
                let operand = operand.transpose()?;
                let mut tests = Vec::new();
                let mut results = Vec::new();
                for (when, then) in case.when_then_expr {
                    let when = self.resolve(*when, &guards)?;
                    let test = match &operand {
                        Some(operand) => operand.clone().eq(when.clone()),
                        None => when.clone(),
                    };
                    let is_chosen = [&guards[..], std::slice::from_ref(&test)].concat();
                    results.push(self.resolve(*then, &is_chosen)?);
                    guards.push(test.is_not_true());
                    tests.push(when);
                }
                if let Some(otherwise) = case.else_expr {
                    results.push(self.resolve(*otherwise, &guards)?);
                }
                case_of(operand, tests, results)
            }
            other => {
                let resolve = |part| Ok(Transformed::yes(self.resolve(part, &guards)?));
                other.map_children(resolve)?.data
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
        if wanted == Wanted::Exists {
            let has_rows = Value::new(count(lit(1_i64)).gt(lit(0_i64)), DataType::Boolean);
            return self.resolve(subquery.limited_to(1)?.total(has_rows)?.expr, guards);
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
        if !subquery.is_correlated()
            && !reads_work_table(&subquery.plan, None)
            && !nests_subqueries(&subquery.plan, MOST_NESTED_SUBQUERIES)
        {
            let value = Expr::ScalarSubquery(logical_expr::Subquery {
                subquery: Arc::new(subquery.plan),
                outer_ref_columns: Vec::new(),
                spans: Spans::new(),
            });
            // DataFusion forgets that it is NULL where there is no row, but knows that a call may be.
            return Ok(COALESCE.call([value]));
        }
        let column = subquery.column();
        let arguments = subquery.argument_exprs();
        // Where there is always one row, what is computed from it stays in the outer expression.
        let (bare, value) = subquery.clone().unprojected(column.clone())?;
        let (rows, value) = match &bare.plan {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {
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
        let arguments = subquery.argument_exprs();
        let is_risky = plan_can_fail(&subquery.plan)
            || arguments
                .iter()
                .any(|expr| can_fail(expr, self.plan.schema()));
        let guard = all(guards.to_vec()).filter(|guard| is_risky && !guard.is_volatile());
        let mut needed = arguments.iter().chain(&guard);
        let base_serves = !matches!(self.base, LogicalPlan::EmptyRelation(_))
            && needed.all(|expr| has_columns(&self.base, expr))
            && !(is_risky && self.has_dropped_rows);
        if !base_serves {
            if !is_repeatable(&self.plan) {
                self.change(|plan| Ok(repeatable(plan)))?;
            }
            self.base = self.plan.clone();
            self.has_dropped_rows = false;
        }
        let guarded = steps::filter(self.base.clone(), guard)?;
        let domain = Domain::distinct(guarded, &subquery.arguments)?;
        let types = subquery.arguments.iter().map(|value| &value.data_type);
        let parameters = (0..)
            .zip(types)
            .map(|(index, data_type)| super::parameter(index, data_type));
        let plan = push(&domain, subquery.plan)?;
        size::check(&plan)?;
        Ok(Matching {
            plan,
            conditions: vec![domain.equals(parameters)],
            arguments,
        })
    }

    /// Returns what the joined columns were called, with what they are called now.
    pub(super) fn join(&mut self, kind: JoinType, rows: Matching) -> Result<Vec<(Expr, Expr)>> {
        let (right, changes) = self.names.rename(rows.plan, |_| true)?;
        let conditions = (rows.conditions.into_iter())
            .map(|test| with_arguments(replaced(test, &changes)?, &rows.arguments));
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

fn with_outer_row(rows: PulledUp, subquery: &Subquery, guard: Option<Expr>) -> Result<Matching> {
    let plan = rows.plan;
    let mut conditions = rows.conditions;
    let mut arguments = subquery.argument_exprs();
    // The outer side of a key is computed for every row, guarded or not.
    if let Some(guard) =
        guard.filter(|_| conditions.iter().any(|test| can_fail(test, plan.schema())))
    {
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
