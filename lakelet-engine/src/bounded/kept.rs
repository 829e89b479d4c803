//! Rows that a step must keep for later: in memory while there is room, and then on disk.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::interleave;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::memory::{Memory, Piece, Spill, compacted, used_bytes};

use super::pacing::yielding;
use super::{Batches, Run};

const BUCKET_BITS: u32 = 5;
/// Unlike that of DataFusion's exchanges, which have dealt the same rows out by the same keys.
const BUCKET_SEED: u64 = 0x9E37_79B9_7F4A_7C15;

/// Rows are dealt into buckets this many bytes at a time, so that each gets a fair piece.
const DEALT_BYTES: usize = 4 << 20;

/// Even a full pool lets a step hold this much, or it could never get on.
const LEAST_BYTES: usize = 256 << 10;

/// They can be read any number of times, in the order in which they came. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kept {
    pieces: Vec<(Arc<Spill>, Piece)>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
    reservation: Option<Arc<MemoryReservation>>,
}

impl Kept {
    pub(crate) fn read(&self) -> Batches {
        let reservation = self.reservation.clone();
        let load = move |(spill, piece): (Arc<Spill>, Piece)| {
            let _ = &reservation;
            let batches = spill.load([piece])?.into_iter().map(Ok);
            Ok::<_, DataFusionError>(stream::iter(batches))
        };
        let batches = stream::iter(self.pieces.clone()).map(load).try_flatten();
        yielding(batches.boxed())
    }

    /// Of rows that are all on disk.
    pub(super) fn extend(&mut self, more: Self) {
        self.pieces.extend(more.pieces);
        self.rows += more.rows;
        self.bytes += more.bytes;
    }

    /// Whether dealing has left it most of so many rows, which then have one key.
    pub(super) fn is_most_of(&self, rows: usize) -> bool {
        self.rows * 4 > rows * 3
    }

    fn store(&mut self, batch: RecordBatch, to: &Arc<Spill>, metrics: &SpillMetrics) -> Result<()> {
        let bytes = used_bytes(&batch);
        metrics.spilled_rows.add(batch.num_rows());
        metrics.spilled_bytes.add(bytes);
        self.rows += batch.num_rows();
        self.bytes += bytes;
        self.pieces.push((Arc::clone(to), to.store(&[batch])?));
        Ok(())
    }
}

/// Whether the reservation has grown by so much.
pub(super) fn admits(reservation: &MemoryReservation, bytes: usize) -> bool {
    if reservation.size() + bytes <= LEAST_BYTES {
        reservation.grow(bytes);
        return true;
    }
    reservation.try_grow(bytes).is_ok()
}

/// Keeps rows as they come.
pub(crate) struct Spool {
    kept: Kept,
    reservation: MemoryReservation,
    spill: Arc<Spill>,
    metrics: SpillMetrics,
}

impl Spool {
    pub(crate) fn new(memory: &Memory, step: &str, metrics: SpillMetrics) -> Self {
        Self {
            kept: Kept::default(),
            reservation: memory.spillable(step),
            spill: Arc::new(memory.spill()),
            metrics,
        }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let batch = compacted(batch)?;
        let has_spilled = self.kept.rows > 0;
        if !has_spilled && admits(&self.reservation, get_record_batch_memory_size(&batch)) {
            let piece = Piece::Memory(vec![batch]);
            self.kept.pieces.push((Arc::clone(&self.spill), piece));
            return Ok(());
        }
        self.metrics.spill_file_count.add((!has_spilled).into());
        self.kept.store(batch, &self.spill, &self.metrics)
    }

    /// The rows so far. It then starts anew.
    pub(crate) fn take(&mut self) -> Kept {
        Kept {
            reservation: Some(Arc::new(self.reservation.take())),
            ..std::mem::take(&mut self.kept)
        }
    }
}

pub(super) enum Held {
    Memory(Vec<RecordBatch>, MemoryReservation),
    Buckets(Vec<Kept>),
}

/// Deals rows into buckets on disk, so that those with the same keys are in the same one.
pub(super) struct Dealer<'a> {
    pub(super) run: &'a Run,
    pub(super) step: &'static str,
    /// With none, there is one bucket.
    pub(super) keys: &'a [PhysicalExprRef],
    /// How often these rows have been dealt before.
    pub(super) level: u32,
}

impl Dealer<'_> {
    /// Deals only if the rows do not fit. `cost` is what the step will need for a batch.
    pub(super) async fn hold(
        &self,
        mut rows: Batches,
        cost: impl Fn(&RecordBatch) -> usize,
    ) -> Result<Held> {
        let reservation = self.run.memory().spillable(self.step);
        let mut held = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            let batch = compacted(batch)?;
            let fits = admits(&reservation, cost(&batch));
            held.push(batch);
            if !fits {
                let held = super::run::keeping(stream::iter(held).map(Ok).boxed(), reservation);
                let all = yielding(held).chain(rows).boxed();
                return self.deal(all).await.map(Held::Buckets);
            }
        }
        Ok(Held::Memory(held, reservation))
    }

    pub(super) async fn deal(&self, mut rows: Batches) -> Result<Vec<Kept>> {
        let memory = self.run.memory();
        let spill = Arc::new(memory.spill());
        let metrics = self.run.spill_metrics();
        metrics.spill_file_count.add(1);
        let count = if self.keys.is_empty() {
            1
        } else {
            1 << BUCKET_BITS
        };
        let mut buckets = vec![Kept::default(); count];
        let reservation = memory.spillable(self.step);
        let mut waiting = Vec::new();
        let mut has_ended = false;
        while !has_ended {
            match rows.try_next().await? {
                Some(batch) => {
                    // With the place of each row.
                    reservation.grow(used_bytes(&batch) + 16 * batch.num_rows());
                    waiting.push(batch);
                }
                None => has_ended = true,
            }
            if has_ended || reservation.size() >= DEALT_BYTES {
                for (bucket, places) in buckets.iter_mut().zip(self.places(&waiting, count)?) {
                    for places in places.chunks(self.run.batch_size()) {
                        bucket.store(gathered(&waiting, places)?, &spill, &metrics)?;
                    }
                }
                waiting.clear();
                reservation.free();
            }
        }
        Ok(buckets)
    }

    /// For each bucket, its rows by their batch and their position in that.
    fn places(&self, batches: &[RecordBatch], count: usize) -> Result<Vec<Vec<(usize, usize)>>> {
        let mut places = vec![Vec::new(); count];
        let hasher = RandomState::with_seed(BUCKET_SEED);
        for (number, batch) in batches.iter().enumerate() {
            let mut hashes = vec![0; batch.num_rows()];
            let keys = evaluate_expressions_to_arrays(self.keys, batch)?;
            create_hashes(&keys, &hasher, &mut hashes)?;
            for (row, hash) in hashes.into_iter().enumerate() {
                let unused_bits = hash.rotate_right(BUCKET_BITS * self.level);
                places[unused_bits as usize & (count - 1)].push((number, row));
            }
        }
        Ok(places)
    }
}

fn gathered(batches: &[RecordBatch], places: &[(usize, usize)]) -> Result<RecordBatch> {
    let schema = batches[0].schema();
    let column = |position: usize| {
        let parts = batches.iter().map(|batch| batch.column(position).as_ref());
        interleave(&Vec::from_iter(parts), places)
    };
    let columns = (0..schema.fields().len()).map(column);
    let columns = columns.collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(places.len()));
    let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
    Ok(compacted(batch)?)
}
