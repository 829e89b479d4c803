//! An input for one of DataFusion's steps, whose rows come from a stream.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::Batches;
use crate::upstream::Plan;

pub(super) struct Supplied {
    properties: Arc<PlanProperties>,
    open: Box<dyn Fn(usize) -> Result<Batches> + Send + Sync>,
}

impl Supplied {
    /// With the order and the partitions of a plan. `open` gives the rows of each partition.
    pub(super) fn like(
        plan: &Plan,
        open: impl Fn(usize) -> Result<Batches> + Send + Sync + 'static,
    ) -> Plan {
        Arc::new(Self {
            properties: Arc::clone(plan.properties()),
            open: Box::new(open),
        })
    }

    /// For a step that runs only one of its partitions.
    pub(super) fn in_place_of(plan: &Plan, rows: Batches) -> Plan {
        let rows = Mutex::new(Some(rows));
        let taken = || internal_datafusion_err!("a step has read its input twice");
        Self::like(plan, move |_| rows.lock().take().ok_or_else(taken))
    }

    /// One partition, in no known order.
    pub(super) fn unordered(schema: SchemaRef, rows: Batches) -> Plan {
        let model: Plan = Arc::new(EmptyExec::new(schema));
        Self::in_place_of(&model, rows)
    }
}

impl ExecutionPlan for Supplied {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let stream = RecordBatchStreamAdapter::new(self.schema(), (self.open)(partition)?);
        Ok(Box::pin(stream))
    }
}

impl DisplayAs for Supplied {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Supplied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
