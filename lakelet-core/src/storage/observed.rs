//! A store that reports its requests, and makes as few as it can.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::physical_plan::metrics::Count;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, OBJECT_STORE_COALESCE_DEFAULT,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, RenameOptions, Result, coalesce_ranges,
};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use super::Location;
use super::local::described_again;
use super::version::ListedVersion;
use crate::{Error, ErrorKind};

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestKind {
    /// Lists a folder.
    List,
    /// Asks for a file's size and time.
    Head,
    /// Reads a file, or parts of it.
    Get,
    /// Writes a file.
    Put,
}

/// One request to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// What it does.
    pub kind: RequestKind,
    /// The path within the store.
    pub path: String,
}

/// The requests since [`Storage::record_requests`](super::Storage::record_requests).
#[derive(Debug)]
pub struct RequestLog(Arc<Mutex<Vec<Request>>>);

impl RequestLog {
    /// Takes the requests so far out of the log.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Running totals, for EXPLAIN ANALYZE.
#[derive(Clone, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) requests: Count,
    pub(crate) bytes: Count,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Observer {
    log: Arc<RwLock<Weak<Mutex<Vec<Request>>>>>,
    pub(super) traffic: Traffic,
    /// Over the whole engine.
    pub(super) all_bytes: Count,
}

impl Observer {
    pub(super) fn record(&self) -> RequestLog {
        let log = Arc::default();
        *self.log.write() = Arc::downgrade(&log);
        RequestLog(log)
    }

    fn count_bytes(&self, bytes: usize) {
        self.traffic.bytes.add(bytes);
        self.all_bytes.add(bytes);
    }
}

/// A file that is fetched whole when any of it is first asked for.
#[derive(Debug)]
pub(super) struct SmallFile {
    pub(super) location: Location,
    copy: OnceCell<InMemory>,
}

impl SmallFile {
    pub(super) fn new(location: Location) -> Self {
        Self {
            location,
            copy: OnceCell::new(),
        }
    }
}

#[derive(Debug)]
pub(super) struct ObservedStore {
    pub(super) inner: Arc<dyn ObjectStore>,
    pub(super) is_remote: bool,
    pub(super) observer: Observer,
    pub(super) small_file: Option<Arc<SmallFile>>,
    pub(super) version: Option<Arc<ListedVersion>>,
}

impl ObservedStore {
    fn observe(&self, kind: RequestKind, path: Option<&Path>) -> &dyn ObjectStore {
        tracing::trace!("{kind:?} {}", path.map_or("", Path::as_ref));
        self.observer.traffic.requests.add(1);
        if let Some(log) = self.observer.log.read().upgrade() {
            log.lock().push(Request {
                kind,
                path: path.map(Path::to_string).unwrap_or_default(),
            });
        }
        self.inner.as_ref()
    }

    async fn fetch(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if options.head {
            let store = self.observe(RequestKind::Head, Some(path));
            return store.get_opts(path, options).await;
        }
        let store = self.observe(RequestKind::Get, Some(path));
        let found = store.get_opts(path, options).await;
        match (&found, self.version_of(path)) {
            (Ok(found), Some(version)) => version.check(&found.meta)?,
            (Err(error), _) if is_cut_short(error) => self.require_unchanged(path).await?,
            _ => {}
        }
        let found = found?;
        let length = found.range.end - found.range.start;
        self.observer.count_bytes(length as usize);
        Ok(found)
    }

    fn version_of(&self, path: &Path) -> Option<&ListedVersion> {
        (self.version.as_deref()).filter(|version| version.file.path() == path)
    }

    /// For a read whose answer does not say which version it is of.
    async fn require_unchanged(&self, path: &Path) -> Result<()> {
        if let Some(version) = self.version_of(path) {
            version.check(&self.inner.head(path).await?)?;
        }
        Ok(())
    }

    async fn copy_in_memory(&self, path: &Path) -> Result<Option<&InMemory>> {
        let Some(file) = (self.small_file.as_ref()).filter(|file| file.location.path() == path)
        else {
            return Ok(None);
        };
        let load = || async {
            let found = self.fetch(path, GetOptions::default()).await?;
            let bytes = found.bytes().await?;
            let copy = InMemory::new();
            copy.put(path, bytes.into()).await.map(|_| copy)
        };
        file.copy.get_or_try_init(load).await.map(Some)
    }
}

fn is_cut_short(error: &object_store::Error) -> bool {
    Error::find_in(error).is_some_and(|error| error.kind() == ErrorKind::Corrupt)
}

impl fmt::Display for ObservedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for ObservedStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let store = self.observe(RequestKind::Put, Some(path));
        store.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let store = self.observe(RequestKind::Put, Some(path));
        store.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        match self.copy_in_memory(path).await? {
            Some(copy) => copy.get_opts(path, options).await,
            None => self.fetch(path, options).await,
        }
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(copy) = self.copy_in_memory(path).await? {
            return copy.get_ranges(path, ranges).await;
        }
        if self.is_remote {
            // Each run of nearby ranges is a request, and is counted as one.
            let fetch = |range| self.get_range(path, range);
            return coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await;
        }
        let store = self.observe(RequestKind::Get, Some(path));
        let parts = store.get_ranges(path, ranges).await;
        match self.version_of(path) {
            Some(version) if parts.is_ok() => version.check(&described_again(path)?)?,
            _ => self.require_unchanged(path).await?,
        }
        let parts = parts?;
        let length = parts.iter().map(Bytes::len).sum();
        self.observer.count_bytes(length);
        Ok(parts)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.observe(RequestKind::List, prefix).list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.observe(RequestKind::List, prefix)
            .list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let store = self.observe(RequestKind::List, prefix);
        store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let store = self.observe(RequestKind::Put, Some(to));
        store.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        let store = self.observe(RequestKind::Put, Some(to));
        store.rename_opts(from, to, options).await
    }
}
