//! DataFusion sizes batches by rows, and most of its steps gather short ones back into full ones. So
//! wide rows need a smaller batch size for the whole query, and only running it shows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt};
use lakelet_core::memory::used_bytes;
use parking_lot::Mutex;

use super::pacing::{Pace, in_slices};
use super::{Batches, Run};

/// A thread has several batches under way, each of which should take this part of its memory.
const BATCH_DIVISOR: usize = 32;
const LEAST_BATCH_BYTES: usize = 2 << 20;
const MOST_BATCH_BYTES: usize = 32 << 20;

/// A projection computes so many rows before it knows how wide they are.
const FIRST_ROWS: usize = 64;

/// The chance to start a query again, as an extension of its config. It lasts until the first row.
#[derive(Debug, Default)]
pub(crate) struct Restart(Mutex<Chance>);

#[derive(Clone, Copy, Debug, Default)]
enum Chance {
    #[default]
    Open,
    Taken {
        batch_size: usize,
    },
    Over,
}

impl Restart {
    /// The batch size to start again with, if a step has asked for one. None can from now on.
    pub(crate) fn settle(&self) -> Option<usize> {
        let mut chance = self.0.lock();
        match *chance {
            Chance::Taken { batch_size } => Some(batch_size),
            _ => {
                *chance = Chance::Over;
                None
            }
        }
    }

    fn ask(&self, batch_size: usize) -> Result<()> {
        let mut chance = self.0.lock();
        match *chance {
            Chance::Over => return Ok(()),
            Chance::Open => *chance = Chance::Taken { batch_size },
            Chance::Taken { .. } => {}
        }
        exec_err!("the query starts again with shorter batches")
    }
}

fn batch_bytes(run: &Run) -> usize {
    let threads = run.context.session_config().target_partitions();
    let share = run.memory().limit() / threads / BATCH_DIVISOR;
    share.clamp(LEAST_BATCH_BYTES, MOST_BATCH_BYTES)
}

/// How many such rows make a batch of the right size. `None` if a full one is not far too large.
fn fitting_rows(batch: &RecordBatch, batch_size: usize, batch_bytes: usize) -> Option<usize> {
    let fitting = |bytes: usize| batch_bytes / (bytes / batch.num_rows().max(1)).max(1);
    let is_too_few = |rows: &usize| 2 * rows < batch_size;
    // The first measure is quick, but counts whole buffers.
    Some(fitting(batch.get_array_memory_size())).filter(is_too_few)?;
    Some(fitting(used_bytes(batch)).max(1)).filter(is_too_few)
}

pub(super) fn watch_source(run: Run) -> Result<Batches> {
    Ok(watched(&run, run.as_planned()?, Arc::default()))
}

/// After each batch, `length` is set to how many rows the next should have.
fn watched(run: &Run, batches: Batches, length: Arc<AtomicUsize>) -> Batches {
    let restart = run.context.session_config().get_extension::<Restart>();
    let batch_size = run.batch_size();
    let batch_bytes = batch_bytes(run);
    let mut wide_rows = 0;
    let watch = move |batch: RecordBatch| {
        let fitting = fitting_rows(&batch, batch_size, batch_bytes);
        length.store(fitting.unwrap_or(usize::MAX), Relaxed);
        if let (Some(fitting), Some(restart)) = (fitting, &restart) {
            wide_rows += batch.num_rows();
            if wide_rows > fitting {
                restart.ask(fitting)?;
            }
        }
        Ok(batch)
    };
    batches.map_ok(watch).map(Result::flatten).boxed()
}

/// Whether it computes text, bytes or nested values.
pub(super) fn may_widen(step: &ProjectionExec) -> bool {
    let schema = step.schema();
    (step.expr().iter().zip(schema.fields())).any(|(output, field)| {
        let data_type = field.data_type();
        let is_computed = !output.expr.is::<Column>() && !output.expr.is::<Literal>();
        is_computed && (data_type.is_string() || data_type.is_binary() || data_type.is_nested())
    })
}

pub(super) fn project_in_slices(run: Run) -> Result<Batches> {
    let length = Arc::new(AtomicUsize::new(FIRST_ROWS));
    let copy = run.step_over(in_slices(run.input()?, Arc::clone(&length)))?;
    Ok(watched(&run, run.execute(copy, run.partition)?, length))
}

impl Pace for Arc<AtomicUsize> {
    fn next_length(&mut self) -> usize {
        self.load(Relaxed)
    }
}
