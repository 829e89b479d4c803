//! What Lakelet adds to DataFusion's planning, for speed. None of it changes an answer.
//!
//! | Step | Does |
//! |---|---|
//! | [`barriers`] | Keeps the planning of a deep plan in proportion to its depth |
//! | [`repeats`] | Marks aggregates that occur more than once, to compute them once |
//! | [`joins`] | Orders joins by [`estimate`]d cost, and chooses how each is run |
//! | [`key_filters`] | Hands the keys of each join's built side to the scans under its other side |
//! | [`top_rows`] | Reads the other columns of a top-k only for the rows that win |
//! | [`leaders`] | Drops the rows that a filter on their rank would, before they are sorted |
//! | [`text_search`] | Runs LIKE without a regular expression |
//! | [`rollups`] | Makes the levels of a ROLLUP from groups, not from rows |
//! | [`distribution`] | Offers the query to a cluster |
//! | [`start`] | Runs all that off the runtime's threads, and starts the query |

mod barriers;
mod distribution;
mod estimate;
mod join_graph;
mod join_order;
mod join_tree;
mod joins;
mod key_collector;
mod key_filters;
mod leaders;
mod outer_joins;
mod repeats;
mod rollups;
mod selectivity;
mod shared_result;
mod start;
mod text_search;
mod top_rows;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use self::distribution::{DistributedPlanner, completed, portable};
pub(crate) use self::distribution::{Distribution, StaysLocal};
use self::joins::PlanJoins;
pub(crate) use self::start::{execute, execute_in_parts};
use crate::bounded;
use crate::upstream::{PhysicalRule, physical};

const ADD_KEY_FILTERS: &str = "AddKeyFilters";
const FIND_TOP_ROWS_FIRST: &str = "FindTopRowsFirst";
const KEEP_LEADERS: &str = "KeepLeaders";
const GROUP_ONCE: &str = "GroupOnce";
const QUICKEN_LIKE: &str = "QuickenLike";
const WRAP_STEPS: &str = "WrapSteps";
/// No worker could be sent what these plan.
const LOCAL_RULES: [&str; 6] = [
    ADD_KEY_FILTERS,
    FIND_TOP_ROWS_FIRST,
    KEEP_LEADERS,
    GROUP_ONCE,
    QUICKEN_LIKE,
    WRAP_STEPS,
];

/// A step is expected to spill if it would hold more than this part of the memory limit.
const HOLDING_DIVISOR: usize = 3;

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
    let plan_joins: PhysicalRule = Arc::new(PlanJoins {
        room: (memory_limit / HOLDING_DIVISOR) as f64,
    });
    if let Some(place) = (rules.iter()).position(|rule| rule.name() == plan_joins.name()) {
        rules[place] = plan_joins;
        let one_phase = physical("CollectInOnePhase", bounded::collect_in_one_phase);
        let top_rows = physical(FIND_TOP_ROWS_FIRST, top_rows::find_top_rows_first);
        let leaders = physical(KEEP_LEADERS, leaders::keep_leaders);
        rules.splice(place + 1..place + 1, [one_phase, top_rows, leaders]);
    }
    rules.push(physical(QUICKEN_LIKE, text_search::quicken_like));
    rules.push(physical(WRAP_STEPS, bounded::wrap_steps));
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
