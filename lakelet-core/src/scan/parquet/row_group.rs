//! Decodes one row group, a window of rows at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelectionPolicy,
};
use datafusion::parquet::file::metadata::ParquetMetaData;

use super::chunks::{Chunks, page_locations};
use super::column::FlatColumn;
use super::compression::Pages;
use super::footer::Footer;
use super::row_filter::RowFilter;
use super::schema::with_bytes_as_text;
use super::selection::{Positions, Selection};
use super::skipping::WantedRows;
use crate::Result;
use crate::arrays::batch_of;
use crate::memory::rows_per_batch;
use crate::scan::ReadRequest;
use crate::scan::file_bytes::cut_short;
use crate::scan::reader::with_positions;

/// Where few rows pass, a window is up to this many batches long, so that batches stay full.
const MOST_BATCHES_IN_WINDOW: usize = 8;

pub(super) struct RowGroup {
    schema: SchemaRef,
    columns: Columns,
    first_row: u64,
    /// The rows still to come.
    runs: VecDeque<Range<u32>>,
    /// Less than the request's if the rows are wide.
    batch_size: usize,
    window_size: usize,
}

impl RowGroup {
    pub(super) fn new(
        footer: &Footer,
        metadata: &Arc<ParquetMetaData>,
        chunks: Chunks,
        wanted: WantedRows,
        request: &ReadRequest,
    ) -> Result<Self> {
        let group = metadata.row_group(wanted.group);
        let leaves = (request.columns.iter()).flat_map(|column| footer.leaves(*column));
        let sizes = leaves.map(|leaf| group.column(leaf).uncompressed_size().max(0) as usize);
        let bytes = sizes.fold(0, usize::saturating_add);
        let batch_size = rows_per_batch(request.batch_size, wanted.count as usize, bytes);

        let chunks = Arc::new(chunks);
        let mut sources = Vec::new();
        let mut others = Vec::new();
        for &column in &request.columns {
            let data_type = footer.schema.field(column).data_type();
            let leaf = footer.leaves(column).next().ok_or_else(cut_short)?;
            let chunk = group.column(leaf);
            let Some(layout) = FlatColumn::layout(chunk, data_type) else {
                sources.push(Source::Arrow(others.len()));
                others.push(column);
                continue;
            };
            let pages = (wanted.pages.as_ref())
                .and(page_locations(metadata, wanted.group, leaf))
                .filter(|pages| !pages.is_empty());
            let pages = pages.map(<[_]>::to_vec);
            let rows = wanted.count;
            let pages = Pages::new(chunks.clone(), chunk, rows as usize, pages)?;
            let column = FlatColumn::new(pages, chunk, rows, layout, data_type.clone());
            sources.push(Source::Flat(Box::new(column)));
        }

        let others_schema = Arc::new(footer.schema.project(&others)?);
        let others = (!others.is_empty()).then(|| {
            let options = ArrowReaderOptions::new().with_schema(footer.reader_schema.clone());
            let for_reader = ArrowReaderMetadata::try_new(Arc::clone(metadata), options)?;
            let mask = ProjectionMask::roots(for_reader.parquet_schema(), others);
            let chunks = chunks.as_ref().clone();
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, for_reader)
                .with_row_groups(vec![wanted.group])
                .with_projection(mask)
                .with_batch_size(batch_size)
                // The other policy reads skipped pages too, and those were not fetched.
                .with_row_selection_policy(RowSelectionPolicy::Selectors);
            match &wanted.pages {
                Some(pages) => reader.with_row_selection(pages.clone()).build(),
                None => reader.build(),
            }
        });
        let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
        Ok(Self {
            schema: Arc::new(footer.schema.project(&request.columns)?),
            columns: Columns {
                sources,
                others: others.transpose()?,
                others_schema,
                in_window: nothing.clone(),
                after_window: nothing,
                window: 0..0,
            },
            first_row: wanted.first_row,
            runs: wanted.runs().into(),
            batch_size,
            window_size: batch_size,
        })
    }

    /// The rows of the next window that are not deleted and may pass, which can be none.
    pub(super) fn next_batch(
        &mut self,
        filter: &mut RowFilter,
        request: &ReadRequest,
    ) -> Result<Option<RecordBatch>> {
        let Some(run) = self.runs.front_mut() else {
            return Ok(None);
        };
        let window = (self.columns).open_window(run.start, run.len().min(self.window_size))?;
        run.start = window.end;
        self.runs.pop_front_if(|run| run.start == run.end);

        let mut rows = Selection::Range(window.clone());
        filter.narrow(&mut rows, &mut self.columns)?;
        // Last, since the filter's first column is decoded faster without holes.
        let start = self.first_row + u64::from(window.start);
        if let Some(live) = request.live_rows(start..start + window.len() as u64) {
            let live = match rows.within(&window) {
                Positions::Range(_) => live,
                Positions::Listed { list, base } => BooleanBuffer::collect_bool(list.len(), |at| {
                    live.value((list[at] - base) as usize)
                }),
            };
            rows.retain(&live);
        }
        let batches = (window.len() / rows.len().max(1)).clamp(1, MOST_BATCHES_IN_WINDOW);
        self.window_size = self.batch_size.saturating_mul(batches);

        if rows.is_empty() {
            return Ok(Some(RecordBatch::new_empty(Arc::clone(&self.schema))));
        }
        let arrays = self.columns.arrays(0..request.columns.len(), &rows)?;
        let batch = batch_of(&self.schema, arrays, rows.len())?;
        if !request.with_positions {
            return Ok(Some(batch));
        }
        let positions = rows
            .within(&window)
            .map(|at| start.cast_signed() + at as i64);
        with_positions(&batch, positions).map(Some)
    }
}

/// The requested columns, at one window.
pub(super) struct Columns {
    sources: Vec<Source>,
    /// Arrow's reader, for the columns that are nested or of a rarer type or encoding.
    others: Option<ParquetRecordBatchReader>,
    others_schema: SchemaRef,
    in_window: RecordBatch,
    after_window: RecordBatch,
    window: Range<u32>,
}

enum Source {
    Flat(Box<FlatColumn>),
    /// Its position among the others.
    Arrow(usize),
}

impl Columns {
    fn open_window(&mut self, start: u32, mut length: usize) -> Result<Range<u32>> {
        if let Some(reader) = &mut self.others {
            if self.after_window.num_rows() == 0 {
                let decoded = reader.next().ok_or_else(cut_short)??;
                let columns = (decoded.columns().iter().zip(self.others_schema.fields()))
                    .map(|(values, field)| with_bytes_as_text(values, field.data_type()))
                    .collect::<Result<_>>()?;
                self.after_window = RecordBatch::try_new(Arc::clone(&self.others_schema), columns)?;
            }
            let decoded = self.after_window.num_rows();
            length = length.min(decoded);
            self.in_window = self.after_window.slice(0, length);
            self.after_window = self.after_window.slice(length, decoded - length);
        }
        for source in &mut self.sources {
            if let Source::Flat(column) = source {
                column.advance_to(start);
            }
        }
        self.window = start..start + length as u32;
        Ok(self.window.clone())
    }

    pub(super) fn flat(&mut self, column: usize) -> Option<&mut FlatColumn> {
        match &mut self.sources[column] {
            Source::Flat(column) => Some(column),
            Source::Arrow(_) => None,
        }
    }

    pub(super) fn arrays(
        &mut self,
        columns: impl IntoIterator<Item = usize>,
        rows: &Selection,
    ) -> Result<Vec<ArrayRef>> {
        (columns.into_iter().map(|column| self.read(column, rows))).collect()
    }

    fn read(&mut self, column: usize, rows: &Selection) -> Result<ArrayRef> {
        let all = match &mut self.sources[column] {
            Source::Flat(column) => return column.read(rows),
            Source::Arrow(position) => self.in_window.column(*position),
        };
        Ok(match rows.within(&self.window) {
            Positions::Range(range) => all.slice(range.start as usize, range.len()),
            listed => take(all, &UInt32Array::from(listed.map(|at| at as u32)), None)?,
        })
    }
}
