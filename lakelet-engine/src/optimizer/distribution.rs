//! Offers each query to a cluster, before it runs in this process.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;

use super::LOCAL_RULES;
use super::key_filters::add_key_filters;
use crate::bounded::wrap_steps;
use crate::upstream::{self, Plan};

/// Runs queries on other machines.
#[async_trait]
pub trait DistributedPlanner: Send + Sync {
    /// The query's rows, or `None` if it had better run here, by the `local` plan.
    async fn execute(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
        local: &Plan,
    ) -> Result<Option<SendableRecordBatchStream>>;
}

/// A session's distributed planner, as an extension of its config.
pub(crate) struct Distribution(pub(crate) Arc<dyn DistributedPlanner>);

pub(super) async fn offer(
    state: &SessionState,
    query: &LogicalPlan,
    local: &Plan,
) -> Result<Option<SendableRecordBatchStream>> {
    match state.config().get_extension::<Distribution>() {
        Some(planner) if state.config().get_extension::<StaysLocal>().is_none() => {
            planner.0.execute(state, query, local).await
        }
        _ => Ok(None),
    }
}

/// A state that plans no step whose parts must share memory, and none that only Lakelet can spell.
/// It has no query planner, which the caller gives it.
pub fn portable(state: &SessionState) -> SessionStateBuilder {
    let mut rules = state.physical_optimizers().to_vec();
    rules.retain(|rule| !LOCAL_RULES.contains(&rule.name()));
    rules.insert(
        0,
        upstream::physical("SortByAllWindowKeys", upstream::sort_by_all_window_keys),
    );

    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_physical_optimizer_rules(rules)
        .with_optimizer_rules(upstream::logical_rules(true));
    *builder.query_planner() = None;
    let options = builder.config().get_or_insert_default().options_mut();
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    // A plan for one thread has no exchange, at which it could be cut.
    options.execution.target_partitions = options.execution.target_partitions.max(2);
    builder
}

/// A part of a [`portable`] plan as a worker runs it: inside its memory limit, and with the key filters
/// whose join and scan are both in that part.
pub fn completed(part: Plan, config: &SessionConfig) -> Result<Plan> {
    wrap_steps(add_key_filters(part, config.options())?, config.options())
}

/// Keeps a statement's queries off the cluster. The addresses of rows mean nothing to a worker.
pub(crate) struct StaysLocal;
