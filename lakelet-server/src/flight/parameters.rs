//! Reads the values that a client binds or ingests.

use std::panic::AssertUnwindSafe;

use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::root_as_message;
use futures::{FutureExt, Stream, TryStreamExt, future};
use lakelet_core::Error;
use tonic::Status;

use crate::status::{Reply, malformed};

const MAX_BYTES: usize = 256 << 20;

/// Columns of NULLs take no bytes, however long they claim to be.
const MAX_VALUES: i64 = 1 << 28;

/// A column for each parameter, or `None` if there is none.
pub(super) async fn read(
    messages: impl Stream<Item = Reply<FlightData>> + Send + 'static,
) -> Reply<Option<RecordBatch>> {
    let mut size = Size::default();
    let mut decoder = Decoder::new(messages, move |message| size.add(message));
    let mut all = Vec::new();
    while let Some(batch) = decoder.next().await? {
        all.push(batch);
    }
    decoder
        .schema()
        .map(|schema| concat_batches(&schema, &all).map_err(malformed))
        .transpose()
}

/// Reads the batches that a client sends.
pub(super) struct Decoder(FlightRecordBatchStream);

impl Decoder {
    /// For rows that are not kept: the limits hold for each message, and for the dictionaries together.
    pub(super) fn streaming(
        messages: impl Stream<Item = Reply<FlightData>> + Send + 'static,
    ) -> Self {
        let mut dictionaries = Size::default();
        Self::new(messages, move |message| {
            let is_rows = root_as_message(&message.data_header)
                .is_ok_and(|header| header.header_as_record_batch().is_some());
            if is_rows {
                Size::default().add(message)
            } else {
                dictionaries.add(message)
            }
        })
    }

    fn new(
        messages: impl Stream<Item = Reply<FlightData>> + Send + 'static,
        mut check: impl FnMut(&FlightData) -> Reply<()> + Send + 'static,
    ) -> Self {
        let messages = messages
            .try_filter(|message| future::ready(!message.data_header.is_empty()))
            .and_then(move |message| future::ready(check(&message).map(|()| message)));
        Self(FlightRecordBatchStream::new_from_flight_data(
            messages.map_err(FlightError::from),
        ))
    }

    pub(super) async fn next(&mut self) -> Reply<Option<RecordBatch>> {
        // Arrow's decoder panics on some damage.
        match AssertUnwindSafe(self.0.try_next()).catch_unwind().await {
            Ok(Ok(batch)) => Ok(batch),
            Ok(Err(FlightError::Tonic(status))) => Err(*status),
            Ok(Err(error)) => Err(malformed(error)),
            Err(panic) => Err(malformed(Error::from_panic(&*panic))),
        }
    }

    /// Known after the first call of [`Self::next`], if there is a column.
    pub(super) fn schema(&self) -> Option<SchemaRef> {
        self.0
            .schema()
            .filter(|schema| !schema.fields().is_empty())
            .cloned()
    }
}

#[derive(Default)]
struct Size {
    bytes: usize,
    values: i64,
}

impl Size {
    fn add(&mut self, message: &FlightData) -> Reply<()> {
        let header = root_as_message(&message.data_header).map_err(malformed)?;
        let dictionary = header.header_as_dictionary_batch();
        let dictionary = dictionary.and_then(|batch| batch.data());
        if let Some(batch) = header.header_as_record_batch().or(dictionary) {
            // The decoder would allocate whatever size they claim to have.
            if batch.compression().is_some() {
                return Err(Status::unimplemented(
                    "compressed parameters are not supported",
                ));
            }
            let columns = batch.nodes().into_iter().flatten();
            let lengths = columns.map(|column| column.length());
            for length in lengths.chain([batch.length()]) {
                self.values = self.values.saturating_add(length.saturating_abs());
            }
        }
        self.bytes += message.data_header.len() + message.data_body.len();
        if self.bytes <= MAX_BYTES && self.values <= MAX_VALUES {
            return Ok(());
        }
        Err(Status::resource_exhausted(format!(
            "the parameters are over {} MiB or {MAX_VALUES} values; bind fewer rows at a time",
            MAX_BYTES >> 20
        )))
    }
}
