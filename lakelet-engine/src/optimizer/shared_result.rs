//! Rows that several parts of a plan need, computed once and kept in memory.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt, stream};

use crate::upstream::Plan;

type Outcome = Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>;

/// What the copies of one part of a plan have in common.
#[derive(Debug, Default)]
pub(super) struct SharedResult {
    rows: OnceLock<Shared<BoxFuture<'static, Outcome>>>,
    /// Whether the copies could give different rows, and so must share them whatever it costs.
    is_required: bool,
}

impl SharedResult {
    pub(super) fn required() -> Self {
        Self {
            is_required: true,
            ..Self::default()
        }
    }
}

/// Each copy has an input of its own, and only that of the first to start is run.
#[derive(Debug)]
pub(super) struct SharedResultExec {
    input: Plan,
    result: Arc<SharedResult>,
    properties: Arc<PlanProperties>,
}

impl SharedResultExec {
    pub(super) fn over(input: Plan, result: Arc<SharedResult>, partitions: usize) -> Plan {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Arc::new(Self {
            input,
            result,
            properties,
        })
    }

    pub(super) fn is_optional(&self) -> bool {
        !self.result.is_required
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }
}

async fn compute(input: Plan, context: Arc<TaskContext>) -> Outcome {
    let memory = MemoryConsumer::new("SharedResult").register(context.memory_pool());
    let mut rows = execute_stream(input, context)?;
    let mut batches = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        // An aggregate's batches are slices of one array, which each would count whole.
        for column in batch.columns() {
            let bytes = column.to_data().get_slice_memory_size();
            memory.try_grow(bytes.map_err(DataFusionError::from)?)?;
        }
        batches.push(batch);
    }
    Ok(Arc::new((batches, memory)))
}

impl ExecutionPlan for SharedResultExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.swap_remove(0);
        Ok(Self::over(
            input,
            Arc::clone(&self.result),
            self.partitions(),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let start = || compute(Arc::clone(&self.input), context).boxed().shared();
        let outcome = self.result.rows.get_or_init(start).clone();
        let partitions = self.partitions();
        let share = async move {
            let kept = outcome.await.map_err(DataFusionError::Shared)?;
            let ours = (partition..kept.0.len()).step_by(partitions);
            Ok::<_, DataFusionError>(stream::iter(
                ours.map(move |index| Ok(kept.0[index].clone())),
            ))
        };
        let batches = stream::once(share).try_flatten();
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(stream))
    }
}

impl DisplayAs for SharedResultExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ => f.write_str(self.name()),
        }
    }
}
