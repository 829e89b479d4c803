//! The rows of a query, cast to the columns of the table that they go to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use futures::StreamExt;
use lakelet_core::scan::BatchStream;
use lakelet_core::write::{Insertion, RowSource, StagedFiles};
use lakelet_core::{Error, Result};

use super::Assignment;
use crate::bounded::Batches;
use crate::optimizer;
use crate::scope::Scope;

pub(crate) struct QueryRows {
    scope: Scope,
    plan: LogicalPlan,
    assignment: Arc<Assignment>,
    count: Arc<AtomicU64>,
}

impl QueryRows {
    pub(crate) fn new(scope: Scope, plan: LogicalPlan, assignment: Assignment) -> Arc<Self> {
        Arc::new(Self {
            scope,
            plan,
            assignment: Arc::new(assignment),
            count: Arc::default(),
        })
    }

    /// As an append.
    pub(crate) fn insertion(self: &Arc<Self>, staged: StagedFiles) -> Insertion {
        super::insertion(Arc::clone(self) as _, staged, &self.scope)
    }

    /// How many rows have been given out.
    pub(crate) fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    fn query(&self) -> DataFrame {
        DataFrame::new(self.scope.datafusion.clone(), self.plan.clone())
    }

    fn assigned(&self, stream: Batches) -> BatchStream {
        let assignment = Arc::clone(&self.assignment);
        let count = Arc::clone(&self.count);
        let progress = Arc::clone(&self.scope.progress);
        let spill_dir = self.scope.engine.spill_dir();
        let assigned = stream.map(move |batch| {
            let batch = batch.map_err(|error| Error::of_query(error, &spill_dir))?;
            let batch = assignment.apply(&batch)?;
            count.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            progress.add_written(batch.num_rows() as u64);
            Ok(batch)
        });
        assigned.boxed()
    }
}

#[async_trait]
impl RowSource for QueryRows {
    async fn streams(&self) -> Result<Vec<BatchStream>> {
        let streams = optimizer::execute_in_parts(self.query()).await?;
        let assigned = streams.into_iter().map(|stream| self.assigned(stream));
        Ok(assigned.collect())
    }

    async fn stream(&self) -> Result<BatchStream> {
        Ok(self.assigned(optimizer::execute(self.query()).await?))
    }
}
