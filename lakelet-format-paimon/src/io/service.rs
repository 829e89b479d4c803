//! An OpenDAL service, which is the form in which the library takes storage.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use opendal_core::raw::{self, Service, ServiceInfo, oio};
use opendal_core::{
    Buffer, BytesRange, Capability, EntryMode, ErrorKind, Metadata, OperationContext, Operator,
};
use paimon::io::{FileIO, FileIOBuilder, FileIOProvider};

use crate::error::from_library;

type Reply<T> = opendal_core::Result<T>;

/// Where the service gets files.
#[async_trait]
pub(crate) trait Source: Debug + Send + Sync {
    async fn size(&self, file: &Location) -> Result<u64>;

    /// Exactly `length` bytes, or all up to the end.
    async fn read(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes>;

    /// Whether the library may be told that the file does not exist.
    fn lacks(&self, _file: &Location) -> bool {
        false
    }

    /// The names in a folder, if the library may list it.
    fn list(&self, _folder: &Location) -> Option<Vec<String>> {
        None
    }

    fn create(&self, file: &Location) -> Result<Box<dyn Sink>> {
        Err(Error::internal(format!("a read tried to write {file}")))
    }
}

/// A file that is being written.
#[async_trait]
pub(crate) trait Sink: Send + Sync {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    async fn close(self: Box<Self>) -> Result<()>;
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
        if start > end || end > size {
            return Err(super::cut_short(file));
        }
        Ok(self.slice(start as usize..end as usize))
    }
}

pub(crate) fn file_io(source: Arc<dyn Source>) -> Result<FileIO> {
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
        let is_folder = self.0.list(&file.file).is_some();
        let name = if is_folder { "" } else { "file" };
        let operator = Operator::from_parts(OperationContext::default(), Arc::new(file));
        Ok((operator, name.into()))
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

/// A statement that fails deletes all that it wrote, so the library need not.
impl oio::OneShotDelete for OneFile {
    async fn delete_once(&self, _: String, _: raw::OpDelete) -> Reply<()> {
        Ok(())
    }
}

/// `None` once it is closed.
struct Writer(Option<Box<dyn Sink>>);

impl oio::Write for Writer {
    async fn write(&mut self, mut buffer: Buffer) -> Reply<()> {
        let Some(sink) = &mut self.0 else {
            return unsupported();
        };
        Iterator::try_for_each(&mut buffer, |bytes| sink.append(&bytes)).map_err(for_library)
    }

    async fn close(&mut self) -> Reply<Metadata> {
        if let Some(sink) = self.0.take() {
            sink.close().await.map_err(for_library)?;
        }
        Ok(Metadata::new(EntryMode::FILE))
    }

    async fn abort(&mut self) -> Reply<()> {
        self.0 = None;
        Ok(())
    }
}

struct Names(Vec<String>);

impl oio::List for Names {
    async fn next(&mut self) -> Reply<Option<oio::Entry>> {
        Ok((self.0.pop()).map(|name| oio::Entry::with(name, Metadata::new(EntryMode::FILE))))
    }
}

impl Service for OneFile {
    type Reader = oio::StreamReader<Self>;
    type Writer = Writer;
    type Lister = Names;
    type Deleter = oio::OneShotDeleter<Self>;
    type Copier = ();

    fn info(&self) -> ServiceInfo {
        ServiceInfo::with_scheme("lakelet")
    }

    fn capability(&self) -> Capability {
        Capability {
            read: true,
            stat: true,
            write: true,
            write_can_multi: true,
            list: true,
            delete: true,
            ..Capability::default()
        }
    }

    async fn stat(&self, _: &OperationContext, _: &str, _: raw::OpStat) -> Reply<raw::RpStat> {
        if self.source.lacks(&self.file) {
            let problem = "there is no such file";
            return Err(opendal_core::Error::new(ErrorKind::NotFound, problem));
        }
        let size = self.source.size(&self.file).await.map_err(for_library)?;
        let metadata = Metadata::new(EntryMode::FILE).with_content_length(size);
        Ok(raw::RpStat::new(metadata))
    }

    fn read(&self, _: &OperationContext, _: &str, _: raw::OpRead) -> Reply<Self::Reader> {
        Ok(oio::StreamReader::new(self.clone()))
    }

    fn write(&self, _: &OperationContext, _: &str, _: raw::OpWrite) -> Reply<Writer> {
        let sink = self.source.create(&self.file).map_err(for_library)?;
        Ok(Writer(Some(sink)))
    }

    fn delete(&self, _: &OperationContext) -> Reply<Self::Deleter> {
        Ok(oio::OneShotDeleter::new(self.clone()))
    }

    fn list(&self, _: &OperationContext, _: &str, _: raw::OpList) -> Reply<Names> {
        (self.source.list(&self.file)).map_or_else(unsupported, |names| Ok(Names(names)))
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
        // A file brings its folders with it.
        Ok(raw::RpCreateDir::default())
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
    let problem = "Lakelet does not give the library this operation";
    Err(opendal_core::Error::new(ErrorKind::Unsupported, problem))
}

/// Never `NotFound`, which the library may take for an optional file that it can do without.
fn for_library(error: Error) -> opendal_core::Error {
    opendal_core::Error::new(ErrorKind::Unexpected, error.summary()).set_source(error)
}
