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
    /// Part of every cache key, so that nothing read under one set is served under another.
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

    /// The store of a location, under the secret with the longest scope, or the newest of several.
    pub(super) fn store(&self, location: &Location, network: &Arc<Network>) -> Result<RemoteStore> {
        let fitting = (self.list.iter().enumerate())
            .filter_map(|(position, secret)| Some((secret.fit(location)?, position)));
        let position = fitting.max().map(|(_, position)| position);
        let (service, authority) = location.store_key();
        let key = (position, service, authority.to_owned());

        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        let secret = position.map_or_else(|| Secret::standard(service), |at| self.list[at].clone());
        let store = RemoteStore::new(location, secret, Arc::clone(network))?;
        Ok(stores.entry(key).or_insert(store).clone())
    }
}
