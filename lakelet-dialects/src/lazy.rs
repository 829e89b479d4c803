//! Makes AND and OR skip an operand that can fail, on the rows that an earlier one has settled.
//!
//! DataFusion computes both sides for whole batches, so `a <> 0 AND b / a > 1` would divide by zero.
//! Only its CASE computes a branch for just the rows that reach it.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, lit};
use lakelet_core::operators::failures::can_fail;

use crate::conditions::{chain, negated, operands};

/// Rewrites the expressions over one schema.
pub struct Lazy<'a>(pub &'a DFSchema);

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

    /// True just where the condition is. Elsewhere it may be false or NULL.
    #[recursive::recursive]
    pub fn holds(&self, condition: Expr) -> Result<Expr> {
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

    /// The same value in every row.
    #[recursive::recursive]
    pub fn value(&self, expr: Expr) -> Result<Expr> {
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
