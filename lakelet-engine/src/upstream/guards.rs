//! Makes AND and OR skip an operand that can fail, on the rows that an earlier one has settled.
//!
//! DataFusion computes both sides for whole batches, so `a <> 0 AND b / a > 1` would divide by zero.
//! Only its CASE computes a branch for just the rows that reach it.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, lit};
use lakelet_core::operators::failures::{MayHold, can_fail};
use lakelet_dialects::conditions::{all, chain, conjuncts, negated, operands};

use super::filters::filtered;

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
        conditions.retain(|it| !is_portable || MayHold::of(it).is_none());
        let (risky, safe): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|it| can_fail(it, &schema));
        (safe, all(risky))
    };
    Ok(Transformed::yes(match plan {
        LogicalPlan::Filter(step) => {
            let (safe, risky) = in_two(step.predicate);
            let risky = risky.map(|it| lazy.holds(it)).transpose()?;
            filtered(
                filtered(Arc::unwrap_or_clone(step.input), safe)?,
                Vec::from_iter(risky),
            )?
        }
        LogicalPlan::Join(mut join) => {
            let (safe, risky) = join.filter.take().map(in_two).unwrap_or_default();
            join.filter = all(all(safe).into_iter().chain(risky))
                .map(|it| lazy.holds(it))
                .transpose()?;
            let keys = join
                .on
                .into_iter()
                .enumerate()
                .map(|(position, (left, right))| {
                    Ok((
                        lazy.key(left, format!("LeftKey{position}"))?,
                        lazy.key(right, format!("RightKey{position}"))?,
                    ))
                });
            join.on = keys.collect::<Result<_>>()?;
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
        let parts = op
            .is_logic_operator()
            .then(|| operands(*op, expr.clone()))?;
        parts[1..]
            .iter()
            .any(|it| can_fail(it, self.0))
            .then_some((*op, parts))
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
        let branch = |part| {
            let part = self.holds(part)?;
            Ok(if operator == Operator::Or {
                (part, true)
            } else {
                (part.is_not_true(), false)
            })
        };
        Ok(case(
            parts.into_iter().map(branch).collect::<Result<_>>()?,
            last,
        ))
    }

    #[recursive::recursive]
    fn value(&self, expr: Expr) -> Result<Expr> {
        // What is random must not be computed twice.
        if let Some((operator, parts)) = self.risky_chain(&expr).filter(|_| !expr.is_volatile()) {
            let settles = operator == Operator::Or;
            let branch = |part: &Expr| {
                Ok((
                    self.holds(if settles {
                        part.clone()
                    } else {
                        negated(part.clone())
                    })?,
                    settles,
                ))
            };
            let branches = parts[..parts.len() - 1]
                .iter()
                .map(branch)
                .collect::<Result<_>>()?;
            let parts = parts
                .into_iter()
                .map(|it| self.value(it))
                .collect::<Result<Vec<_>>>()?;
            return Ok(case(branches, chain(operator, parts).unwrap_or_default()));
        }
        match expr {
            Expr::Case(Case {
                expr: None,
                when_then_expr,
                else_expr,
            }) => {
                let branches = when_then_expr.into_iter().map(|(test, then)| {
                    Ok((Box::new(self.holds(*test)?), Box::new(self.value(*then)?)))
                });
                let branches = branches.collect::<Result<_>>()?;
                Ok(Expr::Case(Case::new(
                    None,
                    branches,
                    else_expr
                        .map(|it| self.value(*it).map(Box::new))
                        .transpose()?,
                )))
            }
            other => Ok(other
                .map_children(|part| self.value(part).map(Transformed::yes))?
                .data),
        }
    }
}

fn case(branches: Vec<(Expr, bool)>, otherwise: Expr) -> Expr {
    let branches = branches
        .into_iter()
        .map(|(test, truth)| (Box::new(test), Box::new(lit(truth))));
    Expr::Case(Case::new(
        None,
        branches.collect(),
        Some(Box::new(otherwise)),
    ))
}
