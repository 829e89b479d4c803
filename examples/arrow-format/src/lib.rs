//! The table format `arrow`: files of Arrow IPC streams, and a log of the commits that added them.
//! It has atomic appends, which are safe beside other writers, and time travel.

mod ipc;
mod log;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{Claim, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::FormatPlugin;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use self::log::Log;
use self::table::ArrowTable;

lakelet_core::register!(FormatPlugin::new("arrow", &ArrowFormat));

#[derive(Debug)]
struct ArrowFormat;

#[async_trait]
impl TableFormat for ArrowFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        record
            .parameter_is("table_type", "arrow")
            .then_some(Claim::Marker(100))
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(ArrowTable {
            log: Log::open(context.storage(), record.folder()?).await?,
            schema: record.schema()?,
            context,
        }))
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        definition.format_is("arrow")
    }

    async fn create(
        &self,
        definition: TableDefinition,
        context: TableContext,
        staged: &StagedFiles,
    ) -> Result<TableRecord> {
        definition.refuse_row_format("arrow")?;
        if !definition.partitioning.is_empty() || !definition.not_null.is_empty() {
            return Err(Error::unsupported(
                "its format has no PARTITIONED BY and no NOT NULL",
            ));
        }
        let mut record = definition.into_record();
        record
            .parameters
            .insert("table_type".into(), "arrow".into());
        context.storage().require_empty(&record.folder()?).await?;
        Log::start(&record.folder()?, staged).await?;
        Ok(record)
    }
}
