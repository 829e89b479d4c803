//! Moves conditions through joins, and finds the keys among them.
//!
//! DataFusion makes a key of `=` in a join whose other keys match NULL with NULL, and computes a key
//! on the rows that the rest of the condition excludes.
//!
//! ```text
//! Filter a.k = b.k AND a.k > 5  =>  Join ON a.k = b.k
//!   Join                              Filter a.k > 5 over Scan a
//!     Scan a, Scan b                  Filter b.k > 5 over Scan b
//! ```

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::can_hash;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, when,
};
use lakelet_core::cancellation;
use lakelet_core::operators::Operator as Own;
use lakelet_core::operators::keys::IDENTITY;
use lakelet_dialects::conditions::{all, any, conjuncts, operands};

use super::filters::{Pusher, is_over, is_pinned, uses_column, with_columns};
use super::steps::{all_columns, filtered, projected};

impl Pusher<'_> {
    pub(super) fn join(&self, mut join: Join, above: Vec<Expr>) -> Result<LogicalPlan> {
        use JoinType::*;
        let rejects =
            |side: &LogicalPlan| above.iter().any(|test| rejects_nulls(test, side.schema()));
        join.join_type = match (join.join_type, rejects(&join.left), rejects(&join.right)) {
            (Left, _, true) | (Right, true, _) | (Full, true, true) => Inner,
            (Full, true, false) => Left,
            (Full, false, true) => Right,
            (kind, ..) => kind,
        };
        if is_plain_inner(&join) {
            return self.inner_joins(join, above);
        }
        self.other_join(join, above)
    }

    /// Takes a tree of inner joins apart, and joins each input in turn, a product only as a last resort.
    fn inner_joins(&self, top: Join, above: Vec<Expr>) -> Result<LogicalPlan> {
        let schema = Arc::clone(&top.schema);
        let mut inputs = Vec::new();
        let mut conditions = Vec::new();
        take_apart(LogicalPlan::Join(top), &mut inputs, &mut conditions);
        conditions.extend(above);
        let (mut pinned, mut free): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .partition(|test| is_pinned(test, &schema));
        let equal = free.iter().filter_map(equal_columns);
        let pairs = Vec::from_iter(equal.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]));
        free.extend(inferred(&free, &pairs)?);
        let hints = |pinned: &[Expr], within: &DFSchema, parts: &[&DFSchema]| {
            let is_new = |test: &&Expr| {
                is_over(within, test) && !parts.iter().any(|part| is_over(part, test))
            };
            let new = pinned.iter().filter(is_new);
            Vec::from_iter(new.filter_map(|condition| self.hint(condition, &schema)))
        };

        let mut waiting = Vec::new();
        for input in inputs {
            let mut own = Vec::from_iter(free.extract_if(.., |test| is_over(input.schema(), test)));
            let others = free.iter().chain(&pinned);
            own.extend(others.filter_map(|condition| implied_for(condition, input.schema())));
            own.extend(hints(&pinned, input.schema(), &[]));
            waiting.push(self.push(input, own)?);
        }
        let mut plan = waiting.remove(0);
        while !waiting.is_empty() {
            cancellation::check()?;
            let linked_by = |conditions: &[Expr]| {
                let is_linked = |next: &LogicalPlan| {
                    let key_in = |condition| as_key(condition, plan.schema(), next.schema());
                    conditions.iter().find_map(key_in).is_some()
                };
                waiting.iter().position(is_linked)
            };
            let next = waiting.remove(linked_by(&free).or_else(|| linked_by(&pinned)).unwrap_or(0));
            let sides = [&**plan.schema(), &**next.schema()];
            let both = plan.schema().join(next.schema())?;
            let mut on = take_keys(&mut free, sides);
            on.extend(take_keys(&mut pinned, sides));
            // The narrow side is searched first, and rules most conditions out.
            let is_due = |test: &mut Expr| {
                uses_column(test, |column| sides[1].has_column(column)) && is_over(&both, test)
            };
            let mut rest = Vec::from_iter(free.extract_if(.., is_due));
            rest.extend(hints(&pinned, &both, &sides));
            plan = LogicalPlan::Join(Join::try_new(
                Arc::new(plan),
                Arc::new(next),
                on,
                all(rest),
                JoinType::Inner,
                JoinConstraint::On,
                NullEquality::NullEqualsNothing,
                false,
            )?);
        }
        if plan.schema().columns() != schema.columns() {
            plan = projected(plan, all_columns(&schema))?;
        }
        filtered(plan, pinned)
    }

    fn other_join(&self, join: Join, mut above: Vec<Expr>) -> Result<LogicalPlan> {
        use JoinType::*;
        let schemas = [&join.left, &join.right].map(|side| Arc::clone(side.schema()));
        let both = schemas[0].join(&schemas[1])?;
        let kind = join.join_type;
        let is_plain = join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware;
        let mut on = join.on;
        let mut own = join.filter.map(conjuncts).unwrap_or_default();
        // Whether a side's rows are the join's, and whether those with no match are of no use.
        let is_kept = [
            matches!(kind, Inner | Left | LeftSemi | LeftAnti | LeftMark),
            matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark),
        ];
        let needs_match = [
            matches!(kind, Right | LeftSemi | RightSemi | RightAnti),
            matches!(kind, Left | LeftSemi | RightSemi | LeftAnti),
        ];

        let mut down = [Vec::new(), Vec::new()];
        for side in 0..2 {
            let (of_above, of_own);
            (of_above, above) = self.split(above, &join.schema, |test| {
                is_kept[side] && is_over(&schemas[side], test)
            });
            (of_own, own) = self.split(own, &both, |test| {
                is_plain && needs_match[side] && is_over(&schemas[side], test)
            });
            down[side] = [of_own, of_above].concat();
        }
        let mut rest = Vec::new();
        for condition in own {
            match as_key(&condition, &schemas[0], &schemas[1]).filter(|_| is_plain) {
                Some((left, right)) => on.push((
                    guarded(left, &rest, &schemas[0])?,
                    guarded(right, &rest, &schemas[1])?,
                )),
                None => rest.push(condition),
            }
        }
        for side in (0..2).filter(|side| is_plain && needs_match[1 - side]) {
            let pairs = Vec::from_iter(on.iter().filter_map(|(left, right)| {
                let keys = [left.try_as_col()?, right.try_as_col()?];
                Some((keys[side].clone(), keys[1 - side].clone()))
            }));
            let more = inferred(&down[side], &pairs)?;
            down[1 - side].extend(more);
        }

        let [of_left, of_right] = down;
        let left = Arc::new(self.push(Arc::unwrap_or_clone(join.left), of_left)?);
        let right = Arc::new(self.push(Arc::unwrap_or_clone(join.right), of_right)?);
        let join = Join::try_new(
            left,
            right,
            on,
            all(rest),
            kind,
            join.join_constraint,
            join.null_equality,
            join.null_aware,
        )?;
        filtered(LogicalPlan::Join(join), above)
    }
}

fn is_plain_inner(join: &Join) -> bool {
    join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing
}

#[recursive::recursive]
fn take_apart(plan: LogicalPlan, inputs: &mut Vec<LogicalPlan>, conditions: &mut Vec<Expr>) {
    match plan {
        LogicalPlan::Join(join) if is_plain_inner(&join) => {
            take_apart(Arc::unwrap_or_clone(join.left), inputs, conditions);
            take_apart(Arc::unwrap_or_clone(join.right), inputs, conditions);
            conditions.extend(join.on.into_iter().map(|(left, right)| left.eq(right)));
            conditions.extend(join.filter.into_iter().flat_map(conjuncts));
        }
        LogicalPlan::Filter(step)
            if matches!(&*step.input, LogicalPlan::Join(join) if is_plain_inner(join))
                && !step.predicate.is_volatile() =>
        {
            take_apart(Arc::unwrap_or_clone(step.input), inputs, conditions);
            conditions.extend(conjuncts(step.predicate));
        }
        other => inputs.push(other),
    }
}

/// What a condition says must be equal, on the left and on the right.
fn as_key(condition: &Expr, left: &DFSchema, right: &DFSchema) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(BinaryExpr {
        left: one,
        op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
        right: other,
    }) = condition
    else {
        return None;
    };
    let is_of = |side, expr: &Expr| expr.any_column_refs() && is_over(side, expr);
    let (one, other) = [(one, other), (other, one)]
        .into_iter()
        .find(|(a, b)| is_of(right, b) && is_of(left, a))?;
    let data_type = one.get_type(left).ok().filter(can_hash)?;
    let key = |value: &Expr| match op {
        Operator::Eq => value.clone(),
        _ => IDENTITY.call([value.clone()]),
    };
    (other.get_type(right).ok()? == data_type && !condition.is_volatile())
        .then(|| (key(one), key(other)))
}

fn take_keys(conditions: &mut Vec<Expr>, [left, right]: [&DFSchema; 2]) -> Vec<(Expr, Expr)> {
    let mut keys = Vec::new();
    conditions.retain(|test| {
        as_key(test, left, right)
            .map(|key| keys.push(key))
            .is_none()
    });
    keys
}

/// A key that can fail is NULL for the rows that its side's earlier conditions exclude.
fn guarded(key: Expr, earlier: &[Expr], side: &DFSchema) -> Result<Expr> {
    let is_guard = |condition: &&Expr| is_over(side, condition) && !condition.is_volatile();
    match all(earlier.iter().filter(is_guard).cloned()) {
        Some(guard) if is_pinned(&key, side) => when(guard, key).end(),
        _ => Ok(key),
    }
}

fn equal_columns(condition: &Expr) -> Option<(Column, Column)> {
    match condition {
        Expr::BinaryExpr(binary) if binary.op == Operator::Eq => Some((
            binary.left.try_as_col()?.clone(),
            binary.right.try_as_col()?.clone(),
        )),
        _ => None,
    }
}

/// A condition on the first column of a pair alone holds for the second, which equals it.
fn inferred(conditions: &[Expr], pairs: &[(Column, Column)]) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    for condition in conditions {
        let mut reached = Vec::from_iter(condition.column_refs());
        let &[own] = reached.as_slice() else {
            continue;
        };
        let mut next = 0;
        while let Some(from) = reached.get(next).copied() {
            for (_, to) in pairs.iter().filter(|(first, _)| first == from) {
                if !reached.contains(&to) {
                    reached.push(to);
                    found.push(with_columns(condition.clone(), |column| {
                        (column == own).then(|| Expr::Column(to.clone()))
                    })?);
                }
            }
            next += 1;
        }
    }
    Ok(found)
}

/// What an OR over several inputs says of one: that its part of some alternative holds.
fn implied_for(condition: &Expr, input: &DFSchema) -> Option<Expr> {
    if !matches!(condition, Expr::BinaryExpr(binary) if binary.op == Operator::Or)
        || is_over(input, condition)
    {
        return None;
    }
    let part = |test: Expr| {
        if !test.any_column_refs() || !is_over(input, &test) {
            return implied_for(&test, input);
        }
        (!is_pinned(&test, input)).then_some(test)
    };
    let alternatives = operands(Operator::Or, condition.clone()).into_iter();
    let parts = alternatives.map(|branch| all(conjuncts(branch).into_iter().filter_map(part)));
    any(parts.collect::<Option<Vec<_>>>()?)
}

/// Whether it cannot hold for a row in which all of a side's columns are NULL.
#[recursive::recursive]
fn rejects_nulls(condition: &Expr, side: &DFSchema) -> bool {
    match condition {
        Expr::BinaryExpr(binary) if binary.op == Operator::And => {
            rejects_nulls(&binary.left, side) || rejects_nulls(&binary.right, side)
        }
        Expr::BinaryExpr(binary) if binary.op == Operator::Or => {
            rejects_nulls(&binary.left, side) && rejects_nulls(&binary.right, side)
        }
        Expr::IsNotNull(value) | Expr::IsFalse(value) | Expr::IsTrue(value) => {
            is_then_null(value, side)
        }
        other => is_then_null(other, side),
    }
}

#[recursive::recursive]
fn is_then_null(expr: &Expr, side: &DFSchema) -> bool {
    match expr {
        Expr::Column(column) => side.has_column(column),
        Expr::Cast(cast) => is_then_null(&cast.expr, side),
        Expr::Not(value) | Expr::Negative(value) => is_then_null(value, side),
        Expr::InList(test) => !test.list.is_empty() && is_then_null(&test.expr, side),
        Expr::Like(like) => is_then_null(&like.expr, side),
        Expr::BinaryExpr(binary) if binary.op.returns_null_on_null() => {
            is_then_null(&binary.left, side) || is_then_null(&binary.right, side)
        }
        _ => Own::of(expr).is_some_and(|(operator, operands)| {
            operator.keeps_null && operands.iter().any(|operand| is_then_null(operand, side))
        }),
    }
}
