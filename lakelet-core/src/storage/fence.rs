//! Keeps a server's client to the folders that it may reach, in every store.
//!
//! It stands in the storage layer because paths also come from manifests, logs and properties.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::{Path as DiskPath, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result as StoreResult,
};
use parking_lot::RwLock;

use super::Location;
use crate::{Error, ErrorKind, Result};

/// The folders that one statement may reach. They grow as it opens tables.
#[derive(Debug, Default)]
pub struct Fence(RwLock<Folders>);

#[derive(Debug, Default)]
struct Folders {
    spelled: HashSet<Location>,
    /// The local ones, with their symbolic links followed.
    real: HashSet<PathBuf>,
}

impl Folders {
    fn spell(&self, location: &Location) -> bool {
        let mut folder = Some(location.path().clone());
        while let Some(path) = folder {
            folder = path.parent();
            if self.spelled.contains(&location.with_path(path)) {
                return true;
            }
        }
        false
    }

    fn hold(&self, real: &DiskPath) -> bool {
        real.ancestors().any(|folder| self.real.contains(folder))
    }
}

impl Fence {
    /// One that opens only these folders.
    pub fn around<'a>(folders: impl IntoIterator<Item = &'a Location>) -> Self {
        let fence = Self::default();
        folders.into_iter().for_each(|folder| fence.open(folder));
        fence
    }

    /// Lets in a folder that the operator chose, wherever its links lead.
    pub fn open(&self, folder: &Location) {
        let real = folder.local_path().and_then(|path| real_path(&path));
        let mut folders = self.0.write();
        folders.real.extend(real);
        folders.spelled.insert(folder.clone());
    }

    /// Lets in the folder of a registered table or partition. One under an open folder adds nothing,
    /// since a client may have registered it, and it may be a link that leads out.
    pub fn admit(&self, folder: &Location) {
        if !self.spells(folder) {
            self.open(folder);
        }
    }

    /// Whether a location is under an open folder as it is written, before links are followed.
    pub fn spells(&self, location: &Location) -> bool {
        let folders = self.0.read();
        folders.spell(location) || (location.local_path()).is_some_and(|path| folders.hold(&path))
    }

    /// Fails for a location outside it.
    pub fn check(&self, location: &Location) -> Result<()> {
        let is_inside = match location.local_path() {
            Some(path) => real_path(&path).is_some_and(|real| self.0.read().hold(&real)),
            None => self.spells(location) && !may_climb(location.path()),
        };
        if is_inside {
            return Ok(());
        }
        let problem = format!("{location} is or leads outside the folders that clients may reach");
        Err(Error::new(ErrorKind::Denied, problem)
            .with_help("the operator can add its folder to `server.allowed_paths`"))
    }

    pub(crate) fn folders(&self) -> Vec<String> {
        let spelled = &self.0.read().spelled;
        spelled.iter().map(Location::to_string).collect()
    }
}

/// A [`Path`] has no `..` between slashes, but a store may take a backslash for one.
fn may_climb(path: &Path) -> bool {
    path.as_ref().split(['/', '\\']).any(|part| part == "..")
}

/// Where a path leads, even if its end does not exist yet. `None` for a link that leads nowhere,
/// through which a write would make a file anywhere.
fn real_path(path: &DiskPath) -> Option<PathBuf> {
    let exists = |path: &&DiskPath| path.symlink_metadata().is_ok();
    let existing = path.ancestors().find(exists)?;
    let mut real = existing.canonicalize().ok()?;
    real.extend(path.strip_prefix(existing).ok()?);
    Some(real)
}

/// A store behind a fence.
#[derive(Clone, Debug)]
pub(super) struct FencedStore {
    pub(super) inner: Arc<dyn ObjectStore>,
    /// Any location in it.
    pub(super) place: Location,
    pub(super) fence: Arc<Fence>,
}

type Listing = BoxStream<'static, StoreResult<ObjectMeta>>;

impl FencedStore {
    fn pass(&self, path: &Path) -> StoreResult<&dyn ObjectStore> {
        self.fence.check(&self.place.with_path(path.clone()))?;
        Ok(self.inner.as_ref())
    }

    fn listing(
        &self,
        prefix: Option<&Path>,
        list: impl FnOnce(&dyn ObjectStore) -> Listing,
    ) -> Listing {
        let fenced = self.clone();
        // A listing follows links, and would show the names and sizes behind them.
        let checked = move |file: StoreResult<ObjectMeta>| {
            let file = file?;
            fenced.pass(&file.location)?;
            Ok(file)
        };
        match self.pass(prefix.unwrap_or(&Path::default())) {
            Ok(store) => list(store).map(checked).boxed(),
            Err(refusal) => stream::iter([Err(refusal)]).boxed(),
        }
    }
}

impl fmt::Display for FencedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for FencedStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> StoreResult<PutResult> {
        self.pass(path)?.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        self.pass(path)?.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        self.pass(path)?.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> StoreResult<Vec<Bytes>> {
        self.pass(path)?.get_ranges(path, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
        let fenced = self.clone();
        let checked = move |path: StoreResult<Path>| {
            let path = path?;
            fenced.pass(&path)?;
            Ok(path)
        };
        self.inner.delete_stream(paths.map(checked).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> Listing {
        self.listing(prefix, |store| store.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> Listing {
        self.listing(prefix, |store| store.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        let store = self.pass(prefix.unwrap_or(&Path::default()))?;
        let listing = store.list_with_delimiter(prefix).await?;
        for file in &listing.objects {
            self.pass(&file.location)?;
        }
        Ok(listing)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.pass(from)?;
        self.pass(to)?.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> StoreResult<()> {
        self.pass(from)?;
        self.pass(to)?.rename_opts(from, to, options).await
    }
}
