//! Which workers answer.

use std::sync::Arc;
use std::time::Duration;

use datafusion_distributed::{ChannelResolver, GetWorkerInfoRequest, WorkerResolver};
use futures::future::join_all;
use lakelet_core::Result;
use parking_lot::Mutex;
use url::Url;

use super::channels::Channels;
use crate::listener::innermost;
use crate::metrics::Metrics;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const PROBE_PAUSE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a worker calls itself. It tells one that has restarted from the one that had our tasks.
pub(super) fn new_instance_name() -> String {
    format!("{VERSION} {}", uuid::Uuid::new_v4())
}

pub(super) struct Members {
    channels: Channels,
    workers: Vec<Worker>,
    metrics: Arc<Metrics>,
}

struct Worker {
    url: Url,
    /// The name of its instance, or why it is not used.
    state: Mutex<Result<String, String>>,
}

/// The workers that run a query, each with its instance.
#[derive(Clone)]
pub(super) struct Team(pub(super) Vec<(Url, String)>);

impl WorkerResolver for Team {
    fn get_urls(&self) -> datafusion::error::Result<Vec<Url>> {
        Ok(self.0.iter().map(|(url, _)| url.clone()).collect())
    }
}

impl Members {
    pub(super) async fn start(
        addresses: &[String],
        channels: Channels,
        metrics: &Arc<Metrics>,
    ) -> Result<Arc<Self>> {
        let mut workers: Vec<Worker> = Vec::new();
        for address in addresses {
            let url = channels.url_of(address)?;
            if workers.iter().all(|known| known.url != url) {
                let state = Mutex::new(Err(String::new()));
                workers.push(Worker { url, state });
            }
        }
        let metrics = Arc::clone(metrics);
        let members = Arc::new(Self {
            channels,
            workers,
            metrics,
        });
        members.probe().await;

        let watched = Arc::downgrade(&members);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PROBE_PAUSE).await;
                let Some(members) = watched.upgrade() else {
                    break;
                };
                members.probe().await;
            }
        });
        Ok(members)
    }

    pub(super) fn team(&self) -> Team {
        let up = |worker: &Worker| Some((worker.url.clone(), worker.state.lock().clone().ok()?));
        Team(self.workers.iter().filter_map(up).collect())
    }

    /// Asks them all now, and gives the addresses of those that have gone or restarted.
    pub(super) async fn lost_from(&self, team: &Team) -> Vec<String> {
        self.probe().await;
        let Team(up) = self.team();
        let lost = team.0.iter().filter(|member| !up.contains(member));
        lost.map(|(url, _)| url.authority().to_owned()).collect()
    }

    /// No worker joins, so a query that loses one after another comes to an end.
    pub(super) fn still_up(&self, Team(mut team): Team) -> Team {
        let Team(up) = self.team();
        team.retain(|member| up.contains(member));
        Team(team)
    }

    async fn probe(&self) {
        let probe = async |worker: &Worker| {
            let answer = tokio::time::timeout(PROBE_TIMEOUT, self.ask(&worker.url)).await;
            let state = answer.unwrap_or_else(|_| Err("it does not answer".into()));
            let address = worker.url.authority();
            let before = std::mem::replace(&mut *worker.state.lock(), state.clone());
            match state {
                _ if state == before => {}
                Ok(_) => tracing::info!(address, "a worker is up"),
                Err(cause) => tracing::warn!(address, cause, "a worker is not used"),
            }
        };
        join_all(Vec::from_iter(self.workers.iter().map(probe))).await;
        self.metrics.workers_up.set(self.team().0.len() as i64);
    }

    async fn ask(&self, url: &Url) -> Result<String, String> {
        let answer = async {
            let mut worker = self.channels.get_worker_client_for_url(url).await?;
            worker.get_worker_info(GetWorkerInfoRequest {}).await
        };
        let instance = answer.await.map_err(|error| innermost(&error))?.version;
        match instance.split(' ').next().unwrap_or_default() {
            VERSION => Ok(instance),
            other => Err(format!(
                "it is of version {other}, and the server of {VERSION}"
            )),
        }
    }
}
