//! Recognises the records of Iceberg tables.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::upkeep::Adoptable;
use lakelet_core::format::{Claim, Clause, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::{FileReader, ReaderRecipe};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use crate::lineage::is_metadata_file;
use crate::registration::{self, METADATA_LOCATION};
use crate::table::IcebergTable;
use crate::{creation, own_files};

const CLASS_PREFIX: &str = "org.apache.iceberg.";

#[derive(Debug)]
pub(crate) struct IcebergFormat;

#[async_trait]
impl TableFormat for IcebergFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        if record.parameter_is("table_type", "iceberg") || record.uses_class(CLASS_PREFIX) {
            return Some(Claim::Marker(10));
        }
        record.parameter(METADATA_LOCATION).map(|_| Claim::Hint)
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(IcebergTable::open(context, record).await?))
    }

    fn creation_request(&self, definition: &TableDefinition) -> Result<serde_json::Value> {
        creation::request(definition)
    }

    async fn own_files(
        &self,
        record: &TableRecord,
        files: Vec<Location>,
        context: TableContext,
    ) -> Result<Vec<Location>> {
        own_files::among(record, files, context).await
    }

    fn table_marked_by<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (folder, name) = path.rsplit_once('/')?;
        folder
            .strip_suffix("metadata")
            .filter(|_| is_metadata_file(name))
    }

    fn at_path(&self, place: &Location, is_file: bool) -> Result<Option<TableDefinition>> {
        if !is_file {
            let problem = "it is an Iceberg table, whose version is never guessed";
            return Err(
                Error::invalid(problem).with_help("name its current file in the folder `metadata`")
            );
        }
        let mut definition = TableDefinition::default();
        definition
            .properties
            .insert(registration::METADATA_LOCATION.into(), place.to_string());
        Ok(Some(definition))
    }

    async fn adopt(
        &self,
        table: Adoptable,
        context: TableContext,
        staged: &StagedFiles,
    ) -> Result<TableRecord> {
        creation::adopt(table, context, staged).await
    }

    fn registration_options(&self, record: &TableRecord) -> Vec<(&'static str, String)> {
        registration::options_of(record)
    }

    fn reader_from(&self, recipe: &ReaderRecipe, _: &Storage) -> Result<Arc<dyn FileReader>> {
        crate::file_size::reader_from(recipe)
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        let is_ours = |handler: &str| {
            handler.starts_with(CLASS_PREFIX) || handler.eq_ignore_ascii_case("iceberg")
        };
        definition.format_is("iceberg")
            || definition.storage_handler.as_deref().is_some_and(is_ours)
    }

    fn clauses(&self) -> &'static [Clause] {
        &[Clause::PartitionTransform]
    }

    fn registers(&self, definition: &TableDefinition) -> bool {
        definition.columns.is_empty() || registration::refuse_options(definition).is_err()
    }

    async fn register(
        &self,
        definition: TableDefinition,
        context: TableContext,
    ) -> Result<TableRecord> {
        registration::record_for(definition, context.storage()).await
    }

    async fn create(
        &self,
        definition: TableDefinition,
        context: TableContext,
        staged: &StagedFiles,
    ) -> Result<TableRecord> {
        creation::create(definition, context.storage(), staged).await
    }
}
