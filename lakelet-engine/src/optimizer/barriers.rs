//! DataFusion asks each filter and join for its statistics, and each asks all the steps below it. In
//! a deep plan, a step that knows none is put in every so often, where the asking ends.
//!
//! ```text
//! Filter                 =>  Filter
//!   80 levels of steps         Forget
//!                                80 levels of steps
//! ```

use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

const MOST_LEVELS: usize = 80;

/// `None` if the plan needs none.
pub(super) fn with_barriers(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if !is_deeper_than(MOST_LEVELS, plan) {
        return Ok(None);
    }
    Ok(Some(insert(plan.clone())?.0))
}

fn is_deeper_than(levels: usize, plan: &LogicalPlan) -> bool {
    levels == 0 || (plan.inputs().into_iter()).any(|input| is_deeper_than(levels - 1, input))
}

/// With how many levels there are down to the nearest barriers.
#[recursive::recursive]
fn insert(plan: LogicalPlan) -> Result<(LogicalPlan, usize)> {
    // Neither owes anyone the order of its input, which a barrier forgets too.
    let asks = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let mut levels = 0;
    let plan = plan.map_children(|input| {
        let (input, below) = insert(input)?;
        if asks && below >= MOST_LEVELS {
            let node = Arc::new(Barrier(input));
            return Ok(Transformed::yes(LogicalPlan::Extension(Extension { node })));
        }
        levels = levels.max(below);
        Ok(Transformed::yes(input))
    })?;
    Ok((plan.data, levels + 1))
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Barrier(LogicalPlan);

impl UserDefinedLogicalNodeCore for Barrier {
    fn name(&self) -> &str {
        "Barrier"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.swap_remove(0)))
    }
}
