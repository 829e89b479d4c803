//! Appends. The shared writer fills hidden files, and the commit shows them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::TableLock;
use lakelet_core::write::{
    Attempt, ChangeSet, Destination, Encoding, FileLayout, ParquetOptions, SwapOutcome, Transaction,
};

use crate::table::TemplateTable;

#[async_trait]
impl Transaction for TemplateTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::new(self.clone()))
    }

    /// A folder has no version to swap, so only the lock keeps out a rival between the checks and the commit.
    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        let metastore = self.context.metastore();
        metastore
            .lock_table(&self.record.database, &self.record.name)
            .await
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        attempt.staged.publish_held().await?;
        Ok(SwapOutcome::Applied)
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

    fn hides_files(&self) -> bool {
        true
    }
}
