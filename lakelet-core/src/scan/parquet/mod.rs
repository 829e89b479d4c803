//! Parquet. A read skips row groups and pages by the predicate, fetches what is left, and then
//! decodes the columns of the predicate before the others, so that those are decoded for few rows.

mod bloom;
mod chunks;
mod column;
mod compression;
mod footer;
mod hybrid;
mod page;
mod page_header;
mod plain;
mod private_fields;
mod row_filter;
mod row_group;
mod schema;
mod selection;
mod skipping;
mod statistics;
#[cfg(test)]
mod tests;
mod text;
mod thrift;
mod validity;

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::sum_checked;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::async_reader::ParquetObjectReader;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use futures::{StreamExt, stream};

use self::chunks::{Chunks, PageRange};
use self::footer::Footer;
pub(crate) use self::page_header::StoredPage;
use self::row_filter::RowFilter;
use self::row_group::RowGroup;
use self::skipping::WantedRows;
use super::file_bytes::FileBytes;
use super::legacy_time::RebasedColumns;
use super::statistics::{greater, lesser};
use super::{BatchStream, ColumnBounds, DataFile, FileReader, OpenFile, ReadRequest};
use crate::storage::Storage;
use crate::{Error, Result};

/// While one row group is decoded, this much of the next ones may be on its way.
const GROUPS_AHEAD: usize = 16;
const LOCAL_GROUPS_AHEAD: usize = 1;
const BYTES_AHEAD: u64 = 32 << 20;

#[derive(Debug)]
pub(super) struct ParquetReader;

#[async_trait]
impl FileReader for ParquetReader {
    fn gives_positions(&self) -> bool {
        true
    }

    fn recipe(&self) -> Option<super::ReaderRecipe> {
        super::FileType::Parquet.recipe()
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let path = file.location.path().clone();
        let object = ParquetObjectReader::new(storage.store(&file.location)?, path)
            .with_file_size(file.size);
        let bytes = FileBytes::new(file, storage)?;
        let footer = (bytes.cached(0, Footer::load(object.clone(), file.size))).await?;
        Ok(Box::new(ParquetFile {
            rebased: Arc::new(RebasedColumns::new(&footer.metadata, &footer.schema, file)),
            bytes,
            object,
            footer,
        }))
    }
}

struct ParquetFile {
    bytes: FileBytes,
    /// The same file, for the Parquet library to load metadata from.
    object: ParquetObjectReader,
    footer: Arc<Footer>,
    rebased: Arc<RebasedColumns>,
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

    fn may_move_times(&self, column: usize) -> bool {
        self.rebased.contains(column)
    }

    fn bounds(&self, column: usize) -> ColumnBounds {
        if self.rebased.contains(column) {
            return ColumnBounds::default();
        }
        let metadata = &self.footer.metadata;
        let schema = &self.footer.schema;
        let descriptor = metadata.file_metadata().schema_descr();
        let name = schema.field(column).name();
        let Ok(statistics) = StatisticsConverter::try_new(name, schema, descriptor) else {
            return ColumnBounds::default();
        };
        let groups = metadata.row_groups();
        let of_every_group =
            |values: ParquetResult<ArrayRef>| values.ok().filter(|values| values.null_count() == 0);
        let mins = of_every_group(statistics.row_group_mins(groups));
        let maxes = of_every_group(statistics.row_group_maxes(groups));
        let statistics = statistics.with_missing_null_counts_as_zero(false);
        let nulls = statistics.row_group_null_counts(groups).ok();
        let nulls = nulls.filter(|counts| counts.null_count() == 0);
        ColumnBounds::new(
            mins.and_then(|mins| scalars(&mins).reduce(lesser)),
            maxes.and_then(|maxes| scalars(&maxes).reduce(greater)),
            nulls.and_then(|counts| sum_checked(&counts).ok()?),
        )
    }

    async fn read(mut self: Box<Self>, mut request: ReadRequest) -> Result<BatchStream> {
        self.bytes.report_to(&request);
        request.predicate =
            (request.predicate.take()).and_then(|all| self.rebased.left_out_of(all));
        let generation = request.predicate.as_ref().map_or(0, snapshot_generation);
        let (metadata, mut wanted) = skipping::wanted_rows(&self, &request).await?;
        if self.bytes.file.backwards {
            wanted.reverse();
        }

        let columns = request.columns.iter();
        let leaves = Vec::from_iter(columns.flat_map(|column| self.footer.leaves(*column)));
        let with_ranges = |rows: WantedRows| Ok((chunks::ranges(&metadata, &rows, &leaves)?, rows));
        let reading = Reading {
            waiting: wanted.into_iter().map(with_ranges).collect::<Result<_>>()?,
            fetching: VecDeque::new(),
            current: None,
            filter: RowFilter::new(&request, &self.footer.schema),
            file: *self,
            metadata,
            request,
            generation,
        };
        let next = async |mut reading: Reading| {
            Ok((reading.next_batch().await?).map(|batch| (batch, reading)))
        };
        Ok(stream::try_unfold(reading, next).boxed())
    }
}

fn size_of_all(ranges: &[PageRange]) -> u64 {
    let sizes = ranges.iter().map(PageRange::size);
    sizes.fold(0, u64::saturating_add)
}

fn scalars(values: &ArrayRef) -> impl Iterator<Item = ScalarValue> {
    (0..values.len()).filter_map(|index| ScalarValue::try_from_array(values, index).ok())
}

/// A read under way. Each row group is waiting, then fetching, then current.
struct Reading {
    file: ParquetFile,
    /// With the page index, if that is in use.
    metadata: Arc<ParquetMetaData>,
    request: ReadRequest,
    /// Of the predicate, when the waiting row groups were last tested by it.
    generation: u64,
    filter: RowFilter,
    waiting: VecDeque<(Vec<PageRange>, WantedRows)>,
    fetching: VecDeque<Fetch>,
    current: Option<RowGroup>,
}

struct Fetch {
    rows: WantedRows,
    size: u64,
    task: SpawnedTask<Result<Chunks>>,
}

impl Reading {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(group) = &mut self.current
                && let Some(batch) = group.next_batch(&mut self.filter, &self.request)?
            {
                if batch.num_rows() > 0 {
                    return (self.file.rebased.restore(batch, &self.request.columns)).map(Some);
                }
                // A long stretch without a match must not keep a cancelled query running.
                tokio::task::coop::consume_budget().await;
                continue;
            }
            self.current = None;
            self.skip_by_narrower_predicate();
            self.fetch_ahead();
            let Some(Fetch { rows, task, .. }) = self.fetching.pop_front() else {
                return Ok(None);
            };
            let chunks = task.join_unwind().await.map_err(Error::internal)??;
            let footer = &self.file.footer;
            let group = RowGroup::new(footer, &self.metadata, chunks, rows, &self.request)?;
            self.current = Some(group);
            self.filter.start_row_group();
        }
    }

    /// That of a top-k narrows as the query runs.
    fn skip_by_narrower_predicate(&mut self) {
        let generation = self
            .request
            .predicate
            .as_ref()
            .map_or(0, snapshot_generation);
        if std::mem::replace(&mut self.generation, generation) == generation {
            return;
        }
        let fetching = self.fetching.iter().map(|fetch| fetch.rows.group);
        let groups = fetching.chain(self.waiting.iter().map(|(_, rows)| rows.group));
        if let Some((_, kept)) = skipping::by_bounds(&self.file, &self.request, groups) {
            let kept = kept.build();
            self.fetching
                .retain(|fetch| kept.should_scan(fetch.rows.group));
            self.waiting
                .retain(|(_, rows)| kept.should_scan(rows.group));
        }
    }

    fn fetch_ahead(&mut self) {
        let ahead = if self.request.stops_early {
            0
        } else if self.file.bytes.file.location.is_remote() {
            GROUPS_AHEAD
        } else {
            LOCAL_GROUPS_AHEAD
        };
        while self.fetching.len() <= ahead
            && self.fetching.iter().map(|fetch| fetch.size).sum::<u64>() < BYTES_AHEAD
            && let Some((ranges, rows)) = self.waiting.pop_front_if(|(ranges, _)| {
                let memory = self.file.bytes.memory();
                self.fetching.is_empty() || memory.can_spare(size_of_all(ranges) as usize)
            })
        {
            let size = size_of_all(&ranges).min(BYTES_AHEAD);
            let bytes = self.file.bytes.clone();
            let task = SpawnedTask::spawn(async move { Chunks::fetch(&bytes, &ranges).await });
            self.fetching.push_back(Fetch { rows, size, task });
        }
    }
}
