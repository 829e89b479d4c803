//! What mends DataFusion's optimizer. A rule that can change an answer, or bring an expression to a
//! row on which it fails, is replaced by one that makes only the rewrites that are known to be right.
//!
//! `tests` has queries for some of the faults, which stock DataFusion must still get wrong.

mod dependencies;
mod false_properties;
mod filters;
mod final_order;
mod guards;
mod joins;
mod lone_once;
mod null_peers;
mod physical_pushdown;
mod repeated_calls;
mod rule;
mod simplify;
mod single_distinct;
mod sorts;
mod statistics;
#[cfg(test)]
mod tests;
mod window_keys;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::enforce_distribution::EnforceDistribution;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use lakelet_dialects::functions::aggregate_each_frame;

pub use self::false_properties::ForgetExec;
use self::lone_once::DropLoneOnce;
pub(crate) use self::physical_pushdown::shielded;
use self::rule::bottom_up;

pub(crate) fn install(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut builder = builder.with_optimizer_rules(logical_rules(false));
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    // Scans have their filters already, and this would move the others past their guards.
    rules.retain(|rule| rule.name() != FilterPushdown::new().name());
    // It loses the groups whose `min` or `max` is NULL.
    rules.retain(|rule| rule.name() != TopKAggregation::new().name());
    for rule in rules.iter_mut() {
        if rule.name() == physical_pushdown::TopKFilters.name() {
            *rule = Arc::new(physical_pushdown::TopKFilters);
        } else if rule.name() == ProjectionPushdown::new().name() {
            *rule = Arc::new(physical_pushdown::PickColumnsEarly);
        } else if rule.name() == AggregateStatistics::new().name() {
            *rule = Arc::new(statistics::AnswerFromStatistics);
        }
    }
    // What a join knows of its columns depends on its sides, which are chosen by then.
    let distribution = rules
        .iter()
        .position(|rule| rule.name() == EnforceDistribution::new().name());
    rules.insert(
        distribution.unwrap_or_default(),
        Arc::new(false_properties::ForgetFalseProperties),
    );
    // The last rule checks the plan.
    rules.insert(rules.len() - 1, Arc::new(sorts::RestoreSorts));
    rules.insert(0, Arc::new(final_order::KeepFinalOrder));
    rules.push(Arc::new(final_order::KeepSortedTogether));
    builder
}

/// A plan that `is_portable` has nothing that a worker could not be sent.
pub(crate) fn logical_rules(is_portable: bool) -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    vec![
        Arc::new(DropLoneOnce {
            spares_recursion: true,
        }),
        Arc::new(OptimizeUnions::new()),
        Arc::new(simplify::Simplify),
        // These three are for the plans that programs build on a query's, and for the cluster.
        Arc::new(ReplaceDistinctWithAggregate::new()),
        Arc::new(DecorrelatePredicateSubquery::new()),
        Arc::new(ScalarSubqueryToJoin::new()),
        Arc::new(filters::PushFilters),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmptyRelation::new()),
        Arc::new(single_distinct::GroupForDistinct),
        bottom_up("keep_group_keys", dependencies::keep_group_keys),
        Arc::new(OptimizeProjections::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(CommonSubexprEliminate::new()),
        bottom_up("compute_window_keys", window_keys::compute_window_keys),
        bottom_up("keep_group_keys", dependencies::keep_group_keys),
        Arc::new(OptimizeProjections::new()),
        bottom_up("aggregate_each_frame", aggregate_each_frame),
        Arc::new(DropLoneOnce {
            spares_recursion: false,
        }),
        bottom_up("heed_guards", move |plan| {
            guards::heed_guards(plan, is_portable)
        }),
        bottom_up("wait_for_null_peers", null_peers::wait_for_null_peers),
    ]
}

pub(crate) fn set_defaults(options: &mut ConfigOptions) {
    options.optimizer.max_passes = 1;
    options.sql_parser.default_null_ordering = "nulls_last".into();
    // It fails where the two kinds of plan differ on whether a column can be NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
}
