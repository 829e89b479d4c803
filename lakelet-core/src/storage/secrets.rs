//! Which secret serves a location, and the stores that have been opened with each.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::location::Service;
use super::remote::{Network, RemoteStore};
use super::{Location, Secret};
use crate::Result;

/// The position of a secret, if one applies, and a [`Location::store_key`].
type StoreKey = (Option<usize>, Service, String);

/// A set that never changes. CREATE SECRET and DROP SECRET make another.
#[derive(Debug)]
pub(super) struct Secrets {
    /// Tells it from every other set.
    pub(super) id: u64,
    /// The oldest first.
    pub(super) list: Vec<Secret>,
    stores: Mutex<HashMap<StoreKey, RemoteStore>>,
}

impl Secrets {
    pub(super) fn new(list: Vec<Secret>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            list,
            stores: Mutex::default(),
        }
    }

    /// That of the secret with the longest scope, or the newest of several.
    pub(super) fn position(&self, location: &Location) -> Option<usize> {
        let fitting = (self.list.iter().enumerate())
            .filter_map(|(position, secret)| Some((secret.fit(location)?, position)));
        fitting.max().map(|(_, position)| position)
    }

    pub(super) fn serving(&self, location: &Location) -> Option<&Secret> {
        self.position(location).map(|position| &self.list[position])
    }

    /// The store of a location. `complete` gets the secret that it is opened with.
    pub(super) fn store(
        &self,
        location: &Location,
        network: &Arc<Network>,
        complete: impl FnOnce(&mut Secret),
    ) -> Result<RemoteStore> {
        let position = self.position(location);
        let (service, authority) = location.store_key();
        let key = (position, service, authority.to_owned());

        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        let mut secret =
            position.map_or_else(|| Secret::standard(service), |at| self.list[at].clone());
        complete(&mut secret);
        let store = RemoteStore::new(location, secret, Arc::clone(network))?;
        Ok(stores.entry(key).or_insert(store).clone())
    }
}
