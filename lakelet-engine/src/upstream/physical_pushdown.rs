//! Keeps DataFusion's pushdown of filters and projections to the plans that it gets right.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::{
    ProjectionExec, remove_unnecessary_projections, try_embed_projection,
};
use lakelet_core::expressions::as_column;

use super::Plan;

/// DataFusion's last pushdown, for the filters of top-k sorts alone.
///
/// ```text
/// TopK 10 BY a  =>  TopK 10 BY a
///   Scan              Scan WHERE a can still be among the 10
/// ```
pub(super) fn push_top_k_filters(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    // DataFusion finds a filter's column in the input of a step by its name, and takes the first
    // that has it. Where names repeat, a scan could so be filtered on the wrong column.
    if plan.exists(|step| Ok(repeats_a_name(step)))? {
        return Ok(plan);
    }
    let mut config = config.clone();
    // Our key filters do this. DataFusion's skips the NULL keys that some joins need.
    config.optimizer.enable_join_dynamic_filter_pushdown = false;
    // That of `min(a), max(b + 1)` heeds only `a`.
    config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    FilterPushdown::new_post_optimization().optimize(plan, &config)
}

fn repeats_a_name(step: &Plan) -> bool {
    let schemas = if step.is::<HashJoinExec>() || step.is::<SortMergeJoinExec>() {
        step.children().iter().map(|side| side.schema()).collect()
    } else {
        vec![step.schema()]
    };
    let mut names = HashSet::new();
    let mut fields = schemas.iter().flat_map(|schema| schema.fields());
    fields.any(|field| !names.insert(field.name()))
}

/// Moves down the choice of columns, but no computation. DataFusion would compute a select list
/// before the filter that guards it.
///
/// ```text
/// Projection b / a  =>  Projection b / a
///   Filter c > 0          Filter c > 0, giving only a and b
/// ```
pub(super) fn pick_columns_early(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let pushed = |step: Plan| {
        let Some(projection) = step.downcast_ref::<ProjectionExec>() else {
            return Ok(Transformed::no(step));
        };
        let input = projection.input();
        let mut outputs = projection.expr().iter();
        let only_picks = outputs.all(|output| as_column(&output.expr).is_some());
        let filter = input.downcast_ref::<FilterExec>();
        let embedded = match (filter, input.downcast_ref::<HashJoinExec>()) {
            // DataFusion moves the columns under such a join, but not those of its filter.
            _ if input.is::<SortMergeJoinExec>() => None,
            _ if only_picks || input.children().is_empty() => {
                return remove_unnecessary_projections(step);
            }
            (Some(filter), _) if filter.projection().is_none() => {
                try_embed_projection(projection, filter)?
            }
            (_, Some(join)) if join.projection.is_none() => try_embed_projection(projection, join)?,
            _ => None,
        };
        Ok(embedded.map_or(Transformed::no(step), Transformed::yes))
    };
    Ok(plan.transform_down(pushed)?.data)
}

/// DataFusion takes the columns of every join for those of its left side and then its right, even
/// where it gives one side's alone. It pushes no projection through a join that has its own.
pub(crate) fn shielded(step: Plan) -> Result<Plan> {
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
