//! Pauses between the attempts of a request.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(640);
const ATTEMPTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(180);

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
            longest: FIRST_BACKOFF,
        }
    }
}

impl Retries {
    /// Whether it has gone on for too long.
    pub fn is_spent(&self) -> bool {
        self.started.elapsed() > TIMEOUT
    }

    /// Waits for a random time, so that rivals part ways. Fails once it has gone on for too long.
    pub async fn pause(&mut self) -> Result<()> {
        if self.is_spent() {
            let problem = format!("other writers have kept committing first for {TIMEOUT:?}");
            return Err(Error::conflict(problem));
        }
        tracing::debug!("an attempt to commit did not succeed; trying again");
        let percent = (RandomState::new().hash_one(self.longest) % 100) as u32;
        tokio::time::sleep(self.longest * percent / 100).await;
        self.longest = MAX_BACKOFF.min(self.longest * 2);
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
