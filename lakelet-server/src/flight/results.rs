//! Schemas and rows, as Flight carries them.

use std::sync::Arc;

use arrow_flight::encode::{FlightDataEncoderBuilder, GRPC_TARGET_MAX_FLIGHT_SIZE_BYTES};
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use bytes::Bytes;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::writer::{
    CompressionContext, DictionaryTracker, IpcDataGenerator, IpcWriteOptions,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use lakelet_engine::Description;

use super::Replies;
use crate::queries::Fetched;
use crate::status::{Reply, status_of};

/// Only a single row makes a larger message. gRPC's clients take 4 MiB unless they are told otherwise.
const MAX_MESSAGE_BYTES: usize = 3 << 20;

/// A query's schema as clients get it. Dictionaries become plain values, and every column may be
/// NULL: a plan's word on that is not always kept, and the encoder would fail the query for it.
pub(super) fn sent_schema(planned: &Schema) -> SchemaRef {
    let fields = (planned.fields().iter()).map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
    let encoder = FlightDataEncoderBuilder::new().with_schema(Arc::clone(&schema));
    let plain = encoder.build(stream::empty()).known_schema();
    Arc::new(described(&plain.unwrap_or(schema)))
}

/// With what JDBC and ODBC drivers read from a column's metadata, and never from its type.
pub(super) fn described(schema: &Schema) -> Schema {
    let describe = |field: &Arc<Field>| {
        let mut metadata = field.metadata().clone();
        let mut add =
            |key, value: String| metadata.insert(format!("ARROW:FLIGHT:SQL:{key}"), value);
        if let Some((precision, scale)) = digits(field.data_type()) {
            add("PRECISION", precision.to_string());
            add("SCALE", scale.to_string());
        }
        if field.data_type().is_string() {
            add("IS_CASE_SENSITIVE", "1".into());
        }
        field.as_ref().clone().with_metadata(metadata)
    };
    Schema::new(Fields::from_iter(schema.fields().iter().map(describe)))
}

/// The precision and the scale. That of a time is the length of its text, as JDBC has it.
fn digits(data_type: &DataType) -> Option<(u8, i8)> {
    let with_fraction = |length: u8, unit: &TimeUnit| match unit {
        TimeUnit::Second => (length, 0),
        TimeUnit::Millisecond => (length + 4, 3),
        TimeUnit::Microsecond => (length + 7, 6),
        TimeUnit::Nanosecond => (length + 10, 9),
    };
    Some(match data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => (*precision, *scale),
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 | DataType::Date32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::UInt64 => (20, 0),
        DataType::Time32(unit) | DataType::Time64(unit) => with_fraction(8, unit),
        DataType::Timestamp(unit, _) => with_fraction(19, unit),
        _ => return None,
    })
}

pub(super) fn encoded(schema: &Schema) -> Reply<Bytes> {
    let message = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    Ok(message.map_err(status_of)?.0)
}

pub(super) fn encoded_columns(statement: &Description) -> Reply<Bytes> {
    let none = Schema::empty();
    encoded(&sent_schema(statement.columns.as_deref().unwrap_or(&none)))
}

/// The one endpoint has no location, which means this server.
pub(super) fn info(schema: &Schema, ticket: Vec<u8>) -> Reply<FlightInfo> {
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket));
    let mut info = FlightInfo::new().with_endpoint(endpoint).with_ordered(true);
    info.schema = encoded(schema)?;
    Ok(info)
}

/// As an `app_metadata`: a JSON list of strings, or nothing.
pub(super) fn encoded_notices(notices: Vec<String>) -> Bytes {
    if notices.is_empty() {
        return Bytes::new();
    }
    serde_json::Value::from(notices).to_string().into()
}

pub(super) fn messages(schema: SchemaRef, parts: Replies<Fetched>) -> Replies<FlightData> {
    let first = FlightData::from(SchemaAsIpc::new(&schema, &IpcWriteOptions::default()));
    let rest = parts.and_then(move |part| {
        let messages = messages_of(part, &schema).map_err(status_of);
        future::ready(messages.map(|messages| stream::iter(messages).map(Ok)))
    });
    stream::iter([Ok(first)]).chain(rest.try_flatten()).boxed()
}

fn messages_of(part: Fetched, schema: &SchemaRef) -> Result<Vec<FlightData>, ArrowError> {
    let mut messages = Vec::new();
    match part {
        Fetched::Rows(batch) => {
            let batch = with_schema(&batch, schema)?;
            add_in_parts(&batch, batch.get_array_memory_size(), &mut messages)?;
        }
        // On a batch without rows, since not every client takes a message that has no batch.
        Fetched::Notices(notices) => {
            let empty = message(&RecordBatch::new_empty(Arc::clone(schema)))?;
            messages.push(empty.with_app_metadata(encoded_notices(notices)));
        }
    }
    Ok(messages)
}

/// Cuts the rows as if they were all of one size, and cuts again where the long ones turn out to be.
fn add_in_parts(
    batch: &RecordBatch,
    bytes: usize,
    messages: &mut Vec<FlightData>,
) -> Result<(), ArrowError> {
    let parts = bytes.div_ceil(GRPC_TARGET_MAX_FLIGHT_SIZE_BYTES).max(1);
    let rows_in_part = batch.num_rows().div_ceil(parts).max(1);
    for start in (0..batch.num_rows()).step_by(rows_in_part) {
        let part = batch.slice(start, rows_in_part.min(batch.num_rows() - start));
        let message = message(&part)?;
        let bytes = message.data_body.len();
        if bytes > MAX_MESSAGE_BYTES && part.num_rows() > 1 {
            drop(message);
            add_in_parts(&part, bytes, messages)?;
        } else {
            messages.push(message);
        }
    }
    Ok(())
}

fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = (batch.columns().iter().zip(schema.fields()))
        .map(|(column, field)| cast(column, field.data_type()))
        .collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
}

/// For a batch without dictionaries.
fn message(batch: &RecordBatch) -> Result<FlightData, ArrowError> {
    let (_, rows) = IpcDataGenerator::default().encode(
        batch,
        &mut DictionaryTracker::new(false),
        &IpcWriteOptions::default(),
        &mut CompressionContext::default(),
    )?;
    Ok(rows.into())
}
