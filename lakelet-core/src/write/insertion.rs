//! The rows of one statement, on their way into a table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;

use super::{FileLayout, ReadSet, StagedFiles, WriteMode, WrittenFile, files};
use crate::Result;
use crate::memory::Memory;
use crate::scan::{BatchStream, DataFile};

/// Rows that take this much memory make a row group.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// A thread holds its rows up to four times over as it sorts, spills and encodes them, and all
/// threads together may take half of the memory limit.
const MEMORY_DIVISOR: usize = 8;

/// A query whose rows have the table's columns. It runs when they are asked for.
#[async_trait]
pub trait RowSource: Send + Sync {
    /// In as many streams as it has threads.
    async fn streams(&self) -> Result<Vec<BatchStream>>;

    /// In one stream.
    async fn stream(&self) -> Result<BatchStream>;
}

/// What a write may use.
#[derive(Clone, Debug)]
pub struct WriteLimits {
    /// How many threads encode.
    pub threads: usize,
    /// A file ends with the row group that takes it to this size.
    pub file_bytes: usize,
    /// Where buffered rows are accounted for.
    pub memory: Memory,
    /// What the name of each file must hold. Only OPTIMIZE has one.
    pub label: String,
}

impl WriteLimits {
    /// How many bytes of rows all of its threads may hold.
    pub fn buffer_bytes(&self) -> usize {
        self.memory.limit() / MEMORY_DIVISOR
    }
}

/// Rows to write. Ask for them once.
#[non_exhaustive]
pub struct Insertion {
    /// Which rows it replaces.
    pub mode: WriteMode,
    /// The values that its PARTITION clause gives, each for a column's position in the table.
    pub named: Vec<(usize, ScalarValue)>,
    /// What the query reads of the table that it writes.
    pub read: ReadSet,
    /// Whether the table is being created, and so is seen by no one else.
    pub fills_new_table: bool,
    /// In place of the transaction's writer, for rows that have a [`Lineage`](super::Lineage).
    pub layout: Option<Arc<dyn FileLayout>>,
    /// Under OPTIMIZE, the files whose rows these are.
    pub rewritten: Vec<Arc<DataFile>>,
    /// What all files must be written through.
    pub staged: StagedFiles,
    source: Arc<dyn RowSource>,
    /// What it may use.
    pub limits: WriteLimits,
}

impl Insertion {
    /// An append, by a query that does not read the table.
    pub fn new(source: Arc<dyn RowSource>, staged: StagedFiles, limits: WriteLimits) -> Self {
        Self {
            mode: WriteMode::Append,
            named: Vec::new(),
            read: ReadSet::default(),
            fills_new_table: false,
            layout: None,
            rewritten: Vec::new(),
            staged,
            source,
            limits,
        }
    }

    /// Writes the rows on all threads: one file for each partition, or more past the target size.
    pub async fn write_files(&self, layout: Arc<dyn FileLayout>) -> Result<Vec<WrittenFile>> {
        let streams = self.source.streams().await?;
        let limits = self.limits.clone();
        let share = limits.buffer_bytes() / limits.threads.max(streams.len());
        let row_group_bytes = ROW_GROUP_BYTES.min(share).min(limits.file_bytes);
        let staged = self.staged.clone();
        files::write(streams, layout, staged, limits, row_group_bytes).await
    }

    /// The rows in one stream, for a format that has a writer of its own.
    pub async fn rows(&self) -> Result<BatchStream> {
        self.source.stream().await
    }
}
