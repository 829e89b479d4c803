//! Spreads large queries over workers, with `datafusion-distributed`.
//!
//! The server plans, lists the files, loads their deletes and commits. Workers hold no catalog: each
//! is sent its share of the files, and reads them with secrets of its own, or with the keys that a catalog lends.

mod channels;
mod codec;
mod files;
mod loans;
mod members;
mod notices;
mod planning;
mod tasks;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::display_plan_ascii;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakelet_core::Error;
use lakelet_core::scan::parts::scanned_bytes;
use lakelet_engine::Engine;
use lakelet_engine::cluster::{self, DistributedPlanner};
use lakelet_engine::config::ServerConfig;

use self::channels::Channels;
use self::members::{Members, Team};
use self::planning::Planning;
pub(crate) use self::worker::routes as worker_routes;
use crate::metrics::Metrics;

type Plan = Arc<dyn ExecutionPlan>;

/// The header that carries a session's settings to the workers.
const SETTINGS_HEADER: &str = "lakelet-settings";

pub(crate) struct Cluster {
    members: Arc<Members>,
    planning: Planning,
    metrics: Arc<Metrics>,
}

impl Cluster {
    /// A worker that does not answer now is used once it does.
    pub(crate) async fn start(
        workers: &[String],
        engine: &Engine,
        settings: &ServerConfig,
        metrics: &Arc<Metrics>,
    ) -> lakelet_core::Result<Arc<Self>> {
        let channels = Channels::new(settings)?;
        Ok(Arc::new(Self {
            members: Members::start(workers, channels.clone(), metrics).await?,
            planning: Planning {
                channels,
                engine: engine.clone(),
                spread_above: settings.spread_above as u64,
            },
            metrics: Arc::clone(metrics),
        }))
    }

    fn is_large(&self, plan: &Plan) -> Result<bool> {
        let mut largest = 0;
        plan.apply(|step| {
            largest = largest.max(scanned_bytes(step).unwrap_or(0));
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(largest > self.planning.spread_above)
    }

    async fn run(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
        local: &Plan,
    ) -> Result<Option<SendableRecordBatchStream>> {
        let mut team = self.members.team();
        let supply = loans::supply(local, &team, &self.planning.channels).await?;
        loop {
            let run = uuid::Uuid::new_v4().to_string();
            let Some((plan, state)) = self.planning.staged(state, query, &team, &run).await else {
                return Ok(None);
            };
            self.metrics.spread.inc();
            let mut batches = execute_stream(Arc::clone(&plan), state.task_ctx())?;
            let first = match batches.next().await {
                Some(Err(error)) => error,
                first => {
                    let rest = batches.take(if first.is_some() { usize::MAX } else { 0 });
                    let channels = self.planning.channels.clone();
                    let notices =
                        notices::collect(channels, team.clone(), run, cluster::notices(&state));
                    let ending = async move {
                        drop(supply);
                        notices.await;
                    };
                    let ending = stream::once(ending).filter_map(|()| future::ready(None));
                    let members = Arc::clone(&self.members);
                    let rest = rest.or_else(move |error| {
                        name_lost_workers(error, Arc::clone(&members), team.clone())
                    });
                    let all = stream::iter(first).chain(rest).chain(ending);
                    let stream = RecordBatchStreamAdapter::new(plan.schema(), all);
                    return Ok(Some(Box::pin(stream)));
                }
            };
            drop(batches);
            let lost = self.members.lost_from(&team).await;
            if lost.is_empty() {
                return Ok(Some(only(plan.schema(), Err(first))));
            }
            tracing::warn!(
                lost = lost.join(", "),
                "a query runs again without the workers that it lost"
            );
            self.metrics.reruns.inc();
            team = self.members.still_up(team);
        }
    }

    async fn explain(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
        local: &Plan,
    ) -> Result<Option<SendableRecordBatchStream>> {
        let team = self.members.team();
        let Some((plan, _)) = self.planning.staged(state, query, &team, "").await else {
            return Ok(None);
        };
        let plans = [
            state.optimize(query)?.display_indent().to_string(),
            display_plan_ascii(plan.as_ref(), false),
        ];
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec!["logical_plan", "physical_plan"])),
            Arc::new(StringArray::from_iter_values(plans)),
        ];
        let batch = RecordBatch::try_new(local.schema(), columns)?;
        Ok(Some(only(local.schema(), Ok(batch))))
    }
}

#[async_trait]
impl DistributedPlanner for Cluster {
    async fn execute(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
        local: &Plan,
    ) -> Result<Option<SendableRecordBatchStream>> {
        match query {
            LogicalPlan::Explain(explain) => self.explain(state, &explain.plan, local).await,
            LogicalPlan::Copy(_) => Ok(None),
            _ if self.is_large(local)? => self.run(state, query, local).await,
            _ => Ok(None),
        }
    }
}

/// Once a row has been sent, a lost worker fails the query.
async fn name_lost_workers(
    error: DataFusionError,
    members: Arc<Members>,
    team: Team,
) -> Result<RecordBatch> {
    let lost = members.lost_from(&team).await;
    if lost.is_empty() {
        return Err(error);
    }
    let lost = lost.join(" and ");
    let problem = format!("worker {lost} was lost after the first rows were sent");
    Err(Error::unavailable(problem)
        .with_help("the rows so far are not the whole result; run the query again")
        .into())
}

fn only(schema: SchemaRef, item: Result<RecordBatch>) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter([item])))
}
