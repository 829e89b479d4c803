//! The way to every file. All I/O, the format libraries' too, goes through one [`Storage`].

mod changes;
mod claim;
mod endpoint;
mod fence;
mod folders;
mod loan;
mod local;
mod location;
mod observed;
mod prefixes;
mod range_cache;
mod remote;
mod secret;
mod secrets;
mod staged;
mod version;

use std::any::{Any, TypeId};
use std::sync::Arc;

use bytes::Bytes;
use futures::{TryFutureExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

pub use self::claim::FolderClaim;
pub use self::fence::Fence;
use self::fence::FencedStore;
use self::folders::{Folders, LocalFolders};
use self::loan::Loans;
pub use self::loan::{Lender, LentKeys, Loan};
use self::local::LocalStore;
pub use self::location::{Location, Service};
pub(crate) use self::observed::Traffic;
use self::observed::{ObservedStore, Observer, SmallFile};
pub use self::observed::{Request, RequestKind, RequestLog};
use self::range_cache::RangeCache;
pub(crate) use self::remote::MAX_REQUESTS;
use self::remote::Network;
pub use self::secret::Secret;
use self::secrets::Secrets;
pub use self::staged::NewFile;
pub(crate) use self::staged::SealedFile;
use self::version::ListedVersion;
use crate::memory::Memory;
use crate::{Context, Error, ErrorKind, Result};

/// Fetching this much takes about as long as one more request would.
const SMALL_FILE_BYTES: u64 = 2 << 20;

/// Whose keys read it, then what tells one value from another.
type CacheKey = (u64, TypeId, Location, String);
type CacheEntry = (Arc<dyn Any + Send + Sync>, usize);

/// An engine's stores under a session's secrets, and its cache of files that never change. Cheap
/// to clone.
#[derive(Clone)]
pub struct Storage {
    local: Arc<dyn ObjectStore>,
    network: Arc<Network>,
    secrets: Arc<Secrets>,
    loans: Loans,
    cache: moka::future::Cache<CacheKey, CacheEntry>,
    range_cache: RangeCache,
    memory: Memory,
    observer: Observer,
    small_file: Option<Arc<SmallFile>>,
    version: Option<Arc<ListedVersion>>,
    claim: Option<Arc<FolderClaim>>,
    fence: Option<Arc<Fence>>,
}

impl Storage {
    /// Storage without secrets, whose cache holds about this many bytes.
    pub fn new(cache_bytes: u64) -> Self {
        let cache = moka::future::Cache::builder()
            .max_capacity(cache_bytes)
            .weigher(|_, (_, bytes): &CacheEntry| {
                u32::try_from(bytes.saturating_add(256)).unwrap_or(u32::MAX)
            })
            .build();
        Self {
            local: Arc::new(LocalStore::default()),
            network: Arc::default(),
            secrets: Arc::new(Secrets::new(Vec::new())),
            loans: Loans::None,
            cache,
            range_cache: RangeCache::new(0),
            memory: Memory::default(),
            observer: Observer::default(),
            small_file: None,
            version: None,
            claim: None,
            fence: None,
        }
    }

    /// The same storage, whose readers charge this memory for the bytes that they hold.
    pub fn charging(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// What readers and writers charge for the bytes that they hold.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// About how much its caches hold now.
    pub fn cached_bytes(&self) -> usize {
        (self.cache.weighted_size() + self.range_cache.bytes()) as usize
    }

    /// The store that holds a location. Address it with [`Location::path`]. It connects on first use.
    pub fn store(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        let mut inner = if location.is_remote() {
            Arc::new(self.remote_store(location)?)
        } else {
            Arc::clone(&self.local)
        };
        if let Some(fence) = self.fence.clone() {
            let place = location.clone();
            inner = Arc::new(FencedStore {
                inner,
                place,
                fence,
            });
        }
        Ok(Arc::new(ObservedStore {
            inner,
            is_remote: location.is_remote(),
            observer: self.observer.clone(),
            small_file: (self.small_file.clone()).filter(|file| file.location == *location),
            version: (self.version.clone()).filter(|version| version.file == *location),
        }))
    }

    /// The whole of a file.
    pub async fn read(&self, file: &Location) -> Result<Bytes> {
        let store = self.store(file)?;
        let bytes = async { store.get(file.path()).await?.bytes().await };
        bytes.await.context(|| format!("cannot read file {file}"))
    }

    /// A file's size and time.
    pub async fn head(&self, file: &Location) -> Result<ObjectMeta> {
        let found = self.store(file)?.head(file.path()).await;
        found.context(|| format!("cannot read file {file}"))
    }

    /// Every file in a folder and its subfolders, by path; or the file itself, if it is one.
    ///
    /// Where the store has real folders, a missing one is an error of kind `NotFound`.
    pub async fn list(&self, folder: &Location) -> Result<Vec<ObjectMeta>> {
        self.refuse_unreadable_keys(folder).await?;
        let cannot_list = || format!("cannot list folder {folder}");
        let listing = self.store(folder)?.list(Some(folder.path())).try_collect();
        let mut files: Vec<ObjectMeta> = listing.await.context(cannot_list)?;
        if files.is_empty() {
            if let Some(folders) = self.folders(folder).await?
                && !folders.exists(folder.path()).await.context(cannot_list)?
            {
                return Err(Error::not_found(format!("folder {folder} does not exist")));
            }
            files.extend(self.as_file(folder).await?);
        }
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The files and folders directly in a folder. A missing one has none.
    pub async fn list_top(&self, folder: &Location) -> Result<ListResult> {
        let store = self.store(folder)?;
        let listing = store.list_with_delimiter(Some(folder.path())).await;
        listing.context(|| format!("cannot list folder {folder}"))
    }

    /// Makes a folder, where the store has real ones.
    pub async fn create_folder(&self, folder: &Location) -> Result<()> {
        match self.folders(folder).await? {
            Some(folders) => (folders.create(folder.path()).await)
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
        self.check_reach(file)?;
        let identity = identity.into();
        let key = (
            self.reader_of(file),
            TypeId::of::<T>(),
            file.clone(),
            identity,
        );
        let load = load.map_ok(|(value, bytes)| (Arc::new(value) as _, bytes));
        let entry = self.cache.try_get_with(key, load).await;
        let (value, _) = entry.map_err(Arc::<Error>::unwrap_or_clone)?;
        let mismatch = |_| Error::internal("the cache holds a value of another type");
        value.downcast().map_err(mismatch)
    }

    /// Records every request from now until the log is dropped, so that tests can count them.
    pub fn record_requests(&self) -> RequestLog {
        self.observer.record()
    }

    /// Copies a file from local disk. It appears whole or not at all.
    pub async fn upload(&self, source: &std::path::Path, target: &Location) -> Result<()> {
        let mut writer = BufWriter::new(self.store(target)?, target.path().clone());
        let mut source = tokio::fs::File::open(source).await?;
        let written = async {
            tokio::io::copy(&mut source, &mut writer).await?;
            writer.shutdown().await
        };
        let to_error = |error: std::io::Error| match error.downcast::<object_store::Error>() {
            Ok(of_store) => of_store.into(),
            Err(other) => other.into(),
        };
        written.await.map_err(to_error)
    }

    /// The oldest first.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets.list
    }

    /// The same caches, under other credentials.
    pub fn with_secrets(&self, secrets: Vec<Secret>) -> Self {
        Self {
            secrets: Arc::new(Secrets::new(secrets)),
            ..self.clone()
        }
    }

    /// The same storage, whose requests and bytes EXPLAIN ANALYZE counts apart from other clones'.
    pub fn counting_apart(&self) -> Self {
        let mut storage = self.clone();
        storage.observer.traffic = Traffic::default();
        storage
    }

    pub(crate) fn traffic(&self) -> &Traffic {
        &self.observer.traffic
    }

    /// The bytes that all clones have fetched, from all stores.
    pub fn all_bytes_fetched(&self) -> usize {
        self.observer.all_bytes.value()
    }

    /// The same storage, which reaches no file outside these folders.
    pub fn fenced(&self, folders: &[Location]) -> Self {
        Self {
            fence: Some(Arc::new(Fence::around(folders))),
            ..self.clone()
        }
    }

    /// What confines it, if anything does.
    pub fn fence(&self) -> Option<&Fence> {
        self.fence.as_deref()
    }

    /// For every way to a file that does not lead through [`Self::store`].
    pub fn check_reach(&self, location: &Location) -> Result<()> {
        self.fence().map_or(Ok(()), |fence| fence.check(location))
    }

    /// For reading several parts of one file: if it is small and far away, the first read fetches all.
    pub(crate) fn for_file(&self, file: &Location, size: u64) -> Self {
        let is_worth_it = file.is_remote() && size <= SMALL_FILE_BYTES;
        Self {
            small_file: is_worth_it.then(|| Arc::new(SmallFile::new(file.clone()))),
            ..self.clone()
        }
    }

    async fn folders(&self, location: &Location) -> Result<Option<Arc<dyn Folders>>> {
        self.check_reach(location)?;
        if !location.is_remote() {
            return Ok(Some(Arc::new(LocalFolders)));
        }
        self.remote_store(location)?.folders().await
    }

    /// The file at a location, if there is one. A table's location may be that of its only file.
    pub async fn as_file(&self, location: &Location) -> Result<Option<ObjectMeta>> {
        self.check_reach(location)?;
        let is_folder = match location.local_path() {
            Some(path) => tokio::fs::metadata(path)
                .await
                .is_ok_and(|found| found.is_dir()),
            None => location.path().is_root(),
        };
        if is_folder {
            return Ok(None);
        }
        match self.head(location).await {
            // A policy that opens `t/*` denies `t` itself.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
