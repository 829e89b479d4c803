//! How many tasks each stage has, what each reads, and where it runs.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_distributed::{
    BroadcastExec, DesiredTaskCountEvent, DesiredTaskCountEventResponse, DesiredTaskCountHandler,
    DistributedLeafExec, RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, WorkerResolver,
};
use lakelet_core::scan::parts::{scanned_bytes, shares};

use super::Plan;
use super::members::Team;

pub(super) struct Count {
    /// A scan wants a task for each so many bytes.
    pub(super) spread_above: u64,
}

#[async_trait]
impl DesiredTaskCountHandler for Count {
    async fn handle(
        &self,
        event: DesiredTaskCountEvent<'_>,
    ) -> Option<Result<DesiredTaskCountEventResponse>> {
        if must_be_whole(event.plan) {
            return Some(Ok(DesiredTaskCountEventResponse::maximum(1)));
        }
        match scanned_bytes(event.plan) {
            Some(bytes) => {
                let tasks = bytes.div_ceil(self.spread_above).max(1);
                Some(Ok(DesiredTaskCountEventResponse::desired(tasks as usize)))
            }
            // Every task would give all of its rows.
            None if event.plan.children().is_empty() => {
                Some(Ok(DesiredTaskCountEventResponse::maximum(1)))
            }
            None => None,
        }
    }
}

/// The steps above one that has a single partition take it to hold every row, as a LIMIT or a grand
/// total does. The library would still divide it among tasks.
fn must_be_whole(step: &Plan) -> bool {
    // Each task gets all the rows of a broadcast.
    let gathers_broadcast = matches!(step.children()[..], [input] if input.is::<BroadcastExec>());
    step.output_partitioning().partition_count() == 1
        && !(gathers_broadcast && step.fetch().is_none())
}

/// The library's own way would cut files that cannot be cut, and lose what is known of them.
pub(super) fn share_scan(
    event: ScaleUpLeafNodeEvent,
) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let shares = shares(event.plan, event.task_count)?;
    let leaf = DistributedLeafExec::try_new(Arc::clone(event.plan), shares);
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

/// A stage that needs every worker gives each the same share as last time, which it may have cached.
impl RouteTasksHandler for Team {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        (event.task_count == self.0.len())
            .then(|| self.get_urls().map(RouteTasksEventResponse::new))
    }
}
