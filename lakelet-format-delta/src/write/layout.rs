//! Where a table's new files go, and which columns they store.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::{NULL_PARTITION, partition_name};
use lakelet_core::storage::Location;
use lakelet_core::write::{Destination, Encoding, FileLayout, ParquetOptions};

use super::{additions, columns};
use crate::schema::TableSchema;
use crate::snapshot::Snapshot;

pub(super) struct DeltaLayout {
    /// The folder of the partitions' folders.
    root: Location,
    schema: Arc<TableSchema>,
    encoding: Encoding,
}

impl DeltaLayout {
    /// For rows that have the `hidden` columns after the table's.
    pub(super) fn new(table: &Snapshot, root: Location, hidden: &[Field]) -> Result<Arc<Self>> {
        let own = columns::logical(table)?;
        let fields = own.fields().iter().map(|field| Field::clone(field));
        let rows = Schema::new(Vec::from_iter(fields.chain(hidden.iter().cloned())));
        let mut stored = columns::stored(table)?;
        stored.extend((own.fields().len()..).zip(hidden.iter().cloned()));
        Ok(Arc::new(Self {
            root,
            schema: Arc::clone(&table.schema),
            encoding: Encoding::parquet(&rows, stored, ParquetOptions::compressed("snappy")?)?,
        }))
    }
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
