//! What the engine asks of a Hive table: its scan, its transaction and its metadata tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use lakelet_core::format::upkeep::Upkeep;
use lakelet_core::format::{
    Alteration, RegisteredPartitions, Table, TableDefinition, TableVersion, metadata_tables,
};
use lakelet_core::metastore::PartitionFilter;
use lakelet_core::scan::SharedScan;
use lakelet_core::write::Transaction;
use lakelet_core::{Error, Result};

use crate::alter::HiveAlteration;
use crate::listing::IfMissing;
use crate::table::HiveTable;
use crate::write::HiveTransaction;

#[async_trait]
impl Table for HiveTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        if version.is_some() {
            return Err(Error::unsupported(
                "AS OF is not supported on a Hive table, which keeps no versions",
            ));
        }
        let planner = Arc::new(self.clone());
        Ok(SharedScan::provider(self.context.clone(), planner))
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(HiveTransaction::new(self.clone())?))
    }

    async fn alteration(&self, changes: &[Alteration]) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(HiveAlteration::new(self.clone(), changes).await?))
    }

    async fn replacement(&self, definition: TableDefinition) -> Result<Box<dyn Transaction>> {
        self.require_same_definition(definition).await?;
        self.transaction().await
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files", "partitions"]
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let all = PartitionFilter::all();
        let folders = match &self.layout.projection {
            _ if name == "partitions" && !self.is_partitioned() => Vec::new(),
            Some(projection) => self.projected_folders(projection, None).await?,
            None if self.is_partitioned() => self.folders(&all, IfMissing::Empty).await?,
            None => self.folders(&all, IfMissing::Fail).await?,
        };
        if name == "partitions" {
            let sizes = folders.iter().map(|folder| {
                let sizes = folder.files.iter().map(|(_, file)| file.size);
                (self.name_of(&folder.record.values), sizes)
            });
            return metadata_tables::partitions(sizes);
        }
        let files = (folders.iter().flat_map(|folder| &folder.files))
            .map(|(location, file)| (location.to_string(), file.size));
        metadata_tables::data_files(files, Vec::new())
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }

    fn registered_partitions(&self) -> Option<&dyn RegisteredPartitions> {
        Some(self)
    }
}
