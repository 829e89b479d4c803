//! Stands in a plan for one of its steps, and looks just like it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::pacing::yielding;
use super::{Batches, Run};
use crate::upstream::Plan;

/// Gives the rows of one partition of a step. It may hold what the partitions share.
pub(super) type Strategy = Box<dyn Fn(Run) -> Result<Batches> + Send + Sync>;

pub(super) struct Wrapper {
    step: Plan,
    strategy: Strategy,
    choose: fn(&Plan) -> Option<Strategy>,
    /// Empty if the strategy runs the step itself.
    metrics: ExecutionPlanMetricsSet,
}

impl Wrapper {
    /// The bare step, if no strategy is chosen for it.
    pub(super) fn around(step: Plan, choose: fn(&Plan) -> Option<Strategy>) -> Plan {
        match choose(&step) {
            Some(strategy) => Arc::new(Self {
                step,
                strategy,
                choose,
                metrics: ExecutionPlanMetricsSet::new(),
            }),
            None => step,
        }
    }
}

impl ExecutionPlan for Wrapper {
    fn name(&self) -> &str {
        self.step.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.step.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.step.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.step.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let step = Arc::clone(&self.step).with_new_children(children)?;
        Ok(Self::around(step, self.choose))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        let step = Arc::clone(&self.step).reset_state()?;
        Ok(Self::around(step, self.choose))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let run = Run::new(&self.step, partition, context, &self.metrics);
        let batches = yielding((self.strategy)(run)?);
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(stream))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let own = self.metrics.clone_inner();
        if own.iter().next().is_none() {
            return self.step.metrics();
        }
        Some(own)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.step.partition_statistics(partition)
    }

    fn fetch(&self) -> Option<usize> {
        self.step.fetch()
    }
}

impl DisplayAs for Wrapper {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.step.fmt_as(format, f)
    }
}

impl fmt::Debug for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.step.fmt(f)
    }
}
