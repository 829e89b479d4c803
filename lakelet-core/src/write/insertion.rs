//! The rows of one statement, on their way into a table.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use futures::StreamExt;

use super::files::{self, Limits};
use super::{Assignment, Draft, FileLayout, WriteMode, WrittenFile};
use crate::scan::BatchStream;
use crate::session::Scope;
use crate::{Error, Result, optimizer};

/// Rows that take this much memory make a row group.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// A thread holds its rows up to four times over as it sorts, spills and encodes them, and all
/// threads together may take half of the memory limit.
const MEMORY_DIVISOR: usize = 8;

/// A query that is planned, and runs when its rows are asked for. Ask once.
#[derive(Debug)]
#[non_exhaustive]
pub struct Insertion {
    /// Which rows it replaces.
    pub mode: WriteMode,
    /// The values that its PARTITION clause gives, each for a column's position in the table.
    pub named: Vec<(usize, ScalarValue)>,
    /// Whether the query reads the table that it writes.
    pub reads_table: bool,
    /// Whether the table is being created, and so is seen by no one else.
    pub fills_new_table: bool,
    /// What all files must be written through.
    pub draft: Draft,
    scope: Scope,
    plan: LogicalPlan,
    assignment: Arc<Assignment>,
    count: Arc<AtomicU64>,
}

impl Insertion {
    /// One that fills a new table.
    pub(crate) fn new(scope: Scope, plan: LogicalPlan, to: Assignment, draft: Draft) -> Self {
        Self {
            mode: WriteMode::Append,
            named: Vec::new(),
            reads_table: false,
            fills_new_table: true,
            draft,
            scope,
            plan,
            assignment: Arc::new(to),
            count: Arc::default(),
        }
    }

    /// Writes the rows on all threads: one file for each partition, or more past the target size.
    pub async fn write_files(&self, layout: Arc<dyn FileLayout>) -> Result<Vec<WrittenFile>> {
        let streams = optimizer::execute_in_parts(self.query()).await?;
        let threads = self.scope.engine.config().threads;
        let file_bytes = self.scope.settings.target_file_size();
        let share = self.memory_limit() / MEMORY_DIVISOR / threads.max(streams.len());
        let limits = Limits {
            threads,
            file_bytes: file_bytes as u64,
            row_group_bytes: ROW_GROUP_BYTES.min(share).min(file_bytes),
            memory: Arc::clone(&self.scope.datafusion.runtime_env().memory_pool),
        };
        let streams = streams.into_iter().map(|stream| self.assigned(stream));
        files::write(streams.collect(), layout, self.draft.clone(), limits).await
    }

    /// The rows in one stream, for a format that has a writer of its own.
    pub async fn rows(&self) -> Result<BatchStream> {
        Ok(self.assigned(self.query().execute_stream().await?))
    }

    /// How many bytes of rows such a writer may hold.
    pub fn buffer_bytes(&self) -> usize {
        self.memory_limit() / MEMORY_DIVISOR
    }

    /// How many rows have been given out.
    pub(crate) fn row_count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> usize {
        self.scope.engine.config().memory_limit
    }

    fn query(&self) -> DataFrame {
        DataFrame::new(self.scope.datafusion.clone(), self.plan.clone())
    }

    fn assigned(&self, stream: SendableRecordBatchStream) -> BatchStream {
        let (assignment, count) = (Arc::clone(&self.assignment), Arc::clone(&self.count));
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
