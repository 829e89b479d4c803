//! Keeps DataFusion from dropping a key of GROUP BY because the others seem to determine it.
//!
//! It takes the keys of an earlier grouping to determine its totals, even after UNNEST has made
//! several rows of one.
//!
//! ```text
//! Aggregate BY b, e               =>  Aggregate BY b, e
//!   Unnest, "b determines e"            Projection *, with no dependencies
//!                                         Unnest, "b determines e"
//! ```

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, Projection};

pub(super) fn keep_group_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Aggregate(mut step)
            if step.group_expr.len() > 1
                && !step.input.schema().functional_dependencies().is_empty() =>
        {
            let schema = (**step.input.schema()).clone();
            let schema = schema.with_functional_dependencies(FunctionalDependencies::empty())?;
            let input = Projection::new_from_schema(step.input, Arc::new(schema));
            step.input = Arc::new(LogicalPlan::Projection(input));
            Ok(Transformed::yes(LogicalPlan::Aggregate(step)))
        }
        other => Ok(Transformed::no(other)),
    }
}
