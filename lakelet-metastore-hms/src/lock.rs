//! The exclusive table lock that Hive, Spark and Trino take around an Iceberg commit.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hive_metastore as hms;
use lakelet_core::metastore::TableLock;
use lakelet_core::{Error, Result};
use pilota::FastStr;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::client::{Client, Failure};
use crate::thrift::calls::{CheckLock, Heartbeat, Lock, ShowLocks, Thrown, Unlock};

const MAX_WAIT: Duration = Duration::from_secs(180);
const FIRST_POLL_PAUSE: Duration = Duration::from_millis(20);
const MAX_POLL_PAUSE: Duration = Duration::from_secs(1);
/// For so long a server that has stalled is asked whether it has granted a lock after all.
const MAX_SEARCH: Duration = Duration::from_secs(600);
/// A stock server takes a lock away after five minutes without a heartbeat.
const MAX_HEARTBEAT_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct HmsLock {
    client: Arc<Client>,
    id: i64,
    /// Tells the task that keeps the lock alive that it is released. If this is dropped unused,
    /// that task releases it.
    released: oneshot::Sender<()>,
}

impl HmsLock {
    pub(crate) async fn acquire(client: &Arc<Client>, database: &str, name: &str) -> Result<Self> {
        let response = request(client, database, name).await?;
        // A request that still waits blocks later ones, so it too must be given up in the end.
        let (released, on_release) = oneshot::channel();
        tokio::spawn(keep_alive(client.clone(), response.lockid, on_release));
        let lock = Self {
            client: client.clone(),
            id: response.lockid,
            released,
        };
        match lock.wait(response.state).await {
            Ok(()) => Ok(lock),
            Err(error) => {
                let _ = Box::new(lock).release().await;
                Err(error)
            }
        }
    }

    async fn wait(&self, mut state: hms::LockState) -> Result<()> {
        let rqst = hms::CheckLockRequest {
            lockid: self.id,
            ..Default::default()
        };
        let check = CheckLock { rqst };
        let start = Instant::now();
        while state == hms::LockState::WAITING && start.elapsed() < MAX_WAIT {
            // The server serves waiters in turn, so a long sleep would hold up all those behind.
            sleep((start.elapsed() / 20).clamp(FIRST_POLL_PAUSE, MAX_POLL_PAUSE)).await;
            state = self.client.read(&check).await?.state;
        }
        let reason = match state {
            hms::LockState::ACQUIRED => return Ok(()),
            hms::LockState::WAITING => format!("another writer has held it for {MAX_WAIT:?}"),
            _ => "the Hive Metastore refused the lock".to_owned(),
        };
        Err(Error::conflict(reason))
    }
}

#[async_trait]
impl TableLock for HmsLock {
    async fn ensure_held(&self) -> Result<()> {
        match heartbeat(&self.client, self.id).await {
            Err(failure) if failure.is(Thrown::NoSuchObject) => Err(Error::conflict(
                "the Hive Metastore has taken the table's lock away",
            )),
            outcome => Ok(outcome?),
        }
    }

    async fn release(self: Box<Self>) -> Result<()> {
        unlock(&self.client, self.id).await?;
        let _ = self.released.send(());
        Ok(())
    }
}

async fn request(client: &Arc<Client>, database: &str, name: &str) -> Result<hms::LockResponse> {
    let agent = FastStr::from(format!("lakelet-{}", uuid::Uuid::new_v4()));
    let host = sysinfo::System::host_name().unwrap_or_else(|| "unknown".to_owned());
    let rqst = hms::LockRequest {
        component: vec![hms::LockComponent {
            r#type: hms::LockType::EXCLUSIVE,
            level: hms::LockLevel::TABLE,
            dbname: FastStr::new(database),
            tablename: Some(FastStr::new(name)),
            operation_type: Some(hms::DataOperationType::NO_TXN),
            ..Default::default()
        }],
        txnid: None,
        user: client.user(),
        hostname: host.into(),
        agent_info: Some(agent.clone()),
    };
    match client.write(&Lock { rqst }).await {
        // Left alone, a lock that we never heard of would block every writer until it expired.
        Err(Failure::NoAnswer(error)) => {
            let unanswered = Unanswered::new(client, database, name, agent);
            if let Some(lock) = unanswered.find().await {
                return Ok(lock);
            }
            tokio::spawn(unanswered.release_when_granted());
            Err(error)
        }
        outcome => Ok(outcome?),
    }
}

/// A request for a lock, which the server may yet carry out.
struct Unanswered {
    client: Arc<Client>,
    search: ShowLocks,
    agent: FastStr,
}

impl Unanswered {
    fn new(client: &Arc<Client>, database: &str, name: &str, agent: FastStr) -> Self {
        let rqst = hms::ShowLocksRequest {
            dbname: Some(FastStr::new(database)),
            tablename: Some(FastStr::new(name)),
            ..Default::default()
        };
        Self {
            client: Arc::clone(client),
            search: ShowLocks { rqst },
            agent,
        }
    }

    async fn find(&self) -> Option<hms::LockResponse> {
        let locks = self.client.read(&self.search).await.ok()?.locks?;
        let is_ours = |agent: &Option<FastStr>| agent.as_ref() == Some(&self.agent);
        let ours = locks.into_iter().find(|lock| is_ours(&lock.agent_info))?;
        Some(hms::LockResponse {
            lockid: ours.lockid,
            state: ours.state,
        })
    }

    async fn release_when_granted(self) {
        let start = Instant::now();
        while start.elapsed() < MAX_SEARCH {
            sleep((start.elapsed() / 4).max(FIRST_POLL_PAUSE)).await;
            if let Some(lock) = self.find().await
                && unlock(&self.client, lock.lockid).await.is_ok()
            {
                return;
            }
        }
    }
}

/// Failures here need no report: `ensure_held` meets them too, and the server expires the lock.
async fn keep_alive(client: Arc<Client>, id: i64, on_release: oneshot::Receiver<()>) {
    let heartbeats = async {
        loop {
            sleep(client.timeout().min(MAX_HEARTBEAT_PAUSE)).await;
            let _ = heartbeat(&client, id).await;
        }
    };
    let was_released = tokio::select! {
        signal = on_release => signal.is_ok(),
        never = heartbeats => never,
    };
    if !was_released {
        let _ = unlock(&client, id).await;
    }
}

async fn heartbeat(client: &Client, id: i64) -> Result<(), Failure> {
    let ids = hms::HeartbeatRequest {
        lockid: Some(id),
        txnid: None,
    };
    client.read(&Heartbeat { ids }).await
}

async fn unlock(client: &Client, id: i64) -> Result<(), Failure> {
    let rqst = hms::UnlockRequest { lockid: id };
    match client.read(&Unlock { rqst }).await {
        Err(failure) if failure.is(Thrown::NoSuchObject) => Ok(()),
        outcome => outcome,
    }
}
