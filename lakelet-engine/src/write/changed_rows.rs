//! The rows that a DELETE, UPDATE or MERGE writes: first those that its clauses make, and then the
//! others of the files that it rewrites.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, new_null_array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::cmp;
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakelet_core::arrays::with_column;
use lakelet_core::scan::BatchStream;
use lakelet_core::write::{
    ChangeType, Insertion, Removal, RowChanges, RowCounts, RowEdits, RowSource, TargetRows,
};
use lakelet_core::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{Barrier, OnceCell};

use super::Assignment;
use crate::bounded::{Batches, Kept, Spool};
use crate::optimizer;
use crate::scope::Scope;

/// What a clause does with its rows.
pub(crate) enum Effect {
    Delete,
    Update(Assignment),
    Insert(Assignment),
}

/// A statement that is planned. Its query's first column is the number of each row's clause.
pub(crate) struct ChangePlan {
    pub(crate) query: LogicalPlan,
    pub(crate) effects: Vec<Effect>,
    pub(crate) target: TargetRows,
    pub(crate) changes: RowChanges,
    /// The query's columns with each row's stored id and version, if any, and then its address.
    pub(crate) hidden: Vec<usize>,
    /// Makes the rows as they were, if anything needs them.
    pub(crate) before: Option<Assignment>,
    /// Makes the table's rows from those of the target's scan.
    pub(crate) copy: Assignment,
}

#[derive(Clone)]
pub(crate) struct ChangedRows(Arc<Shared>);

struct Shared {
    plan: ChangePlan,
    scope: Scope,
    counts: Mutex<RowCounts>,
    /// The rows of the change feed. In a table with a key, the insertions, which follow the deletions.
    held: Mutex<Spool>,
    edits: Mutex<RowEdits>,
    /// The streams that follow the query's, for any thread to take.
    rest: OnceCell<Mutex<Vec<BatchStream>>>,
}

impl ChangedRows {
    pub(crate) fn new(plan: ChangePlan, scope: Scope) -> Self {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        Self(Arc::new(Shared {
            held: Mutex::new(Spool::new(
                scope.engine.storage().memory(),
                "a write",
                metrics,
            )),
            plan,
            scope,
            counts: Mutex::default(),
            edits: Mutex::default(),
            rest: OnceCell::new(),
        }))
    }

    pub(crate) fn prepare(&self, insertion: &mut Insertion) {
        let lineage = self.0.plan.changes.lineage.as_ref();
        insertion.layout = lineage.map(|lineage| Arc::clone(&lineage.layout));
    }

    /// Call it once all the rows are written. The feed goes `beside` them.
    pub(crate) async fn edits(
        self,
        beside: impl FnOnce(Arc<dyn RowSource>) -> Insertion,
    ) -> Result<RowEdits> {
        let mut edits = std::mem::take(&mut *self.0.edits.lock());
        let read = *self.0.counts.lock();
        edits.counts = RowCounts {
            deleted: edits.counts.deleted + read.deleted,
            ..read
        };
        if let Some(layout) = self
            .0
            .plan
            .changes
            .feed
            .clone()
            .filter(|_| read.updated + read.deleted > 0)
        {
            let feed = self.0.held.lock().take();
            edits.feed = beside(Arc::new(feed)).write_files(layout).await?;
        }
        Ok(edits)
    }

    fn query(&self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.0.scope.datafusion.clone(), plan)
    }

    fn made_by(
        &self,
        rows: Batches,
        make: fn(&Shared, RecordBatch) -> Result<Vec<RecordBatch>>,
    ) -> BatchStream {
        let shared = Arc::clone(&self.0);
        let spill_dir = shared.scope.engine.spill_dir();
        let made = rows.map(move |batch| {
            let made = make(
                &shared,
                batch.map_err(|error| Error::of_query(error, &spill_dir))?,
            )?;
            let rows: usize = made.iter().map(RecordBatch::num_rows).sum();
            shared.scope.progress.add_written(rows as u64);
            Ok::<_, Error>(stream::iter(made).map(Ok))
        });
        made.try_flatten().boxed()
    }

    /// Each stream waits for all the others to end, since only then are the files to rewrite known.
    fn followed_by_rest(&self, first: Vec<BatchStream>) -> Vec<BatchStream> {
        let all_ended = Arc::new(Barrier::new(first.len()));
        let follow = |own: BatchStream| {
            let rows = self.clone();
            let all_ended = Arc::clone(&all_ended);
            let rest = async move {
                all_ended.wait().await;
                rows.0
                    .rest
                    .get_or_try_init(|| rows.rest().map_ok(Mutex::new))
                    .await?;
                let next = std::iter::from_fn(move || rows.0.rest.get()?.lock().pop());
                Ok(stream::iter(next).flatten())
            };
            own.chain(rest.try_flatten_stream()).boxed()
        };
        first.into_iter().map(follow).collect()
    }

    async fn rest(&self) -> Result<Vec<BatchStream>> {
        let settlement = self.0.plan.target.settle().await?;
        *self.0.edits.lock() = settlement.edits;
        if self.0.plan.changes.removal == Removal::ByKey {
            let insertions = self.0.held.lock().take();
            return Ok(vec![insertions.stream().await?]);
        }
        let Some(survivors) = settlement.survivors else {
            return Ok(Vec::new());
        };
        let width = survivors.schema().fields().len();
        let needs_address = self.0.plan.changes.lineage.is_some();
        let columns = (0..width - usize::from(!needs_address)).collect();
        let scan =
            LogicalPlanBuilder::scan("survivors", provider_as_source(survivors), Some(columns))?;
        let parts = optimizer::execute_in_parts(self.query(scan.build()?)).await?;
        Ok(parts
            .into_iter()
            .map(|part| self.made_by(part, Shared::copied))
            .collect())
    }
}

#[async_trait]
impl RowSource for ChangedRows {
    async fn streams(&self) -> Result<Vec<BatchStream>> {
        let parts = optimizer::execute_in_parts(self.query(self.0.plan.query.clone())).await?;
        let mut first = Vec::from_iter(
            parts
                .into_iter()
                .map(|part| self.made_by(part, Shared::changed)),
        );
        let threads = self.0.scope.engine.config().threads.max(first.len());
        first.resize_with(threads, || stream::empty().boxed());
        Ok(self.followed_by_rest(first))
    }

    async fn stream(&self) -> Result<BatchStream> {
        let rows = optimizer::execute(self.query(self.0.plan.query.clone())).await?;
        Ok(self
            .followed_by_rest(vec![self.made_by(rows, Shared::changed)])
            .swap_remove(0))
    }
}

#[async_trait]
impl RowSource for Kept {
    async fn streams(&self) -> Result<Vec<BatchStream>> {
        Ok(vec![self.stream().await?])
    }

    async fn stream(&self) -> Result<BatchStream> {
        Ok(self.read().map_err(Error::from).boxed())
    }
}

impl Shared {
    /// The rows to write for some of the query's.
    fn changed(&self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut written = Vec::new();
        for (number, effect) in (0..).zip(&self.plan.effects) {
            let numbers = batch.column(0).as_primitive::<Int32Type>();
            let rows =
                filter_record_batch(&batch, &cmp::eq(numbers, &Int32Array::new_scalar(number))?)?;
            if rows.num_rows() > 0 {
                self.apply(effect, &rows, &mut written)?;
            }
        }
        Ok(written)
    }

    fn apply(
        &self,
        effect: &Effect,
        rows: &RecordBatch,
        written: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let hidden = Vec::from_iter(
            self.plan
                .hidden
                .iter()
                .map(|column| Arc::clone(rows.column(*column))),
        );
        let count = rows.num_rows() as u64;
        let unknown = || new_null_array(&DataType::Int64, rows.num_rows());
        let (old, new) = match effect {
            Effect::Delete => {
                self.counts.lock().deleted += count;
                (Some(ChangeType::Delete), None)
            }
            Effect::Update(assignment) => {
                self.counts.lock().updated += count;
                (
                    Some(ChangeType::UpdatePreimage),
                    Some((ChangeType::UpdatePostimage, assignment)),
                )
            }
            Effect::Insert(assignment) => {
                self.counts.lock().inserted += count;
                (None, Some((ChangeType::Insert, assignment)))
            }
        };
        if let Some(kind) = old {
            self.plan.target.remove(&hidden[hidden.len() - 1])?;
            if let Some(before) = &self.plan.before {
                self.record(kind, &before.apply(rows)?, written)?;
            }
        }
        let Some((kind, assignment)) = new else {
            return Ok(());
        };
        let made = assignment.apply(rows)?;
        self.record(kind, &made, written)?;
        match hidden.as_slice() {
            _ if self.plan.changes.removal == Removal::ByKey => {}
            [ids, _, addresses] => {
                let ids = old.map_or_else(unknown, |_| self.plan.target.row_ids(addresses, ids));
                written.push(with_lineage(&made, ids, unknown())?);
            }
            _ => written.push(made),
        }
        Ok(())
    }

    /// For a table that is told of each changed row.
    fn record(
        &self,
        kind: ChangeType,
        rows: &RecordBatch,
        written: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let deletes = || {
            self.plan
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Delete))
        };
        let is_keyed = self.plan.changes.removal == Removal::ByKey;
        if is_keyed && !(kind == ChangeType::Insert && deletes()) {
            written.push(kind.mark(rows)?);
        } else if is_keyed || self.plan.changes.feed.is_some() {
            self.held.lock().push(kind.mark(rows)?)?;
        }
        Ok(())
    }

    fn copied(&self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        Ok(vec![copied(&batch, &self.plan.copy, &self.plan.target)?])
    }
}

/// The rows to write for some that only move to another file.
pub(super) fn copied(
    batch: &RecordBatch,
    copy: &Assignment,
    target: &TargetRows,
) -> Result<RecordBatch> {
    let rows = copy.apply(batch)?;
    let [ids, versions, addresses] = &batch.columns()[rows.num_columns()..] else {
        return Ok(rows);
    };
    with_lineage(
        &rows,
        target.row_ids(addresses, ids),
        target.row_versions(addresses, versions),
    )
}

fn with_lineage(rows: &RecordBatch, ids: ArrayRef, versions: ArrayRef) -> Result<RecordBatch> {
    with_column(&with_column(rows, "row_id", ids)?, "row_version", versions)
}
