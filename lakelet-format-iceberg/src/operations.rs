//! What a statement can do with a table: read a version, write, and describe it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use lakelet_core::format::upkeep::Upkeep;
use lakelet_core::format::{Alteration, Table, TableDefinition, TableVersion};
use lakelet_core::scan::SharedScan;
use lakelet_core::write::Transaction;
use lakelet_core::{Context, Result};

use crate::planner::SnapshotPlanner;
use crate::schema::Columns;
use crate::table::IcebergTable;
use crate::write::{Edit, IcebergAlteration, IcebergTransaction};
use crate::{creation, library, metadata_tables};

#[async_trait]
impl Table for IcebergTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        let metadata = &self.metadata;
        let (snapshot, schema) = match version {
            Some(version) => {
                let cannot_find = || format!("cannot find {version} in {}", self.metadata_file);
                let past = metadata.snapshot_at(version).context(cannot_find)?;
                (Some(past), metadata.schema_at(version)?)
            }
            None => (metadata.current_snapshot()?, metadata.current_schema()?),
        };
        if self.context.library_reader() {
            let past = snapshot.filter(|_| version.is_some());
            return library::provider(self, past, schema).await;
        }
        let planner = Arc::new(SnapshotPlanner {
            table: self.clone(),
            snapshot: snapshot.cloned(),
            columns: Columns::new(metadata, schema)?,
        });
        Ok(SharedScan::provider(self.context.clone(), planner))
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::new(self.clone())?))
    }

    async fn alteration(&self, changes: &[Alteration]) -> Result<Box<dyn Transaction>> {
        IcebergAlteration::begin(self, Edit::Alter(changes.to_vec()))
    }

    async fn replacement(&self, definition: TableDefinition) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(
            IcebergTransaction::replacing(self.clone(), definition).await?,
        ))
    }

    async fn definition(&self) -> Result<TableDefinition> {
        creation::definition_of(&self.metadata)
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        metadata_tables::NAMES
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        metadata_tables::build(self, name).await
    }
}
