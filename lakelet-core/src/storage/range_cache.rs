//! Keeps parts of remote data files in memory, so that the next query need not wait for them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use moka::future::Cache;
use moka::policy::EvictionPolicy;

use super::{Location, Storage};
use crate::Result;

/// What an entry takes beside its bytes.
const OVERHEAD: usize = 256;

/// The id of the secrets, the file, and what tells it from another of that name.
type File = Arc<(u64, Location, String)>;

/// Apart from the cache of metadata, which one large scan would otherwise empty.
#[derive(Clone)]
pub(super) struct RangeCache(Cache<(File, Range<u64>), Bytes>);

impl RangeCache {
    pub(super) fn new(capacity: u64) -> Self {
        let weight = |_: &_, bytes: &Bytes| (bytes.len() + OVERHEAD).try_into().unwrap_or(u32::MAX);
        let cache = Cache::builder().eviction_policy(EvictionPolicy::lru());
        Self(cache.max_capacity(capacity).weigher(weight).build())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.weighted_size()
    }
}

impl Storage {
    /// The same storage, with this much room in memory for parts of remote data files.
    pub fn keeping_ranges(self, capacity: u64) -> Self {
        Self {
            range_cache: RangeCache::new(capacity),
            ..self
        }
    }

    /// Parts of a file. Only those that are not in memory are fetched. For `identity`, see
    /// [`Storage::cached`].
    pub(crate) async fn cached_ranges(
        &self,
        location: &Location,
        identity: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        self.check_reach(location)?;
        let RangeCache(kept) = &self.range_cache;
        let file = Arc::new((
            self.reader_of(location),
            location.clone(),
            identity.to_owned(),
        ));
        let mut parts = Vec::new();
        let mut missing = Vec::new();
        let mut places = Vec::new();
        for range in ranges {
            let found = kept.get(&(Arc::clone(&file), range.clone())).await;
            if found.is_none() {
                missing.push(range.clone());
                places.push(parts.len());
            }
            parts.push(found.unwrap_or_default());
        }
        if missing.is_empty() {
            return Ok(parts);
        }
        let store = self.store(location)?;
        let fetched = store.get_ranges(location.path(), &missing).await?;
        for ((range, place), bytes) in missing.into_iter().zip(places).zip(fetched) {
            // A copy, since nearby ranges come as slices of one reply, with the gaps between them.
            parts[place] = Bytes::copy_from_slice(&bytes);
            if bytes.len() as u64 == range.end - range.start {
                (kept.insert((Arc::clone(&file), range), parts[place].clone())).await;
            }
        }
        // Eviction would otherwise lag behind a fast scan.
        kept.run_pending_tasks().await;
        Ok(parts)
    }
}
