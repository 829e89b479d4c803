//! Where hash joins are not preferred, keeps one all the same for what a sort-merge join gets wrong.
//!
//! In a FULL JOIN it repeats rows whose condition is NULL, and it cannot compare zoned timestamps.
//!
//! ```text
//! SortMergeJoin ON a.k = b.k AND a.v < b.v  =>  HashJoin ON a.k = b.k AND a.v < b.v
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode, SortMergeJoinExec};

use super::Plan;

pub(super) fn hash_what_cannot_merge(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let replace = |step: Plan| {
        let Some(join) = step.downcast_ref().filter(|join| is_doubtful(join)) else {
            return Ok(Transformed::no(step));
        };
        let left = Arc::clone(join.left());
        let right = Arc::clone(join.right());
        HashJoinExecBuilder::new(left, right, join.on.clone(), join.join_type)
            .with_filter(join.filter.clone())
            .with_null_equality(join.null_equality)
            .with_partition_mode(PartitionMode::Partitioned)
            .build_exec()
            .map(Transformed::yes)
    };
    Ok(plan.transform_up(replace)?.data)
}

fn is_doubtful(join: &SortMergeJoinExec) -> bool {
    let schema = join.left().schema();
    let mut types = join.on.iter().map(|(key, _)| key.data_type(&schema));
    join.filter.is_some() || types.any(|key| matches!(key, Ok(DataType::Timestamp(_, Some(_)))))
}
