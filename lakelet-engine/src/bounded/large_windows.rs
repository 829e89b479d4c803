//! DataFusion holds rows for a window without charging for them, and holds all of its input if any
//! function needs to see the end of its partition.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, concat_batches, partition};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::memory::{compacted, used_bytes};

use super::kept::Spool;
use super::run::keeping;
use super::{Batches, Run};
use crate::upstream::SKIPPING_NULLS;

pub(super) const STEP: &str = "a partition of a window";

/// For each row and function. Frames are computed one by one, into a list of scalars.
const RESULT_BYTES: usize = 16;

/// For a window that gives each row as soon as its frames are complete.
pub(super) fn charge_waiting_rows(run: &Run, rows: Batches) -> Result<Batches> {
    let reservation = run.memory().require("the frame of a window", 0)?;
    let waiting = Arc::new(AtomicUsize::new(0));
    let arrived = Arc::clone(&waiting);
    let charge = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let rows = arrived.fetch_add(batch.num_rows(), Relaxed) + batch.num_rows();
        // They are copied whenever more are added.
        reservation.try_resize(2 * rows * (used_bytes(&batch) / batch.num_rows().max(1)))?;
        Ok(batch)
    };
    let copy = run.step_over(rows.map(charge).boxed())?;
    let results = run.execute(copy, run.partition)?;
    let leave = move |batch: &RecordBatch| {
        waiting.fetch_sub(batch.num_rows(), Relaxed);
    };
    Ok(results.inspect_ok(leave).boxed())
}

/// For a window that needs whole partitions. Its rows come sorted by their partition.
pub(super) fn by_partition(run: &Run, rows: Batches) -> Result<Batches> {
    let metrics = BaselineMetrics::new(&run.metrics, run.partition);
    let mut partitions = Partitions::new(run)?;
    let end = stream::iter([Ok(None)]);
    let batches = rows.map_ok(Some).chain(end);
    let time = metrics.elapsed_compute().clone();
    let results = batches.map(move |batch| {
        let _timer = time.timer();
        match batch? {
            Some(batch) => partitions.add(&batch),
            None => partitions.finish_open(),
        }
    });
    let count = move |batch: &RecordBatch| metrics.record_output(batch.num_rows());
    Ok(results.try_flatten().inspect_ok(count).boxed())
}

struct Partitions {
    calls: Vec<Arc<dyn WindowExpr>>,
    schema: SchemaRef,
    batch_size: usize,
    /// The keys of the latest row.
    last_keys: Vec<ArrayRef>,
    /// The partition of the latest row.
    open: Open,
    reservation: MemoryReservation,
}

enum Open {
    /// All calls are aggregates of the whole partition, so its rows can wait on disk.
    Totals {
        functions: Vec<AggregateFunctionExpr>,
        totals: Vec<Box<dyn Accumulator>>,
        rows: Spool,
    },
    Rows(Vec<RecordBatch>),
}

/// Those that skip NULLs have no FILTER by now. There is no way to ask a call for that.
fn as_total(call: &Arc<dyn WindowExpr>) -> Option<AggregateFunctionExpr> {
    let aggregate = call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?;
    let function = aggregate.get_aggregate_expr();
    let frame = call.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    (is_whole && SKIPPING_NULLS.contains(&function.fun().name())).then(|| function.clone())
}

fn accumulators(functions: &[AggregateFunctionExpr]) -> Result<Vec<Box<dyn Accumulator>>> {
    let create = AggregateFunctionExpr::create_accumulator;
    functions.iter().map(create).collect()
}

impl Partitions {
    fn new(run: &Run) -> Result<Self> {
        let calls = run.step_as::<WindowAggExec>()?.window_expr().to_vec();
        let memory = run.memory();
        let open = match calls.iter().map(as_total).collect::<Option<Vec<_>>>() {
            Some(functions) => Open::Totals {
                totals: accumulators(&functions)?,
                functions,
                rows: Spool::new(&memory, STEP, run.spill_metrics()),
            },
            None => Open::Rows(Vec::new()),
        };
        Ok(Self {
            calls,
            schema: run.step.schema(),
            batch_size: run.batch_size(),
            last_keys: Vec::new(),
            open,
            reservation: memory.require(STEP, 0)?,
        })
    }

    /// The results of the partitions that this batch ends.
    fn add(&mut self, batch: &RecordBatch) -> Result<Batches> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(stream::empty().boxed());
        }
        let (continued, others) = self.ranges(batch)?;
        if continued > 0 {
            self.add_to_open(batch.slice(0, continued))?;
        }
        let Some((last, whole)) = others.split_last() else {
            return Ok(stream::empty().boxed());
        };
        let ended = self.finish_open()?;
        let inside = self.evaluate(batch, whole)?;
        self.add_to_open(batch.slice(last.start, last.len()))?;
        Ok(ended.chain(inside).boxed())
    }

    /// How many of its rows belong to the open partition, and the partitions of the rest.
    fn ranges(&mut self, batch: &RecordBatch) -> Result<(usize, Vec<Range<usize>>)> {
        let keys = evaluate_expressions_to_arrays(self.calls[0].partition_by(), batch)?;
        if keys.is_empty() {
            return Ok((batch.num_rows(), Vec::new()));
        }
        let mut ranges = partition(&keys)?.ranges();
        let across = (self.last_keys.iter().zip(&keys))
            .map(|(last, next)| concat(&[last.as_ref(), &next.slice(0, 1)]));
        let across = across.collect::<Result<Vec<_>, _>>()?;
        let continues = !across.is_empty() && partition(&across)?.len() == 1;
        let last_row = batch.num_rows() - 1;
        self.last_keys = keys.iter().map(|key| key.slice(last_row, 1)).collect();
        let continued = if continues { ranges.remove(0).end } else { 0 };
        Ok((continued, ranges))
    }

    fn add_to_open(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.open {
            Open::Totals { totals, rows, .. } => {
                for (total, call) in totals.iter_mut().zip(&self.calls) {
                    total.update_batch(&call.evaluate_args(&batch)?)?;
                }
                let states = totals.iter().map(|total| total.size());
                self.reservation.try_resize(states.sum())?;
                rows.push(batch)
            }
            Open::Rows(batches) => {
                let batch = compacted(batch)?;
                let results = RESULT_BYTES * batch.num_rows() * self.calls.len();
                (self.reservation).try_grow(2 * used_bytes(&batch) + results)?;
                batches.push(batch);
                Ok(())
            }
        }
    }

    fn finish_open(&mut self) -> Result<Batches> {
        let results = match &mut self.open {
            Open::Totals {
                functions,
                totals,
                rows,
            } => {
                let totals = std::mem::replace(totals, accumulators(functions)?);
                let values = totals.into_iter().map(|mut total| total.evaluate());
                let values = values.collect::<Result<Vec<_>>>()?;
                let schema = Arc::clone(&self.schema);
                let with_totals = move |batch: Result<RecordBatch>| {
                    let (_, mut columns, rows) = batch?.into_parts();
                    for value in &values {
                        columns.push(value.to_array_of_size(rows)?);
                    }
                    Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
                };
                rows.take().read().map(with_totals).boxed()
            }
            Open::Rows(batches) => {
                let Some(schema) = batches.first().map(RecordBatch::schema) else {
                    return Ok(stream::empty().boxed());
                };
                let all = concat_batches(&schema, &std::mem::take(batches))?;
                self.evaluate(&all, std::slice::from_ref(&(0..all.num_rows())))?
            }
        };
        Ok(keeping(results, self.reservation.take()))
    }

    /// Of partitions that follow one another.
    fn evaluate(&self, batch: &RecordBatch, partitions: &[Range<usize>]) -> Result<Batches> {
        let (Some(first), Some(last)) = (partitions.first(), partitions.last()) else {
            return Ok(stream::empty().boxed());
        };
        let (_, mut columns, rows) = batch
            .slice(first.start, last.end - first.start)
            .into_parts();
        for call in &self.calls {
            let of = |rows: &Range<usize>| call.evaluate(&batch.slice(rows.start, rows.len()));
            let parts = partitions.iter().map(of).collect::<Result<Vec<_>>>()?;
            columns.push(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?);
        }
        let results = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        let size = self.batch_size;
        let slice = move |at| Ok::<_, DataFusionError>(results.slice(at, size.min(rows - at)));
        Ok(stream::iter((0..rows).step_by(size).map(slice)).boxed())
    }
}
