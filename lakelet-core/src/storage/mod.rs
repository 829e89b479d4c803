//! The way to every file. All I/O, the format libraries' too, goes through one [`Storage`].

mod location;
mod observed;

use std::any::{Any, TypeId};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

pub use self::location::Location;
use self::observed::ObservedStore;
pub use self::observed::{Request, RequestKind, RequestLog};
use crate::{Context, Error, Result};

type CacheKey = (TypeId, Location, String);
type CacheEntry = (Arc<dyn Any + Send + Sync>, usize);

/// An engine's stores, and its cache of files that never change. Cheap to clone.
#[derive(Clone)]
pub struct Storage {
    local: Arc<ObservedStore>,
    cache: moka::future::Cache<CacheKey, CacheEntry>,
}

impl Storage {
    /// Storage whose cache holds about this many bytes.
    pub fn new(cache_bytes: u64) -> Self {
        let cache = moka::future::Cache::builder()
            .max_capacity(cache_bytes)
            .weigher(|_, (_, bytes): &CacheEntry| {
                u32::try_from(bytes.saturating_add(256)).unwrap_or(u32::MAX)
            })
            .build();
        Self {
            local: Arc::new(ObservedStore::new(Arc::new(LocalFileSystem::new()))),
            cache,
        }
    }

    /// The store that holds a location. Address it with [`Location::path`].
    pub fn store(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        match location.store_key() {
            ("file", "") => Ok(Arc::clone(&self.local) as _),
            _ => Err(Error::unsupported(format!(
                "{location} is not on local disk, the only supported storage"
            ))),
        }
    }

    /// The whole of a file.
    pub async fn read(&self, file: &Location) -> Result<Bytes> {
        let store = self.store(file)?;
        let bytes = async { store.get(file.path()).await?.bytes().await };
        bytes.await.context(|| format!("cannot read file {file}"))
    }

    /// A file's size and time.
    pub async fn head(&self, file: &Location) -> Result<ObjectMeta> {
        self.store(file)?
            .head(file.path())
            .await
            .context(|| format!("cannot read file {file}"))
    }

    /// Every file in a folder and its subfolders, by path; or the file itself, if it is one.
    ///
    /// Where the store has real folders, a missing one is an error of kind `NotFound`.
    pub async fn list(&self, folder: &Location) -> Result<Vec<ObjectMeta>> {
        let listing = self.store(folder)?.list(Some(folder.path())).try_collect();
        let mut files: Vec<ObjectMeta> = listing
            .await
            .context(|| format!("cannot list folder {folder}"))?;
        if files.is_empty()
            && let Some(path) = folder.local_path()
        {
            match tokio::fs::metadata(path).await {
                Ok(found) if found.is_file() => files.push(self.head(folder).await?),
                Ok(_) => {}
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                    return Err(Error::not_found(format!("folder {folder} does not exist")));
                }
                Err(error) => return Err(error).context(|| format!("cannot list folder {folder}")),
            }
        }
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// Makes a folder, where the store has real ones.
    pub async fn create_folder(&self, folder: &Location) -> Result<()> {
        self.store(folder)?;
        match folder.local_path() {
            Some(path) => tokio::fs::create_dir_all(path)
                .await
                .context(|| format!("cannot create folder {folder}")),
            None => Ok(()),
        }
    }

    /// What `load` makes of a file, loaded once while it stays in the cache.
    ///
    /// `load` also gives the value's rough size in memory. `identity` is whatever else the value
    /// depends on: where a name can be used again, as after a table is dropped and made anew, it
    /// must hold the file's size and time. Errors are not cached.
    pub async fn cached<T: Any + Send + Sync>(
        &self,
        file: &Location,
        identity: impl Into<String>,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), file.clone(), identity.into());
        let load = async {
            load.await
                .map(|(value, bytes)| (Arc::new(value) as _, bytes))
        };
        let (value, _) = self
            .cache
            .try_get_with(key, load)
            .await
            .map_err(Arc::<Error>::unwrap_or_clone)?;
        value
            .downcast()
            .map_err(|_| Error::internal("the cache holds a value of another type"))
    }

    /// Records every request from now until the log is dropped, so that tests can count them.
    pub fn record_requests(&self) -> RequestLog {
        self.local.record()
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
