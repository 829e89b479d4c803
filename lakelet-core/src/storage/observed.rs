//! A store that can report its requests.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};
use parking_lot::{Mutex, RwLock};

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

#[derive(Debug)]
pub(super) struct ObservedStore {
    inner: Arc<dyn ObjectStore>,
    log: RwLock<Weak<Mutex<Vec<Request>>>>,
}

impl ObservedStore {
    pub(super) fn new(inner: Arc<dyn ObjectStore>) -> Self {
        Self {
            inner,
            log: RwLock::default(),
        }
    }

    pub(super) fn record(&self) -> RequestLog {
        let log = Arc::default();
        *self.log.write() = Arc::downgrade(&log);
        RequestLog(log)
    }

    fn observe(&self, kind: RequestKind, path: Option<&Path>) -> &dyn ObjectStore {
        if let Some(log) = self.log.read().upgrade() {
            log.lock().push(Request {
                kind,
                path: path.map(Path::to_string).unwrap_or_default(),
            });
        }
        self.inner.as_ref()
    }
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
        self.observe(RequestKind::Put, Some(path))
            .put_opts(path, payload, options)
            .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.observe(RequestKind::Put, Some(path))
            .put_multipart_opts(path, options)
            .await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let kind = if options.head {
            RequestKind::Head
        } else {
            RequestKind::Get
        };
        self.observe(kind, Some(path)).get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.observe(RequestKind::Get, Some(path))
            .get_ranges(path, ranges)
            .await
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
        self.observe(RequestKind::List, prefix)
            .list_with_delimiter(prefix)
            .await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.observe(RequestKind::Put, Some(to))
            .copy_opts(from, to, options)
            .await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.observe(RequestKind::Put, Some(to))
            .rename_opts(from, to, options)
            .await
    }
}
