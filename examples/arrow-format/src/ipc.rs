//! Reads and writes one file.

use std::io::Cursor;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, stream};
use lakelet_core::scan::{BatchStream, DataFile, FileReader, OpenFile, ReadRequest};
use lakelet_core::storage::Storage;
use lakelet_core::write::BlockEncoder;
use lakelet_core::{Error, Result};

#[derive(Debug)]
pub(super) struct IpcReader;

#[async_trait]
impl FileReader for IpcReader {
    fn can_split(&self, _: &DataFile) -> bool {
        false
    }

    /// For brevity it fetches the whole file, where a reader of large ones would stream.
    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let bytes = storage.read(&file.location).await?;
        // A stream that is cut between two batches would look whole.
        if bytes.len() as u64 != file.size {
            return Err(Error::corrupt("its size is not the one in the log"));
        }
        Ok(Box::new(OpenStream(StreamReader::try_new(
            Cursor::new(bytes.into()),
            None,
        )?)))
    }
}

struct OpenStream(StreamReader<Cursor<Vec<u8>>>);

#[async_trait]
impl OpenFile for OpenStream {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// The predicate may be ignored, and this format deletes no rows.
    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        let batches = self
            .0
            .map(move |batch| Ok(batch?.project(&request.columns)?));
        Ok(stream::iter(batches).boxed())
    }
}

#[derive(Debug)]
pub(super) struct IpcEncoder(pub(super) SchemaRef);

impl BlockEncoder for IpcEncoder {
    fn extension(&self) -> &'static str {
        "arrows"
    }

    fn header(&self) -> Result<Vec<u8>> {
        Ok(StreamWriter::try_new(Vec::new(), &self.0)?
            .get_ref()
            .clone())
    }

    fn encode(&self, rows: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), &self.0)?;
        writer.get_mut().clear();
        writer.write(rows)?;
        bytes.append(writer.get_mut());
        Ok(())
    }
}
