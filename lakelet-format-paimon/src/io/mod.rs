//! Hands the library its files, out of Lakelet's storage and cache.
//!
//! The library's errors seldom name a file, and it takes a file that was cut short for a whole one.
//! So files are checked here, on their way in.

pub(crate) mod deletion_vectors;
pub(crate) mod far_timestamps;
mod manifests;
mod old_avro;
pub(crate) mod service;
pub(crate) mod small_groups;
mod transcode;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakelet_core::memory::charged;
use lakelet_core::scan::{ColumnMapping, DataFile, FileReader, FileType, MatchBy};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use object_store::ObjectStoreExt;
use paimon::io::FileIO;
use paimon::spec::TableSchema;
use parking_lot::Mutex;

use self::service::Source;
use crate::branch::Branch;
use crate::error::cannot_read;

/// A read that ends this close to the end of a Parquet or ORC file is of its footer.
const FOOTER_END_SLACK: u64 = 256;
const LARGEST_CACHED_FOOTER: u64 = 4 << 20;
const RECENT_FILES: usize = 64;

/// What other files say of a file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Expected {
    pub(crate) size: Option<u64>,
    pub(crate) records: Option<usize>,
}

impl Expected {
    pub(crate) fn of_size(size: Option<u64>) -> Self {
        Self {
            size,
            records: None,
        }
    }
}

/// What the library is served in place of what is stored.
#[derive(Debug, Default)]
pub(crate) struct Substitutes {
    /// In place of the branch's schemas with the same ids.
    pub(crate) schemas: Vec<TableSchema>,
    pub(crate) data_files: HashMap<Location, Arc<dyn Source>>,
}

/// The files of one branch, for one statement. To the library, every branch is the main one.
#[derive(Clone, Debug)]
pub(crate) struct LibraryFiles {
    branch: Arc<Branch>,
    substitutes: Arc<Substitutes>,
    expected: Arc<Mutex<HashMap<Location, Expected>>>,
    recent: Arc<Mutex<VecDeque<Location>>>,
}

impl LibraryFiles {
    pub(crate) fn new(branch: &Arc<Branch>) -> Self {
        Self {
            branch: Arc::clone(branch),
            substitutes: Arc::default(),
            expected: Arc::default(),
            recent: Arc::default(),
        }
    }

    pub(crate) fn with(&self, substitutes: Substitutes) -> Self {
        Self {
            substitutes: Arc::new(substitutes),
            ..self.clone()
        }
    }

    pub(crate) fn file_io(&self) -> Result<FileIO> {
        service::file_io(Arc::new(self.clone()))
    }

    pub(crate) fn manifest_path(&self, name: &str) -> Result<Location> {
        self.branch.root.join(&format!("manifest/{name}"))
    }

    pub(crate) fn expect(&self, file: Location, expected: Expected) {
        self.expected.lock().insert(file, expected);
    }

    /// The data files that were read last, the very last first.
    pub(crate) fn recent(&self) -> Vec<Location> {
        self.recent.lock().iter().cloned().collect()
    }

    fn expected(&self, file: &Location) -> Expected {
        self.expected.lock().get(file).copied().unwrap_or_default()
    }

    /// The whole of any file but a stored data file, which is read in parts.
    async fn whole(&self, file: &Location) -> Result<Option<Bytes>> {
        let storage = &self.branch.storage;
        let path = file.relative_to(&self.branch.root).unwrap_or_default();
        let name = file.file_name();
        if let Some(Ok(id)) = path.strip_prefix("schema/schema-").map(str::parse) {
            self.schema(id).await.map(Some)
        } else if path.strip_prefix("manifest/") == Some(name) {
            (manifests::read(storage, file, self.expected(file)).await).map(Some)
        } else if name.starts_with("index-") && !name.contains('.') {
            deletion_vectors::index_file(storage, file).await.map(Some)
        } else {
            Ok(None)
        }
    }

    async fn schema(&self, id: i64) -> Result<Bytes> {
        let mut substitutes = self.substitutes.schemas.iter();
        let json = match substitutes.find(|schema| schema.id() == id) {
            Some(substitute) => serde_json::to_vec(substitute),
            None => serde_json::to_vec(&self.branch.schema(id).await?.table),
        };
        json.map(Bytes::from).map_err(Error::internal)
    }

    async fn data_size(&self, file: &Location) -> Result<u64> {
        if let Some(size) = self.expected(file).size {
            return Ok(size);
        }
        let size = self.branch.storage.head(file).await?.size;
        self.expect(file.clone(), Expected::of_size(Some(size)));
        Ok(size)
    }

    async fn data(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes> {
        self.note_read(file);
        let storage = &self.branch.storage;
        let size = self.data_size(file).await?;
        let range = start..length.map_or(size, |length| start.saturating_add(length));
        if file_type(file) == Some(FileType::Avro) && start == 0 {
            let whole = fetch(storage, file, range).await?;
            return old_avro::with_plain_rows(whole).context(|| cannot_read(file));
        }
        let is_footer = matches!(file_type(file), Some(FileType::Parquet | FileType::Orc))
            && range.end.saturating_add(FOOTER_END_SLACK) >= size
            && range.end.saturating_sub(start) <= LARGEST_CACHED_FOOTER;
        if !is_footer {
            let length = range.end.saturating_sub(start) as usize;
            let reservation = (storage.memory()).require("a merge of Paimon's files", length)?;
            return Ok(charged(fetch(storage, file, range).await?, &reservation));
        }
        let identity = format!("{range:?} of {size}");
        cached(storage, file, &identity, fetch(storage, file, range)).await
    }

    fn note_read(&self, file: &Location) {
        let mut recent = self.recent.lock();
        recent.retain(|other| other != file);
        recent.push_front(file.clone());
        recent.truncate(RECENT_FILES);
    }
}

#[async_trait]
impl Source for LibraryFiles {
    async fn size(&self, file: &Location) -> Result<u64> {
        if let Some(substitute) = self.substitutes.data_files.get(file) {
            return substitute.size(file).await;
        }
        match self.whole(file).await? {
            Some(whole) => Ok(whole.len() as u64),
            None => self.data_size(file).await,
        }
    }

    async fn read(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes> {
        if let Some(substitute) = self.substitutes.data_files.get(file) {
            return substitute.read(file, start, length).await;
        }
        match self.whole(file).await? {
            Some(whole) => whole.read(file, start, length).await,
            None => self.data(file, start, length).await,
        }
    }
}

/// The bytes that `load` gives for a file. `identity` tells them from its other forms.
async fn cached(
    storage: &Storage,
    file: &Location,
    identity: &str,
    load: impl Future<Output = Result<Bytes>>,
) -> Result<Bytes> {
    let load = async {
        let bytes = load.await?;
        let size = bytes.len();
        Ok((bytes, size))
    };
    let bytes = storage.cached(file, identity, load).await?;
    Ok(Arc::unwrap_or_clone(bytes))
}

async fn fetch(storage: &Storage, file: &Location, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let store = storage.store(file)?;
    let bytes = store.get_range(file.path(), range.clone()).await;
    let bytes = bytes.context(|| cannot_read(file))?;
    if bytes.len() as u64 != range.end - range.start {
        return Err(cut_short(file));
    }
    Ok(bytes)
}

fn cut_short(file: &Location) -> Error {
    Error::corrupt("it is shorter than the table's metadata says").context(cannot_read(file))
}

/// The type of a data file, if the shared scan knows it.
pub(crate) fn file_type(file: &Location) -> Option<FileType> {
    match file.file_name().rsplit_once('.')?.1 {
        "parquet" => Some(FileType::Parquet),
        "orc" => Some(FileType::Orc),
        "avro" => Some(FileType::Avro),
        _ => None,
    }
}

/// A file to open with a reader directly, whatever its columns.
pub(crate) fn bare_file(file: &Location, size: u64, reader: Arc<dyn FileReader>) -> Arc<DataFile> {
    let mapping = Arc::new(ColumnMapping::new(MatchBy::Position, Vec::new()));
    Arc::new(DataFile::new(file.clone(), size, reader, mapping))
}
