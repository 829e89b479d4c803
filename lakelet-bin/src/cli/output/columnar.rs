//! Parquet and Arrow IPC files.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::ipc::writer::FileWriter;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use lakelet_core::{Context, Result};

use super::{Encoder, distinct_names};

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 128 << 20;

pub(super) struct Parquet {
    schema: SchemaRef,
    writer: ArrowWriter<Vec<u8>>,
}

impl Parquet {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        let schema = stored_schema(schema);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))
            .context(|| "cannot write the result as Parquet")?;
        Ok(Self { schema, writer })
    }
}

impl Encoder for Parquet {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(&conform(batch, &self.schema)?)?;
        // The writer counts its own offsets, so its buffer can be emptied.
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}

pub(super) struct Arrow {
    schema: SchemaRef,
    writer: FileWriter<Vec<u8>>,
}

impl Arrow {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        let schema = stored_schema(schema);
        let writer = FileWriter::try_new(Vec::new(), &schema)?;
        Ok(Self { schema, writer })
    }
}

impl Encoder for Arrow {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(&conform(batch, &self.schema)?)?;
        Ok(std::mem::take(self.writer.get_mut()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}

/// Leaves out the metadata of fields, since the field ids of two joined tables would clash.
fn stored_schema(schema: &Schema) -> SchemaRef {
    let stored = |(name, field): (String, &FieldRef)| {
        let stored_type = match field.data_type() {
            // An Arrow file has one dictionary for a column, while each batch brings its own.
            DataType::Dictionary(_, values) => values.as_ref().clone(),
            // Parquet has no timestamp in seconds, and other readers would see bare integers.
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            other => other.clone(),
        };
        Field::new(name, stored_type, true)
    };
    let fields = distinct_names(schema).into_iter().zip(schema.fields());
    Arc::new(Schema::new(fields.map(stored).collect::<Vec<_>>()))
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let exact = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let columns = (batch.columns().iter().zip(schema.fields()))
        .map(|(array, field)| cast_with_options(array, field.data_type(), &exact))
        .collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(Into::into)
}
