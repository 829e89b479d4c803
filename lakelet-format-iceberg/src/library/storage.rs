//! Gives the `iceberg` library the engine's storage, to read from.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use iceberg::io::{
    FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage, StorageConfig,
    StorageFactory,
};
use lakelet_core::{Context, Error, ErrorKind, Result};
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use crate::table::IcebergTable;

/// The library wants storage that can be serialised. Lakelet never does that, and a copy made that
/// way has no table and reads nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LibraryStorage {
    #[serde(skip)]
    table: Option<Arc<IcebergTable>>,
}

impl LibraryStorage {
    pub(super) fn new(table: &IcebergTable) -> Self {
        let table = Some(Arc::new(table.clone()));
        Self { table }
    }

    /// Runs a request, and passes its error to the library in a form that can be found again.
    async fn request<T>(
        &self,
        request: impl AsyncFnOnce(&IcebergTable) -> Result<T>,
    ) -> iceberg::Result<T> {
        let table = self.table.as_ref().ok_or_else(unsupported)?;
        request(table).await.map_err(|error| {
            let error = error.context(table.context.cannot_read());
            iceberg::Error::new(iceberg::ErrorKind::Unexpected, "storage failed").with_source(error)
        })
    }
}

#[typetag::serde(name = "lakelet")]
impl StorageFactory for LibraryStorage {
    fn build(&self, _: &StorageConfig) -> iceberg::Result<Arc<dyn Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
#[typetag::serde(name = "lakelet")]
impl Storage for LibraryStorage {
    async fn exists(&self, path: &str) -> iceberg::Result<bool> {
        let is_missing = |error: Error| error.kind() == ErrorKind::NotFound;
        match self.metadata(path).await {
            Err(error) if Error::find_in(&error).is_some_and(is_missing) => Ok(false),
            found => found.map(|_| true),
        }
    }

    async fn metadata(&self, path: &str) -> iceberg::Result<FileMetadata> {
        self.request(async |table| {
            let found = table.storage().head(&table.paths.resolve(path)?).await?;
            Ok(FileMetadata { size: found.size })
        })
        .await
    }

    /// The library reads only manifests and manifest lists whole.
    async fn read(&self, path: &str) -> iceberg::Result<Bytes> {
        self.request(async |table| {
            let file = table.paths.resolve(path)?;
            let load = async {
                let bytes = table.storage().read(&file).await?;
                Ok((bytes.clone(), bytes.len()))
            };
            Ok(Arc::unwrap_or_clone(table.cached(&file, (), load).await?))
        })
        .await
    }

    async fn reader(&self, path: &str) -> iceberg::Result<Box<dyn FileRead>> {
        Ok(Box::new(RangeReader {
            storage: self.clone(),
            path: path.to_owned(),
        }))
    }

    fn new_input(&self, path: &str) -> iceberg::Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    fn new_output(&self, _: &str) -> iceberg::Result<OutputFile> {
        Err(unsupported())
    }

    async fn write(&self, _: &str, _: Bytes) -> iceberg::Result<()> {
        Err(unsupported())
    }

    async fn writer(&self, _: &str) -> iceberg::Result<Box<dyn FileWrite>> {
        Err(unsupported())
    }

    async fn delete(&self, _: &str) -> iceberg::Result<()> {
        Err(unsupported())
    }

    async fn delete_prefix(&self, _: &str) -> iceberg::Result<()> {
        Err(unsupported())
    }

    async fn delete_stream(&self, _: BoxStream<'static, String>) -> iceberg::Result<()> {
        Err(unsupported())
    }
}

struct RangeReader {
    storage: LibraryStorage,
    path: String,
}

#[async_trait]
impl FileRead for RangeReader {
    async fn read(&self, range: Range<u64>) -> iceberg::Result<Bytes> {
        let read = async |table: &IcebergTable| {
            let file = table.paths.resolve(&self.path)?;
            let store = table.storage().store(&file)?;
            (store.get_range(file.path(), range).await)
                .context(|| format!("cannot read file {file}"))
        };
        self.storage.request(read).await
    }
}

fn unsupported() -> iceberg::Error {
    let problem = "this storage only reads the table that it was made for";
    iceberg::Error::new(iceberg::ErrorKind::FeatureUnsupported, problem)
}
