//! Which records are Paimon tables, and where their files are.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{Claim, Clause, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::{FileReader, ReaderRecipe};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use crate::branch::Branch;
use crate::record::{self, LOCATION_PROPERTY, STORAGE_HANDLER};
use crate::table::PaimonTable;
use crate::{creation, options, own_files};

#[derive(Debug)]
pub(crate) struct PaimonFormat;

#[async_trait]
impl TableFormat for PaimonFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        let is_paimon = record.parameter_is("table_type", "paimon")
            || record.uses_class("org.apache.paimon.")
            // Paimon's name up to version 0.3.
            || record.uses_class("org.apache.flink.table.store.");
        // Above Iceberg and Delta Lake, whose markers a Paimon table has when it is mirrored.
        is_paimon.then_some(Claim::Marker(30))
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        let location = self.location(&record);
        let location = location.ok_or_else(|| Error::invalid("its record has no location"))?;
        let main = Branch::main(context.storage(), Location::parse(&location)?).await?;
        Ok(Arc::new(PaimonTable {
            context,
            record: Arc::new(record),
            main,
        }))
    }

    fn location(&self, record: &TableRecord) -> Option<String> {
        let overriding = record.parameter(LOCATION_PROPERTY).into_iter();
        let mut places = overriding.chain(record.storage.location.as_deref());
        places.find(|place| !place.is_empty()).map(str::to_owned)
    }

    fn reader_from(&self, recipe: &ReaderRecipe, storage: &Storage) -> Result<Arc<dyn FileReader>> {
        crate::scan::reader_from(recipe, storage)
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        definition.format_is("paimon")
            || definition.storage_handler.as_deref() == Some(STORAGE_HANDLER)
    }

    fn clauses(&self) -> &'static [Clause] {
        &[Clause::PrimaryKey]
    }

    async fn register(
        &self,
        definition: TableDefinition,
        context: TableContext,
    ) -> Result<TableRecord> {
        record::of_existing_table(definition, &context).await
    }

    fn chosen_location(&self, definition: &TableDefinition) -> Result<Option<Location>> {
        record::root_of(definition)
    }

    fn schema_folder(&self, schema: &str) -> String {
        format!("{schema}.db")
    }

    async fn create(
        &self,
        definition: TableDefinition,
        context: TableContext,
        staged: &StagedFiles,
    ) -> Result<TableRecord> {
        creation::create(definition, &context, staged).await
    }

    async fn own_files(
        &self,
        record: &TableRecord,
        files: Vec<Location>,
        context: TableContext,
    ) -> Result<Vec<Location>> {
        Ok(own_files::among(files, record.folder()?, context.storage()).await)
    }

    fn table_marked_by<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_suffix("schema/schema-0")
            .filter(|folder| !folder.starts_with("branch/branch-"))
    }

    fn settings(&self) -> &'static [&'static str] {
        options::VERSION_SETTINGS
    }

    fn ignored_settings(&self) -> &'static [&'static str] {
        &["paimon.hadoop-load-default-config"]
    }
}
