//! Parquet files, whose row groups are encoded apart from them, on any thread.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, Float32Type, Float64Type, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::basic::{Compression, GzipLevel, ZstdLevel};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::{KeyValue, RowGroupMetaData};
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::SchemaDescriptor;

use super::checksums::{ColumnChunk, with_checksums};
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
    /// Whether timestamps are INT96, the only form that Hive 2 and 3 read.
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
            let problem = "all of its columns are partition columns";
            return Err(Error::unsupported(problem));
        }
        let for_writers = |field: &Field| {
            if options.int96_timestamps {
                int96::disguised_field(field)
            } else {
                field.clone()
            }
        };
        let encoded = columns.iter().map(|(at, _)| for_writers(table.field(*at)));
        let encoded = Arc::new(Schema::new(Vec::from_iter(encoded)));
        let stored = columns.iter().map(|(_, field)| for_writers(field));
        let stored = Schema::new(Vec::from_iter(stored));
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
            descriptor: if options.int96_timestamps {
                int96::revealed_schema(&disguised)?
            } else {
                disguised
            },
            encoded,
            stored,
            properties,
        })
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
                let beats = |best: &ScalarValue| value.partial_cmp(best) == Some(wanted);
                if best.as_ref().is_none_or(beats) {
                    best = Some(value);
                }
            }
            best
        };
        Ok(ColumnBounds::new(
            extreme(statistics.row_group_mins(groups)?, Ordering::Less),
            extreme(statistics.row_group_maxes(groups)?, Ordering::Greater),
            Some(nulls.values().iter().sum()),
        ))
    }
}

/// A row group that takes its rows a few at a time, and holds them encoded.
pub(super) struct RowGroup {
    encoder: Arc<ParquetEncoder>,
    /// For each leaf, also whether it has a NaN.
    writers: Vec<(ArrowColumnWriter, bool)>,
}

impl RowGroup {
    pub(super) fn new(encoder: &Arc<ParquetEncoder>) -> Result<Self> {
        let writers = encoder.writers.create_column_writers(0)?.into_iter();
        Ok(Self {
            encoder: Arc::clone(encoder),
            writers: writers.map(|writer| (writer, false)).collect(),
        })
    }

    pub(super) fn extend(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut writers = self.writers.iter_mut();
        // A column at a time, which keeps its dictionary in the processor's cache.
        for (field, position) in self
            .encoder
            .encoded
            .fields()
            .iter()
            .zip(&self.encoder.positions)
        {
            let mut of_column = Vec::new();
            for batch in batches {
                let values = int96::disguised(batch.column(*position), field.data_type())?;
                let leaves = compute_leaves(field, &values)?;
                of_column.extend(writers.by_ref().take(leaves.len() - of_column.len()));
                for ((writer, any_nan), leaf) in of_column.iter_mut().zip(&leaves) {
                    writer.write(leaf)?;
                    *any_nan |= has_nan(&values);
                }
            }
        }
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        self.writers
            .iter()
            .map(|(writer, _)| writer.memory_size())
            .sum()
    }

    pub(super) fn close(self) -> Result<Vec<ColumnChunk>> {
        let descriptor = &self.encoder.descriptor;
        let mut chunks = Vec::new();
        for (writer, has_nan) in self.writers {
            let mut chunk = writer.close()?;
            if has_nan {
                clear_min_max(chunk.close_mut())?;
            }
            int96::reveal(chunk.close_mut(), descriptor.column(chunks.len()))?;
            chunks.push(chunk);
        }
        with_checksums(chunks, descriptor)
    }
}

fn has_nan(values: &ArrayRef) -> bool {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return floats.iter().flatten().any(f32::is_nan);
    }
    let doubles = values.as_primitive_opt::<Float64Type>();
    doubles.is_some_and(|doubles| doubles.iter().flatten().any(f64::is_nan))
}

/// The bounds of floats leave NaN out, and engines to which it is the greatest value would skip it.
fn clear_min_max(chunk: &mut ColumnCloseResult) -> Result<()> {
    let written = chunk.metadata.statistics();
    let nulls = written.and_then(Statistics::null_count_opt);
    let statistics = match written {
        Some(Statistics::Float(_)) => Statistics::float(None, None, None, nulls, false),
        _ => Statistics::double(None, None, None, nulls, false),
    };
    let metadata = chunk.metadata.clone().into_builder();
    chunk.metadata = metadata.set_statistics(statistics).build()?;
    chunk.column_index = None;
    Ok(())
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

    pub(super) fn mark(&mut self, (key, value): (&str, &str)) {
        let pair = KeyValue::new(key.to_owned(), value.to_owned());
        self.writer.append_key_value_metadata(pair);
    }

    pub(super) fn append(&mut self, columns: Vec<ColumnChunk>) -> Result<Vec<u8>> {
        let mut row_group = self.writer.next_row_group()?;
        for column in columns {
            row_group.append_column(&column.pages, column.description)?;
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
