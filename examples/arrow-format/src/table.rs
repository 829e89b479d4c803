//! An opened table: which files a version has, and where new ones go.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use lakelet_core::format::{Table, TableContext, TableVersion, metadata_tables};
use lakelet_core::scan::{ColumnMapping, DataFile, FilePlanner, MatchBy, ScanRequest, SharedScan};
use lakelet_core::write::{
    Attempt, Destination, Encoding, FileLayout, Since, SwapOutcome, Transaction,
};
use lakelet_core::{Error, Result};

use super::ipc::{IpcEncoder, IpcReader};
use super::log::{Entry, Log};

#[derive(Clone, Debug)]
pub(super) struct ArrowTable {
    pub(super) log: Log,
    pub(super) schema: SchemaRef,
    pub(super) context: TableContext,
}

#[async_trait]
impl Table for ArrowTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        let version = match version {
            None => self.log.latest,
            Some(TableVersion::Number(number)) if (0..=self.log.latest).contains(number) => *number,
            Some(other) => return Err(Error::not_found(format!("it has no {other}"))),
        };
        let snapshot = Snapshot(self.clone(), version);
        Ok(SharedScan::provider(
            self.context.clone(),
            Arc::new(snapshot),
        ))
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(self.clone()))
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files"]
    }

    async fn metadata_table(&self, _: &str) -> Result<Arc<dyn TableProvider>> {
        let files = self.log.files(self.log.latest).await?.into_iter();
        metadata_tables::data_files(
            files.map(|entry| (entry.file.to_string(), entry.size)),
            Vec::new(),
        )
    }
}

/// One version of a table.
#[derive(Debug)]
struct Snapshot(ArrowTable, i64);

#[async_trait]
impl FilePlanner for Snapshot {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
    }

    async fn plan(&self, _: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let Self(table, version) = self;
        let mapping = Arc::new(ColumnMapping::of_fields(
            MatchBy::Name,
            table.schema.fields(),
        ));
        let data_file = |entry: Entry| {
            let mut file =
                DataFile::new(entry.file, entry.size, Arc::new(IpcReader), mapping.clone());
            file.rows = Some(entry.rows);
            file
        };
        Ok(table
            .log
            .files(*version)
            .await?
            .into_iter()
            .map(data_file)
            .collect())
    }
}

#[async_trait]
impl Transaction for ArrowTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        Ok(Arc::new(self.clone()))
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.log = Log::open(self.context.storage(), self.log.folder.clone()).await?;
        Ok(Since::Committed)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        self.log.append(attempt).await
    }
}

#[async_trait]
impl FileLayout for ArrowTable {
    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let encoding = Encoding::blocks(IpcEncoder(Arc::clone(&self.schema)));
        Ok(vec![
            Destination::new(self.log.folder.clone(), encoding);
            partitions.len()
        ])
    }
}
