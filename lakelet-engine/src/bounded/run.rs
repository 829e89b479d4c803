//! One partition of one step, as it runs.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics, Time,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakelet_core::memory::Memory;

use super::Batches;
use super::supplied::Supplied;
use crate::upstream::Plan;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) step: Plan,
    pub(super) partition: usize,
    pub(super) context: Arc<TaskContext>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

/// The engine's, unless a program runs the plan in a context of its own.
pub(crate) fn memory_of(context: &TaskContext) -> Memory {
    let of_context = || Memory::new(Arc::clone(context.memory_pool()), &std::env::temp_dir());
    let of_engine = context.session_config().get_extension::<Memory>();
    of_engine.map_or_else(of_context, Arc::unwrap_or_clone)
}

/// Starts when it is first asked for rows.
pub(crate) fn lazily(start: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    start.try_flatten_stream().boxed()
}

/// The same rows. The value lives for as long as the stream does.
pub(crate) fn keeping(batches: Batches, value: impl Send + 'static) -> Batches {
    let keep = move |_: &_| {
        let _ = &value;
    };
    batches.inspect(keep).boxed()
}

/// Rows that a step has held, and then the rest of its input. Their memory is given back as they go.
pub(super) fn replayed(
    held: Vec<RecordBatch>,
    reservation: MemoryReservation,
    rest: Batches,
) -> Batches {
    let share = reservation.size() / held.len().max(1);
    let release = move |batch| {
        reservation.shrink(share);
        Ok(batch)
    };
    let held = stream::iter(held).map(release).boxed();
    stream::iter([held, rest]).flatten().boxed()
}

impl Run {
    pub(super) fn new(
        step: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Self {
        Self {
            step: Arc::clone(step),
            partition,
            context,
            metrics: metrics.clone(),
        }
    }

    pub(super) fn step_as<T: ExecutionPlan>(&self) -> Result<&T> {
        let wrong = || internal_datafusion_err!("{} has the wrong strategy", self.step.name());
        self.step.downcast_ref().ok_or_else(wrong)
    }

    pub(super) fn memory(&self) -> Memory {
        memory_of(&self.context)
    }

    pub(super) fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub(super) fn spill_metrics(&self) -> SpillMetrics {
        SpillMetrics::new(&self.metrics, self.partition)
    }

    /// The same rows, counted as the step's output.
    pub(super) fn counted(&self, batches: Batches) -> Batches {
        let rows = self.output_rows();
        batches
            .inspect_ok(move |batch| rows.add(batch.num_rows()))
            .boxed()
    }

    pub(super) fn output_rows(&self) -> Count {
        MetricBuilder::new(&self.metrics).output_rows(self.partition)
    }

    pub(super) fn clock(&self) -> Time {
        MetricBuilder::new(&self.metrics).elapsed_compute(self.partition)
    }

    pub(super) fn as_planned(&self) -> Result<Batches> {
        self.rows_of(&self.step, self.partition)
    }

    /// This partition of the step's first input.
    pub(super) fn input(&self) -> Result<Batches> {
        self.rows_of(self.step.children()[0], self.partition)
    }

    pub(super) fn rows_of(&self, plan: &Plan, partition: usize) -> Result<Batches> {
        Ok(plan.execute(partition, Arc::clone(&self.context))?.boxed())
    }

    /// A copy of the step, with these rows in place of its input's.
    pub(super) fn step_over(&self, rows: Batches) -> Result<Plan> {
        let input = Supplied::in_place_of(self.step.children()[0], rows);
        Arc::clone(&self.step).with_new_children(vec![input])
    }

    /// Runs a copy of the step, whose metrics then count as the step's.
    pub(super) fn execute(&self, copy: Plan, partition: usize) -> Result<Batches> {
        let batches = self.rows_of(&copy, partition)?;
        for metric in copy.metrics().unwrap_or_default().iter() {
            if metric.partition() == Some(partition) {
                self.metrics.register(Arc::clone(metric));
            }
        }
        Ok(keeping(batches, copy))
    }

    /// For a copy whose memory has been reserved already, and which must not be refused any.
    pub(super) fn prepaid(&self) -> Self {
        let runtime = RuntimeEnv {
            memory_pool: Arc::new(UnboundedMemoryPool::default()),
            ..RuntimeEnv::clone(&self.context.runtime_env())
        };
        let context = TaskContext::new(
            self.context.task_id(),
            self.context.session_id(),
            self.context.session_config().clone(),
            Default::default(),
            Default::default(),
            Default::default(),
            Default::default(),
            Arc::new(runtime),
        );
        Self {
            context: Arc::new(context),
            ..self.clone()
        }
    }
}
