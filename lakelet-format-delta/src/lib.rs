//! Reads and writes Delta Lake tables.
//!
//! Linking this crate registers the table format `delta`. It has no other public interface.
//!
//! A statement lists the table's `log`, and picks the files that make up a version. The kernel under
//! `deltalake` replays them, through our `engine`, into a `snapshot` (protocol and `schema`) and its
//! `files`. Both are cached by the identity of those log files. The `planner` hands the files to
//! the shared scan, which reads them. `creation` makes new tables, `definition` alters them, and `write` adds versions.
//!
//! Two versions of Arrow meet here: `deltalake::arrow` holds what the log says, and
//! `datafusion::arrow` what the engine sees. Only single values cross from one to the other.

mod commit_info;
mod creation;
mod definition;
mod deletion_vector;
mod engine;
mod file_actions;
mod files;
mod history;
mod log;
mod old_log;
mod own_files;
mod partition;
mod planner;
mod protocol;
mod record;
mod schema;
mod snapshot;
mod statistics;
mod table;
mod uri;
mod write;
mod writers;

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::upkeep::Adoptable;
use lakelet_core::format::{Claim, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::FormatPlugin;
use lakelet_core::storage::Location;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use self::log::Log;
use self::snapshot::Snapshot;
use self::table::DeltaTable;

lakelet_core::register!(FormatPlugin::new("delta", &DeltaFormat));

#[derive(Debug)]
struct DeltaFormat;

#[async_trait]
impl TableFormat for DeltaFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        record::is_delta(record).then_some(Claim::Marker(20))
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        let location = record::location(&record).ok_or_else(|| {
            Error::corrupt("its record does not say where the table is")
                .with_help("set the SerDe property `path`, or register the table again")
        })?;
        let log = Log::list(context.storage(), Location::parse(location)?).await?;
        Ok(Arc::new(DeltaTable {
            context,
            record: Arc::new(record),
            log: Arc::new(log),
        }))
    }

    fn location(&self, record: &TableRecord) -> Option<String> {
        record::location(record).map(str::to_owned)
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
        path.split_once("_delta_log/").map(|(folder, _)| folder)
    }

    async fn adopt(
        &self,
        table: Adoptable,
        context: TableContext,
        staged: &StagedFiles,
    ) -> Result<TableRecord> {
        creation::adopt(table, &context, staged).await
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        record::is_asked_for(definition)
    }

    async fn register(
        &self,
        definition: TableDefinition,
        context: TableContext,
    ) -> Result<TableRecord> {
        let (location, record) = record::for_existing_table(definition)?;
        let log = Log::list(context.storage(), location).await?;
        Snapshot::latest(&log).await?;
        Ok(record)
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
