//! Keys that a catalog lends for the files of one table, and that are renewed while they are in use.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::remote::RemoteStore;
use super::secrets::Secrets;
use super::{Location, Secret, Storage};
use crate::{Context, Error, ErrorKind, Result};

/// Keys are renewed halfway through their life, or so long before their end if that is later.
const MARGIN: Duration = Duration::from_secs(300);
/// For keys that name no end.
const USUAL_LIFE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// What a catalog gives out at one time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LentKeys {
    /// The options of each, as CREATE SECRET takes them.
    pub secrets: Vec<BTreeMap<String, String>>,
    /// When the first of them ends.
    pub expiry: Option<SystemTime>,
    /// Tells the catalog's client from all others. Only it is served the cached files that were read with them.
    pub borrower: u64,
}

/// The catalog's side of a loan.
#[async_trait]
pub trait Lender: Debug + Send + Sync {
    /// Fresh keys to the same files.
    async fn renew(&self) -> Result<LentKeys>;
}

/// The keys to one table's files. They take the place of the session's secrets there.
#[derive(Debug)]
pub struct Loan {
    id: String,
    borrower: u64,
    folders: Vec<Location>,
    first: Secrets,
    term: Arc<Term>,
}

struct Term {
    lender: Arc<dyn Lender>,
    /// With the time to renew them.
    current: tokio::sync::Mutex<(LentKeys, SystemTime)>,
}

/// Gives one store its keys.
#[derive(Clone, Debug)]
pub(super) struct Renewal {
    term: Arc<Term>,
    /// One of the files that the store is for.
    sample: Location,
}

/// The loans that a [`Storage`] draws on.
#[derive(Clone, Debug, Default)]
pub(super) enum Loans {
    #[default]
    None,
    /// It serves wherever its keys say.
    OfTable(Arc<Loan>),
    /// Of the tables that it has opened. Each serves in its table's folders, as for the files that are written there.
    OfStatement(Arc<Mutex<Vec<Arc<Loan>>>>),
}

impl LentKeys {
    fn parsed(&self) -> Result<Secrets> {
        let secrets = self
            .secrets
            .iter()
            .map(|options| Secret::new("lent", options));
        let secrets: Result<_> = secrets.collect();
        secrets
            .map(Secrets::new)
            .context(|| "the keys that the catalog lends are malformed")
    }

    fn renewal_time(&self) -> SystemTime {
        let now = SystemTime::now();
        let life = self.expiry.map_or(USUAL_LIFE, |expiry| {
            expiry.duration_since(now).unwrap_or_default()
        });
        now + (life / 2)
            .max(life.saturating_sub(MARGIN))
            .max(SHORTEST_PAUSE)
    }
}

impl Loan {
    /// For the table that has these folders.
    pub fn new(
        keys: LentKeys,
        folders: Vec<Location>,
        lender: Arc<dyn Lender>,
    ) -> Result<Arc<Self>> {
        let (borrower, first, renewal_time) = (keys.borrower, keys.parsed()?, keys.renewal_time());
        Ok(Arc::new(Self {
            id: uuid::Uuid::new_v4().to_string(),
            borrower,
            folders,
            first,
            term: Arc::new(Term {
                lender,
                current: (keys, renewal_time).into(),
            }),
        }))
    }

    /// Tells it from every other loan. It is no secret.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its keys, renewed if that is due, and when it next will be.
    pub async fn keys(&self) -> Result<(LentKeys, SystemTime)> {
        self.term.keys().await
    }

    /// Takes keys that were renewed elsewhere.
    pub async fn replace(&self, keys: LentKeys) {
        let renewal_time = keys.renewal_time();
        *self.term.current.lock().await = (keys, renewal_time);
    }
}

impl Term {
    async fn keys(&self) -> Result<(LentKeys, SystemTime)> {
        let mut current = self.current.lock().await;
        let (keys, renewal_time) = &mut *current;
        if SystemTime::now() >= *renewal_time {
            match self.lender.renew().await {
                Ok(fresh) => *keys = fresh,
                // They may last until the catalog is back.
                Err(_) if keys.expiry.is_none_or(|expiry| SystemTime::now() < expiry) => {}
                Err(error) => return Err(error.context("they have expired, and cannot be renewed")),
            }
            *renewal_time = keys.renewal_time();
        }
        Ok(current.clone())
    }
}

impl Debug for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Term").finish_non_exhaustive()
    }
}

impl Renewal {
    pub(super) async fn secret(&self) -> Result<Secret> {
        let secrets = self.term.keys().await?.0.parsed()?;
        let withdrawn = || {
            Error::new(
                ErrorKind::Denied,
                "the catalog no longer lends any for these files",
            )
        };
        secrets.serving(&self.sample).cloned().ok_or_else(withdrawn)
    }
}

impl Storage {
    /// The same storage, which draws on the loans of the tables that are [opened](Self::of_table) with it.
    pub fn of_statement(&self) -> Self {
        Self {
            loans: Loans::OfStatement(Arc::default()),
            ..self.clone()
        }
    }

    /// The storage of one table, which draws on no other's loan.
    pub fn of_table(&self, loan: Option<&Arc<Loan>>) -> Self {
        if let Loans::OfStatement(opened) = &self.loans {
            opened.lock().extend(loan.cloned());
        }
        Self {
            loans: loan.cloned().map_or(Loans::None, Loans::OfTable),
            ..self.clone()
        }
    }

    pub(crate) fn own_loan(&self) -> Option<Arc<Loan>> {
        match &self.loans {
            Loans::OfTable(loan) => Some(Arc::clone(loan)),
            _ => None,
        }
    }

    fn loan_for(&self, location: &Location) -> Option<Arc<Loan>> {
        let loan = match &self.loans {
            Loans::OfStatement(opened) => {
                let depth = |loan: &Loan| {
                    loan.folders
                        .iter()
                        .filter_map(|folder| Some(location.relative_to(folder)?.len()))
                        .min()
                };
                let opened = opened.lock();
                let holding = opened
                    .iter()
                    .rev()
                    .filter_map(|loan| Some((depth(loan)?, loan)));
                holding
                    .min_by_key(|(depth, _)| *depth)
                    .map(|(_, loan)| Arc::clone(loan))
            }
            _ => self.own_loan(),
        };
        loan.filter(|loan| loan.first.position(location).is_some())
    }

    /// Part of every cache key, so that nothing read with one set of keys is served under another.
    pub(super) fn reader_of(&self, location: &Location) -> u64 {
        self.loan_for(location)
            .map_or(self.secrets.id, |loan| loan.borrower)
    }

    pub(super) fn remote_store(&self, location: &Location) -> Result<RemoteStore> {
        let Some(loan) = self.loan_for(location) else {
            return self.secrets.store(location, &self.network, |_| ());
        };
        loan.first.store(location, &self.network, |lent| {
            lent.renewal = Some(Renewal {
                term: Arc::clone(&loan.term),
                sample: location.clone(),
            });
            if let Some(own) = self.secrets.serving(location) {
                lent.endpoint = lent.endpoint.take().or(own.endpoint.clone());
                lent.virtual_host = lent.virtual_host.or(own.virtual_host);
                lent.region = lent.region.take().or(own.region.clone());
            }
        })
    }
}
