//! Sorts rows into partitions and writes each one's file, in bounded memory.
//!
//! Every thread fills a buffer, and then splits it by partition. A large piece is encoded at once, as
//! a row group. A small one is spilled, and waits for more of its partition. So memory does not grow
//! with the number of partitions, and their row groups do not shrink. A table without partitions has
//! its rows encoded as they come.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{HashMap, ScalarValue};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::encoding::{FinishedFile, GrowingFile, OpenBlock};
use super::staged_files::CONCURRENT_UPLOADS;
use super::{Destination, FileLayout, StagedFiles, WriteLimits, WrittenFile};
use crate::arrays::row_converter;
use crate::memory::{Piece, Spill, compacted, used_bytes};
use crate::scan::BatchStream;
use crate::{Error, ErrorKind, Result, without_panic};

const MAX_PARTITIONS: usize = 100_000;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// A piece that is at least this part of a full row group is one by itself.
const LARGE_PIECE_DIVISOR: usize = 16;

pub(super) async fn write(
    streams: Vec<BatchStream>,
    layout: Arc<dyn FileLayout>,
    staged: StagedFiles,
    limits: WriteLimits,
    row_group_bytes: usize,
) -> Result<Vec<WrittenFile>> {
    let writer = Arc::new(Writer {
        spill: limits.memory.spill(),
        layout,
        staged,
        limits,
        row_group_bytes,
        partitions: Default::default(),
        written: Mutex::default(),
    });
    let consume = |rows| spawn(Arc::clone(&writer).consume(rows));
    try_join_all(Vec::from_iter(streams.into_iter().map(consume))).await?;

    let partitions = std::mem::take(&mut *writer.partitions.lock().await);
    let last_files = partitions.into_values().map(|partition| {
        let writer = Arc::clone(&writer);
        spawn(async move { writer.close(&partition) })
    });
    let last_files =
        stream::iter(last_files.collect::<Vec<_>>()).buffer_unordered(writer.limits.threads);
    let delivered = last_files.map_ok(|file| spawn(Arc::clone(&writer).deliver(file)));
    let delivered = delivered.try_buffer_unordered(CONCURRENT_UPLOADS);
    delivered.try_collect::<()>().await?;

    let mut written = std::mem::take(&mut *writer.written.lock());
    written.sort_by(|a, b| a.location.path().cmp(b.location.path()));
    Ok(written)
}

/// Starts when it is first polled, and stops when it is dropped.
async fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    (SpawnedTask::spawn(without_panic(work)).await).map_err(Error::internal)?
}

struct Writer {
    layout: Arc<dyn FileLayout>,
    staged: StagedFiles,
    limits: WriteLimits,
    /// In memory.
    row_group_bytes: usize,
    spill: Spill,
    partitions: tokio::sync::Mutex<HashMap<Vec<ScalarValue>, Arc<Partition>>>,
    written: Mutex<Vec<WrittenFile>>,
}

struct Partition {
    values: Vec<ScalarValue>,
    destination: Destination,
    waiting: Mutex<Waiting>,
    file: Mutex<Option<GrowingFile>>,
}

#[derive(Default)]
struct Waiting {
    pieces: Vec<Piece>,
    /// What they take in memory.
    bytes: usize,
}

/// The rows of one partition in a buffer, each by its batch and its place in that.
#[derive(Default)]
struct Group {
    values: Vec<ScalarValue>,
    rows: Vec<(usize, usize)>,
}

/// What one thread has of its next row groups.
#[derive(Default)]
struct Buffer {
    rows: usize,
    /// What all the rows took in memory.
    bytes: usize,
    /// The first of them, in a table without partitions.
    encoded: Option<(Arc<Partition>, OpenBlock)>,
    rest: Vec<RecordBatch>,
    rest_bytes: usize,
}

impl Buffer {
    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = used_bytes(&batch);
        self.rows += batch.num_rows();
        self.bytes += bytes;
        self.rest_bytes += bytes;
        self.rest.push(compacted(batch)?);
        Ok(())
    }

    /// The rows are copied as they are sorted into partitions, or encoded.
    fn memory_needed(&self) -> usize {
        let encoded = self.encoded.as_ref();
        2 * (self.rest_bytes + encoded.map_or(0, |(_, block)| block.memory_size()))
    }
}

impl Writer {
    async fn consume(self: Arc<Self>, mut stream: BatchStream) -> Result<()> {
        let reservation = self.limits.memory.spillable("a write");
        let mut buffer = Buffer::default();
        let mut has_partitions = None;
        while let Some(batch) = stream.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            if has_partitions.is_none() {
                has_partitions = Some(!self.layout.partition_values(&batch)?.is_empty());
            }
            buffer.push(batch)?;
            let is_large = buffer.rest_bytes >= self.row_group_bytes / LARGE_PIECE_DIVISOR;
            if is_large && has_partitions == Some(false) {
                self.encode_rest(&mut buffer).await?;
            }
            let is_full = buffer.bytes >= self.row_group_bytes || buffer.rows >= ROW_GROUP_ROWS;
            if is_full || reservation.try_resize(buffer.memory_needed()).is_err() {
                self.flush(std::mem::take(&mut buffer), false).await?;
                reservation.free();
            }
        }
        self.flush(buffer, true).await
    }

    async fn encode_rest(&self, buffer: &mut Buffer) -> Result<()> {
        let (_, block) = match &mut buffer.encoded {
            Some(encoded) => encoded,
            none => {
                let only = self.partitions_of(&[Group::default()]).await?.remove(0);
                let block = only.destination.encoding.open_block()?;
                none.insert((only, block))
            }
        };
        buffer.rest_bytes = 0;
        block.extend(std::mem::take(&mut buffer.rest))
    }

    async fn flush(self: &Arc<Self>, buffer: Buffer, is_last: bool) -> Result<()> {
        if let Some((partition, mut block)) = buffer.encoded {
            block.extend(buffer.rest)?;
            let full_file = self.append(&partition, Some(block), self.limits.file_bytes as u64)?;
            return Arc::clone(self).deliver(full_file).await;
        }
        let buffer = buffer.rest;
        let groups = self.group(&buffer)?;
        let partitions = self.partitions_of(&groups).await?;
        let batches = Vec::from_iter(&buffer);
        for (group, partition) in groups.iter().zip(partitions) {
            let piece = match groups.len() {
                1 => buffer.clone(),
                _ => vec![interleave_record_batch(&batches, &group.rows)?],
            };
            let full_file = self.add(&partition, piece, is_last)?;
            Arc::clone(self).deliver(full_file).await?;
        }
        Ok(())
    }

    fn group(&self, buffer: &[RecordBatch]) -> Result<Vec<Group>> {
        let mut groups = Vec::<Group>::new();
        let mut places = HashMap::<Vec<u8>, usize>::new();
        for (number, batch) in buffer.iter().enumerate() {
            let columns = self.layout.partition_values(batch)?;
            if columns.is_empty() {
                return Ok(vec![Group::default()]);
            }
            let types = columns.iter().map(|column| column.data_type());
            let keys = row_converter(types)?.convert_columns(&columns)?;
            for (row, key) in keys.iter().enumerate() {
                let place = *places.entry_ref(key.data()).or_insert(groups.len());
                if place == groups.len() {
                    let value = |column: &ArrayRef| ScalarValue::try_from_array(column, row);
                    let values = columns.iter().map(value).collect::<Result<_, _>>()?;
                    let rows = Vec::new();
                    groups.push(Group { values, rows });
                }
                groups[place].rows.push((number, row));
            }
        }
        Ok(groups)
    }

    async fn partitions_of(&self, groups: &[Group]) -> Result<Vec<Arc<Partition>>> {
        let mut known = self.partitions.lock().await;
        let all = groups.iter().map(|group| &group.values);
        let unknown = Vec::from_iter(all.filter(|values| !known.contains_key(*values)).cloned());
        if known.len() + unknown.len() > MAX_PARTITIONS {
            let problem = format!("the rows fall into more than {MAX_PARTITIONS} partitions");
            return Err(Error::new(ErrorKind::LimitExceeded, problem)
                .with_help("check the order of the columns, or insert a part at a time"));
        }
        if !unknown.is_empty() {
            let destinations = self.layout.destinations(&unknown).await?;
            for (values, destination) in unknown.into_iter().zip(destinations) {
                let partition = Partition {
                    values: values.clone(),
                    destination,
                    waiting: Mutex::default(),
                    file: Mutex::default(),
                };
                known.insert(values, Arc::new(partition));
            }
        }
        let found = groups.iter().map(|group| known.get(&group.values).cloned());
        (found.collect::<Option<_>>()).ok_or_else(|| Error::internal("a partition has no folder"))
    }

    /// Returns the partition's file if that is now full. The last pieces need no spilling.
    fn add(
        &self,
        partition: &Partition,
        batches: Vec<RecordBatch>,
        is_last: bool,
    ) -> Result<Option<FinishedFile>> {
        let full = self.row_group_bytes;
        let bytes: usize = batches.iter().map(used_bytes).sum();
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let is_large = bytes >= full / LARGE_PIECE_DIVISOR || rows >= ROW_GROUP_ROWS / 2;
        let mut waiting = partition.waiting.lock();
        waiting.bytes += bytes;
        let is_due = is_large || waiting.bytes >= full;
        waiting.pieces.push(if is_due || is_last {
            Piece::Memory(batches)
        } else {
            self.spill.store(&batches)?
        });
        if !is_due {
            return Ok(None);
        }
        let pieces = std::mem::take(&mut *waiting).pieces;
        drop(waiting);
        let block = self.encode(partition, pieces)?;
        self.append(partition, block, self.limits.file_bytes as u64)
    }

    fn close(&self, partition: &Partition) -> Result<Option<FinishedFile>> {
        let pieces = std::mem::take(&mut partition.waiting.lock().pieces);
        self.append(partition, self.encode(partition, pieces)?, 0)
    }

    fn encode(&self, partition: &Partition, pieces: Vec<Piece>) -> Result<Option<OpenBlock>> {
        let batches = self.spill.load(pieces)?;
        if batches.is_empty() {
            return Ok(None);
        }
        let mut block = partition.destination.encoding.open_block()?;
        block.extend(batches)?;
        Ok(Some(block))
    }

    /// Adds a row group to the partition's file, and finishes the file if it has this size.
    fn append(
        &self,
        partition: &Partition,
        block: Option<OpenBlock>,
        final_size: u64,
    ) -> Result<Option<FinishedFile>> {
        let destination = &partition.destination;
        // Before the lock, so that several threads can encode for one file.
        let block = block.map(OpenBlock::close);
        let mut file = partition.file.lock();
        if let Some(block) = block.transpose()? {
            let growing = match &mut *file {
                Some(growing) => growing,
                none => none.insert(GrowingFile::start(
                    destination,
                    &self.staged,
                    &self.limits.label,
                )?),
            };
            growing.append(block)?;
        }
        let finished = file.take_if(|file| file.size() >= final_size);
        let finished = finished.map(|file| file.finish(&partition.values));
        finished.transpose()
    }

    async fn deliver(self: Arc<Self>, finished: Option<FinishedFile>) -> Result<()> {
        let Some(FinishedFile { file, description }) = finished else {
            return Ok(());
        };
        if self.layout.hides_files() {
            self.staged.hold(file).await?
        } else {
            self.staged.publish(file).await?
        }
        self.written.lock().push(description);
        Ok(())
    }
}
