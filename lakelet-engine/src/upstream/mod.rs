//! What mends DataFusion's optimizer. A rule that can change an answer, or bring an expression to a
//! row on which it fails, is replaced by one that makes only the rewrites that are known to be right.
//!
//! `tests` has queries for some of the faults, which stock DataFusion must still get wrong.

mod dependencies;
mod distinct;
mod false_properties;
mod filters;
mod final_order;
mod guards;
mod joins;
mod lone_once;
mod merge_joins;
mod null_peers;
mod physical_pushdown;
mod repeated_calls;
mod rule;
mod sent_windows;
mod simplify;
mod sorts;
mod statistics;
mod steps;
#[cfg(test)]
mod tests;
mod window_filters;
mod window_keys;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::ApplyOrder::{BottomUp, TopDown};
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

use self::distinct::group_for_distinct;
pub use self::false_properties::ForgetExec;
use self::false_properties::forget_false_properties;
use self::final_order::{keep_final_order, keep_sorted_together};
use self::lone_once::drop_lone_once;
use self::merge_joins::hash_what_cannot_merge;
pub(crate) use self::physical_pushdown::shielded;
use self::physical_pushdown::{pick_columns_early, push_top_k_filters};
use self::rule::{LogicalRule, bottom_up, logical};
pub(crate) use self::rule::{PhysicalRule, Plan, physical};
pub(crate) use self::sent_windows::sort_by_all_window_keys;
pub(crate) use self::window_filters::SKIPPING_NULLS;

pub(crate) fn install(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut builder = builder.with_optimizer_rules(logical_rules(false));
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    // Scans have their filters already, and this would move the others past their guards.
    rules.retain(|rule| rule.name() != FilterPushdown::new().name());
    // It loses the groups whose `min` or `max` is NULL.
    rules.retain(|rule| rule.name() != TopKAggregation::new().name());
    for rule in rules.iter_mut() {
        if rule.name() == FilterPushdown::new_post_optimization().name() {
            *rule = physical("FilterPushdown(Post)", push_top_k_filters);
        } else if rule.name() == ProjectionPushdown::new().name() {
            *rule = physical("PickColumnsEarly", pick_columns_early);
        } else if rule.name() == AggregateStatistics::new().name() {
            *rule = Arc::new(statistics::AnswerFromStatistics);
        }
    }
    // What a join knows of its columns depends on its sides, which are chosen by then.
    let enforce = EnforceDistribution::new();
    let distribution = rules.iter().position(|rule| rule.name() == enforce.name());
    let forget = physical("ForgetFalseProperties", forget_false_properties);
    rules.insert(distribution.unwrap_or_default(), forget);
    // The last rule checks the plan.
    let last = rules.len() - 1;
    rules.insert(last, physical("RestoreSorts", sorts::restore_sorts));
    rules.insert(0, physical("HashWhatCannotMerge", hash_what_cannot_merge));
    rules.insert(0, physical("KeepFinalOrder", keep_final_order));
    rules.push(physical("KeepSortedTogether", keep_sorted_together));
    builder
}

/// A plan that `is_portable` has nothing that a worker could not be sent.
pub(crate) fn logical_rules(is_portable: bool) -> Vec<LogicalRule> {
    vec![
        logical("drop_lone_once", None, |plan, _| drop_lone_once(plan, true)),
        Arc::new(OptimizeUnions::new()),
        logical("simplify", Some(BottomUp), simplify::simplify),
        // These three are for the plans that programs build on a query's, and for the cluster.
        Arc::new(ReplaceDistinctWithAggregate::new()),
        Arc::new(DecorrelatePredicateSubquery::new()),
        Arc::new(ScalarSubqueryToJoin::new()),
        logical("push_filters", None, filters::push_filters),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmptyRelation::new()),
        logical("group_for_distinct", Some(TopDown), group_for_distinct),
        bottom_up("keep_group_keys", dependencies::keep_group_keys),
        Arc::new(OptimizeProjections::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(CommonSubexprEliminate::new()),
        bottom_up("compute_window_keys", window_keys::compute_window_keys),
        bottom_up("keep_group_keys", dependencies::keep_group_keys),
        Arc::new(OptimizeProjections::new()),
        bottom_up("filter_arguments", window_filters::filter_arguments),
        bottom_up("aggregate_each_frame", aggregate_each_frame),
        logical("drop_lone_once", None, |plan, _| {
            drop_lone_once(plan, false)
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
    // An exchange that spills has a file open for each thread, and its reader waits for ever on the
    // first while the rows are in the second. So each file is closed after one batch.
    options.execution.max_spill_file_size_bytes = 1;
}
