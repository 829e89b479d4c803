//! Implements [`Metastore`] by running each call as one transaction, off the async threads.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{
    DatabaseRecord, Metastore, PartitionFilter, PartitionRecord, SwapOutcome, TableLock,
    TableRecord,
};
use lakelet_core::{Error, Result};
use rusqlite::Connection;

use crate::file::{CatalogFile, Fault, blocking};
use crate::lock::FileLock;
use crate::queries;

#[derive(Debug)]
pub(crate) struct LocalMetastore {
    /// `None` if the user has no data folder, which matters only once this catalog is used.
    file: Option<Arc<CatalogFile>>,
}

impl LocalMetastore {
    pub(crate) fn build(options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        let folder = match options.text("uri").filter(|uri| !uri.is_empty()) {
            Some(uri) => Some(folder_of(uri)?),
            None => options.data_dir().map(PathBuf::from),
        };
        let folder = folder.map(std::path::absolute).transpose()?;
        let file = folder.map(|folder| Arc::new(CatalogFile::new(folder)));
        Ok(Arc::new(Self { file }))
    }

    fn file(&self) -> Result<Arc<CatalogFile>> {
        self.file.clone().ok_or_else(|| {
            Error::config("there is no data folder for the embedded catalog")
                .with_help("set LAKELET_HOME, or name a folder in the catalog's `uri`")
        })
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let file = self.file()?;
        blocking(move || file.read(query)).await
    }

    async fn write(
        &self,
        change: impl FnOnce(&Connection) -> Result<(), Fault> + Send + 'static,
    ) -> Result<()> {
        let file = self.file()?;
        blocking(move || file.write(change)?).await
    }

    async fn update_table(
        &self,
        table: &TableRecord,
        guard: Option<(&str, &str)>,
        with_columns: bool,
    ) -> Result<SwapOutcome> {
        let table = table.clone();
        let guard = guard.map(|(key, expected)| (key.to_owned(), expected.to_owned()));
        let file = self.file()?;
        blocking(move || {
            let guard = guard
                .as_ref()
                .map(|(key, expected)| (key.as_str(), expected.as_str()));
            let committed =
                file.write(|records| queries::alter_table(records, table, guard, with_columns))?;
            Ok(committed.unwrap_or_else(SwapOutcome::Unknown))
        })
        .await
    }
}

#[async_trait]
impl Metastore for LocalMetastore {
    async fn list_databases(&self) -> Result<Vec<String>> {
        self.read(queries::list_databases).await
    }

    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>> {
        let name = name.to_owned();
        self.read(move |records| queries::get_database(records, &name))
            .await
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        let database = database.to_owned();
        self.read(move |records| queries::list_tables(records, &database))
            .await
    }

    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        let database = database.to_owned();
        let name = name.to_owned();
        self.read(move |records| queries::get_table(records, &database, &name))
            .await
    }

    async fn get_partitions(
        &self,
        table: &TableRecord,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        let table = table.clone();
        let filter = filter.clone();
        self.read(move |records| queries::get_partitions(records, &table, &filter))
            .await
    }

    async fn list_partitions(&self, table: &TableRecord) -> Result<Vec<Vec<String>>> {
        let table = table.clone();
        self.read(move |records| queries::list_partitions(records, &table))
            .await
    }

    fn default_warehouse(&self) -> Option<String> {
        let warehouse = self.file.as_ref()?.folder().join("warehouse");
        Some(format!("file:{}", warehouse.to_str()?))
    }

    async fn create_database(&self, database: &DatabaseRecord) -> Result<()> {
        let database = database.clone();
        self.write(move |records| queries::create_database(records, database))
            .await
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.write(move |records| queries::drop_database(records, &name))
            .await
    }

    async fn create_table(&self, table: &TableRecord) -> Result<()> {
        let table = table.clone();
        self.write(move |records| queries::create_table(records, table))
            .await
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let database = database.to_owned();
        let name = name.to_owned();
        self.write(move |records| queries::drop_table(records, &database, &name))
            .await
    }

    async fn swap_table(
        &self,
        table: &TableRecord,
        key: &str,
        expected: &str,
    ) -> Result<SwapOutcome> {
        self.update_table(table, Some((key, expected)), false).await
    }

    async fn alter_table(
        &self,
        table: &TableRecord,
        guard: Option<(&str, &str)>,
    ) -> Result<SwapOutcome> {
        self.update_table(table, guard, true).await
    }

    async fn replace_table(&self, read: &TableRecord, new: &TableRecord) -> Result<SwapOutcome> {
        let (read, new) = (read.clone(), new.clone());
        let file = self.file()?;
        blocking(move || {
            let committed = file.write(|records| queries::replace_table(records, &read, new))?;
            Ok(committed.unwrap_or_else(SwapOutcome::Unknown))
        })
        .await
    }

    async fn rename_table(&self, table: &TableRecord, database: &str, name: &str) -> Result<()> {
        let table = table.clone();
        let database = database.to_owned();
        let name = name.to_owned();
        self.write(move |records| queries::rename_table(records, &table, &database, &name))
            .await
    }

    async fn lock_table(&self, database: &str, name: &str) -> Result<Option<Box<dyn TableLock>>> {
        let lock = FileLock::acquire(self.file()?.folder(), database, name).await?;
        Ok(Some(Box::new(lock)))
    }

    async fn add_partitions(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        let table = table.clone();
        let partitions = partitions.to_vec();
        self.write(move |records| queries::add_partitions(records, &table, partitions))
            .await
    }

    async fn set_partition_parameters(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        let table = table.clone();
        let partitions = partitions.to_vec();
        self.write(move |records| queries::update_partitions(records, &table, partitions, false))
            .await
    }

    async fn set_partition_columns(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        let table = table.clone();
        let partitions = partitions.to_vec();
        self.write(move |records| queries::update_partitions(records, &table, partitions, true))
            .await
    }

    async fn drop_partition(&self, table: &TableRecord, values: &[String]) -> Result<()> {
        let table = table.clone();
        let values = values.to_vec();
        self.write(move |records| queries::drop_partition(records, &table, &values))
            .await
    }
}

fn folder_of(uri: &str) -> Result<PathBuf> {
    let path = uri.strip_prefix("file://").or(uri.strip_prefix("file:"));
    match path {
        Some(path) if path.starts_with('/') => Ok(path.into()),
        None if !uri.contains("://") => Ok(uri.into()),
        _ => Err(Error::config(
            "the `uri` of a local catalog must be a folder on this machine",
        )),
    }
}
