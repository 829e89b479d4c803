//! Keeps a running query inside the memory limit, and able to stop.
//!
//! The last rule of the optimizer wraps each step that could hold much or compute for long. While its rows
//! fit, the wrapper runs it with the [kernels](crate::kernels), if they can. Otherwise it decides which rows
//! DataFusion's operator sees at a time.
//!
//! | Module | Does |
//! |---|---|
//! | [`pool`] | Decides who gets memory, and who must spill |
//! | [`probing`] | Joins on one whole number, where the built side fits |
//! | [`joins`] | Joins the buckets of a built side that does not fit, one after another |
//! | [`aggregates`] | The same for aggregates that keep every value, such as `array_agg` |
//! | [`grouping`] | Runs the other GROUP BYs, and hands their groups to DataFusion if they must spill |
//! | [`windows`] | Computes whole partitions, and leaves those that do not fit to [`large_windows`] |
//! | [`sorts`] | Sorts, keeping only the rows before the [`cutoff`] of a LIMIT |
//! | [`wide_rows`] | Starts a query again with shorter batches, if its rows turn out to be wide |
//! | [`pacing`] | Lets the runtime in between batches, so that it can cancel the query |

mod aggregates;
mod cutoff;
mod grouping;
mod joins;
mod kept;
mod large_windows;
mod pacing;
mod pool;
mod probing;
mod run;
mod sorts;
mod supplied;
mod wide_rows;
mod windows;
mod wrapper;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::stream::BoxStream;

pub(crate) use self::aggregates::collect_in_one_phase;
pub(crate) use self::kept::{Kept, Spool};
pub(crate) use self::pool::Pool;
use self::run::Run;
pub(crate) use self::run::{keeping, lazily, memory_of};
pub(crate) use self::wide_rows::Restart;
use self::wrapper::{Strategy, Wrapper};
use crate::upstream::Plan;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// No rule may follow it, since a wrapper does not tell what its step needs of its inputs.
pub(crate) fn wrap_steps(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let wrapped = plan.transform_up(|step| Ok(Transformed::yes(Wrapper::around(step, strategy))));
    wrapped.data()
}

fn strategy(step: &Plan) -> Option<Strategy> {
    let execute: fn(Run) -> Result<Batches> = match step {
        _ if let Some(join) = joins::strategy(step) => return Some(join),
        _ if step.is::<DataSourceExec>() || step.is::<LazyMemoryExec>() => wide_rows::watch_source,
        _ if step.downcast_ref().is_some_and(wide_rows::may_widen) => wide_rows::project_in_slices,
        _ if step.downcast_ref().is_some_and(aggregates::is_collecting) => aggregates::in_buckets,
        _ if step.downcast_ref().is_some_and(grouping::suits) => grouping::group,
        _ if step.is::<AggregateExec>() => aggregates::charge_output,
        _ if step.is::<WindowAggExec>() || step.is::<BoundedWindowAggExec>() => windows::compute,
        _ if step.is::<SortExec>() => sorts::sort,
        _ if step.is::<UnnestExec>() => |run| run.as_planned(),
        _ => return None,
    };
    Some(Box::new(execute))
}
