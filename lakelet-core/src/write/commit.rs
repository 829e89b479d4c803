//! What the formats' commits have in common.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::format::TableContext;
use crate::metastore::{TableLock, TableRecord};
use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(640);
const ATTEMPTS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(180);

/// Paces the attempts of a commit that other writers keep getting ahead of.
#[derive(Debug)]
pub struct Retries {
    started: Instant,
    longest: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            longest: FIRST_PAUSE,
        }
    }
}

impl Retries {
    /// Waits for a random time, so that rivals part ways. Fails once it has gone on for too long.
    pub async fn pause(&mut self) -> Result<()> {
        if self.started.elapsed() > PATIENCE {
            return Err(Error::conflict(format!(
                "other writers have kept committing first for {PATIENCE:?}"
            )));
        }
        tracing::debug!("an attempt to commit did not succeed; trying again");
        let percent = (RandomState::new().hash_one(self.longest) % 100) as u32;
        tokio::time::sleep(self.longest * percent / 100).await;
        self.longest = LONGEST_PAUSE.min(self.longest * 2);
        Ok(())
    }
}

/// Makes a request that can be repeated without harm, a few times if it fails on the way.
pub async fn persistently<F: Future<Output = Result<()>>>(request: impl Fn() -> F) -> Result<()> {
    use ErrorKind::{AlreadyExists, Conflict, Io, Unavailable};
    let may_pass =
        |error: &Error| matches!(error.kind(), AlreadyExists | Conflict | Io | Unavailable);
    let mut retries = Retries::default();
    for _ in 1..ATTEMPTS {
        match request().await {
            Err(error) if may_pass(&error) => retries.pause().await?,
            outcome => return outcome,
        }
    }
    request().await
}

/// The lock that other engines take on a table to commit, where its metastore has one.
#[derive(Debug)]
pub struct CommitLock(Option<Box<dyn TableLock>>);

impl CommitLock {
    /// Waits for it.
    pub async fn acquire(context: &TableContext, table: &TableRecord) -> Result<Self> {
        let lock = context.metastore().lock_table(&table.database, &table.name);
        lock.await.map(Self)
    }

    /// Fails if it has been lost. Call it just before the request that commits.
    pub async fn ensure_held(&self) -> Result<()> {
        match &self.0 {
            Some(lock) => lock.ensure_held().await,
            None => Ok(()),
        }
    }

    /// A failure does not undo the commit, and the lock expires by itself.
    pub async fn release(self) {
        if let Some(lock) = self.0 {
            let _ = lock.release().await;
        }
    }
}

/// The error for a write that cannot follow what another writer did while it ran.
pub fn overtaken(by: &str) -> Error {
    Error::conflict(format!("another writer {by} while the statement ran"))
        .with_help("nothing was written; run the statement again")
}
