//! Schemas and rows, as Flight carries them.

use std::sync::Arc;

use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::IpcWriteOptions;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::hosting::Description;
use tonic::Status;

use super::Replies;
use crate::status::{Reply, status_of};

/// A query's schema as clients get it. Dictionaries become plain values, and every column may be
/// NULL: a plan's word on that is not always kept, and the encoder would fail the query for it.
pub(super) fn sent_schema(planned: &Schema) -> SchemaRef {
    let fields = (planned.fields().iter()).map(|it| it.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
    let encoder = FlightDataEncoderBuilder::new().with_schema(Arc::clone(&schema));
    encoder
        .build(stream::empty())
        .known_schema()
        .unwrap_or(schema)
}

pub(super) fn encoded(schema: &Schema) -> Reply<Bytes> {
    let message = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    Ok(message.map_err(status_of)?.0)
}

pub(super) fn encoded_columns(statement: &Description) -> Reply<Bytes> {
    encoded(&sent_schema(
        statement.columns.as_deref().unwrap_or(&Schema::empty()),
    ))
}

/// The one endpoint has no location, which means this server.
pub(super) fn info(schema: &Schema, ticket: Vec<u8>) -> Reply<FlightInfo> {
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket));
    let mut info = FlightInfo::new().with_endpoint(endpoint).with_ordered(true);
    info.schema = encoded(schema)?;
    Ok(info)
}

pub(super) fn messages(schema: SchemaRef, batches: Replies<RecordBatch>) -> Replies<FlightData> {
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema);
    let messages = encoder.build(batches.map_err(FlightError::from));
    messages.map_err(Status::from).boxed()
}
