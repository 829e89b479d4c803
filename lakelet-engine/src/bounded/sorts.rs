//! Sorts in memory while there is plenty, and otherwise has DataFusion sort and spill.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::cancellation::off_thread;
use lakelet_core::memory::{compacted, used_bytes};

use super::run::{keeping, lazily, replayed};
use super::supplied::Supplied;
use super::{Batches, Run, cutoff};
use crate::kernels::{MOST_ROWS, sorted};

const MOST_BATCHES_IN_HEAP: usize = 8;
/// For a row's codes and its number.
const BYTES_PER_ROW: usize = 32;
/// Under a LIMIT, the rows are cut down to it whenever there are so many times more.
const SURPLUS: usize = 3;
/// Under this one they are cut at once, so that the scan learns early what it may pass over.
const SMALL_LIMIT: usize = 256;
/// More would keep the runtime's thread for too long.
const MOST_ROWS_ON_THIS_THREAD: usize = 1 << 18;
/// Each deepens the condition of the cutoff.
const MOST_KEYS: usize = 64;

pub(super) fn sort(run: Run) -> Result<Batches> {
    let (step, input) = (run.step_as::<SortExec>()?, run.input()?);
    let schema = step.input().schema();
    let is_flat = |data_type: DataType| {
        !data_type.is_nested() && !matches!(data_type, DataType::Null | DataType::Dictionary(..))
    };
    let mut keys = step.expr().iter().map(|sort| &sort.expr);
    let suits = keys.all(|key| !is_volatile(key) && key.data_type(&schema).is_ok_and(is_flat))
        && step.expr().len() <= MOST_KEYS;
    if !suits
        || step
            .input()
            .equivalence_properties()
            .ordering_satisfy(step.expr().clone())?
    {
        return by_datafusion(&run, input);
    }
    Ok(lazily(in_memory(run, input)))
}

fn cost(batch: &RecordBatch) -> usize {
    used_bytes(batch) + BYTES_PER_ROW * batch.num_rows()
}

async fn in_memory(run: Run, mut input: Batches) -> Result<Batches> {
    let step = run.step_as::<SortExec>()?;
    let limit = run.step.fetch().unwrap_or(usize::MAX);
    // The threads share it, and so does the scan.
    let cutoff = step
        .dynamic_filter_expr()
        .filter(|_| run.step.fetch().is_some());
    let (memory, clock) = (run.memory(), run.clock());
    let reservation = memory.spillable("a sort");
    let (mut held, mut rows) = (Vec::new(), 0);
    while let Some(mut batch) = input.try_next().await? {
        if let Some(cutoff) = &cutoff {
            let _timer = clock.timer();
            batch = batch_filter(&batch, &cutoff.current()?)?;
        }
        if batch.num_rows() == 0 {
            continue;
        }
        let bytes = cost(&batch);
        rows += batch.num_rows();
        if rows / SURPLUS >= limit || (limit <= SMALL_LIMIT && rows >= limit) {
            held.push(batch);
            held = first_rows(&run, &clock, held, limit)
                .await?
                .try_collect()
                .await?;
            rows = limit;
            reservation.resize(held.iter().map(cost).sum());
            if let (Some(cutoff), Some(last)) = (&cutoff, held.last()) {
                cutoff.update(cutoff::before(
                    &last.slice(last.num_rows() - 1, 1),
                    step.expr(),
                )?)?;
            }
            continue;
        }
        held.push(compacted(batch)?);
        if rows > MOST_ROWS || !memory.can_spare(bytes) || reservation.try_grow(bytes).is_err() {
            return by_datafusion(&run, replayed(held, reservation, input));
        }
    }
    drop(input);
    Ok(keeping(
        run.counted(first_rows(&run, &clock, held, limit).await?),
        reservation,
    ))
}

async fn first_rows(
    run: &Run,
    clock: &Time,
    batches: Vec<RecordBatch>,
    limit: usize,
) -> Result<Batches> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let (ordering, batch_size) = (run.step_as::<SortExec>()?.expr().clone(), run.batch_size());
    let clock = clock.clone();
    let sort = async move {
        let _timer = clock.timer();
        Ok(sorted(batches, &ordering, limit, batch_size)?)
    };
    let batches = if rows > MOST_ROWS_ON_THIS_THREAD {
        off_thread(sort).await?
    } else {
        sort.await?
    };
    Ok(compact(stream::iter(batches).boxed()))
}

/// It charges each batch for all the buffers that it points into. And with a LIMIT it keeps a heap,
/// which cannot spill, of all the rows up to the end of that.
fn by_datafusion(run: &Run, rows: Batches) -> Result<Batches> {
    let mut copy = run.step_over(compact(rows))?;
    let most = MOST_BATCHES_IN_HEAP * run.batch_size();
    let Some(fetch) = copy.fetch().filter(|rows| *rows > most) else {
        return run.execute(copy, run.partition).map(compact);
    };
    copy = copy.with_fetch(None).unwrap_or(copy);
    let sorted = compact(run.execute(copy, run.partition)?);
    let first_rows = LocalLimitExec::new(Supplied::unordered(run.step.schema(), sorted), fetch);
    run.rows_of(&(Arc::new(first_rows) as _), 0)
}

fn compact(batches: Batches) -> Batches {
    let compact = |batch: Result<RecordBatch>| Ok(compacted(batch?)?);
    batches.map(compact).boxed()
}
