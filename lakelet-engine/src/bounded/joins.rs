//! Joins whose built side may not fit in memory, whatever was estimated.
//!
//! The built side is gathered here. If it fits, [`probing`] or DataFusion's join runs as planned. If not, both
//! sides are dealt into buckets on disk by their keys, and each pair of buckets is joined in the same way.
//! Rows that no key tells apart are joined a chunk at a time, each with all of the other side.

use std::sync::{Arc, Once};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::JoinType;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use lakelet_core::memory::{too_large, used_bytes};
use parking_lot::Mutex;

use super::kept::{Dealer, Held, Kept, admits};
use super::pacing::{ProbePace, in_slices};
use super::probing::{self, Table};
use super::run::lazily;
use super::supplied::Supplied;
use super::{Batches, Run, Strategy};
use crate::upstream::Plan;

const STEP: &str = "a join";

/// The most that a hash table takes for a row.
const HASH_BYTES_PER_ROW: usize = 40;

pub(super) fn strategy(step: &Plan) -> Option<Strategy> {
    let join = Arc::new(Join::of(step)?);
    let sharing = Mutex::new(Sharing::default());
    Some(Box::new(move |run| {
        let build = |partition| Arc::clone(&join).build(run.clone(), partition);
        let building = if join.is_shared {
            let partitions = run.step.output_partitioning().partition_count();
            sharing.lock().take_part(partitions, || build(0))
        } else {
            build(run.partition)
        };
        Ok(lazily(Arc::clone(&join).probe(run, building)))
    }))
}

struct Join {
    kind: JoinType,
    build_keys: Vec<PhysicalExprRef>,
    probe_keys: Vec<PhysicalExprRef>,
    /// Whether all partitions probe one built side.
    is_shared: bool,
}

enum Built {
    Table(Arc<Table>),
    /// A copy of the step that has the rows.
    InMemory(Plan),
    Spilled {
        buckets: Vec<Kept>,
        /// The buckets of each partition that has dealt its probing rows, and left them to the last.
        probes: Mutex<Vec<Vec<Kept>>>,
    },
}

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

#[derive(Default)]
struct Sharing {
    building: Option<Building>,
    partitions: usize,
}

impl Sharing {
    /// The last partition takes it away, so that its memory is free once they have all ended.
    fn take_part(&mut self, of: usize, build: impl FnOnce() -> Building) -> Building {
        let building = self.building.get_or_insert_with(build).clone();
        self.partitions += 1;
        if self.partitions == of {
            *self = Self::default();
        }
        building
    }
}

impl Join {
    fn of(step: &Plan) -> Option<Self> {
        let (kind, on, is_shared) = match step {
            _ if step.is::<CrossJoinExec>() => (JoinType::Inner, Vec::new(), true),
            _ if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>() => {
                (*join.join_type(), Vec::new(), true)
            }
            _ => {
                // To DataFusion's NOT IN, a NULL in one bucket matters in all.
                let join = (step.downcast_ref::<HashJoinExec>()).filter(|join| !join.null_aware)?;
                let is_shared = join.mode == PartitionMode::CollectLeft;
                (join.join_type, join.on.clone(), is_shared)
            }
        };
        let (build_keys, probe_keys) = on.into_iter().unzip();
        Some(Self {
            kind,
            build_keys,
            probe_keys,
            is_shared,
        })
    }

    /// Whether what becomes of a built row depends on all the probing rows.
    fn reports_built_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    /// DataFusion copies the batches into one before it lets go of them.
    fn cost(&self, batch: &RecordBatch) -> usize {
        let has_table = !self.build_keys.is_empty();
        let table = usize::from(has_table) * HASH_BYTES_PER_ROW * batch.num_rows();
        get_record_batch_memory_size(batch) + used_bytes(batch) + table
    }

    fn dealer<'a>(run: &'a Run, keys: &'a [PhysicalExprRef], level: u32) -> Dealer<'a> {
        Dealer {
            run,
            step: STEP,
            keys,
            level,
        }
    }

    async fn hold(&self, run: &Run, rows: Batches, level: u32) -> Result<Held> {
        let dealer = Self::dealer(run, &self.build_keys, level);
        dealer.hold(rows, |batch| self.cost(batch)).await
    }

    fn build(self: Arc<Self>, run: Run, partition: usize) -> Building {
        let built = async move {
            let sides = run.step.children();
            let rows = run.rows_of(sides[0], partition)?;
            Ok(match self.hold(&run, rows, 0).await? {
                Held::Memory(batches, reservation)
                    if let Some(join) = run.step.downcast_ref()
                        && probing::suits(join, &batches) =>
                {
                    let clock = run.clock();
                    let _timer = clock.timer();
                    Built::Table(Arc::new(Table::new(join, batches, reservation)?))
                }
                Held::Memory(batches, reservation) => {
                    let (rows, paced) = in_memory(batches, reservation, run.batch_size());
                    let theirs = run.clone();
                    let probe = Supplied::like(sides[1], move |partition| {
                        Ok(paced(theirs.rows_of(theirs.step.children()[1], partition)?))
                    });
                    let build = Supplied::in_place_of(sides[0], rows);
                    Built::InMemory(copy_of(Arc::clone(&run.step), build, probe)?)
                }
                Held::Buckets(buckets) => Built::Spilled {
                    buckets,
                    probes: Mutex::default(),
                },
            })
        };
        built.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
    }

    async fn probe(self: Arc<Self>, run: Run, building: Building) -> Result<Batches> {
        let built = building.await.map_err(DataFusionError::Shared)?;
        let (buckets, probes) = match built.as_ref() {
            Built::Table(table) => return Arc::clone(table).probe(&run),
            Built::InMemory(join) => return run.prepaid().execute(Arc::clone(join), run.partition),
            Built::Spilled { buckets, probes } => (buckets.clone(), probes),
        };
        let rows = run.rows_of(run.step.children()[1], run.partition)?;
        let mut probe = Self::dealer(&run, &self.probe_keys, 0).deal(rows).await?;
        if self.is_shared && self.reports_built_rows() {
            let mut probes = probes.lock();
            if probes.len() + 1 < run.step.output_partitioning().partition_count() {
                probes.push(probe);
                return Ok(stream::empty().boxed());
            }
            for theirs in probes.drain(..) {
                (probe.iter_mut().zip(theirs)).for_each(|(bucket, more)| bucket.extend(more));
            }
        }
        as_promised(&run, self.join_buckets(run.clone(), buckets, probe, 0))
    }

    fn join_buckets(
        self: Arc<Self>,
        run: Run,
        build: Vec<Kept>,
        probe: Vec<Kept>,
        level: u32,
    ) -> Batches {
        let rows = build.iter().map(|bucket| bucket.rows).sum();
        let join = move |(build, probe): (Kept, Kept)| {
            if build.is_most_of(rows) {
                return Arc::clone(&self).join_chunks(run.clone(), build, probe);
            }
            lazily(Arc::clone(&self).join_pair(run.clone(), build, probe, level + 1))
        };
        let pairs = build.into_iter().zip(probe);
        stream::iter(pairs).flat_map(join).boxed()
    }

    async fn join_pair(
        self: Arc<Self>,
        run: Run,
        build: Kept,
        probe: Kept,
        level: u32,
    ) -> Result<Batches> {
        match self.hold(&run, build.read(), level).await? {
            Held::Memory(batches, reservation) => {
                let (build, paced) = in_memory(batches, reservation, run.batch_size());
                let join = over_streams(&run, build, paced(probe.read()))?;
                run.prepaid().execute(join, 0)
            }
            Held::Buckets(build) => {
                let dealer = Self::dealer(&run, &self.probe_keys, level);
                let probe = dealer.deal(probe.read()).await?;
                Ok(self.join_buckets(run, build, probe, level))
            }
        }
    }

    /// The side that is cut must be the one whose rows are reported, if either's are.
    fn join_chunks(self: Arc<Self>, run: Run, build: Kept, probe: Kept) -> Batches {
        let cuts_probe = match self.kind {
            JoinType::Inner | JoinType::Full => probe.bytes < build.bytes,
            _ => !self.reports_built_rows(),
        };
        let (cut, whole) = if cuts_probe {
            (probe, build)
        } else {
            (build, probe)
        };
        let chunks = stream::try_unfold(Some(cut.read()), {
            let run = run.clone();
            move |rest| Arc::clone(&self).next_chunk(run.clone(), rest)
        });
        let join = move |chunk: Result<(Vec<RecordBatch>, MemoryReservation)>| {
            let (batches, reservation) = chunk?;
            let (chunk, paced) = in_memory(batches, reservation, run.batch_size());
            let join = if cuts_probe {
                swapped(over_streams(&run, paced(whole.read()), chunk)?)?
            } else {
                over_streams(&run, chunk, paced(whole.read()))?
            };
            run.prepaid().execute(join, 0)
        };
        chunks.map(join).try_flatten().boxed()
    }

    /// There is always one, even of no rows.
    async fn next_chunk(self: Arc<Self>, run: Run, rest: Option<Batches>) -> Result<NextChunk> {
        let Some(mut rest) = rest else {
            return Ok(None);
        };
        let reservation = match self.kind {
            JoinType::Full => run.memory().require(STEP, 0)?,
            _ => run.memory().spillable(STEP),
        };
        let mut chunk = Vec::new();
        while let Some(batch) = rest.try_next().await? {
            let fits = admits(&reservation, self.cost(&batch));
            chunk.push(batch);
            match self.kind {
                _ if fits => {}
                JoinType::Full => {
                    return Err(too_large("a FULL JOIN of rows that no key tells apart").into());
                }
                _ => return Ok(Some(((chunk, reservation), Some(rest)))),
            }
        }
        Ok(Some(((chunk, reservation), None)))
    }
}

type NextChunk = Option<((Vec<RecordBatch>, MemoryReservation), Option<Batches>)>;

/// The built side as a stream, and what makes a probing side of another. That keeps the reservation.
fn in_memory(
    batches: Vec<RecordBatch>,
    reservation: MemoryReservation,
    batch_size: usize,
) -> (Batches, impl Fn(Batches) -> Batches + Send + Sync) {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let copy = batches.iter().map(used_bytes).sum::<usize>();
    let shared = Arc::new((reservation, Once::new()));
    let paced = move |probe: Batches| {
        let shared = Arc::clone(&shared);
        // The first row is asked for once the table is built.
        let release_copy = move |_: &_| {
            let (reservation, once) = shared.as_ref();
            once.call_once(|| reservation.shrink(copy.min(reservation.size())));
        };
        let probe = probe.inspect(release_copy).boxed();
        in_slices(probe, ProbePace::new(rows, batch_size))
    };
    (stream::iter(batches).map(Ok).boxed(), paced)
}

fn copy_of(step: Plan, build: Plan, probe: Plan) -> Result<Plan> {
    step.with_new_children(vec![build, probe])?.reset_state()
}

/// A copy of the step with one partition, and without its LIMIT.
fn over_streams(run: &Run, build: Batches, probe: Batches) -> Result<Plan> {
    let sides = run.step.children();
    let step = run.step.with_fetch(None);
    copy_of(
        step.unwrap_or_else(|| Arc::clone(&run.step)),
        Supplied::unordered(sides[0].schema(), build),
        Supplied::unordered(sides[1].schema(), probe),
    )
}

fn swapped(step: Plan) -> Result<Plan> {
    match &step {
        _ if let Some(join) = step.downcast_ref::<HashJoinExec>() => join.swap_inputs(join.mode),
        _ if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>() => join.swap_inputs(),
        _ if let Some(join) = step.downcast_ref::<CrossJoinExec>() => join.swap_inputs(),
        _ => Ok(step),
    }
}

/// The steps above may rely on the order of the probing side, which the buckets have lost.
fn as_promised(run: &Run, rows: Batches) -> Result<Batches> {
    let mut plan = Supplied::unordered(run.step.schema(), rows);
    if let Some(order) = run.step.output_ordering() {
        plan = Arc::new(SortExec::new(order.clone(), plan));
    }
    if let Some(fetch) = run.step.fetch() {
        plan = Arc::new(LocalLimitExec::new(plan, fetch));
    }
    run.rows_of(&plan, 0)
}
