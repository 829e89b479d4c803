//! The rows that OPTIMIZE moves to new files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::RowOrder;
use lakelet_core::scan::{BatchStream, DataFile};
use lakelet_core::write::{RowSource, TargetRows};
use lakelet_core::{Error, Result};
use parking_lot::Mutex;

use super::changed_rows::copied;
use super::{Assignment, AssignmentCast, row_order};
use crate::bounded::Batches;
use crate::optimizer;
use crate::scope::Scope;

#[derive(Clone)]
pub(crate) struct CompactedRows(Arc<Shared>);

struct Shared {
    target: TargetRows,
    copy: Assignment,
    /// The files of each partition that no stream has taken yet.
    waiting: Mutex<std::vec::IntoIter<Vec<DataFile>>>,
    order: Option<RowOrder>,
    /// How many of the target's columns a row needs: the address only beside a lineage.
    width: usize,
    scope: Scope,
}

impl CompactedRows {
    pub(crate) fn new(
        target: TargetRows,
        table: SchemaRef,
        partitions: Vec<Vec<DataFile>>,
        order: Option<RowOrder>,
        scope: &Scope,
    ) -> Self {
        let own = table.fields().len();
        let all = target.provider().schema().fields().len();
        Self(Arc::new(Shared {
            target,
            copy: Assignment::as_they_are(table, 0..own, AssignmentCast::new(scope)),
            waiting: Mutex::new(partitions.into_iter()),
            order,
            width: if all > own + 1 { all } else { own },
            scope: scope.clone(),
        }))
    }

    fn scan(&self, files: Vec<DataFile>, threads: usize) -> Result<DataFrame> {
        let source = provider_as_source(self.0.target.of_files(files));
        let plan: LogicalPlan =
            LogicalPlanBuilder::scan("rewritten", source, Some((0..self.0.width).collect()))?
                .build()?;
        let mut state = self.0.scope.datafusion.clone();
        state.config_mut().options_mut().execution.target_partitions = threads;
        Ok(DataFrame::new(state, plan))
    }

    fn threads(&self) -> usize {
        self.0.scope.datafusion.config().target_partitions()
    }

    fn copied(&self, rows: Batches) -> BatchStream {
        let shared = Arc::clone(&self.0);
        let copy = move |batch: Result<RecordBatch, _>| {
            let batch =
                batch.map_err(|error| Error::of_query(error, &shared.scope.engine.spill_dir()))?;
            copied(
                &batch.project(&Vec::from_iter(0..shared.width))?,
                &shared.copy,
                &shared.target,
            )
        };
        rows.map(copy).boxed()
    }

    /// Each partition is sorted by itself, and goes to one stream.
    fn sorted(&self, order: &RowOrder, streams: usize) -> Vec<BatchStream> {
        let threads = self.threads().div_ceil(streams);
        let lane = |_| {
            let (rows, order, shared) = (self.clone(), order.clone(), Arc::clone(&self.0));
            let sort = move |files| {
                let (rows, order) = (rows.clone(), order.clone());
                let sorted = async move {
                    let query = row_order::sorted(rows.scan(files, threads)?, &order).await?;
                    Ok::<_, Error>(rows.copied(optimizer::execute(query).await?))
                };
                sorted.try_flatten_stream()
            };
            stream::iter(std::iter::from_fn(move || shared.waiting.lock().next()))
                .flat_map(sort)
                .boxed()
        };
        (0..streams).map(lane).collect()
    }

    async fn as_they_come(&self, threads: usize) -> Result<Vec<BatchStream>> {
        let files = self.0.waiting.lock().by_ref().flatten().collect();
        let parts = optimizer::execute_in_parts(self.scan(files, threads)?).await?;
        Ok(parts.into_iter().map(|part| self.copied(part)).collect())
    }
}

#[async_trait]
impl RowSource for CompactedRows {
    async fn streams(&self) -> Result<Vec<BatchStream>> {
        let partitions = self.0.waiting.lock().len();
        match &self.0.order {
            Some(order) => Ok(self.sorted(order, partitions.clamp(1, self.threads()))),
            None => self.as_they_come(self.threads()).await,
        }
    }

    /// In the order of the files, unless it has another.
    async fn stream(&self) -> Result<BatchStream> {
        let streams = match &self.0.order {
            Some(order) => self.sorted(order, 1),
            None => self.as_they_come(1).await?,
        };
        Ok(stream::iter(streams)
            .map(Ok::<_, Error>)
            .try_flatten()
            .boxed())
    }
}
