//! Keeps DataFusion's pushdown of filters and projections to the plans that it gets right.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};

type Plan = Arc<dyn ExecutionPlan>;

/// A rule that leaves a plan alone if it would get one of its steps wrong.
#[derive(Debug)]
pub(super) struct Guarded<R> {
    rule: R,
    misreads: fn(&Plan) -> bool,
}

/// DataFusion finds a filter's column in the input of a step by its name, and takes the first that
/// has it. Where names repeat, a scan could so be filtered on the wrong column.
pub(super) fn of_filters(rule: FilterPushdown) -> Guarded<FilterPushdown> {
    let misreads = repeats_a_name;
    Guarded { rule, misreads }
}

/// DataFusion moves the columns under a sort-merge join, but not those of the join's filter.
pub(super) fn of_projections() -> Guarded<ProjectionPushdown> {
    Guarded {
        rule: ProjectionPushdown::new(),
        misreads: |step| step.is::<SortMergeJoinExec>(),
    }
}

/// DataFusion takes the columns of every join for those of its left side and then its right, even
/// where it gives one side's alone. It pushes no projection through a join that has its own.
pub(super) fn shielded(step: Plan) -> Result<Plan> {
    use JoinType::*;
    let is_misread = |kind| matches!(kind, RightSemi | RightAnti | LeftMark | RightMark);
    let all = || Some(Vec::from_iter(0..step.schema().fields().len()));
    if let Some(join) = step.downcast_ref::<HashJoinExec>()
        && is_misread(join.join_type)
    {
        return Ok(Arc::new(join.with_projection(all())?));
    }
    match step.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) if is_misread(*join.join_type()) => Ok(Arc::new(join.with_projection(all())?)),
        _ => Ok(step),
    }
}

impl<R: PhysicalOptimizerRule> PhysicalOptimizerRule for Guarded<R> {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if plan.exists(|step| Ok((self.misreads)(step)))? {
            return Ok(plan);
        }
        let mut config = config.clone();
        // Our key filters do this. DataFusion's skips the NULL keys that NOT IN and INTERSECT need.
        config.optimizer.enable_join_dynamic_filter_pushdown = false;
        // That of `min(a), max(b + 1)` heeds only `a`.
        config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        self.rule.optimize(plan, &config)
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}

fn repeats_a_name(step: &Plan) -> bool {
    let schemas = match step.is::<HashJoinExec>() || step.is::<SortMergeJoinExec>() {
        true => step.children().iter().map(|side| side.schema()).collect(),
        false => vec![step.schema()],
    };
    let mut names = HashSet::new();
    let mut fields = schemas.iter().flat_map(|schema| schema.fields());
    fields.any(|field| !names.insert(field.name()))
}
