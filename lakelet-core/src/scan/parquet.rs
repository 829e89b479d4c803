//! Parquet, through DataFusion's reader, which skips row groups and pages by the predicate.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::sum_checked;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::config::TableParquetOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    Int96Coercer, ParquetAccessPlan, RowGroupAccess,
};
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use datafusion::parquet::arrow::async_reader::{AsyncFileReader, ParquetObjectReader};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::legacy_time::MovedColumns;
use super::parquet_statistics::without_misleading;
use super::statistics::{greater, lesser};
use super::{BatchStream, ColumnBounds, DataFile, FileReader, OpenFile, ReadRequest};
use crate::storage::Storage;
use crate::{Error, Result, types};

/// Enough for most footers to come in one request.
const FOOTER_PREFETCH: usize = 64 * 1024;

#[derive(Debug)]
pub(super) struct ParquetReader;

#[async_trait]
impl FileReader for ParquetReader {
    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let store = storage.store(&file.location)?;
        let bytes = ParquetObjectReader::new(Arc::clone(&store), file.location.path().clone())
            .with_file_size(file.size);
        let footer = storage
            .cached(
                &file.location,
                file.identity(),
                Footer::load(bytes.clone(), file.size),
            )
            .await?;
        Ok(Box::new(ParquetFile {
            moved: match file.heeds_writer_marks {
                true => Arc::clone(&footer.moved),
                false => Arc::default(),
            },
            file: Arc::clone(file),
            store,
            bytes,
            footer,
        }))
    }
}

struct Footer {
    metadata: Arc<ParquetMetaData>,
    schema: SchemaRef,
    /// `schema` as DataFusion arrives at it, which loses nested field ids where it meets INT96.
    reader_schema: SchemaRef,
    moved: Arc<MovedColumns>,
}

impl Footer {
    async fn load(mut bytes: ParquetObjectReader, size: u64) -> Result<(Self, usize)> {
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
}

struct ParquetFile {
    file: Arc<DataFile>,
    store: Arc<dyn ObjectStore>,
    bytes: ParquetObjectReader,
    footer: Arc<Footer>,
    moved: Arc<MovedColumns>,
}

#[async_trait]
impl OpenFile for ParquetFile {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.footer.schema)
    }

    fn rows(&self) -> Option<u64> {
        let mut groups = self.footer.metadata.row_groups().iter();
        groups.try_fold(0u64, |rows, group| {
            rows.checked_add(group.num_rows().try_into().ok()?)
        })
    }

    fn bounds(&self, column: usize) -> ColumnBounds {
        if self.moved.contains(column) {
            return ColumnBounds::default();
        }
        let Footer {
            metadata, schema, ..
        } = self.footer.as_ref();
        let descriptor = metadata.file_metadata().schema_descr();
        let Ok(statistics) =
            StatisticsConverter::try_new(schema.field(column).name(), schema, descriptor)
        else {
            return ColumnBounds::default();
        };
        let groups = metadata.row_groups();
        let of_every_group =
            |values: ParquetResult<ArrayRef>| values.ok().filter(|values| values.null_count() == 0);
        ColumnBounds::new(
            of_every_group(statistics.row_group_mins(groups))
                .and_then(|mins| scalars(&mins).reduce(lesser)),
            of_every_group(statistics.row_group_maxes(groups))
                .and_then(|maxes| scalars(&maxes).reduce(greater)),
            (statistics
                .with_missing_null_counts_as_zero(false)
                .row_group_null_counts(groups)
                .ok())
            .filter(|counts| counts.null_count() == 0)
            .and_then(|counts| sum_checked(&counts).ok()?),
        )
    }

    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        let mut file = PartitionedFile::new("", self.file.size)
            .with_extension(access_plan(&self.footer.metadata, &request)?);
        file.object_meta.location = self.file.location.path().clone();

        let mut options = TableParquetOptions {
            global: request.config.execution.parquet.clone(),
            ..Default::default()
        };
        options.global.coerce_int96 = Some("us".into());
        options.global.coerce_int96_tz = None;
        let bytes = FileBytes {
            bytes: self.bytes,
            metadata: Arc::clone(&self.footer.metadata),
            scanned: MetricBuilder::new(&request.metrics)
                .counter("bytes_scanned", request.partition),
        };
        let mut source = ParquetSource::new(Arc::clone(&self.footer.reader_schema))
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(Arc::new(bytes));
        if let Some(predicate) = request
            .predicate
            .and_then(|all| self.moved.left_out_of(all))
        {
            source = source.with_predicate(predicate);
        }
        // It is given no limit: with one, it would forget the access plan and bring deleted rows back.
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source.into())
            .with_projection_indices(Some(request.columns.clone()))?
            .build();
        let source = config.file_source.with_batch_size(request.batch_size);

        let mut planners = vec![
            source
                .create_morselizer(self.store, &config, request.partition)?
                .plan_file(file)?,
        ];
        let mut morsels = Vec::new();
        while let Some(planner) = planners.pop() {
            let Some(mut plan) = planner.plan()? else {
                continue;
            };
            morsels.extend(plan.take_morsels());
            planners.extend(plan.take_ready_planners());
            if let Some(pending) = plan.take_pending_planner() {
                planners.push(pending.await?);
            }
        }
        source
            .metrics()
            .clone_inner()
            .iter()
            .for_each(|metric| request.metrics.register(Arc::clone(metric)));
        let (moved, columns) = (self.moved, request.columns);
        Ok(futures::stream::iter(morsels)
            .flat_map(|morsel| morsel.into_stream())
            .map(move |batch| moved.restore(batch?, &columns))
            .boxed())
    }
}

fn scalars(values: &ArrayRef) -> impl Iterator<Item = ScalarValue> {
    (0..values.len()).filter_map(|index| ScalarValue::try_from_array(values, index).ok())
}

/// The row groups that start in the range, less their deleted rows.
fn access_plan(metadata: &ParquetMetaData, request: &ReadRequest) -> Result<ParquetAccessPlan> {
    let mut first_row = 0;
    let groups = metadata.row_groups().iter().map(|group| {
        let count = usize::try_from(group.num_rows())
            .map_err(|_| Error::corrupt("a row count is negative"))?;
        let rows = first_row..first_row + count as u64;
        first_row = rows.end;
        let start = group
            .columns()
            .first()
            .map_or(0, |column| column.data_page_offset().max(0));
        if !request.range.contains(&(start as u64)) {
            return Ok(RowGroupAccess::Skip);
        }
        let live = request.live_runs(rows);
        Ok(match live.as_slice() {
            [] => RowGroupAccess::Skip,
            [run] if run.len() == count => RowGroupAccess::Scan,
            _ => RowGroupAccess::Selection(RowSelection::from_consecutive_ranges(
                live.into_iter(),
                count,
            )),
        })
    });
    Ok(ParquetAccessPlan::new(groups.collect::<Result<_>>()?))
}

/// Hands DataFusion's reader the file's bytes, and the footer that is already loaded.
#[derive(Clone, Debug)]
struct FileBytes {
    bytes: ParquetObjectReader,
    metadata: Arc<ParquetMetaData>,
    scanned: Count,
}

impl ParquetFileReaderFactory for FileBytes {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _footer_size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}

impl AsyncFileReader for FileBytes {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.scanned.add((range.end - range.start) as usize);
        self.bytes.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.scanned.add(
            ranges
                .iter()
                .map(|range| (range.end - range.start) as usize)
                .sum(),
        );
        self.bytes.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        futures::future::ok(Arc::clone(&self.metadata)).boxed()
    }
}
