//! An opened table: which files a version has, and where new ones go.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use lakelet_core::format::{Table, TableContext, TableVersion, metadata_tables};
use lakelet_core::scan::{ColumnMapping, DataFile, FilePlanner, MatchBy, ScanRequest, SharedScan};
use lakelet_core::write::{
    Commit, Destination, Encoding, FileLayout, Insertion, TableWriter, WriteMode,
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

    async fn writer(&self) -> Result<Box<dyn TableWriter>> {
        Ok(Box::new(self.clone()))
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files"]
    }

    async fn metadata_table(&self, _: &str) -> Result<Arc<dyn TableProvider>> {
        let files = self.log.files(self.log.latest).await?.into_iter();
        metadata_tables::data_files(files.map(|it| (it.file.to_string(), it.size)), Vec::new())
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
impl TableWriter for ArrowTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        if insertion.mode != WriteMode::Append {
            return Err(Error::unsupported("its format has no INSERT OVERWRITE"));
        }
        let log = self.log.clone();
        let files = insertion.write_files(Arc::new(*self)).await?;
        Ok(Box::pin(log.append(files, insertion.draft.clone())))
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
