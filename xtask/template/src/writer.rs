//! Appends. The shared writer fills hidden files, and the commit shows them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::write::{
    Commit, Destination, Encoding, FileLayout, Insertion, ParquetOptions, TableWriter, WriteMode,
};
use lakelet_core::{Error, Result};

use crate::table::TemplateTable;

#[async_trait]
impl TableWriter for TemplateTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        if insertion.mode != WriteMode::Append {
            return Err(Error::unsupported("its format has no INSERT OVERWRITE"));
        }
        insertion.write_files(Arc::new(*self)).await?;
        let draft = insertion.draft.clone();
        Ok(Box::pin(async move {
            draft.publish_held().await?;
            draft.keep();
            Ok(())
        }))
    }
}

#[async_trait]
impl FileLayout for TemplateTable {
    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let columns = self
            .schema
            .fields()
            .iter()
            .map(|it| Field::clone(it))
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
