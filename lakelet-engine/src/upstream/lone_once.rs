//! Takes out each [`Once`] that has no copy, and would only stand in the optimizer's way.
//!
//! ```text
//! Union              =>  Union
//!   Once 1: Scan a         Scan a
//!   Once 2: Scan b         Once 2: Scan b
//!   Once 2: Scan b         Once 2: Scan b
//! ```

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use lakelet_dialects::once::Once;

use super::rule::Rewritten;

/// With `spares_recursion`, one over a recursive query stays: DataFusion drops columns of such a query
/// that its own next round needs.
pub(super) fn drop_lone_once(plan: LogicalPlan, spares_recursion: bool) -> Rewritten {
    let copies = Once::count_copies(&plan)?;
    if copies.values().all(|count| *count > 1) {
        return Ok(Transformed::no(plan));
    }
    let is_recursive = |once: &Once| matches!(once.input(), LogicalPlan::RecursiveQuery(_));
    plan.transform_up_with_subqueries(|step| match Once::of(&step) {
        Some(once) if spares_recursion && is_recursive(once) => Ok(Transformed::no(step)),
        Some(once) if copies[&once.number] == 1 => Ok(Transformed::yes(once.input().clone())),
        _ => Ok(Transformed::no(step)),
    })
}
