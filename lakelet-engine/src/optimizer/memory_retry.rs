//! Runs a query again if an estimate was too low, and a step that cannot spill ran out of memory.
//!
//! ```text
//! HashJoin, whose built side proved too large  =>  SortMergeJoin, which spills
//!   Scan a, Scan b                                   Sort over Scan a, Sort over Scan b
//! ```

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::prelude::DataFrame;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::shared_result::SharedResultExec;
use super::{distribution, plan_joins};
use crate::upstream::Plan;

/// The rows of a query. Once one has been sent, it is not retried.
pub(crate) async fn execute(
    query: DataFrame,
    memory_limit: usize,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let (state, query) = query.into_parts();
    let plan = state.create_physical_plan(&query).await?;
    let may_help =
        plan.exists(|step| Ok(step.is::<HashJoinExec>() || step.is::<SharedResultExec>()))?;
    let mut batches = start(&state, &query, plan).await?;

    let from_first = async move {
        match batches.next().await {
            Some(Err(error)) if may_help && is_out_of_memory(&error) => {
                drop(batches);
                let state = worst_case_state(state, memory_limit);
                let plan = state.create_physical_plan(&query).await?;
                Ok::<_, DataFusionError>(start(&state, &query, plan).await?.boxed())
            }
            None => Ok(stream::empty().boxed()),
            first => Ok(stream::iter(first).chain(batches).boxed()),
        }
    };
    Ok(stream::once(from_first).try_flatten().boxed())
}

async fn start(
    state: &SessionState,
    query: &LogicalPlan,
    plan: Plan,
) -> Result<SendableRecordBatchStream> {
    match distribution::offer(state, query, &plan).await? {
        Some(batches) => Ok(batches),
        None => execute_stream(plan, state.task_ctx()),
    }
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// A state that trusts no estimate to keep a join small.
fn worst_case_state(state: SessionState, memory_limit: usize) -> SessionState {
    let mut rules = state.physical_optimizers().to_vec();
    plan_joins(&mut rules, memory_limit, true);
    // They hold the time that `now()` gives.
    let properties = state.execution_props().clone();
    let mut state = SessionStateBuilder::new_from_existing(state)
        .with_physical_optimizer_rules(rules)
        .build();
    *state.execution_props_mut() = properties;
    state
}
