//! Positions for a reader that gives none: it reads the whole file, and its rows are counted.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use futures::StreamExt;

use super::{BatchStream, DataFile, FileReader, OpenFile, ReadRequest};
use crate::Result;
use crate::storage::Storage;

#[derive(Debug)]
pub(super) struct CountedReader(pub(super) Arc<dyn FileReader>);

#[async_trait]
impl FileReader for CountedReader {
    fn can_split(&self, _: &DataFile) -> bool {
        false
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        Ok(Box::new(CountedFile(self.0.open(file, storage).await?)))
    }
}

struct CountedFile(Box<dyn OpenFile>);

#[async_trait]
impl OpenFile for CountedFile {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        let every_row = ReadRequest {
            predicate: None,
            deleted: None,
            with_positions: false,
            ..request.clone()
        };
        let mut next = 0;
        let batches = self.0.read(every_row).await?.map(move |batch| {
            let batch = batch?;
            let first = next;
            next += batch.num_rows() as u64;
            request.live_batch(
                batch.schema_ref(),
                batch.columns().to_vec(),
                first,
                batch.num_rows(),
            )
        });
        Ok(batches.boxed())
    }
}
