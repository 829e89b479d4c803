//! Brings the keys that catalogs lend to the workers.
//!
//! A plan names a loan only by its id. The server sends its keys before the query starts, and again as it
//! renews them, so a worker needs no access to the catalog and holds nothing that lasts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use axum::Router;
use axum::extract::Path;
use axum::routing::put;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use futures::future::join_all;
use http::StatusCode;
use lakelet_core::scan::parts::loan_of;
use lakelet_core::storage::{Lender, LentKeys, Loan};
use lakelet_core::{Error, Result};
use parking_lot::Mutex;
use tower::ServiceExt;
use url::Url;

use super::Plan;
use super::channels::Channels;
use super::members::Team;

/// The keys of a running query are sent at least this often, and a worker forgets those that are not.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_secs(120);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// A worker's loans by their ids, each with when it was last sent.
#[derive(Clone, Debug, Default)]
pub(super) struct Received(Arc<Mutex<HashMap<String, Sent>>>);

type Sent = (Arc<Loan>, Instant);

/// The server, which cannot be asked.
#[derive(Debug)]
struct Sender;

#[async_trait]
impl Lender for Sender {
    async fn renew(&self) -> Result<LentKeys> {
        Err(Error::unavailable(
            "the server has sent the worker no fresh ones",
        ))
    }
}

impl Received {
    pub(super) fn get(&self, id: &str) -> Result<Arc<Loan>> {
        let found = self.0.lock().get(id).map(|(loan, _)| Arc::clone(loan));
        found.ok_or_else(|| {
            Error::unavailable("the keys to the table's files have not reached a worker")
        })
    }

    pub(super) fn add_route(self, routes: Router) -> Router {
        let receive = async move |Path(id): Path<String>, body: Bytes| {
            self.take(id, &body)
                .await
                .map_err(|_| StatusCode::BAD_REQUEST)
        };
        routes.route("/loans/{id}", put(receive))
    }

    async fn take(&self, id: String, json: &[u8]) -> Result<()> {
        let keys: LentKeys = serde_json::from_slice(json).map_err(Error::corrupt)?;
        let loan = self
            .get(&id)
            .or_else(|_| Loan::new(keys.clone(), Vec::new(), Arc::new(Sender)))?;
        loan.replace(keys).await;
        let mut loans = self.0.lock();
        loans.retain(|_, (_, sent)| sent.elapsed() < KEPT_FOR);
        loans.insert(id, (loan, Instant::now()));
        Ok(())
    }
}

/// Sends the keys of a plan's scans, and goes on with that until the tasks are dropped.
pub(super) async fn supply(
    plan: &Plan,
    team: &Team,
    channels: &Channels,
) -> Result<Vec<SpawnedTask<()>>> {
    let mut tasks = Vec::new();
    for loan in loans_in(plan)? {
        let (team, channels) = (team.clone(), channels.clone());
        let mut pause = send(&loan, &team, &channels).await?;
        tasks.push(SpawnedTask::spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                pause = send(&loan, &team, &channels)
                    .await
                    .unwrap_or(PAUSE_AFTER_FAILURE);
            }
        }));
    }
    Ok(tasks)
}

fn loans_in(plan: &Plan) -> Result<Vec<Arc<Loan>>> {
    let mut loans = HashMap::new();
    plan.apply(|step| {
        loans.extend(loan_of(step).map(|loan| (loan.id().to_owned(), loan)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(loans.into_values().collect())
}

/// Says when to send them again. A worker that misses them fails its task, which names the cause.
async fn send(loan: &Loan, team: &Team, channels: &Channels) -> Result<Duration> {
    let (keys, renewal_time) = loan.keys().await?;
    let json = serde_json::to_vec(&keys).map_err(Error::internal)?;
    let to_worker = async |url: &Url| {
        let body = tonic::body::Body::new(axum::body::Body::from(json.clone()));
        let request = http::Request::put(format!("/loans/{}", loan.id()))
            .body(body)
            .ok()?;
        tokio::time::timeout(TIMEOUT, channels.signed(url).ok()?.oneshot(request))
            .await
            .ok()?
            .ok()
    };
    let replies = join_all(Vec::from_iter(team.0.iter().map(|(url, _)| to_worker(url)))).await;
    let longest = if replies.iter().all(Option::is_some) {
        LONGEST_PAUSE
    } else {
        PAUSE_AFTER_FAILURE
    };
    Ok(renewal_time
        .duration_since(SystemTime::now())
        .unwrap_or_default()
        .min(longest))
}
