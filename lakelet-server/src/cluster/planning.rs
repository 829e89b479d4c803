//! Plans a query in stages, if all of it can be sent to workers.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_distributed::{DistributedExec, DistributedExt, SessionStateBuilderExt};
use http::{HeaderMap, HeaderValue};
use lakelet_core::Error;
use lakelet_core::scan::parts::with_deletes_loaded;
use lakelet_engine::{Engine, cluster, message_without_values};

use super::channels::Channels;
use super::codec::Codec;
use super::members::Team;
use super::notices::RUN_HEADER;
use super::{Plan, SETTINGS_HEADER, tasks};

pub(super) struct Planning {
    pub(super) channels: Channels,
    pub(super) engine: Engine,
    pub(super) spread_above: u64,
}

impl Planning {
    /// The plan and the state to run it in, or `None` if the query should run on the server.
    ///
    /// An error in the query itself comes up again there.
    pub(super) async fn staged(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
        team: &Team,
        run: &str,
    ) -> Option<(Plan, SessionState)> {
        if team.0.is_empty() {
            return None;
        }
        let planned = async {
            check_expressions(query)?;
            let state = self.state(state, team, run, matches!(query, LogicalPlan::Analyze(_)))?;
            Result::<_>::Ok((state.create_physical_plan(query).await?, state))
        };
        // The local plan has given the notices that planning gives.
        let notices = cluster::notices(state);
        let so_far = notices.take_pending();
        let planned = planned.await;
        notices.take_pending();
        notices.add_pending(so_far);
        match planned {
            Ok((plan, state)) => {
                let has_stages = plan.exists(|step| Ok(step.is::<DistributedExec>())).ok()?;
                has_stages.then_some((plan, state))
            }
            Err(error) => {
                let cause = message_without_values(&Error::from(error).summary(), "");
                tracing::info!(cause, "a query cannot be spread, and runs on the server");
                None
            }
        }
    }

    fn state(
        &self,
        session: &SessionState,
        team: &Team,
        run: &str,
        collects_metrics: bool,
    ) -> Result<SessionState> {
        let settings = serde_json::to_vec(&cluster::settings(session.config_options()));
        let settings = BASE64_STANDARD.encode(settings.map_err(Error::internal)?);
        let mut headers = HeaderMap::new();
        for (name, value) in [(SETTINGS_HEADER, settings.as_str()), (RUN_HEADER, run)] {
            headers.insert(name, HeaderValue::try_from(value).map_err(Error::internal)?);
        }

        let spread_above = self.spread_above;
        let mut state = cluster::portable(session)
            .with_query_planner(Arc::new(Sendable(self.engine.clone())))
            .with_distributed_worker_resolver(team.clone())
            .with_distributed_channel_resolver(self.channels.clone())
            .with_distributed_user_codec(Codec::new(self.engine.clone()))
            .with_distributed_desired_task_count_handler(tasks::Count { spread_above })
            .with_distributed_scale_up_leaf_node_handler(tasks::share_scan)
            .with_distributed_route_tasks_handler(team.clone())
            .with_distributed_metrics_collection(collects_metrics)?
            .with_distributed_passthrough_headers(headers)?
            .with_distributed_planner()
            .build();
        // They hold the time that `now()` gives.
        *state.execution_props_mut() = session.execution_props().clone();
        Ok(state)
    }
}

/// In stages a scalar subquery becomes a join, which would repeat rows where the subquery has
/// several, rather than fail. A window function would lose its FILTER and IGNORE NULLS on the way.
fn check_expressions(query: &LogicalPlan) -> Result<()> {
    let check = |expr: &Expr| match expr {
        Expr::ScalarSubquery(query)
            if query.outer_ref_columns.is_empty()
                && query.subquery.max_rows().is_none_or(|rows| rows > 1) =>
        {
            not_impl_err!("a scalar subquery that may have several rows")
        }
        Expr::WindowFunction(call)
            if call.params.filter.is_some() || call.params.null_treatment.is_some() =>
        {
            not_impl_err!("a window function with FILTER or IGNORE NULLS")
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    (query.apply_with_subqueries(|step| step.apply_expressions(|expr| expr.apply(check)))).map(drop)
}

/// Makes the plan that is then cut into stages, and fails if a worker could not run it.
#[derive(Debug)]
struct Sendable(Engine);

#[async_trait]
impl QueryPlanner for Sendable {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        state: &SessionState,
    ) -> Result<Plan> {
        let planner = DefaultPhysicalPlanner::default();
        let plan = planner.create_physical_plan(query, state).await?;
        let plan = with_deletes_loaded(plan).await?;
        let sent = plan.downcast_ref().map_or(&plan, AnalyzeExec::input);
        Codec::new(self.0.clone()).check(sent, state)?;
        Ok(plan)
    }
}
