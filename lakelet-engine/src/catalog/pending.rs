//! Holds the records of a table that CREATE TABLE AS is still filling.
//!
//! Its format commits to this as to any metastore. The real one then gets the finished table, so that
//! neither a reader nor a crash finds it empty.

use async_trait::async_trait;
use lakelet_core::Result;
use lakelet_core::metastore::{
    DatabaseRecord, Metastore, PartitionFilter, PartitionRecord, SwapOutcome, TableRecord,
};
use parking_lot::Mutex;

#[derive(Debug)]
pub(crate) struct PendingTable(Mutex<(TableRecord, Vec<PartitionRecord>)>);

impl PendingTable {
    pub(crate) fn new(record: TableRecord) -> Self {
        Self(Mutex::new((record, Vec::new())))
    }

    pub(crate) fn records(&self) -> (TableRecord, Vec<PartitionRecord>) {
        self.0.lock().clone()
    }
}

#[async_trait]
impl Metastore for PendingTable {
    async fn list_databases(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn get_database(&self, _: &str) -> Result<Option<DatabaseRecord>> {
        Ok(None)
    }

    async fn list_tables(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn get_table(&self, _: &str, _: &str) -> Result<Option<TableRecord>> {
        Ok(Some(self.0.lock().0.clone()))
    }

    async fn get_partitions(
        &self,
        _: &TableRecord,
        _: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        Ok(self.0.lock().1.clone())
    }

    async fn swap_table(&self, table: &TableRecord, _: &str, _: &str) -> Result<SwapOutcome> {
        self.0.lock().0 = table.clone();
        Ok(SwapOutcome::Applied)
    }

    async fn add_partitions(&self, _: &TableRecord, partitions: &[PartitionRecord]) -> Result<()> {
        self.0.lock().1.extend_from_slice(partitions);
        Ok(())
    }
}
