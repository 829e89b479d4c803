//! A sort charges each batch for all the buffers that it points into. And with a LIMIT it keeps a
//! heap, which cannot spill, of all the rows up to the end of that.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_plan::limit::LocalLimitExec;
use futures::StreamExt;
use lakelet_core::memory::compacted;

use super::supplied::Supplied;
use super::{Batches, Run};

const MOST_BATCHES_IN_HEAP: usize = 8;

pub(super) fn sort(run: Run) -> Result<Batches> {
    let mut copy = run.step_over(compact(run.input()?))?;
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
