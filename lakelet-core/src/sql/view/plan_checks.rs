//! Refuses what only a view's finished plan shows.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Join, LogicalPlan};

use super::untranslatable;
use super::value::{Kind, Value, no_rule};
use crate::sql::query::{keeps_nulls, padded_operand};
use crate::{Error, ErrorKind, Result};

/// A view that reads another twice doubles the plan, so short texts can stand for huge ones.
const MAX_STEPS: usize = 10_000;

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    plan.apply_with_subqueries(|step| {
        steps += 1;
        if steps > MAX_STEPS {
            let message = format!("its plan has more than {MAX_STEPS} steps");
            return Err(Error::new(ErrorKind::LimitExceeded, message).into());
        }
        if let LogicalPlan::Join(join) = step {
            check_using(join)?;
        }
        step.apply_expressions(|expr| match keeps_nulls(expr, step) {
            true => Ok(TreeNodeRecursion::Continue),
            false => Err(untranslatable("a subquery after IN whose NULLs would be lost").into()),
        })
    })?;
    // One engine pads a CHAR(n) when it reads it, and another trims it.
    match padded_operand(plan)? {
        Some(column) => Err(untranslatable(format!(
            "the CHAR column `{column}` in a function or a pattern"
        ))),
        None => Ok(()),
    }
}

/// These keys would be compared by DataFusion's rules.
fn check_using(join: &Join) -> Result<()> {
    for (left, right) in &join.on {
        let left = Value::of(left.clone(), join.left.schema())?;
        let right = Value::of(right.clone(), join.right.schema())?;
        let alike = matches!(left.kind(), Kind::Integer | Kind::Text | Kind::Binary)
            && left.kind() == right.kind();
        if !alike && left.data_type != right.data_type {
            return Err(no_rule("USING", &[left, right]));
        }
    }
    Ok(())
}
