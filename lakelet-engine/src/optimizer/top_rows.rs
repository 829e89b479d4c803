//! Finds the first rows of a sorted scan by their keys alone, and only then reads their other columns.
//!
//! ```text
//! Sort 10 BY a     =>  Sort 10 BY a
//!   Filter b > 0         Filter b > 0
//!     Scan a, b, c         RowsAt, which scans a, b, c
//!                            Sort 10 BY a
//!                              Filter b > 0
//!                                Scan a, b and the address
//! ```

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr,
    PhysicalSortExpr,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::expressions::{as_column, column, columns_of, with_columns_replaced};
use lakelet_core::scan::{AddressedScan, best_files_first};

use super::estimate::bytes_per_row;
use crate::bounded::lazily;
use crate::upstream::Plan;

type Expr = Arc<dyn PhysicalExpr>;

/// More would lie in nearly every page.
const MOST_LATE_ROWS: usize = 1000;
/// Reading twice pays only if the scan has so many rows for each that is wanted, and if a row's other columns are this wide.
const ROWS_PER_LATE_ROW: usize = 1000;
const LEAST_LATE_BYTES: f64 = 24.0;
/// A batch of more than half of this passes whole.
const FILTERED_BATCH: usize = 8;
const MOST_STEPS: usize = 16;

pub(super) fn find_top_rows_first(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let rewrite = |step: Plan| {
        let Some(top) = Top::of(&step) else {
            return Ok(Transformed::no(step));
        };
        Ok(Transformed::new(
            top.rewritten(step)?,
            true,
            TreeNodeRecursion::Jump,
        ))
    };
    plan.transform_down(rewrite).data()
}

/// A sort with a LIMIT, with nothing but filters and projections between it and its scan.
struct Top {
    skip: usize,
    /// The skipped rows included.
    fetch: usize,
    ordering: LexOrdering,
    /// From the sort's input down.
    steps: Vec<Plan>,
    scan: Plan,
}

impl Top {
    fn of(mut step: &Plan) -> Option<Self> {
        let mut skip = 0;
        if let Some(limit) = step.downcast_ref::<GlobalLimitExec>() {
            (skip, step) = (limit.skip(), limit.input());
        }
        let sort = step.downcast_ref::<SortExec>()?;
        let mut steps = Vec::new();
        step = sort.input();
        while (step.is::<FilterExec>() || step.is::<ProjectionExec>())
            && step.fetch().is_none()
            && steps.len() < MOST_STEPS
        {
            steps.push(Arc::clone(step));
            step = step.children()[0];
        }
        let fetch = sort
            .fetch()
            .filter(|fetch| *fetch > skip && step.children().is_empty())?;
        Some(Self {
            skip,
            fetch,
            ordering: sort.expr().clone(),
            steps,
            scan: Arc::clone(step),
        })
    }

    fn rewritten(mut self, root: Plan) -> Result<Plan> {
        let first = self.ordering.first();
        let key = self.steps.iter().fold(as_column(&first.expr), |key, step| {
            as_column(&output_of(step, key?))
        });
        if let Some(scan) =
            key.and_then(|key| best_files_first(&self.scan, key, first.options.descending))
        {
            self.scan = scan;
        }
        let late = self.late_scan()?;
        let skip = if late.is_some() { 0 } else { self.skip };
        let fetch = self.fetch - (self.skip - skip);
        let mut rows = late.unwrap_or(self.scan);
        for step in self.steps.into_iter().rev() {
            rows = prompt(step.with_new_children(vec![rows])?)?;
        }
        let sort: Plan = Arc::new(SortExec::new(self.ordering, rows).with_fetch(Some(fetch)));
        Ok(match root.downcast_ref::<GlobalLimitExec>() {
            Some(limit) => Arc::new(GlobalLimitExec::new(sort, skip, limit.fetch())),
            None => sort,
        })
    }

    fn late_scan(&self) -> Result<Option<Plan>> {
        let wanted = self.fetch - self.skip;
        let rows = self.scan.partition_statistics(None)?.num_rows;
        if wanted > MOST_LATE_ROWS
            || rows
                .get_value()
                .is_none_or(|rows| *rows < wanted * ROWS_PER_LATE_ROW)
        {
            return Ok(None);
        }
        let keys = Vec::from_iter(self.ordering.iter().map(|sort| Arc::clone(&sort.expr)));
        let Some(scan) = AddressedScan::of(&self.scan) else {
            return Ok(None);
        };
        let Some((narrow, keys)) = self.narrowed(&scan, &self.steps, &keys) else {
            return Ok(None);
        };
        let ordering = keys
            .into_iter()
            .zip(&self.ordering)
            .map(|(key, sort)| PhysicalSortExpr::new(key, sort.options));
        let Some(ordering) = LexOrdering::new(ordering) else {
            return Ok(None);
        };
        let mut chosen: Plan =
            Arc::new(SortExec::new(ordering.clone(), narrow).with_fetch(Some(self.fetch)));
        if self.skip > 0 {
            chosen = Arc::new(GlobalLimitExec::new(chosen, self.skip, Some(wanted)));
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(self.scan.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Some(Arc::new(RowsAtExec {
            chosen,
            ordering,
            scan: Arc::new(scan),
            properties: Arc::new(properties),
        })))
    }

    /// The steps again, with only the columns that some expressions over their output need, and last the address.
    /// It also gives those expressions over that. `None` if that would save little, or could choose other rows.
    fn narrowed(
        &self,
        scan: &AddressedScan,
        steps: &[Plan],
        exprs: &[Expr],
    ) -> Option<(Plan, Vec<Expr>)> {
        let needed = Vec::from_iter(BTreeSet::from_iter(exprs.iter().flat_map(columns_of)));
        if exprs.iter().any(is_volatile) {
            return None;
        }
        let plan = match steps.split_first() {
            None => {
                let all = self.scan.schema();
                let saved = bytes_per_row(&all) - bytes_per_row(&all.project(&needed).ok()?);
                (saved >= LEAST_LATE_BYTES || (saved > 0.0 && self.skip > MOST_LATE_ROWS))
                    .then(|| scan.narrowed(&needed))?
            }
            Some((step, below)) => {
                let condition = step
                    .downcast_ref::<FilterExec>()
                    .map(|filter| Arc::clone(filter.predicate()));
                let outputs = needed.iter().map(|at| output_of(step, *at));
                let (mut input, mut outputs) = self.narrowed(
                    scan,
                    below,
                    &Vec::from_iter(outputs.chain(condition.clone())),
                )?;
                if let Some(condition) = outputs.pop_if(|_| condition.is_some()) {
                    input = prompt(Arc::new(FilterExec::try_new(condition, input).ok()?)).ok()?;
                }
                let names = step.schema();
                let named = outputs
                    .into_iter()
                    .zip(needed.iter().map(|at| names.field(*at).name().clone()));
                let address = (
                    column(&input.schema(), input.schema().fields().len() - 1),
                    "$address".into(),
                );
                Arc::new(
                    ProjectionExec::try_new(Vec::from_iter(named.chain([address])), input).ok()?,
                )
            }
        };
        let schema = plan.schema();
        let moved = |expr| {
            with_columns_replaced(expr, |at| {
                Some(column(&schema, needed.binary_search(&at).ok()?))
            })
        };
        Some((plan, exprs.iter().map(moved).collect::<Option<_>>()?))
    }
}

/// A filter gathers its rows into full batches, and until then the sort could tell the scan nothing.
fn prompt(step: Plan) -> Result<Plan> {
    match step.downcast_ref::<FilterExec>() {
        Some(filter) => Ok(Arc::new(filter.with_batch_size(FILTERED_BATCH)?)),
        None => Ok(step),
    }
}

/// A column of a filter or a projection, in terms of its input.
fn output_of(step: &Plan, position: usize) -> Expr {
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        return Arc::clone(&projection.expr()[position].expr);
    }
    let picks = step
        .downcast_ref::<FilterExec>()
        .and_then(|filter| filter.projection().as_ref());
    column(
        &step.children()[0].schema(),
        picks.map_or(position, |picks| picks[position]),
    )
}

/// Reads the rows whose addresses are the last column of its input.
#[derive(Clone, Debug)]
struct RowsAtExec {
    chosen: Plan,
    /// Of the input. It is asked for only so that no rule takes the sort for needless.
    ordering: LexOrdering,
    scan: Arc<AddressedScan>,
    properties: Arc<PlanProperties>,
}

impl ExecutionPlan for RowsAtExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::SinglePartition]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![Some(self.ordering.clone().into())]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.chosen]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            chosen: children.swap_remove(0),
            ..self.as_ref().clone()
        }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut chosen, scan) = (
            self.chosen.execute(0, Arc::clone(&context))?,
            Arc::clone(&self.scan),
        );
        let rows = lazily(async move {
            let mut addresses = Vec::new();
            while let Some(batch) = chosen.try_next().await? {
                addresses.extend(
                    batch
                        .column(batch.num_columns() - 1)
                        .as_primitive::<Int64Type>()
                        .values(),
                );
            }
            if addresses.is_empty() {
                return Ok(stream::empty().boxed());
            }
            Ok(execute_stream(scan.rows_at(addresses), context)?.boxed())
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

impl DisplayAs for RowsAtExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
