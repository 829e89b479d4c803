//! An opened table. It lists its files, and the shared scan reads them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use lakelet_core::format::{Table, TableContext, TableVersion, metadata_tables};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::{
    ColumnMapping, DataFile, FilePlanner, FileType, MatchBy, ScanRequest, SharedScan,
};
use lakelet_core::storage::Location;
use lakelet_core::write::Transaction;
use lakelet_core::{Error, Result};

use crate::version::Version;

#[derive(Clone, Debug)]
pub(crate) struct TemplateTable {
    pub(crate) schema: SchemaRef,
    pub(crate) folder: Location,
    pub(crate) version: Version,
    pub(crate) context: TableContext,
}

impl TemplateTable {
    pub(crate) async fn open(record: TableRecord, context: TableContext) -> Result<Self> {
        let folder = record.folder()?;
        Ok(Self {
            schema: record.schema()?,
            version: Version::latest(&folder, context.storage()).await?,
            folder,
            context,
        })
    }

    fn files(&self) -> Result<Vec<DataFile>> {
        let reader = FileType::Parquet.reader()?;
        let mapping = Arc::new(ColumnMapping::of_fields(
            MatchBy::Name,
            self.schema.fields(),
        ));
        let file = |(name, size): &(String, u64)| {
            Ok(DataFile::new(
                self.folder.join(name)?,
                *size,
                reader.clone(),
                mapping.clone(),
            ))
        };
        self.version.files.iter().map(file).collect()
    }
}

#[async_trait]
impl Table for TemplateTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        match version {
            None => Ok(SharedScan::provider(
                self.context.clone(),
                Arc::new(self.clone()),
            )),
            Some(_) => Err(Error::unsupported(
                "its format reads only the latest version",
            )),
        }
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(self.clone()))
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files"]
    }

    async fn metadata_table(&self, _: &str) -> Result<Arc<dyn TableProvider>> {
        let files = self.files()?.into_iter();
        metadata_tables::data_files(
            files.map(|file| (file.location.to_string(), file.size)),
            Vec::new(),
        )
    }
}

#[async_trait]
impl FilePlanner for TemplateTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    async fn plan(&self, _: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        self.files()
    }
}
