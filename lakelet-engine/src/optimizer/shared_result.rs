//! Rows that several parts of a plan need, computed once and kept.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt, stream};

use crate::bounded::{Kept, Spool, memory_of};
use crate::upstream::Plan;

/// The rows of each partition.
type Outcome = Result<Arc<[Kept]>, Arc<DataFusionError>>;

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

async fn compute(input: Plan, partitions: usize, context: Arc<TaskContext>) -> Outcome {
    let memory = memory_of(&context);
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let spool = |_| Spool::new(&memory, "a result that is used twice", metrics.clone());
    let mut spools = Vec::from_iter((0..partitions).map(spool));
    let mut rows = execute_stream(input, context)?;
    let mut turn = 0;
    while let Some(batch) = rows.try_next().await? {
        spools[turn % partitions].push(batch)?;
        turn += 1;
    }
    Ok(spools.iter_mut().map(Spool::take).collect())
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
        let input = Arc::clone(&self.input);
        let start = || compute(input, self.partitions(), context).boxed().shared();
        let outcome = self.result.rows.get_or_init(start).clone();
        let share = async move {
            let kept = outcome.await.map_err(DataFusionError::Shared)?;
            Ok::<_, DataFusionError>(kept[partition].read())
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
