//! Groups the rows of a ROLLUP or CUBE once, by all its keys, and makes each level from those groups.
//!
//! DataFusion groups every row once for each level.
//!
//! ```text
//! Partial aggregate BY ROLLUP (a, b)  =>  Rollup to (a, b), (a), ()
//!   Scan                                    Partial aggregate BY a, b
//!                                             Scan
//! ```

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::expressions::column;

use crate::kernels::{MOST_ROWS, Totals};
use crate::upstream::Plan;

pub(super) fn group_once(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let once = |step: Plan| match step.downcast_ref().filter(|step| has_levels(step)) {
        Some(aggregate) => RollupExec::in_place_of(aggregate).map(Transformed::yes),
        None => Ok(Transformed::no(step)),
    };
    plan.transform_up(once).data()
}

fn has_levels(aggregate: &AggregateExec) -> bool {
    let groups = aggregate.group_expr();
    let mut calls = aggregate.aggr_expr().iter();
    *aggregate.mode() == AggregateMode::Partial
        && groups.groups().len() > 1
        && groups
            .groups()
            .iter()
            .any(|left_out| !left_out.contains(&true))
        && !groups.expr().is_empty()
        && aggregate.limit_options().is_none()
        && aggregate.properties().output_ordering().is_none()
        && calls.all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

/// From the unfinished groups of all the keys, makes those of every level.
#[derive(Clone, Debug)]
struct RollupExec {
    input: Plan,
    /// Over the columns of the input.
    levels: PhysicalGroupBy,
    /// The step that this stands in for, with no input. It gives the grand total of no rows.
    of_nothing: Arc<AggregateExec>,
    properties: Arc<PlanProperties>,
}

impl RollupExec {
    fn in_place_of(step: &AggregateExec) -> Result<Plan> {
        let partial = |groups: PhysicalGroupBy, input: Plan| {
            let calls = step.aggr_expr().to_vec();
            let filters = step.filter_expr().to_vec();
            let mode = AggregateMode::Partial;
            AggregateExec::try_new(mode, groups, calls, filters, input, step.input_schema())
        };
        let groups = step.group_expr();
        let rows = step.input();
        let all_keys = PhysicalGroupBy::new_single(groups.expr().to_vec());
        let input = partial(all_keys, rows.clone())?;
        let keys = groups.expr().iter().enumerate();
        let keys = keys.map(|(index, (_, name))| (column(&input.schema(), index), name.clone()));
        let nulls = groups.null_expr().to_vec();
        let sets = groups.groups().to_vec();
        let partitions = rows.output_partitioning().partition_count();
        let nothing = Arc::new(EmptyExec::new(rows.schema()).with_partitions(partitions));
        let of_nothing = Arc::new(partial(groups.clone(), nothing)?);
        Ok(Arc::new(Self {
            levels: PhysicalGroupBy::new(keys.collect(), nulls, sets, true),
            input: Arc::new(input),
            properties: Arc::clone(of_nothing.properties()),
            of_nothing,
        }))
    }
}

impl ExecutionPlan for RollupExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            ..self.as_ref().clone()
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new(format!("Rollup[{partition}]")).with_can_spill(true);
        let merging = Merging {
            step: self.clone(),
            input: self.input.execute(partition, context.clone())?.fuse(),
            memory: memory.register(context.memory_pool()),
        };
        let size = context.session_config().batch_size();
        let merged = stream::try_unfold(merging, move |mut merging| async move {
            let totals = merging.next_groups().await?;
            let batches = totals
                .map(|totals| totals.finish(false, &merging.step.schema(), size))
                .transpose()?;
            Ok::<_, DataFusionError>(batches.map(|batches| (stream::iter(batches), merging)))
        });
        let all = (merged.try_flatten()).chain(self.of_nothing.execute(partition, context)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), all)))
    }
}

impl DisplayAs for RollupExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "levels={}", self.levels.groups().len())
    }
}

struct Merging {
    step: RollupExec,
    input: stream::Fuse<SendableRecordBatchStream>,
    memory: MemoryReservation,
}

impl Merging {
    /// Merges until the input ends or memory is short. The final aggregate merges what is left.
    async fn next_groups(&mut self) -> Result<Option<Totals>> {
        let calls = self.step.of_nothing.aggr_expr();
        let mut totals = Totals::new(&self.step.levels, &self.step.input.schema(), calls)?;
        self.memory.free();
        while let Some(batch) = self.input.try_next().await? {
            totals.add_states(&batch)?;
            let count = totals.count();
            if count > MOST_ROWS / 2
                || (count > 0 && self.memory.try_resize(totals.size()).is_err())
            {
                break;
            }
        }
        Ok((totals.count() > 0).then_some(totals))
    }
}
