//! A WITH query, and the outer rows of a subquery, are copied to each use. Nested, those double a plan
//! at each level.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use lakelet_core::{Error, ErrorKind, Result};

/// In a statement's query.
const MAX_STEPS: usize = 50_000;

/// Fails, after counting no further, if the plan has more steps than that.
pub(crate) fn require_at_most(most: usize, plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    plan.apply_with_subqueries(|_| {
        steps += 1;
        if steps > most {
            return Ok(TreeNodeRecursion::Stop);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if steps > most {
        let message = format!("its plan has more than {most} steps");
        return Err(Error::new(ErrorKind::LimitExceeded, message)
            .with_help("a WITH query counts once for each use; store one in a table"));
    }
    Ok(())
}

pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    require_at_most(MAX_STEPS, plan).map_err(|error| error.context("the query is too large"))
}
