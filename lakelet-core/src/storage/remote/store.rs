//! The [`ObjectStore`] in front of every remote one.
//!
//! Each read runs to its end in a task of its own. A reader that is held up by its consumer
//! therefore holds no permit, and runs into no timeout.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    RenameOptions, Result,
};
use tokio::sync::OnceCell;

use super::{Connection, Network, Target, conditional};
use crate::storage::folders::Folders;
use crate::storage::location::Service;
use crate::storage::{Location, Secret};
use crate::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(in crate::storage) struct RemoteStore {
    target: Arc<Target>,
    connection: Arc<OnceCell<Arc<Connection>>>,
    options_to_create: Arc<OnceCell<PutOptions>>,
}

impl RemoteStore {
    pub(in crate::storage) fn new(
        location: &Location,
        secret: Secret,
        network: Arc<Network>,
    ) -> crate::Result<Self> {
        Ok(Self {
            target: Arc::new(Target::new(location, secret, network)?),
            connection: Arc::default(),
            options_to_create: Arc::default(),
        })
    }

    /// What makes a PUT fail if its file exists.
    pub(in crate::storage) async fn options_to_create(
        &self,
        file: &Location,
    ) -> crate::Result<PutOptions> {
        if matches!(file.service(), Service::Azure | Service::Hdfs) {
            return Ok(PutMode::Create.into());
        }
        let probe = || conditional::probe(self, file);
        self.options_to_create.get_or_try_init(probe).await.cloned()
    }

    pub(in crate::storage) async fn folders(&self) -> crate::Result<Option<Arc<dyn Folders>>> {
        let folders = self.run(|connection| async move { Ok(connection.folders.clone()) });
        Ok(folders.await?)
    }

    /// Whether any key starts so, even one that is no [`Path`]. It takes one request.
    pub(in crate::storage) async fn has_key_starting(&self, start: String) -> crate::Result<bool> {
        let found = self.run(|connection| async move {
            let Some(keys) = &connection.keys else {
                return Ok(false);
            };
            let options = PaginatedListOptions {
                max_keys: Some(1),
                ..PaginatedListOptions::default()
            };
            match keys.list_paginated(Some(&start), options).await {
                Err(object_store::Error::InvalidPath { .. }) => Ok(true),
                page => page.map(|page| {
                    let has_more = page.page_token.is_some_and(|token| !token.is_empty());
                    has_more || !page.result.objects.is_empty()
                }),
            }
        });
        Ok(found.await?)
    }

    /// Does `work` in its own task, once there is a permit.
    fn run<T, W, F>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W, F>
    where
        T: Send + 'static,
        W: FnOnce(Arc<Connection>) -> F + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let target = Arc::clone(&self.target);
        let connection = Arc::clone(&self.connection);
        let task = async move {
            let connect = || target.connect().map_ok(Arc::new);
            let outcome = match connection.get_or_try_init(connect).await {
                Ok(connection) => {
                    let _permit = target.network.permits.acquire().await;
                    work(Arc::clone(connection)).await
                }
                Err(error) => Err(error.into()),
            };
            outcome.map_err(|error| explained(error, &target))
        };
        async move {
            let outcome = SpawnedTask::spawn(task).await;
            outcome.unwrap_or_else(|fault| Err(Error::internal(fault).into()))
        }
    }

    fn listing(
        &self,
        prefix: Option<&Path>,
        offset: Option<&Path>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned();
        let offset = offset.cloned();
        self.run(|to| async move { to.list(prefix.as_ref(), offset.as_ref()).await })
            .map_ok(|files| stream::iter(files).map(Ok))
            .try_flatten_stream()
            .boxed()
    }
}

/// Leaves alone the answers that callers match on.
fn explained(error: object_store::Error, target: &Target) -> object_store::Error {
    use object_store::Error::{AlreadyExists, NotFound, NotModified, Precondition};
    match error {
        NotFound { .. } | AlreadyExists { .. } | Precondition { .. } | NotModified { .. } => error,
        _ => {
            #[cfg(feature = "hdfs")]
            let error = super::hdfs::diagnosed(error);
            let error = Error::find_in(&error).unwrap_or_else(|| {
                Error::new(ErrorKind::Io, target.secret.masked(&error.to_string()))
            });
            target.explain(error).into()
        }
    }
}

impl Connection {
    async fn step<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let silent = |_| {
            let seconds = self.time_limit.as_secs();
            Err(Error::unavailable(format!("it did not answer within {seconds} s")).into())
        };
        (tokio::time::timeout(self.time_limit, step).await).unwrap_or_else(silent)
    }

    async fn collect<T>(&self, mut items: BoxStream<'static, Result<T>>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(item) = self.step(items.try_next()).await? {
            all.push(item);
        }
        Ok(all)
    }

    async fn list(&self, prefix: Option<&Path>, offset: Option<&Path>) -> Result<Vec<ObjectMeta>> {
        let listing = match offset {
            Some(offset) => self.store.list_with_offset(prefix, offset),
            None => self.store.list(prefix),
        };
        let mut files = self.collect(listing).await?;
        self.require_inside(prefix, &files)?;
        // A store that has only the first version of S3's listing starts from the beginning.
        files.retain(|file| offset.is_none_or(|offset| file.location > *offset));
        Ok(files)
    }

    async fn list_top(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listing = self.step(self.store.list_with_delimiter(prefix)).await?;
        self.require_inside(prefix, &listing.objects)?;
        Ok(listing)
    }

    /// A gateway that drops a request's query gets the whole bucket listed.
    fn require_inside(&self, prefix: Option<&Path>, files: &[ObjectMeta]) -> Result<()> {
        let is_outside =
            |file: &ObjectMeta| prefix.is_some_and(|prefix| !file.location.prefix_matches(prefix));
        if self.keys.is_some() && files.iter().any(is_outside) {
            return Err(Error::corrupt("the store listed files of another folder").into());
        }
        Ok(())
    }

    async fn get(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let is_head = options.head;
        let found = match self.step(self.store.get_opts(path, options)).await {
            Err(error) if is_head && is_unexplained(&error) => {
                let explanation = self.step(self.store.get_range(path, 0..1)).await;
                return Err(explanation.err().unwrap_or(error));
            }
            found => found?,
        };
        let meta = found.meta.clone();
        let range = found.range.clone();
        let attributes = found.attributes.clone();
        let chunks: Vec<Bytes> = self.collect(found.into_stream()).await?;
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter(chunks).map(Ok).boxed()),
            meta,
            range,
            attributes,
        })
    }
}

/// The answer to a HEAD has no body, which alone tells wrong keys from denied access, and a missing
/// bucket from a missing file.
fn is_unexplained(error: &object_store::Error) -> bool {
    Error::find_in(error).is_none_or(|error| error.kind() != ErrorKind::Unavailable)
}

impl fmt::Display for RemoteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.root.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for RemoteStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let path = path.clone();
        self.run(|to| async move { to.step(to.store.put_opts(&path, payload, options)).await })
            .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let path = path.clone();
        self.run(|to| async move { to.step(to.store.put_multipart_opts(&path, options)).await })
            .await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let path = path.clone();
        self.run(|to| async move { to.get(&path, options).await })
            .await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.run(|to| async move { to.collect(to.store.delete_stream(paths)).await })
            .map_ok(|deleted| stream::iter(deleted).map(Ok))
            .try_flatten_stream()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listing(prefix, None)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listing(prefix, Some(offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned();
        self.run(|to| async move { to.list_top(prefix.as_ref()).await })
            .await
    }

    async fn copy_opts(&self, from: &Path, new: &Path, options: CopyOptions) -> Result<()> {
        let from = from.clone();
        let new = new.clone();
        self.run(|to| async move { to.store.copy_opts(&from, &new, options).await })
            .await
    }

    async fn rename_opts(&self, from: &Path, new: &Path, options: RenameOptions) -> Result<()> {
        let from = from.clone();
        let new = new.clone();
        self.run(|to| async move { to.store.rename_opts(&from, &new, options).await })
            .await
    }
}
