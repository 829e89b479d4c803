//! A Parquet file's footer and page index, as they are cached.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use datafusion::parquet::arrow::async_reader::ParquetObjectReader;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};

use super::statistics::without_misleading;
use crate::scan::legacy_time::MovedColumns;
use crate::{Result, types};

/// Enough for most footers to come in one request.
const FOOTER_PREFETCH: usize = 64 * 1024;

pub(super) struct Footer {
    pub(super) metadata: Arc<ParquetMetaData>,
    pub(super) schema: SchemaRef,
    /// `schema` as Arrow's reader is given it, without nested field ids where there is INT96.
    pub(super) reader_schema: SchemaRef,
    pub(super) moved: Arc<MovedColumns>,
}

impl Footer {
    pub(super) async fn load(mut bytes: ParquetObjectReader, size: u64) -> Result<(Self, usize)> {
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_PREFETCH));
        let metadata = without_misleading(reader.load_and_finish(&mut bytes, size).await?)?;
        let descriptor = metadata.file_metadata().schema_descr();
        let stored =
            parquet_to_arrow_schema(descriptor, metadata.file_metadata().key_value_metadata())?;
        let with_views = stored
            .fields()
            .iter()
            .map(|field| match field.data_type().is_string() {
                true => field.as_ref().clone().with_data_type(DataType::Utf8View),
                false => field.as_ref().clone(),
            });
        let stored = Schema::new(with_views.collect::<Vec<_>>());

        // As nanoseconds, INT96 overflows outside the years 1677 to 2262.
        let mut leaves = descriptor.columns().iter().map(|leaf| leaf.physical_type());
        let mut int96_as_micros = |field: Field| match !field.data_type().is_nested()
            && leaves.next() == Some(PhysicalType::INT96)
        {
            true => field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
            false => field,
        };
        let fields: Vec<_> = stored
            .fields()
            .iter()
            .map(|field| types::rewrite(field, &mut int96_as_micros))
            .collect();
        let reader_schema = Int96Coercer::new(descriptor, &stored, &TimeUnit::Microsecond)
            .coerce()
            .unwrap_or(stored);

        let memory = metadata.memory_size() + 2 * reader_schema.fields().size();
        let (schema, reader_schema) = (Arc::new(Schema::new(fields)), Arc::new(reader_schema));
        Ok((
            Self {
                moved: Arc::new(MovedColumns::new(&metadata, &schema)),
                metadata: Arc::new(metadata),
                schema,
                reader_schema,
            },
            memory,
        ))
    }

    /// The leaf columns that make up a column.
    pub(super) fn leaves(&self, column: usize) -> impl Iterator<Item = usize> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let leaves = 0..descriptor.num_columns();
        leaves.filter(move |leaf| descriptor.get_column_root_idx(*leaf) == column)
    }

    /// The footer with the bounds and places of the pages.
    pub(super) async fn load_page_index(
        &self,
        mut bytes: ParquetObjectReader,
    ) -> Result<(ParquetMetaData, usize)> {
        let mut reader = ParquetMetaDataReader::new_with_metadata(self.metadata.as_ref().clone())
            .with_page_index_policy(PageIndexPolicy::Optional);
        reader.load_page_index(&mut bytes).await?;
        let metadata = reader.finish()?;
        let memory = metadata.memory_size();
        Ok((metadata, memory))
    }
}
