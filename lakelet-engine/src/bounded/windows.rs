//! Cuts the sorted input of a window into batches of whole partitions, and computes each batch at once.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{concat, concat_batches, partition};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::metrics::{Count, Time};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::memory::{compacted, used_bytes};

use super::large_windows::{STEP, by_partition, charge_waiting_rows};
use super::run::{keeping, replayed};
use super::{Batches, Run};
use crate::kernels::{MOST_ROWS, WindowKernel};

/// A call with no kernel takes about a hundredth of a second for so many, in which it cannot be stopped.
const MOST_ROWS_WITHOUT_KERNEL: usize = 1 << 16;
/// A row is held as it came and in the joined batch, and has this much beside for each call.
const BYTES_PER_CALL: usize = 32;

pub(super) fn compute(run: Run) -> Result<Batches> {
    let input = run.input()?;
    let calls = match run.step.downcast_ref::<BoundedWindowAggExec>() {
        Some(step) if step.input_order_mode == InputOrderMode::Sorted => step.window_expr(),
        Some(_) => return charge_waiting_rows(&run, input),
        None => run.step_as::<WindowAggExec>()?.window_expr(),
    };
    // With no sort below it, a LIMIT above may need only its first rows.
    if calls[0].partition_by().is_empty() && calls[0].order_by().is_empty() {
        return in_any_size(&run, input);
    }
    let calls = Vec::from_iter(
        calls
            .iter()
            .map(|call| (Arc::clone(call), WindowKernel::of(call.as_ref()))),
    );
    let has_kernels = calls.iter().all(|(_, kernel)| kernel.is_some());
    let window = Window {
        most_rows: if has_kernels {
            MOST_ROWS
        } else {
            MOST_ROWS_WITHOUT_KERNEL
        },
        calls,
        open: Vec::new(),
        reservation: run.memory().spillable(STEP),
        clock: run.clock(),
        given: run.output_rows(),
        run,
    };
    let next = async |state: Option<(Window, Batches)>| match state {
        Some((window, input)) => window.next(input).await.map(Some),
        None => Ok(None),
    };
    Ok(stream::try_unfold(Some((window, input)), next)
        .try_flatten()
        .boxed())
}

fn in_any_size(run: &Run, rows: Batches) -> Result<Batches> {
    if run.step.is::<WindowAggExec>() {
        by_partition(run, rows)
    } else {
        charge_waiting_rows(run, rows)
    }
}

struct Window {
    run: Run,
    calls: Vec<(Arc<dyn WindowExpr>, Option<WindowKernel>)>,
    most_rows: usize,
    /// The partition of the latest row. No batch is empty.
    open: Vec<RecordBatch>,
    reservation: MemoryReservation,
    clock: Time,
    given: Count,
}

impl Window {
    /// Some results, and what gives the rest.
    async fn next(mut self, mut input: Batches) -> Result<(Batches, Option<(Self, Batches)>)> {
        while let Some(batch) = input.try_next().await? {
            let rows = batch.num_rows();
            if rows == 0 {
                continue;
            }
            if let Some(start) = self.last_start(&batch)? {
                self.open.push(batch.slice(0, start));
                let results = self.results()?;
                self.open.push(batch.slice(start, rows - start));
                return Ok((results, Some((self, input))));
            }
            let bytes = 2 * used_bytes(&batch) + rows * self.calls.len() * BYTES_PER_CALL;
            self.open.push(compacted(batch)?);
            let held: usize = self.open.iter().map(RecordBatch::num_rows).sum();
            if held > self.most_rows
                || !self.run.memory().can_spare(bytes)
                || self.reservation.try_grow(bytes).is_err()
            {
                return Ok((
                    in_any_size(&self.run, replayed(self.open, self.reservation, input))?,
                    None,
                ));
            }
        }
        Ok((self.results()?, None))
    }

    fn partitions(&self, batch: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let keys = evaluate_expressions_to_arrays(self.calls[0].0.partition_by(), batch)?;
        if keys.is_empty() {
            return Ok(Vec::from_iter(Some(0..batch.num_rows())));
        }
        Ok(partition(&keys)?.ranges())
    }

    /// Where its last partition starts, unless all of it belongs to the open one.
    fn last_start(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let start = self.partitions(batch)?.pop().map_or(0, |rows| rows.start);
        let Some(open) = self.open.first().filter(|_| start == 0) else {
            return Ok((start > 0).then_some(start));
        };
        let across = concat_batches(batch.schema_ref(), &[open.slice(0, 1), batch.slice(0, 1)])?;
        Ok((self.partitions(&across)?.len() > 1).then_some(0))
    }

    /// Of the rows that are held, which it lets go.
    fn results(&mut self) -> Result<Batches> {
        let _timer = self.clock.timer();
        let all = concat_batches(
            &self.run.step.children()[0].schema(),
            &std::mem::take(&mut self.open),
        )?;
        let rows = all.num_rows();
        if rows == 0 {
            return Ok(stream::empty().boxed());
        }
        let partitions = self.partitions(&all)?;
        let mut columns = all.columns().to_vec();
        for (call, kernel) in &self.calls {
            let at_once = kernel
                .as_ref()
                .map(|kernel| kernel.evaluate(call.as_ref(), &all, &partitions));
            columns.push(match at_once.transpose()?.flatten() {
                Some(values) => values,
                None => one_by_one(call.as_ref(), &all, &partitions)?,
            });
        }
        let results = RecordBatch::try_new(self.run.step.schema(), columns)?;
        // Most are a little longer than a batch, and are better left whole.
        let size = rows.div_ceil((rows / self.run.batch_size()).max(1));
        let slices = (0..rows)
            .step_by(size)
            .map(move |at| Ok(results.slice(at, size.min(rows - at))));
        self.given.add(rows);
        Ok(keeping(
            stream::iter(slices).boxed(),
            self.reservation.take(),
        ))
    }
}

fn one_by_one(
    call: &dyn WindowExpr,
    batch: &RecordBatch,
    partitions: &[Range<usize>],
) -> Result<ArrayRef> {
    let of = |rows: &Range<usize>| call.evaluate(&batch.slice(rows.start, rows.len()));
    let parts = partitions.iter().map(of).collect::<Result<Vec<_>>>()?;
    Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
}
