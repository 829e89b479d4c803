//! ORC, a stripe at a time. Stripes and row groups are skipped by their statistics.
//!
//! The metadata's messages are those of `orc-rust`. Its column decoders are not used: they allocate
//! whatever a damaged length says, drop errors in the stream of NULLs, misread the timestamps that
//! Arrow writes before 1970, and cannot seek to a row group.

mod decoder;
mod footer;
mod message;
mod runs;
mod schema;
mod statistics;
mod stream;
mod stripe;
mod values;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_expr::utils::collect_columns;
use futures::{StreamExt, TryStreamExt};
use orc_rust::proto::ColumnStatistics;

use self::decoder::{Decoder, Start};
use self::footer::{Footer, Stripe, Writer};
use self::schema::Column;
use self::stripe::{Index, Layout};
use super::file_bytes::FileBytes;
use super::legacy_time::Calendar;
use super::pruning::{Containers, may_match};
use super::{BatchStream, ColumnBounds, DataFile, FileReader, OpenFile, ReadRequest};
use crate::memory::rows_per_batch;
use crate::storage::Storage;
use crate::{Error, Result};

/// Nothing tells how wide the rows are until some are decoded.
const FIRST_BATCH_ROWS: usize = 256;

#[derive(Debug)]
pub(super) struct OrcReader;

#[async_trait]
impl FileReader for OrcReader {
    fn gives_positions(&self) -> bool {
        true
    }

    fn recipe(&self) -> Option<super::ReaderRecipe> {
        super::FileType::Orc.recipe()
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let bytes = FileBytes::new(file, storage)?;
        let footer = bytes.cached(0, Footer::load(&bytes)).await?;
        let mut writer = footer.writer;
        if !file.heeds_writer_marks {
            writer.calendar = Calendar::Gregorian;
        }
        writer.means_instants = file.heeds_writer_marks && file.wall_clock_zone.is_none();
        Ok(Box::new(OrcFile {
            bytes,
            footer,
            writer,
        }))
    }
}

struct OrcFile {
    bytes: FileBytes,
    footer: Arc<Footer>,
    writer: Writer,
}

#[async_trait]
impl OpenFile for OrcFile {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.footer.schema)
    }

    fn rows(&self) -> Option<u64> {
        Some(self.footer.rows)
    }

    fn bounds(&self, column: usize) -> ColumnBounds {
        let column = &self.footer.root.children[column];
        let stored = self.footer.statistics.get(column.id() as usize);
        statistics::bounds(column, stored, self.footer.rows, self.writer)
    }

    async fn read(mut self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        self.bytes.report_to(&request);
        let stripes = 0..self.footer.stripes.len();
        let read = Arc::new(Read {
            row: self.footer.root.project(&request.columns),
            schema: Arc::new(self.footer.schema.project(&request.columns)?),
            file: *self,
            request,
        });
        let stripes = futures::stream::iter(stripes).then(move |at| Arc::clone(&read).stripe(at));
        Ok(stripes.try_flatten().boxed())
    }
}

struct Read {
    file: OrcFile,
    request: ReadRequest,
    /// The struct of the wanted columns.
    row: Column,
    schema: SchemaRef,
}

impl Read {
    async fn stripe(self: Arc<Self>, position: usize) -> Result<BatchStream> {
        let OrcFile { bytes, footer, .. } = &self.file;
        let stripe = &footer.stripes[position];
        let whole = [stripe.rows.clone()];
        if !self.request.range.contains(&stripe.streams.start)
            || self.matching(&whole, &|_, id| stripe.statistics.get(id as usize)) == [false]
        {
            return Ok(futures::stream::empty().boxed());
        }
        if self.request.columns.is_empty() {
            let rows = stripe.rows.clone();
            return Ok(self.batches(rows, None));
        }

        let layout = Layout::load(bytes, footer, stripe);
        let layout = bytes.cached(stripe.footer.start, layout).await?;
        let (index, runs) = self.runs(stripe, &layout).await?;
        if runs.is_empty() {
            return Ok(futures::stream::empty().boxed());
        }
        let data = layout.data(bytes, |id| self.row.holds(id)).await?;
        let runs = futures::stream::iter(runs).map(move |(group, rows)| {
            let start = Start {
                data: &data,
                index: &index,
                group,
                writer: self.file.writer,
            };
            let decoder = Decoder::new(&self.row, &start)?;
            Ok::<_, Error>(Arc::clone(&self).batches(rows, Some(decoder)))
        });
        Ok(runs.try_flatten().boxed())
    }

    /// The runs of row groups that may match: the first group of each, and its rows.
    async fn runs(
        &self,
        stripe: &Stripe,
        layout: &Layout,
    ) -> Result<(Index, Vec<(usize, Range<u64>)>)> {
        let OrcFile { bytes, footer, .. } = &self.file;
        let rows = &stripe.rows;
        let step = footer.rows_per_group;
        let whole = || Ok((Index::new(), vec![(0, rows.clone())]));
        let tested: Vec<u32> = (self.request.predicate.iter())
            .flat_map(collect_columns)
            .filter_map(|column| Some(footer.root.children.get(column.index())?.id()))
            .collect();
        if tested.is_empty() || step == 0 || rows.end - rows.start <= step {
            return whole();
        }
        let index = layout.index(bytes, |id| self.row.holds(id) || tested.contains(&id));
        let index = index.await?;
        let count = (rows.end - rows.start).div_ceil(step) as usize;
        let is_indexed = |id| index.get(id).is_some_and(|entries| entries.len() == count);
        if !tested.iter().all(is_indexed) {
            return whole();
        }

        let starts = rows.clone().step_by(step as usize);
        let groups = Vec::from_iter(starts.map(|start| start..rows.end.min(start + step)));
        let matching = self.matching(&groups, &|group, id| {
            index.get(&id)?.get(group)?.statistics.as_ref()
        });
        let mut runs: Vec<(usize, Range<u64>)> = Vec::new();
        for (group, rows) in groups.into_iter().enumerate() {
            match runs.last_mut() {
                _ if !matching[group] => {}
                Some((_, run)) if run.end == rows.start => run.end = rows.end,
                _ => runs.push((group, rows)),
            }
        }
        Ok((index, runs))
    }

    /// Which of these parts may hold matching rows, given the statistics of a part and a column id.
    fn matching<'a>(
        &self,
        parts: &[Range<u64>],
        stored: &dyn Fn(usize, u32) -> Option<&'a ColumnStatistics>,
    ) -> Vec<bool> {
        let Some(predicate) = &self.request.predicate else {
            return vec![true; parts.len()];
        };
        let rows = |part: usize| parts[part].end - parts[part].start;
        let bounds = |part, column: usize| {
            let column = &self.file.footer.root.children[column];
            let stored = stored(part, column.id());
            statistics::bounds(column, stored, rows(part), self.file.writer)
        };
        let parts = Containers {
            schema: &self.file.footer.schema,
            rows: (0..parts.len()).map(|part| Some(rows(part))).collect(),
            bounds: &bounds,
        };
        may_match(predicate, &parts)
    }

    /// With no decoder, the batches have no columns.
    fn batches(self: Arc<Self>, mut rows: Range<u64>, mut decoder: Option<Decoder>) -> BatchStream {
        let most = self.request.batch_size.max(1);
        let mut size = most.min(FIRST_BATCH_ROWS);
        let mut next = move || {
            let first = rows.start;
            let count = (rows.end - first).min(size as u64) as usize;
            if count == 0 {
                return Ok(None);
            }
            rows.start += count as u64;
            let columns = match &mut decoder {
                Some(decoder) => decoder.next(count)?.as_struct().columns().to_vec(),
                None => Vec::new(),
            };
            let bytes = columns.iter().map(|column| column.get_buffer_memory_size());
            size = rows_per_batch(most, count, bytes.sum());
            let batch = self.request.live_batch(&self.schema, columns, first, count);
            batch.map(Some)
        };
        futures::stream::iter(std::iter::from_fn(move || next().transpose())).boxed()
    }
}
