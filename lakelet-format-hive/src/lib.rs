//! Hive tables: folders of files that a metastore record describes.
//!
//! Linking this crate registers the format `hive`. The record gives the columns and the partitions,
//! each partition has its own folder and SerDe, and every visible file in a folder is data. Folders
//! are listed afresh for every statement.
//!
//! This is no catch-all. Hudi and ACID tables look like plain Hive but would give deleted and
//! repeated rows if read so, and any record that is not understood is refused by name.

mod alter;
mod avro_schema;
mod columns;
mod file_format;
mod folders;
mod foreign;
mod journal;
mod layout;
mod listing;
mod other_formats;
mod own_files;
mod partition_values;
mod planner;
mod projection;
mod provider;
mod register;
mod registered_partitions;
mod spark;
mod spark_defaults;
mod symlinks;
mod table;
mod text;
mod time_pattern;
mod upkeep;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{
    Claim, Inspection, LooseFiles, Table, TableContext, TableDefinition, TableFormat,
};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::FormatPlugin;
use lakelet_core::scan::{FileReader, ReaderRecipe};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

#[doc(hidden)]
pub use self::text::in_memory;

lakelet_core::register!(FormatPlugin::new("hive", &HiveFormat));

#[derive(Debug)]
struct HiveFormat;

#[async_trait]
impl TableFormat for HiveFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        // The lowest marker, so that a plugin for such a table outranks this refusal.
        Some(foreign::refusal(record).map_or(Claim::FileLayout, |_| Claim::Marker(0)))
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(table::HiveTable::open(record, context).await?))
    }

    fn location(&self, record: &TableRecord) -> Option<String> {
        layout::location(record).map(str::to_owned)
    }

    fn reader_from(&self, recipe: &ReaderRecipe, _: &Storage) -> Result<Arc<dyn FileReader>> {
        Ok(Arc::new(text::TextReader::from_recipe(recipe)?))
    }

    async fn own_files(
        &self,
        record: &TableRecord,
        files: Vec<Location>,
        context: TableContext,
    ) -> Result<Vec<Location>> {
        own_files::among(record, files, &context).await
    }

    fn table_marked_by<'a>(&self, path: &'a str) -> Option<&'a str> {
        other_formats::unread_table_marked_by(path)
    }

    fn at_path(&self, _: &Location, is_file: bool) -> Result<Option<TableDefinition>> {
        let refusal = Error::unsupported(
            "it is a Hudi table or the output of a Spark stream, whose log says which files count",
        );
        if is_file {
            Ok(None)
        } else {
            Err(refusal.with_help("read it with the engine that wrote it"))
        }
    }

    async fn inspect(
        &self,
        files: &LooseFiles,
        context: &TableContext,
    ) -> Result<Option<Inspection>> {
        text::inspect(files, context).await
    }

    fn registration_options(&self, _: &TableRecord) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        register::is_hive(definition)
    }

    fn variants(&self) -> &'static [&'static str] {
        &["parquet", "text", "csv", "json", "avro", "orc"]
    }

    fn registers(&self, definition: &TableDefinition) -> bool {
        definition.says_external
    }

    async fn register(
        &self,
        definition: TableDefinition,
        context: TableContext,
    ) -> Result<TableRecord> {
        let folder = definition.location.clone();
        let record = register::record(definition, &context).await?;
        // A template puts the partitions elsewhere.
        if let Some(folder) = folder
            && record.parameter(projection::TEMPLATE).is_none()
        {
            context.refuse_unused_prefix(&folder).await?;
        }
        Ok(record)
    }

    /// EXTERNAL describes files that exist, and a mistyped folder must not read as an empty table.
    /// So only this makes the folder.
    async fn create(
        &self,
        definition: TableDefinition,
        context: TableContext,
        _: &StagedFiles,
    ) -> Result<TableRecord> {
        let folder = definition.location.clone();
        let record = register::record(definition, &context).await?;
        if let Some(folder) = folder {
            context.storage().create_folder(&folder).await?;
        }
        Ok(record)
    }
}
