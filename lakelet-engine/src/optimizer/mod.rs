//! What Lakelet adds to DataFusion's planning, for speed. None of it changes an answer.
//!
//! | Step | Does |
//! |---|---|
//! | [`repeats`] | Marks aggregates that occur more than once, to compute them once |
//! | [`joins`] | Orders joins by [`estimate`]d cost, and chooses how each is run |
//! | [`key_filters`] | Hands the keys of each join's built side to the scans under its other side |
//! | [`rollups`] | Makes the levels of a ROLLUP from groups, not from rows |
//! | [`memory_retry`] | Plans again with joins that spill, if memory runs out before the first row |
//! | [`distribution`] | Offers the query to a cluster |

mod distribution;
mod estimate;
mod join_graph;
mod join_order;
mod join_tree;
mod joins;
mod key_collector;
mod key_filters;
mod memory_retry;
mod outer_joins;
mod repeats;
mod rollups;
mod selectivity;
mod shared_result;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use self::distribution::{DistributedPlanner, portable, with_key_filters};
pub(crate) use self::distribution::{Distribution, execute_in_parts};
use self::joins::{Budget, PlanJoins};
pub(crate) use self::memory_retry::execute;
use crate::upstream::{PhysicalRule, physical};

const ADD_KEY_FILTERS: &str = "AddKeyFilters";
const GROUP_ONCE: &str = "GroupOnce";

/// A hash table, which cannot spill, is planned to take at most this part of the memory limit.
const HASH_TABLE_DIVISOR: usize = 3;

pub(crate) fn install(
    mut builder: SessionStateBuilder,
    memory_limit: usize,
) -> SessionStateBuilder {
    let optimizer = builder.physical_optimizers();
    let rules = &mut optimizer.get_or_insert_with(PhysicalOptimizer::new).rules;
    let late = FilterPushdown::new_post_optimization();
    // DataFusion's last pushdown must come after every rule that rebuilds the plan.
    let place = rules.iter().position(|rule| rule.name() == late.name());
    let place = place.unwrap_or(rules.len());
    let add_key_filters = physical(ADD_KEY_FILTERS, key_filters::add_key_filters);
    rules.insert(place, add_key_filters);
    rules.insert(place + 1, physical(GROUP_ONCE, rollups::group_once));
    plan_joins(rules, memory_limit, false);
    builder.with_query_planner(Arc::new(repeats::Planner::default()))
}

/// DataFusion's settings where the plans made here want others.
pub(crate) fn set_defaults(options: &mut ConfigOptions) {
    // Filtered keys are sparse, and an array over their range still beats a hash table.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
    options.execution.perfect_hash_join_min_key_density = 0.05;
    // A megabyte of Parquet can hold millions of rows.
    options.optimizer.repartition_file_min_size = 1 << 20;
}

/// Puts [`PlanJoins`] in the place of the rule with its name.
fn plan_joins(rules: &mut [PhysicalRule], memory_limit: usize, assumes_worst_case: bool) {
    let rule: PhysicalRule = Arc::new(PlanJoins(Budget {
        bytes: (memory_limit / HASH_TABLE_DIVISOR) as f64,
        assumes_worst_case,
    }));
    for place in rules.iter_mut().filter(|old| old.name() == rule.name()) {
        *place = Arc::clone(&rule);
    }
}
