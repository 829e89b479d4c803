//! Makes AND and OR skip an operand that can fail, on the rows that an earlier one has settled.
//!
//! DataFusion computes both sides for whole batches, so `a <> 0 AND b / a > 1` would divide by zero.
//! Only its CASE computes a branch for just the rows that reach it.
//!
//! ```text
//! Filter a <> 0 AND b / a > 1  =>  Filter b / a > 1
//!                                    Filter a <> 0
//! Filter a = 0 OR b / a > 1    =>  Filter CASE WHEN a = 0 THEN true ELSE b / a > 1 END
//! ```

use std::mem::take;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, lit};
use lakelet_core::operators::failures::{MayHold, can_fail};
use lakelet_dialects::conditions::{all, chain, conjuncts, negated, operands};

use super::steps::filtered;

pub(super) fn heed_guards(
    plan: LogicalPlan,
    is_portable: bool,
) -> Result<Transformed<LogicalPlan>> {
    let schema = match plan.inputs().as_slice() {
        [] => return Ok(Transformed::no(plan)),
        [input] => Arc::clone(input.schema()),
        inputs => Arc::new(merge_schema(inputs)),
    };
    let lazy = Lazy(&schema);
    // The conditions that cannot fail, and then one for all the others.
    let in_two = |condition: Expr| {
        let mut conditions = conjuncts(condition);
        conditions.retain(|test| !is_portable || MayHold::of(test).is_none());
        let (risky, safe): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .partition(|test| can_fail(test, &schema));
        (safe, all(risky))
    };
    Ok(Transformed::yes(match plan {
        LogicalPlan::Filter(step) => {
            let (safe, risky) = in_two(step.predicate);
            let risky = risky.map(|test| lazy.holds(test)).transpose()?;
            let input = filtered(Arc::unwrap_or_clone(step.input), safe)?;
            filtered(input, Vec::from_iter(risky))?
        }
        LogicalPlan::Join(mut join) => {
            let (safe, risky) = join.filter.take().map(in_two).unwrap_or_default();
            let filter = all(all(safe).into_iter().chain(risky));
            join.filter = filter.map(|filter| lazy.holds(filter)).transpose()?;
            for (position, (left, right)) in join.on.iter_mut().enumerate() {
                *left = lazy.key(take(left), format!("LeftKey{position}"))?;
                *right = lazy.key(take(right), format!("RightKey{position}"))?;
            }
            LogicalPlan::Join(join)
        }
        other => {
            let names = NamePreserver::new(&other);
            let rewrite = |expr: Expr| {
                if !can_fail(&expr, &schema) {
                    return Ok(Transformed::no(expr));
                }
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(lazy.value(expr)?)))
            };
            other.map_expressions(rewrite)?.data
        }
    }))
}

struct Lazy<'a>(&'a DFSchema);

impl Lazy<'_> {
    /// The operator and the operands, if this is a chain in which one needs a guard.
    fn risky_chain(&self, expr: &Expr) -> Option<(Operator, Vec<Expr>)> {
        let Expr::BinaryExpr(BinaryExpr { op, .. }) = expr else {
            return None;
        };
        let parts = op.is_logic_operator().then(|| operands(*op, expr.clone()));
        let needs_guard = |parts: &Vec<Expr>| parts[1..].iter().any(|part| can_fail(part, self.0));
        Some((*op, parts.filter(needs_guard)?))
    }

    /// DataFusion makes a column of a computed key, and two could get one name.
    fn key(&self, key: Expr, name: String) -> Result<Expr> {
        Ok(match key.unalias() {
            column @ Expr::Column(_) => column,
            computed => self.value(computed)?.alias(name),
        })
    }

    /// True just where the condition is. Elsewhere it may be false or NULL.
    #[recursive::recursive]
    fn holds(&self, condition: Expr) -> Result<Expr> {
        let Some((operator, mut parts)) = self.risky_chain(&condition) else {
            return self.value(condition);
        };
        let last = self.holds(parts.pop().unwrap_or_default())?;
        let settles = operator == Operator::Or;
        let branch = |part| {
            let part = self.holds(part)?;
            Ok((if settles { part } else { part.is_not_true() }, settles))
        };
        let branches = parts.into_iter().map(branch).collect::<Result<_>>()?;
        Ok(case(branches, last))
    }

    #[recursive::recursive]
    fn value(&self, expr: Expr) -> Result<Expr> {
        // What is random must not be computed twice.
        if let Some((operator, parts)) = self.risky_chain(&expr).filter(|_| !expr.is_volatile()) {
            let settles = operator == Operator::Or;
            let branch = |part: Expr| {
                let test = if settles { part } else { negated(part) };
                Ok((self.holds(test)?, settles))
            };
            let guards = parts[..parts.len() - 1].iter().cloned();
            let branches = guards.map(branch).collect::<Result<_>>()?;
            let parts = parts.into_iter().map(|part| self.value(part));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return Ok(case(branches, chain(operator, parts).unwrap_or_default()));
        }
        match expr {
            Expr::Case(case) if case.expr.is_none() => {
                let branches = case.when_then_expr.into_iter().map(|(test, then)| {
                    Ok((Box::new(self.holds(*test)?), Box::new(self.value(*then)?)))
                });
                let branches = branches.collect::<Result<_>>()?;
                let otherwise = case.else_expr.map(|value| self.value(*value).map(Box::new));
                Ok(Expr::Case(Case::new(
                    None,
                    branches,
                    otherwise.transpose()?,
                )))
            }
            other => other
                .map_children(|part| self.value(part).map(Transformed::yes))
                .data(),
        }
    }
}

fn case(branches: Vec<(Expr, bool)>, otherwise: Expr) -> Expr {
    let branch = |(test, truth)| (Box::new(test), Box::new(lit(truth)));
    let branches = branches.into_iter().map(branch).collect();
    Expr::Case(Case::new(None, branches, Some(Box::new(otherwise))))
}
