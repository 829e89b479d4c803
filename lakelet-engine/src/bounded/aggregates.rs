//! DataFusion spills a GROUP BY in sorted runs, and merges a batch of each. Where a group's state is
//! all of its values, one batch is the whole run. Such rows are dealt into buckets by their keys
//! instead, and each bucket is grouped by itself.

use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use futures::{StreamExt, stream};
use lakelet_core::memory::used_bytes;

use super::kept::{Dealer, Held, Kept};
use super::run::{keeping, lazily};
use super::{Batches, Run};
use crate::upstream::Plan;

const STEP: &str = "a GROUP BY";

/// The aggregates that keep every value.
const COLLECTING: [&str; 6] = [
    "array_agg",
    "collect_list",
    "median",
    "percentile_cont",
    "quantile_cont",
    "string_agg",
];

/// A value is held as it came, in its group's state, and in the result.
const COPIES: usize = 3;
const STATE_BYTES_PER_ROW: usize = 32;

fn collects(step: &AggregateExec) -> bool {
    let keeps_values = |call: &Arc<AggregateFunctionExpr>| {
        COLLECTING.contains(&call.fun().name()) && !call.is_distinct()
    };
    let groups = step.group_expr();
    groups.is_single() && !groups.is_empty() && step.aggr_expr().iter().any(keeps_values)
}

/// A first phase would shrink nothing, and only make rows of any width.
///
/// ```text
/// Final aggregate array_agg(v) BY k  =>  Single aggregate array_agg(v) BY k
///   Partial aggregate                      Scan, dealt to the threads by k
///     Scan
/// ```
pub(crate) fn collect_in_one_phase(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let rewrite = |step: Plan| {
        let mode = match step.downcast_ref().map(AggregateExec::mode) {
            Some(AggregateMode::Final) => AggregateMode::Single,
            Some(AggregateMode::FinalPartitioned) => AggregateMode::SinglePartitioned,
            _ => return Ok(Transformed::no(step)),
        };
        let first = step.children()[0].downcast_ref::<AggregateExec>();
        let is_partial = |first: &&AggregateExec| *first.mode() == AggregateMode::Partial;
        let Some(first) = first.filter(is_partial).filter(|first| collects(first)) else {
            return Ok(Transformed::no(step));
        };
        let single = AggregateExec::try_new(
            mode,
            first.group_expr().clone(),
            first.aggr_expr().to_vec(),
            first.filter_expr().to_vec(),
            Arc::clone(first.input()),
            first.input_schema(),
        )?;
        Ok(Transformed::yes(Arc::new(single) as Plan))
    };
    plan.transform_up(rewrite).data()
}

/// Not if its rows come sorted by a key, so that it can give each group as that ends.
pub(super) fn is_collecting(step: &AggregateExec) -> bool {
    use AggregateMode::{Single, SinglePartitioned};
    matches!(step.mode(), Single | SinglePartitioned)
        && *step.input_order_mode() == InputOrderMode::Linear
        && collects(step)
}

pub(super) fn in_buckets(run: Run) -> Result<Batches> {
    let rows = run.input()?;
    Ok(grouped(run, rows, 0))
}

fn cost(bytes: usize, rows: usize) -> usize {
    COPIES * bytes + STATE_BYTES_PER_ROW * rows
}

fn grouped(run: Run, rows: Batches, level: u32) -> Batches {
    lazily(async move {
        let keys = run.step_as::<AggregateExec>()?.group_expr().input_exprs();
        let dealer = Dealer {
            run: &run,
            step: STEP,
            keys: &keys,
            level,
        };
        let of_batch = |batch: &RecordBatch| cost(used_bytes(batch), batch.num_rows());
        let buckets = match dealer.hold(rows, of_batch).await? {
            Held::Memory(batches, reservation) => {
                let copy = run.step_over(stream::iter(batches).map(Ok).boxed())?;
                let groups = run.prepaid().execute(copy, run.partition)?;
                return Ok(keeping(groups, reservation));
            }
            Held::Buckets(buckets) => buckets,
        };
        let rows = buckets.iter().map(|bucket| bucket.rows).sum();
        let group = move |bucket: Kept| {
            if bucket.is_most_of(rows) {
                return lazily(one_large_group(run.clone(), bucket));
            }
            grouped(run.clone(), bucket.read(), level + 1)
        };
        Ok(stream::iter(buckets).flat_map(group).boxed())
    })
}

async fn one_large_group(run: Run, bucket: Kept) -> Result<Batches> {
    let step = "an aggregate that keeps all the values of one group";
    let reservation = run.memory().require(step, COPIES * bucket.bytes)?;
    let copy = run.step_over(bucket.read())?;
    let groups = run.prepaid().execute(copy, run.partition)?;
    Ok(keeping(groups, reservation))
}

/// DataFusion gives back the memory of the groups when it has made one batch of them, and then
/// hands that out in slices.
pub(super) fn charge_output(run: Run) -> Result<Batches> {
    Ok(charged(&run, run.as_planned()?))
}

pub(super) fn charged(run: &Run, mut batches: Batches) -> Batches {
    let reservation = run.memory().spillable(STEP);
    let charged = stream::poll_fn(move |task| {
        reservation.free();
        let next = batches.poll_next_unpin(task);
        if let Poll::Ready(Some(Ok(slice))) = &next {
            reservation.grow(get_record_batch_memory_size(slice));
        }
        next
    });
    charged.boxed()
}
