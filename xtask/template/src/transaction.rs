//! Appends and row changes. The engine fills new files and picks those to drop, and the commit lists them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, Destination, Encoding, FileLayout, Operation, ParquetOptions,
    Since, SwapOutcome, Transaction,
};

use crate::table::TemplateTable;
use crate::version::Version;

#[async_trait]
impl Transaction for TemplateTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::new(self.clone()))
    }

    fn capabilities(&self) -> Capabilities {
        use Operation::*;
        Capabilities::of([Append, Truncate, Delete, Update, Merge])
    }

    /// The engine then checks that the statement would have done the same on this version.
    async fn refresh(&mut self) -> Result<Since> {
        self.version = Version::latest(&self.folder, self.context.storage()).await?;
        Ok(Since::Committed)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let ChangeSet { added, edits, .. } = attempt.change;
        let mut next = self.version.clone();
        next.number += 1;
        next.files.retain(|(name, _)| {
            edits
                .dropped
                .iter()
                .all(|file| file.location.file_name() != name)
        });
        next.files.extend(
            added
                .iter()
                .map(|file| (file.location.file_name().to_owned(), file.size)),
        );
        attempt
            .create_file(&next.place(&self.folder)?, next.to_text())
            .await
    }
}

#[async_trait]
impl FileLayout for TemplateTable {
    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let columns = self
            .schema
            .fields()
            .iter()
            .map(|field| Field::clone(field))
            .enumerate();
        let options = ParquetOptions::compressed("snappy")?;
        let encoding = Encoding::parquet(&self.schema, columns.collect(), options)?;
        Ok(vec![
            Destination::new(self.folder.clone(), encoding);
            partitions.len()
        ])
    }
}
