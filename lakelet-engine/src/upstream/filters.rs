//! Moves each condition as far down a plan as it may go.
//!
//! DataFusion also moves a condition that can fail, past the filter or the join that guards it.
//! Here such a condition stays above every step that drops rows, and sends down a [`MayHold`] of
//! itself, which still lets scans skip files.
//!
//! ```text
//! Filter a > 0 AND 9 / a > 1  =>  Filter 9 / a > 1
//!   Aggregate BY a                  Aggregate BY a
//!     Scan                            Filter a > 0 AND MayHold(9 / a > 1)
//!                                       Scan
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan};
use datafusion::optimizer::OptimizerConfig;
use lakelet_core::cancellation;
use lakelet_core::operators::failures::{MayHold, can_fail};
use lakelet_dialects::conditions::{conjuncts, size_of_tree};
use lakelet_dialects::simplify::{Simplifier, props_of};

use super::rule::Rewritten;
use super::steps::filtered;

/// The conditions that take in the expressions of a projection stay above it, once they would have more
/// parts than this together. In a chain of projections they would otherwise grow without end.
const MOST_PARTS: usize = 300;

pub(super) fn push_filters(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let plan = Pusher { config }.push(plan, Vec::new())?;
    let in_subqueries = |step: LogicalPlan| step.map_subqueries(|sub| push_filters(sub, config));
    Ok(Transformed::yes(plan.transform_up(in_subqueries)?.data))
}

/// Conditions are always in the order in which they may guard each other.
pub(super) struct Pusher<'a> {
    config: &'a dyn OptimizerConfig,
}

/// Whether it matters on which rows a condition is tested.
pub(super) fn is_pinned(condition: &Expr, schema: &DFSchema) -> bool {
    condition.is_volatile() || can_fail(condition, schema)
}

pub(super) fn is_over(schema: &DFSchema, expr: &Expr) -> bool {
    !uses_column(expr, |column| !schema.has_column(column))
}

pub(super) fn uses_column(expr: &Expr, is_wanted: impl Fn(&Column) -> bool) -> bool {
    let found = expr.exists(|part| Ok(part.try_as_col().is_some_and(&is_wanted)));
    found.unwrap_or(true)
}

pub(super) fn with_columns(expr: Expr, by: impl Fn(&Column) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match part.try_as_col().and_then(&by) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced?.data)
}

impl Pusher<'_> {
    #[recursive::recursive]
    pub(super) fn push(&self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
        cancellation::check()?;
        let schema = Arc::clone(plan.schema());
        let uses_only = |condition: &Expr, is_allowed: &dyn Fn(&Column) -> bool| {
            condition.column_refs().into_iter().all(is_allowed)
        };
        let (down, stay) = match plan {
            LogicalPlan::Filter(step) => {
                let conditions = [conjuncts(step.predicate), conditions].concat();
                return self.push(Arc::unwrap_or_clone(step.input), conditions);
            }
            LogicalPlan::Join(join) => return self.join(join, conditions),
            LogicalPlan::TableScan(scan) => return offer(scan, conditions),
            _ if conditions.is_empty() => (Vec::new(), Vec::new()),
            LogicalPlan::Projection(ref step) => self.through(&step.expr, &plan, conditions)?,
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                let pushed = plan.map_children(|input| {
                    let same = |column: &Column| {
                        let position = schema.maybe_index_of_column(column)?;
                        Some(Expr::from(input.schema().qualified_field(position)))
                    };
                    let renamed = |condition: &Expr| with_columns(condition.clone(), same);
                    let conditions = conditions.iter().map(renamed).collect::<Result<_>>()?;
                    self.push(input, conditions).map(Transformed::yes)
                });
                return Ok(pushed?.data);
            }
            LogicalPlan::Sort(ref step) if step.fetch.is_none() => (conditions, Vec::new()),
            LogicalPlan::Aggregate(ref step)
                if !matches!(step.group_expr.as_slice(), [] | [Expr::GroupingSet(_)]) =>
            {
                let is_key = |column: &Column| {
                    let position = schema.maybe_index_of_column(column);
                    let key = position.and_then(|position| step.group_expr.get(position));
                    key.is_some_and(|key| !key.is_volatile())
                };
                let (down, stay) = self.split(conditions, &schema, |test| uses_only(test, &is_key));
                let (down, too_large) = self.through(&step.group_expr, &plan, down)?;
                (down, [too_large, stay].concat())
            }
            LogicalPlan::Window(ref step) => {
                let is_key_of = |call: &Expr, column: &Column| {
                    let key = Expr::Column(column.clone());
                    let call = call.clone().unalias();
                    matches!(call, Expr::WindowFunction(call) if call.params.partition_by.contains(&key))
                };
                let is_key =
                    |column: &Column| step.window_expr.iter().all(|call| is_key_of(call, column));
                self.split(conditions, &schema, |test| uses_only(test, &is_key))
            }
            LogicalPlan::Unnest(ref step) => {
                let is_kept = |column: &Column| {
                    step.input.schema().has_column(column) && !step.exec_columns.contains(column)
                };
                self.split(conditions, &schema, |test| uses_only(test, &is_kept))
            }
            _ => (Vec::new(), conditions),
        };
        let pushed =
            plan.map_children(|input| self.push(input, down.clone()).map(Transformed::yes))?;
        filtered(pushed.data, stay)
    }

    /// The conditions that go below a step which drops or merges rows, and those that stay above it.
    pub(super) fn split(
        &self,
        conditions: Vec<Expr>,
        schema: &DFSchema,
        may_pass: impl Fn(&Expr) -> bool,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let mut down = Vec::new();
        let mut stay = Vec::new();
        for condition in conditions {
            match (may_pass(&condition), is_pinned(&condition, schema)) {
                (true, false) => down.push(condition),
                (may_pass, _) => {
                    down.extend(may_pass.then(|| self.hint(&condition, schema)).flatten());
                    stay.push(condition);
                }
            }
        }
        (down, stay)
    }

    pub(super) fn hint(&self, condition: &Expr, schema: &DFSchema) -> Option<Expr> {
        MayHold::call(condition, schema, &props_of(self.config))
    }

    /// In terms of a step's input, given what its first columns are.
    fn through(
        &self,
        exprs: &[Expr],
        step: &LogicalPlan,
        conditions: Vec<Expr>,
    ) -> Result<(Vec<Expr>, Vec<Expr>)> {
        let schema = step.schema();
        let input = step.inputs()[0].schema();
        let simplifier = Simplifier::new(self.config, Arc::clone(input));
        let source = |column: &Column| exprs.get(schema.maybe_index_of_column(column)?);
        let mut down = Vec::new();
        let mut stay = Vec::new();
        let mut parts = 0;
        for condition in conditions {
            let sources = || condition.column_refs().into_iter().filter_map(source);
            let is_renaming = sources().all(|expr| expr.clone().unalias().try_as_col().is_some());
            let inlined = with_columns(condition.clone(), |column| {
                Some(source(column)?.clone().unalias())
            })?;
            parts += if is_renaming {
                0
            } else {
                size_of_tree(&inlined)
            };
            let must_stay = sources().any(Expr::is_volatile)
                || (!is_renaming && parts > MOST_PARTS)
                || (!stay.is_empty() && is_pinned(&condition, schema));
            match (must_stay, is_renaming) {
                (true, _) => stay.push(condition),
                (false, true) => down.push(inlined),
                (false, false) => down.extend(conjuncts(simplifier.simplify(inlined)?)),
            }
        }
        Ok((down, stay))
    }
}

/// Lets the table skip what it can. A condition stays unless the table settles it.
fn offer(mut scan: TableScan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let is_query = |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_)));
    let has_query = |condition: &Expr| condition.exists(is_query).unwrap_or(true);
    let mut safe = Vec::new();
    let mut pinned = Vec::new();
    for condition in conditions {
        let offered = MayHold::of(&condition).unwrap_or_else(|| condition.clone());
        let mut support = None;
        if scan.fetch.is_none() && !offered.is_volatile() && !has_query(&offered) {
            support = scan.source.supports_filters_pushdown(&[&offered])?.pop();
        }
        let is_settled = support == Some(TableProviderFilterPushDown::Exact)
            && !can_fail(&offered, &scan.projected_schema);
        if support.is_some_and(|support| support != TableProviderFilterPushDown::Unsupported)
            && !scan.filters.contains(&offered)
        {
            scan.filters.push(offered);
        }
        let list = if is_pinned(&condition, &scan.projected_schema) {
            &mut pinned
        } else {
            &mut safe
        };
        if !is_settled && (condition.is_volatile() || !list.contains(&condition)) {
            list.push(condition);
        }
    }
    let schema = Arc::clone(&scan.projected_schema);
    scan.filters.sort_by_key(|filter| can_fail(filter, &schema));
    filtered(LogicalPlan::TableScan(scan), [safe, pinned].concat())
}
