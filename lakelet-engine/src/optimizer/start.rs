//! Plans a query and starts it. If its rows turn out to be wide before the first is sent, it starts
//! again with shorter batches.

use std::pin::Pin;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{execute_stream, execute_stream_partitioned};
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryFutureExt, stream};
use lakelet_core::cancellation::off_thread;
use tokio::sync::mpsc;

use super::distribution;
use crate::bounded::{Batches, Restart};
use crate::upstream::Plan;

/// Starts a plan in one stream or in several.
type Execute = fn(Plan, Arc<TaskContext>) -> Result<Vec<SendableRecordBatchStream>>;

/// The rows of a query. It is planned now, and runs when they are asked for.
pub(crate) async fn execute(query: DataFrame) -> Result<Batches> {
    let planned = Planned::new(query, |plan, task| Ok(vec![execute_stream(plan, task)?])).await?;
    let parts = planned
        .start()
        .map_ok(|parts| stream::iter(parts).flatten());
    Ok(parts.try_flatten_stream().boxed())
}

/// The rows of a query, in as many streams as it has.
pub(crate) async fn execute_in_parts(query: DataFrame) -> Result<Vec<Batches>> {
    let planned = Planned::new(query, execute_stream_partitioned).await?;
    planned.start().await
}

struct Planned {
    state: SessionState,
    query: LogicalPlan,
    execute: Execute,
    restart: Arc<Restart>,
    parts: Vec<SendableRecordBatchStream>,
}

impl Planned {
    async fn new(query: DataFrame, execute: Execute) -> Result<Self> {
        let (mut state, query) = query.into_parts();
        let restart = Arc::new(Restart::default());
        // COPY has written rows long before it gives its one.
        if !matches!(query, LogicalPlan::Copy(_)) {
            state.config_mut().set_extension(Arc::clone(&restart));
        }
        let planning = async move {
            let plan = state.create_physical_plan(&query).await?;
            let parts = match distribution::offer(&state, &query, &plan).await? {
                Some(batches) => vec![batches],
                None => execute(plan, state.task_ctx())?,
            };
            Ok(Self {
                state,
                query,
                execute,
                restart,
                parts,
            })
        };
        Ok(off_thread(planning).await?)
    }

    async fn start(mut self) -> Result<Vec<Batches>> {
        loop {
            let parts = until_first_row(self.parts).await;
            let Some(batch_size) = self.restart.settle() else {
                return Ok(parts);
            };
            drop(parts);
            self.state.config_mut().options_mut().execution.batch_size = batch_size;
            self = Self::new(DataFrame::new(self.state, self.query), self.execute).await?;
        }
    }
}

/// The same streams, once any has something to give or all have ended.
async fn until_first_row(parts: Vec<SendableRecordBatchStream>) -> Vec<Batches> {
    let (announce, mut announced) = mpsc::unbounded_channel();
    let start = move |part: SendableRecordBatchStream| {
        let announce = announce.clone();
        let task = SpawnedTask::spawn(async move {
            let mut part = part.peekable();
            if Pin::new(&mut part).peek().await.is_some() {
                let _ = announce.send(());
            }
            part
        });
        let lost = |error| DataFusionError::ExecutionJoin(Box::new(error));
        let part = task.join_unwind().map_err(lost);
        part.try_flatten_stream().boxed()
    };
    let parts = parts.into_iter().map(start).collect();
    announced.recv().await;
    parts
}
