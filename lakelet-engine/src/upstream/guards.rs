//! Keeps each operand that can fail from the rows that an earlier one has settled. See [`Lazy`].
//!
//! ```text
//! Filter a <> 0 AND b / a > 1  =>  Filter b / a > 1
//!                                    Filter a <> 0
//! Filter a = 0 OR b / a > 1    =>  Filter CASE WHEN a = 0 THEN true ELSE b / a > 1 END
//! ```

use std::mem::take;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use lakelet_core::operators::failures::{MayHold, can_fail};
use lakelet_dialects::conditions::{all, conjuncts};
use lakelet_dialects::lazy::Lazy;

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
                *left = join_key(&lazy, take(left), format!("LeftKey{position}"))?;
                *right = join_key(&lazy, take(right), format!("RightKey{position}"))?;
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

/// DataFusion makes a column of a computed key, and two could get one name.
fn join_key(lazy: &Lazy<'_>, key: Expr, name: String) -> Result<Expr> {
    Ok(match key.unalias() {
        column @ Expr::Column(_) => column,
        computed => lazy.value(computed)?.alias(name),
    })
}
