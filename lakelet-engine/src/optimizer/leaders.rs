//! Drops rows that cannot be among the first of their partition, before a window ranks them.
//!
//! ```text
//! Filter n <= 3                                         =>  Filter n <= 3
//!   Window row_number() OVER (PARTITION BY a ORDER BY b)      Window, and its sort
//!     Scan                                                      Leaders 3 BY b for each a
//!                                                                 Scan
//! ```

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, UInt64Array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, UInt32Type, UInt64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Literal};
use datafusion::physical_expr::{
    PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr, split_conjunction,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::expressions::as_column;
use lakelet_core::memory::{compacted, used_bytes};
use lakelet_core::operators::casts::TRY_CAST;

use super::estimate::number;
use crate::bounded::{Batches, keeping, memory_of};
use crate::kernels::{Groups, Ranking, has_images, images, ranking_of};
use crate::upstream::Plan;

type Expr = Arc<dyn PhysicalExpr>;

const MOST_PLACES: f64 = 128.0;
/// The most that one thread keeps for its partitions, apart from their rows.
const MOST_BYTES: usize = 64 << 20;
/// The rows that are held are sifted again when there are twice as many as were left, and at least these.
const LEAST_TO_SIFT: usize = 1 << 18;

pub(super) fn keep_leaders(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let rewrite = |step: Plan| {
        let conditions = step
            .downcast_ref::<FilterExec>()
            .map(|filter| split_conjunction(filter.predicate()));
        let mut limits = conditions.into_iter().flatten().filter_map(upper_limit);
        match limits.find_map(|(rank, places)| with_leaders(step.children()[0], rank, places)) {
            Some(input) => Arc::clone(&step)
                .with_new_children(vec![input])
                .map(Transformed::yes),
            None => Ok(Transformed::no(Arc::clone(&step))),
        }
    };
    plan.transform_up(rewrite).data()
}

/// Also as the BIGINT that the planner makes of each rank.
fn column_in(expr: &Expr) -> Option<usize> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>();
    let cast =
        call.filter(|call| call.name() == TRY_CAST.name && *call.return_type() == DataType::Int64);
    as_column(cast.map_or(expr, |cast| &cast.args()[0]))
}

/// A column, and the most that the condition lets it be.
fn upper_limit(condition: &Expr) -> Option<(usize, usize)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let limit = comparison.right().downcast_ref::<Literal>()?.value();
    let limit = number(limit).filter(|_| limit.data_type().is_integer())?;
    let most = match comparison.op() {
        Operator::Eq | Operator::LtEq => limit,
        Operator::Lt => limit - 1.0,
        _ => return None,
    };
    Some((column_in(comparison.left())?, most as usize))
        .filter(|_| (1.0..=MOST_PLACES).contains(&most))
}

/// The same step, if that column of it is a rank.
#[recursive::recursive]
fn with_leaders(step: &Plan, rank: usize, places: usize) -> Option<Plan> {
    let input = *step.children().first()?;
    let input = if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        with_leaders(input, column_in(&projection.expr()[rank].expr)?, places)?
    } else {
        let [call] = step.downcast_ref::<BoundedWindowAggExec>()?.window_expr() else {
            return None;
        };
        let (keys, order) = (
            call.partition_by().to_vec(),
            call.order_by().first()?.clone(),
        );
        let suits = rank == input.schema().fields().len()
            && ranking_of(call.as_ref())? != Ranking::Dense
            && has_images(&order.expr.data_type(&input.schema()).ok()?)
            && !keys.is_empty()
            && !keys.iter().chain([&order.expr]).any(is_volatile);
        Arc::new(suits.then(|| LeadersExec {
            input: Arc::clone(input),
            keys,
            order,
            places,
        })?)
    };
    Arc::clone(step).with_new_children(vec![input]).ok()
}

/// It goes by the first key of the order alone, and keeps all rows that tie there.
#[derive(Clone, Debug)]
struct LeadersExec {
    input: Plan,
    keys: Vec<Expr>,
    order: PhysicalSortExpr,
    places: usize,
}

impl ExecutionPlan for LeadersExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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
        let memory = memory_of(&context);
        let input = self.input.execute(partition, context)?.boxed();
        let step = self.clone();
        let next = move |input: Option<Batches>| {
            let race = Race::new(
                step.clone(),
                memory.spillable("the first rows of each partition"),
            );
            async move {
                match input {
                    Some(input) => race?.run(input).await.map(Some),
                    None => Ok(None),
                }
            }
        };
        let rows = stream::try_unfold(Some(input), next).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

impl DisplayAs for LeadersExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "places={}", self.places)
    }
}

struct Race {
    step: LeadersExec,
    groups: Groups,
    /// For each partition, the least scores so far, ascending.
    best: Vec<u64>,
    held: Vec<Entrants>,
    reservation: MemoryReservation,
}

struct Entrants {
    rows: RecordBatch,
    groups: ArrayRef,
    scores: ArrayRef,
}

impl Race {
    fn new(step: LeadersExec, reservation: MemoryReservation) -> Result<Self> {
        let types = step
            .keys
            .iter()
            .map(|key| key.data_type(&step.schema()))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            groups: Groups::new(&types)?,
            best: Vec::new(),
            held: Vec::new(),
            reservation,
            step,
        })
    }

    /// The leaders among as many rows as fit, and the rest of the input if another race would pay.
    async fn run(mut self, mut input: Batches) -> Result<(Batches, Option<Batches>)> {
        let (mut seen, mut held, mut left, mut bytes) = (0, 0, 0, 0);
        let mut is_full = false;
        while !is_full && let Some(batch) = input.try_next().await? {
            seen += batch.num_rows();
            let entrants = self.enter(batch)?.leading(&self.best, self.step.places)?;
            (held, bytes) = (held + entrants.rows.num_rows(), bytes + entrants.bytes());
            self.held.push(entrants);
            if held > LEAST_TO_SIFT.max(2 * left) {
                left = self.sift()?;
                (held, bytes) = (left, self.held.iter().map(Entrants::bytes).sum());
            }
            let of_partitions = self.groups.size() + size_of_val(self.best.as_slice());
            is_full = of_partitions > MOST_BYTES
                || self.reservation.try_resize(of_partitions + bytes).is_err();
        }
        let pays = self.sift()? < seen / 2;
        let leaders = stream::iter(self.held).map(|entrants| Ok(entrants.rows));
        let leaders = keeping(leaders.boxed(), self.reservation);
        if is_full && !pays {
            return Ok((stream::iter([leaders, input]).flatten().boxed(), None));
        }
        Ok((leaders, is_full.then_some(input)))
    }

    fn enter(&mut self, rows: RecordBatch) -> Result<Entrants> {
        let LeadersExec {
            keys,
            order,
            places,
            ..
        } = &self.step;
        let groups = self
            .groups
            .number(&evaluate_expressions_to_arrays(keys, &rows)?)?;
        let values = order.expr.evaluate(&rows)?.into_array(rows.num_rows())?;
        let mut scores = images(&values);
        if order.options.descending {
            scores.iter_mut().for_each(|score| *score = !*score);
        }
        for row in values
            .nulls()
            .iter()
            .flat_map(|nulls| Vec::from_iter((!nulls.inner()).set_indices()))
        {
            scores[row] = if order.options.nulls_first {
                0
            } else {
                u64::MAX
            };
        }
        self.best.resize(self.groups.count() * places, u64::MAX);
        for (group, score) in groups.iter().zip(&scores) {
            // The score sinks to its place with no branch, and the greatest falls out.
            let mut rising = *score;
            let best = &mut self.best[group * places..][..*places];
            if *places <= 4 || rising < best[places - 1] {
                for place in best {
                    (*place, rising) = (rising.min(*place), rising.max(*place));
                }
            }
        }
        let groups = UInt32Array::from_iter_values(groups.into_iter().map(|group| group as u32));
        Ok(Entrants {
            rows,
            groups: Arc::new(groups),
            scores: Arc::new(UInt64Array::from(scores)),
        })
    }

    /// Gives the number of rows that are left.
    fn sift(&mut self) -> Result<usize> {
        for entrants in std::mem::take(&mut self.held) {
            let mut leading = entrants.leading(&self.best, self.step.places)?;
            leading.rows = compacted(leading.rows)?;
            self.held
                .extend((leading.rows.num_rows() > 0).then_some(leading));
        }
        Ok(self
            .held
            .iter()
            .map(|entrants| entrants.rows.num_rows())
            .sum())
    }
}

impl Entrants {
    fn leading(self, best: &[u64], places: usize) -> Result<Self> {
        let groups = self.groups.as_primitive::<UInt32Type>().values();
        let scores = self.scores.as_primitive::<UInt64Type>().values();
        let leads = |row: usize| scores[row] <= best[(groups[row] as usize + 1) * places - 1];
        let leads = BooleanArray::new(BooleanBuffer::collect_bool(groups.len(), leads), None);
        Ok(Self {
            rows: filter_record_batch(&self.rows, &leads)?,
            groups: filter(&self.groups, &leads)?,
            scores: filter(&self.scores, &leads)?,
        })
    }

    fn bytes(&self) -> usize {
        used_bytes(&self.rows) + self.rows.num_rows() * (size_of::<u32>() + size_of::<u64>())
    }
}
