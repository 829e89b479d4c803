//! Gives filters the faster LIKE, once no rule needs to recognise it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::LikeExpr;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use lakelet_core::operators::like::quickened;

use crate::upstream::Plan;

pub(super) fn quicken_like(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let rewrite = |step: Plan| match step.downcast_ref::<FilterExec>() {
        Some(filter)
            if filter
                .predicate()
                .exists(|part| Ok(part.is::<LikeExpr>()))? =>
        {
            let condition = quickened(filter.predicate(), &Arc::new(config.clone()))?;
            let filter = FilterExecBuilder::from(filter)
                .with_predicate(condition)
                .build()?;
            Ok(Transformed::yes(Arc::new(filter) as Plan))
        }
        _ => Ok(Transformed::no(step)),
    };
    plan.transform_up(rewrite).data()
}
