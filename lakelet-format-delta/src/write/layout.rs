//! Where a table's new files go, and which columns they store.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::{NULL_PARTITION, partition_name};
use lakelet_core::storage::Location;
use lakelet_core::write::{Destination, Encoding, FileLayout};

use super::additions;
use crate::schema::TableSchema;

pub(super) struct DeltaLayout {
    pub(super) root: Location,
    pub(super) schema: Arc<TableSchema>,
    pub(super) encoding: Encoding,
}

#[async_trait]
impl FileLayout for DeltaLayout {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let projected = rows.project(&self.schema.partition_columns)?;
        Ok(projected.columns().to_vec())
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let destination = |values: &Vec<ScalarValue>| {
            let pairs = additions::partition_values(&self.schema, values)?.into_iter();
            let pairs = pairs.map(|(key, text)| (key, text.unwrap_or(NULL_PARTITION.into())));
            let folder = self.root.join(&partition_name(pairs))?;
            Ok(Destination::new(folder, self.encoding.clone()))
        };
        partitions.iter().map(destination).collect()
    }
}
