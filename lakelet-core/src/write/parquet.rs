//! Parquet files, whose row groups are encoded apart from them, on any thread.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::basic::{Compression, GzipLevel, ZstdLevel};
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::SchemaDescriptor;

use super::int96;
use crate::scan::ColumnBounds;
use crate::{Error, Result};

/// A column that outgrows this has too many distinct values to gain from a dictionary.
const DICTIONARY_BYTES: usize = 256 << 10;

type Bounds = Vec<(usize, ColumnBounds)>;

/// How Parquet files are written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ParquetOptions {
    compression: Compression,
    /// Whether timestamps without a zone are INT96, the only form that Hive 2 and 3 read.
    pub int96_timestamps: bool,
}

impl ParquetOptions {
    /// With a codec, by the name that table properties give it.
    pub fn compressed(codec: &str) -> Result<Self> {
        let compression = match codec.to_lowercase().as_str() {
            "snappy" => Compression::SNAPPY,
            "zstd" => Compression::ZSTD(ZstdLevel::default()),
            "gzip" => Compression::GZIP(GzipLevel::default()),
            "lz4_raw" => Compression::LZ4_RAW,
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            _ => {
                let problem = format!("Parquet files cannot be written with the codec `{codec}`");
                return Err(Error::unsupported(problem)
                    .with_help("the codecs are snappy, zstd, gzip, lz4_raw and uncompressed"));
            }
        };
        Ok(Self {
            compression,
            int96_timestamps: false,
        })
    }
}

#[derive(Debug)]
pub(super) struct ParquetEncoder {
    /// The stored columns' positions in the table.
    positions: Vec<usize>,
    /// Those columns as the writers take them.
    encoded: SchemaRef,
    /// The same, under the names that they are stored by.
    stored: Schema,
    descriptor: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    writers: ArrowRowGroupWriterFactory,
}

impl ParquetEncoder {
    pub(super) fn new(
        table: &Schema,
        columns: Vec<(usize, Field)>,
        options: ParquetOptions,
    ) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::unsupported(
                "all of its columns are partition columns",
            ));
        }
        let for_writers = |field: &Field| match options.int96_timestamps {
            true => int96::disguised_field(field),
            false => field.clone(),
        };
        let encoded = columns.iter().map(|(at, _)| for_writers(table.field(*at)));
        let encoded = Arc::new(Schema::new(Vec::from_iter(encoded)));
        let stored = Schema::new(Vec::from_iter(columns.iter().map(|it| for_writers(&it.1))));
        // This gives lists and maps the inner names that Parquet's specification asks for.
        let converter = ArrowSchemaConverter::new().with_coerce_types(true);
        let disguised = converter.schema_root("table").convert(&stored)?;

        let properties = WriterProperties::builder()
            .set_compression(options.compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        let properties = Arc::new(properties.build());
        let root = disguised.root_schema_ptr();
        let model = SerializedFileWriter::new(std::io::sink(), root, Arc::clone(&properties))?;
        Ok(Self {
            positions: columns.into_iter().map(|(position, _)| position).collect(),
            writers: ArrowRowGroupWriterFactory::new(&model, Arc::clone(&encoded)),
            descriptor: match options.int96_timestamps {
                true => int96::revealed_schema(&disguised)?,
                false => disguised,
            },
            encoded,
            stored,
            properties,
        })
    }

    /// One row group.
    pub(super) fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<ArrowColumnChunk>> {
        let mut writers = self.writers.create_column_writers(0)?.into_iter();
        let mut chunks = Vec::new();
        // A column at a time, which keeps its dictionary in the processor's cache.
        for (field, position) in self.encoded.fields().iter().zip(&self.positions) {
            let mut of_column = Vec::new();
            for batch in batches {
                let values = int96::disguised(batch.column(*position), field.data_type())?;
                let leaves = compute_leaves(field, &values)?;
                of_column.extend(writers.by_ref().take(leaves.len() - of_column.len()));
                for (writer, leaf) in of_column.iter_mut().zip(&leaves) {
                    writer.write(leaf)?;
                }
            }
            for writer in of_column {
                let mut chunk = writer.close()?;
                int96::reveal(chunk.close_mut(), self.descriptor.column(chunks.len()))?;
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    }

    fn bounds(&self, field: &Field, groups: &[RowGroupMetaData]) -> Result<ColumnBounds> {
        let statistics =
            StatisticsConverter::try_new(field.name(), &self.stored, &self.descriptor)?
                .with_missing_null_counts_as_zero(false);
        let nulls = statistics.row_group_null_counts(groups)?;
        if nulls.null_count() > 0 {
            return Ok(ColumnBounds::default());
        }
        let extreme = |values: ArrayRef, wanted: Ordering| {
            let mut best: Option<ScalarValue> = None;
            for (at, group) in groups.iter().enumerate() {
                if nulls.value(at) == group.num_rows() as u64 {
                    continue;
                }
                let value = ScalarValue::try_from_array(&values, at).ok();
                let value = value.filter(|value| !value.is_null())?;
                if best
                    .as_ref()
                    .is_none_or(|best| value.partial_cmp(best) == Some(wanted))
                {
                    best = Some(value);
                }
            }
            // Engines disagree on where NaN sorts, and Parquet leaves it out.
            best.filter(|_| !field.data_type().is_floating())
        };
        Ok(ColumnBounds::new(
            extreme(statistics.row_group_mins(groups)?, Ordering::Less),
            extreme(statistics.row_group_maxes(groups)?, Ordering::Greater),
            Some(nulls.values().iter().sum()),
        ))
    }
}

/// Hands out the bytes of one file, in order.
pub(super) struct ParquetFile {
    encoder: Arc<ParquetEncoder>,
    writer: SerializedFileWriter<Vec<u8>>,
}

impl ParquetFile {
    pub(super) fn new(encoder: &Arc<ParquetEncoder>) -> Result<Self> {
        let root = encoder.descriptor.root_schema_ptr();
        Ok(Self {
            writer: SerializedFileWriter::new(Vec::new(), root, Arc::clone(&encoder.properties))?,
            encoder: Arc::clone(encoder),
        })
    }

    pub(super) fn append(&mut self, columns: Vec<ArrowColumnChunk>) -> Result<Vec<u8>> {
        let mut row_group = self.writer.next_row_group()?;
        for column in columns {
            column.append_to_row_group(&mut row_group)?;
        }
        row_group.close()?;
        self.take_bytes()
    }

    /// The last bytes, and the [`WrittenFile::bounds`](super::WrittenFile::bounds).
    pub(super) fn finish(mut self) -> Result<(Vec<u8>, Bounds)> {
        let metadata = self.writer.finish()?;
        let columns = (self.encoder.positions.iter()).zip(self.encoder.stored.fields());
        let bounds = columns
            .filter(|(_, field)| !field.data_type().is_nested())
            .map(|(at, field)| Ok((*at, self.encoder.bounds(field, metadata.row_groups())?)))
            .collect::<Result<_>>()?;
        Ok((self.take_bytes()?, bounds))
    }

    fn take_bytes(&mut self) -> Result<Vec<u8>> {
        self.writer.flush()?;
        Ok(std::mem::take(self.writer.inner_mut()))
    }
}
