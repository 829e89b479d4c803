//! The worker: it runs the stages that it is sent.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    BroadcastExec, DistributedConfig, DistributedExt, ExecuteTaskRequest, ProducerHeadSpec,
    TaskKey, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::{StreamExt, future};
use lakelet_core::Error;
use lakelet_engine::config::ServerConfig;
use lakelet_engine::{Engine, cluster};
use tonic::service::Routes;

use super::channels::Channels;
use super::codec::Codec;
use super::loans::Received;
use super::notices::Kept;
use super::{Plan, SETTINGS_HEADER, members};
use crate::browsers;
use crate::credentials::Credentials;
use crate::metrics::Metrics;

const RELEASE_PAUSE: Duration = Duration::from_millis(200);

pub(crate) fn routes(
    engine: Engine,
    settings: &ServerConfig,
    metrics: &Arc<Metrics>,
) -> lakelet_core::Result<Router> {
    let runtime = Arc::clone(engine.runtime());
    let channels = Channels::new(settings)?;
    let tasks = metrics.tasks.clone();
    if settings.tls_cert.is_some() && settings.worker_ca.is_none() {
        tracing::warn!("without `server.worker_ca`, this worker cannot call the others");
    }
    let notices = Kept::default();
    let loans = Received::default();
    let (of_tasks, lent) = (notices.clone(), loans.clone());
    let state_for = move |task| {
        tasks.inc();
        future::ready(state_for(task, &engine, &channels, &of_tasks, &lent))
    };
    let worker = Worker::from_session_builder(state_for)
        .with_runtime_env(runtime)
        .with_version(members::new_instance_name());
    tokio::spawn(release_ended_tasks(worker.clone()));
    let credentials = Arc::new(Credentials::of_workers(settings));
    let guard = (credentials, Arc::clone(metrics));
    let routes = Routes::new(worker.into_worker_server()).into_axum_router();
    let routes = notices.add_route(routes.route_layer(from_fn(browsers::keep_out)));
    Ok(loans
        .add_route(routes)
        .route_layer(from_fn_with_state(guard, require_token)))
}

/// The library keeps tasks in a cache, which frees what was removed from it only while it is used.
/// Until then an ended task keeps its hash tables, so this asks for a task that does not exist.
async fn release_ended_tasks(worker: Worker) {
    loop {
        let request = ExecuteTaskRequest {
            task_key: TaskKey {
                query_id: uuid::Uuid::nil(),
                stage_id: 0,
                task_number: 0,
            },
            target_partition_start: 0,
            target_partition_end: 0,
            producer_head_spec: ProducerHeadSpec::None,
        };
        let asking = tokio::time::timeout(RELEASE_PAUSE, worker.execute_task(request));
        let _ = tokio::join!(asking, tokio::time::sleep(RELEASE_PAUSE));
    }
}

async fn require_token(
    State((credentials, metrics)): State<(Arc<Credentials>, Arc<Metrics>)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    if credentials.user(&head).await.is_err() {
        metrics.refused_logins.inc();
        return tonic::Status::unauthenticated("the worker token is missing or wrong").into_http();
    }
    next.run(Request::from_parts(head, body)).await
}

fn state_for(
    mut task: WorkerQueryContext,
    engine: &Engine,
    channels: &Channels,
    notices: &Kept,
    loans: &Received,
) -> Result<SessionState> {
    let settings = (task.headers.get(SETTINGS_HEADER))
        .and_then(|header| serde_json::from_slice(&BASE64_STANDARD.decode(header).ok()?).ok())
        .ok_or_else(|| Error::invalid("the task comes without its session's settings"))?;
    let codec = Codec::new(engine.clone()).of_task(notices.of_task(&task.headers)?, loans.clone());
    let config = (task.builder.config().take().unwrap_or_default())
        .with_distributed_channel_resolver(channels.clone())
        .with_distributed_user_codec(codec)
        .with_distributed_worker_plan_rewrite_handler(complete);
    Ok(cluster::worker_state(engine, config, &settings)?)
}

/// Adds the steps that are not sent.
fn complete(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    // For EXPLAIN ANALYZE, the server matches its steps with ours by their order.
    if DistributedConfig::from_session_config(event.session_config)?.collect_metrics {
        return Ok(WorkerPlanRewriteEventResponse::new(event.plan));
    }
    // Given other inputs, the library's union would deal them out to the workers in another way.
    let is_dealt_union = |step: &Plan| Ok(step.name() == "ChildrenIsolatorUnionExec");
    let plan = if event.plan.exists(is_dealt_union)? {
        event.plan
    } else {
        cluster::completed(event.plan, event.session_config)?
    };
    // The library replaces these when they are at the top.
    let plan = if plan.is::<RepartitionExec>() || plan.is::<BroadcastExec>() {
        let input = Arc::new(ReportPanics(Arc::clone(plan.children()[0])));
        plan.with_new_children(vec![input])?
    } else {
        Arc::new(ReportPanics(plan))
    };
    Ok(WorkerPlanRewriteEventResponse::new(plan))
}

/// The library takes a stage that panics for one that has ended, which would be a short result.
#[derive(Debug)]
struct ReportPanics(Plan);

impl ExecutionPlan for ReportPanics {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = AssertUnwindSafe(self.0.execute(partition, context)?).catch_unwind();
        let batches = batches
            .map(|batch| batch.unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into())));
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(stream))
    }
}

impl DisplayAs for ReportPanics {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
