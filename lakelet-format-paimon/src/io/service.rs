//! A read-only OpenDAL service, which is the form in which the library takes storage.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use opendal_core::raw::{self, Service, ServiceInfo, oio};
use opendal_core::{
    BytesRange, Capability, EntryMode, ErrorKind, Metadata, OperationContext, Operator,
};
use paimon::io::{FileIO, FileIOBuilder, FileIOProvider};

use crate::error::from_library;

type Reply<T> = opendal_core::Result<T>;

/// Where the service gets files.
#[async_trait]
pub(super) trait Source: Debug + Send + Sync {
    async fn size(&self, file: &Location) -> Result<u64>;

    /// Exactly `length` bytes, or all up to the end.
    async fn read(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes>;
}

/// These bytes, under any name.
#[async_trait]
impl Source for Bytes {
    async fn size(&self, _: &Location) -> Result<u64> {
        Ok(self.len() as u64)
    }

    async fn read(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes> {
        let size = self.len() as u64;
        let end = length.map_or(size, |length| start.saturating_add(length));
        match start <= end && end <= size {
            true => Ok(self.slice(start as usize..end as usize)),
            false => Err(super::cut_short(file)),
        }
    }
}

pub(super) fn file_io(source: Arc<dyn Source>) -> Result<FileIO> {
    let builder = FileIOBuilder::new("lakelet").with_provider(Arc::new(Provider(source)));
    builder.build().map_err(from_library)
}

#[derive(Debug)]
struct Provider(Arc<dyn Source>);

#[async_trait]
impl FileIOProvider for Provider {
    /// Each file is a service of its own, so that OpenDAL never sees a path to normalise.
    async fn create(&self, path: &str) -> paimon::Result<(Operator, String)> {
        let file = OneFile {
            source: Arc::clone(&self.0),
            file: Location::parse(path).map_err(for_library)?,
        };
        let operator = Operator::from_parts(OperationContext::default(), Arc::new(file));
        Ok((operator, "file".into()))
    }
}

#[derive(Clone, Debug)]
struct OneFile {
    source: Arc<dyn Source>,
    file: Location,
}

impl oio::StreamRead for OneFile {
    async fn open(&self, range: BytesRange) -> Reply<(raw::RpRead, Box<dyn oio::ReadStreamDyn>)> {
        if range.is_suffix() {
            return unsupported();
        }
        let bytes = self.source.read(&self.file, range.offset(), range.size());
        let bytes = bytes.await.map_err(for_library)?;
        Ok((raw::RpRead::default(), Box::new(bytes)))
    }
}

impl Service for OneFile {
    type Reader = oio::StreamReader<Self>;
    type Writer = ();
    type Lister = ();
    type Deleter = ();
    type Copier = ();

    fn info(&self) -> ServiceInfo {
        ServiceInfo::with_scheme("lakelet")
    }

    fn capability(&self) -> Capability {
        Capability {
            read: true,
            stat: true,
            ..Capability::default()
        }
    }

    async fn stat(&self, _: &OperationContext, _: &str, _: raw::OpStat) -> Reply<raw::RpStat> {
        let size = self.source.size(&self.file).await.map_err(for_library)?;
        let metadata = Metadata::new(EntryMode::FILE).with_content_length(size);
        Ok(raw::RpStat::new(metadata))
    }

    fn read(&self, _: &OperationContext, _: &str, _: raw::OpRead) -> Reply<Self::Reader> {
        Ok(oio::StreamReader::new(self.clone()))
    }

    fn write(&self, _: &OperationContext, _: &str, _: raw::OpWrite) -> Reply<()> {
        unsupported()
    }

    fn delete(&self, _: &OperationContext) -> Reply<()> {
        unsupported()
    }

    fn list(&self, _: &OperationContext, _: &str, _: raw::OpList) -> Reply<()> {
        unsupported()
    }

    fn copy(
        &self,
        _: &OperationContext,
        _: &str,
        _: &str,
        _: raw::OpCopy,
        _: raw::OpCopier,
    ) -> Reply<()> {
        unsupported()
    }

    async fn create_dir(
        &self,
        _: &OperationContext,
        _: &str,
        _: raw::OpCreateDir,
    ) -> Reply<raw::RpCreateDir> {
        unsupported()
    }

    async fn rename(
        &self,
        _: &OperationContext,
        _: &str,
        _: &str,
        _: raw::OpRename,
    ) -> Reply<raw::RpRename> {
        unsupported()
    }

    async fn presign(
        &self,
        _: &OperationContext,
        _: &str,
        _: raw::OpPresign,
    ) -> Reply<raw::RpPresign> {
        unsupported()
    }
}

fn unsupported<T>() -> Reply<T> {
    let problem = "only reading is supported";
    Err(opendal_core::Error::new(ErrorKind::Unsupported, problem))
}

/// Never `NotFound`, which the library may take for an optional file that it can do without.
fn for_library(error: Error) -> opendal_core::Error {
    opendal_core::Error::new(ErrorKind::Unexpected, error.summary()).set_source(error)
}
