//! Brings the notices that arise on workers to the server.
//!
//! The library carries only rows. So each run of a query has an id, under which a worker keeps its
//! notices, and the server asks for them after the last row.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Path;
use axum::routing::delete;
use futures::future::join_all;
use http::HeaderMap;
use lakelet_core::format::Notices;
use lakelet_core::{Error, Result};
use parking_lot::Mutex;
use tower::ServiceExt;
use url::Url;

use super::channels::Channels;
use super::members::Team;
use crate::listener::innermost;

/// The header that carries the id to the workers.
pub(super) const RUN_HEADER: &str = "lakelet-run";

/// The server never asks for those of a run that failed or was cancelled.
const MAX_KEPT_RUNS: usize = 10_000;

const MAX_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A worker's notices by run, the oldest first.
#[derive(Clone, Default)]
pub(super) struct Kept(Arc<Mutex<VecDeque<(String, Notices)>>>);

impl Kept {
    /// Where the task with these headers reports.
    pub(super) fn of_task(&self, headers: &HeaderMap) -> Result<Notices> {
        let run = (headers.get(RUN_HEADER).and_then(|run| run.to_str().ok()))
            .ok_or_else(|| Error::invalid("the task comes without the id of its run"))?;
        let mut runs = self.0.lock();
        if let Some((_, notices)) = runs.iter().rfind(|(id, _)| id == run) {
            return Ok(notices.clone());
        }
        if runs.len() >= MAX_KEPT_RUNS {
            runs.pop_front();
        }
        let notices = Notices::default();
        runs.push_back((run.to_owned(), notices.clone()));
        Ok(notices)
    }

    pub(super) fn add_route(self, routes: Router) -> Router {
        let hand_over = async move |Path(run): Path<String>| {
            serde_json::json!(self.take(&run).unwrap_or_default().take_pending()).to_string()
        };
        routes.route("/notices/{run}", delete(hand_over))
    }

    fn take(&self, run: &str) -> Option<Notices> {
        let mut runs = self.0.lock();
        let position = runs.iter().rposition(|(id, _)| id == run)?;
        runs.remove(position).map(|(_, notices)| notices)
    }
}

/// The rows are all there by now, so a worker that does not answer is itself only a notice.
pub(super) async fn collect(channels: Channels, team: Team, run: String, notices: Notices) {
    let of_worker = async |url: &Url| {
        let asked = tokio::time::timeout(TIMEOUT, ask(&channels, url, &run, &notices)).await;
        if let Err(error) = asked.unwrap_or_else(|_| Err(Error::unavailable("it does not answer")))
        {
            let worker = url.authority();
            let cause = error.summary();
            notices.push(format!(
                "any notices of worker {worker} are missing: {cause}"
            ));
        }
    };
    join_all(Vec::from_iter(team.0.iter().map(|(url, _)| of_worker(url)))).await;
}

async fn ask(channels: &Channels, worker: &Url, run: &str, notices: &Notices) -> Result<()> {
    let request = http::Request::delete(format!("/notices/{run}")).body(tonic::body::Body::empty());
    let reply = (channels.signed(worker)?)
        .oneshot(request.map_err(Error::internal)?)
        .await
        .map_err(|error| Error::unavailable(innermost(&error)))?;
    let body = to_bytes(axum::body::Body::new(reply.into_body()), MAX_BYTES).await;
    let pending = serde_json::from_slice(&body.map_err(Error::unavailable)?);
    notices.add_pending(pending.map_err(Error::internal)?);
    Ok(())
}
