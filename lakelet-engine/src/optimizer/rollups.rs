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

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateMode, PhysicalGroupBy, evaluate_group_by,
};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::expressions::column;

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
            let batches = merging.next_groups().await?.map(move |all| {
                let rows = all.num_rows();
                let starts = (0..rows).step_by(size);
                stream::iter(starts.map(move |start| Ok(all.slice(start, size.min(rows - start)))))
            });
            Ok::<_, DataFusionError>(batches.map(|batches| (batches, merging)))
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
    async fn next_groups(&mut self) -> Result<Option<RecordBatch>> {
        let mut table = Table::new(&self.step)?;
        self.memory.free();
        while let Some(batch) = self.input.try_next().await? {
            table.merge(&self.step.levels, &batch)?;
            if !table.keys.is_empty() && self.memory.try_resize(table.size()).is_err() {
                break;
            }
        }
        if table.keys.is_empty() {
            return Ok(None);
        }
        table.finish(self.step.schema()).map(Some)
    }
}

struct Table {
    keys: Box<dyn GroupValues>,
    /// Each with the number of columns of its state.
    calls: Vec<(Box<dyn GroupsAccumulator>, usize)>,
}

impl Table {
    fn new(step: &RollupExec) -> Result<Self> {
        let keys = step.levels.group_schema(&step.input.schema())?;
        let calls = (step.of_nothing.aggr_expr().iter()).map(|call| {
            let accumulator = call.create_groups_accumulator()?;
            Ok((accumulator, call.state_fields()?.len()))
        });
        Ok(Self {
            keys: new_group_values(keys, &GroupOrdering::None)?,
            calls: calls.collect::<Result<_>>()?,
        })
    }

    fn merge(&mut self, levels: &PhysicalGroupBy, batch: &RecordBatch) -> Result<()> {
        let mut groups = Vec::new();
        for keys in evaluate_group_by(levels, batch)? {
            self.keys.intern(&keys, &mut groups)?;
            let mut states = &batch.columns()[levels.expr().len()..];
            for (call, width) in &mut self.calls {
                call.merge_batch(&states[..*width], &groups, None, self.keys.len())?;
                states = &states[*width..];
            }
        }
        Ok(())
    }

    fn size(&self) -> usize {
        let calls = self.calls.iter().map(|(call, _)| call.size());
        self.keys.size() + calls.sum::<usize>()
    }

    fn finish(mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut columns = self.keys.emit(EmitTo::All)?;
        for (call, _) in &mut self.calls {
            columns.extend(call.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
