//! Appends and overwrites.
//!
//! Core writes the data files, `actions` describes them, and `commit` creates the next log file if no
//! other writer has. delta-rs's own commit would let two overwrites both land.

mod actions;
mod checkpoint;
mod columns;
mod commit;
mod features;
mod removals;
mod statistics;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::FutureExt;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::{NULL_PARTITION, TableRecord, partition_name};
use lakelet_core::write::{
    Commit, Destination, Encoding, FileLayout, Insertion, ParquetOptions, TableWriter, WriteMode,
};
use lakelet_core::{Error, Result};

pub(crate) use self::actions::{commit_file, commit_info, lines};
pub(crate) use self::columns::logical_field;
use self::commit::Change;
use crate::log::Log;
use crate::snapshot::Snapshot;

pub(crate) struct DeltaWriter {
    context: TableContext,
    record: Arc<TableRecord>,
    log: Arc<Log>,
    /// The version that the statement started from.
    base: Arc<Snapshot>,
    schema: SchemaRef,
    encoding: Encoding,
}

impl DeltaWriter {
    pub(crate) fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        log: Arc<Log>,
        base: Arc<Snapshot>,
    ) -> Result<Self> {
        features::check(&base)?;
        let schema = columns::logical(&base)?;
        let options = ParquetOptions::compressed("snappy")?;
        Ok(Self {
            encoding: Encoding::parquet(&schema, columns::stored(&base)?, options)?,
            schema: Arc::new(schema),
            context,
            record,
            log,
            base,
        })
    }
}

#[async_trait]
impl TableWriter for DeltaWriter {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.base.schema.partition_columns.clone()
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        if insertion.mode != WriteMode::Append && self.base.is_on("delta.appendOnly") {
            return Err(Error::unsupported(
                "it has `delta.appendOnly`, so none of its rows may be replaced",
            ));
        }
        let writer = Arc::new(*self);
        let added = insertion.write_files(Arc::clone(&writer) as _).await?;
        let written = added.iter().map(|file| &file.partition);
        let replaced = insertion
            .mode
            .replaced(&writer.partition_columns(), written);
        let removed = match &replaced {
            Some(replaced) => {
                removals::of(
                    &writer.log,
                    &writer.base,
                    replaced,
                    writer.context.time_zone(),
                )
                .await?
            }
            None => Vec::new(),
        };
        let change = Change {
            writer,
            added,
            replaced,
            removed,
        };
        let is_overwrite = insertion.mode != WriteMode::Append;
        let draft = insertion.draft.clone();
        let commit = async move {
            if !change.added.is_empty() || !change.removed.is_empty() {
                change.commit(draft).await?;
            }
            if is_overwrite {
                change.report_replaced();
            }
            Ok(())
        };
        Ok(commit.boxed())
    }
}

#[async_trait]
impl FileLayout for DeltaWriter {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.base.schema.partition_columns.iter();
        Ok(columns
            .map(|column| Arc::clone(rows.column(*column)))
            .collect())
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let destination = |values: &Vec<ScalarValue>| {
            let pairs = actions::partition_values(&self.base.schema, values)?.into_iter();
            let name = partition_name(
                pairs.map(|(key, text)| (key, text.unwrap_or_else(|| NULL_PARTITION.into()))),
            );
            Ok(Destination::new(
                self.log.root.join(&name)?,
                self.encoding.clone(),
            ))
        };
        partitions.iter().map(destination).collect()
    }
}
