//! Makes calls: connects on first use, backs off, and keeps each call within its time.

use std::collections::HashSet;
use std::error::Error as StdError;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use aws_sdk_glue::Client as Glue;
use aws_sdk_glue::error::{ProvideErrorMetadata, SdkError};
use lakelet_core::{Error, ErrorKind, Result};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::connection;
use crate::failure::{Failure, Parties};
use crate::options::GlueOptions;

/// For faults other than throttling, which is waited out for as long as `timeout` allows.
const MAX_ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A catalog's options, and the SDK's client once something has needed it.
#[derive(Debug)]
pub(crate) struct Connector {
    options: GlueOptions,
    glue: OnceCell<Glue>,
}

impl Connector {
    pub(crate) fn new(options: GlueOptions) -> Self {
        Self {
            options,
            glue: OnceCell::new(),
        }
    }

    pub(crate) async fn client(&self) -> Result<Client<'_>> {
        let options = &self.options;
        let connect = || Box::pin(connection::connect(options));
        let glue = timeout(options.timeout, self.glue.get_or_try_init(connect)).await;
        let glue = glue.map_err(|_| {
            let limit = options.timeout;
            Error::unavailable(format!("no AWS region was found within {limit:?}"))
                .with_help("set the catalog's `region`")
        })??;
        Ok(Client {
            options,
            glue: glue.clone(),
            catalog_id: options.catalog_id.clone(),
        })
    }
}

/// Calls one Data Catalog, in one region.
#[derive(Clone)]
pub(crate) struct Client<'a> {
    options: &'a GlueOptions,
    pub(crate) glue: Glue,
    /// `None` is the caller's own account.
    pub(crate) catalog_id: Option<String>,
}

impl Client<'_> {
    pub(crate) fn parties(&self) -> Parties<'_> {
        Parties::new(self.options, &self.glue)
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff {
            deadline: Instant::now() + self.options.timeout,
            pause: FIRST_PAUSE,
        }
    }

    /// Makes a call that does no harm if it is made twice.
    pub(crate) async fn repeatable<T, E, F>(&self, send: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
        E: ProvideErrorMetadata + StdError + 'static,
    {
        Ok(self.call(true, send).await?)
    }

    /// Makes a call that is sent again only if it certainly had no effect.
    pub(crate) async fn once<T, E, F>(&self, send: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
        E: ProvideErrorMetadata + StdError + 'static,
    {
        match self.call(false, send).await {
            Err(Failure::NoAnswer(error)) => Err(Failure::NoAnswer(
                error.context("the change may or may not have been made"),
            )),
            outcome => outcome,
        }
    }

    /// Fetches a listing to its end. `split` gives a page's items, and the token of the next page.
    pub(crate) async fn pages<Page, Item, E, F>(
        &self,
        send: impl Fn(Option<String>) -> F,
        split: impl Fn(Page) -> (Vec<Item>, Option<String>),
    ) -> Result<Vec<Item>>
    where
        F: Future<Output = Result<Page, SdkError<E>>>,
        E: ProvideErrorMetadata + StdError + 'static,
    {
        let mut all = Vec::new();
        let mut token = None;
        let mut seen = HashSet::new();
        loop {
            let (items, next) = split(self.repeatable(|| send(token.clone())).await?);
            all.extend(items);
            // An empty page is not the end: Glue filters a page after it has cut it.
            let Some(next) = next.filter(|next| !next.is_empty()) else {
                return Ok(all);
            };
            if !seen.insert(next.clone()) {
                return Err(Error::corrupt("Glue's listing goes round in a circle"));
            }
            token = Some(next);
        }
    }

    async fn call<T, E, F>(&self, may_repeat: bool, send: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
        E: ProvideErrorMetadata + StdError + 'static,
    {
        let mut backoff = self.backoff();
        let mut faults = 0;
        loop {
            let failure = match timeout_at(backoff.deadline, Box::pin(send())).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => self.parties().explain(&error),
                Err(_) => return Err(self.parties().timed_out()),
            };
            faults += u32::from(!matches!(failure, Failure::Throttled(_)));
            let may_retry = match failure {
                Failure::Refused(_) => false,
                Failure::Throttled(_) | Failure::Unreachable(_) => true,
                Failure::NoAnswer(_) => may_repeat,
            };
            if !may_retry || faults == MAX_ATTEMPTS || !backoff.wait().await {
                return Err(failure);
            }
        }
    }
}

/// Pauses that double, with jitter so that parallel calls do not return together.
pub(crate) struct Backoff {
    deadline: Instant,
    pause: Duration,
}

impl Backoff {
    /// False, at once, if too little time would be left for another attempt.
    pub(crate) async fn wait(&mut self) -> bool {
        if Instant::now() + self.pause * 2 > self.deadline {
            return false;
        }
        let random = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        sleep(self.pause.mul_f64(0.5 + random / 2.0)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}

/// Makes a missing record `None`.
pub(crate) fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
