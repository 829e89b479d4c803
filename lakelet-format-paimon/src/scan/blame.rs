//! Finds the data file behind one of the library's decoding errors, which name none.

use std::panic::AssertUnwindSafe;

use datafusion::arrow::array::RecordBatch;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use lakelet_core::scan::{BatchStream, ReadRequest};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, ErrorKind, Result};

use crate::error::cannot_read;
use crate::io;

/// The same rows. An error or a panic among them names the suspect that is damaged, if one is.
pub(super) fn naming_file(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    storage: Storage,
    suspects: impl Fn() -> Vec<Location> + Send + 'static,
) -> BatchStream {
    let batches = AssertUnwindSafe(batches).catch_unwind();
    batches
        .map(|batch| batch.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))))
        .or_else(move |error| with_culprit(error, storage.clone(), suspects()).map(Err))
        .boxed()
}

async fn with_culprit(error: Error, storage: Storage, suspects: Vec<Location>) -> Error {
    let is_from_decoding = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Internal);
    if !is_from_decoding || error.summary().starts_with("cannot read file") {
        return error;
    }
    for file in suspects {
        let outcome = AssertUnwindSafe(decode(&storage, &file)).catch_unwind();
        if !matches!(outcome.await, Ok(Ok(()))) {
            return error.context(cannot_read(&file));
        }
    }
    error
}

async fn decode(storage: &Storage, file: &Location) -> Result<()> {
    let size = storage.head(file).await?.size;
    let Some(Ok(reader)) = io::file_type(file).map(|file_type| file_type.reader()) else {
        return Ok(());
    };
    let file = io::bare_file(file, size, reader);
    let opened = file.reader.open(&file, storage).await?;
    let request = ReadRequest::new((0..opened.schema().fields().len()).collect());
    let batches = opened.read(request).await?;
    batches.try_for_each(async |_| Ok(())).await
}
