//! The table format `template`. Linking this crate registers it.
//!
//! A table is a folder of Parquet files, and of versions that list them. Its columns are in its
//! metastore record.

mod table;
mod transaction;
mod version;

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{Claim, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::FormatPlugin;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use self::table::TemplateTable;

const NAME: &str = "template";

/// The table property whose value tells these tables from all others.
const MARKER: &str = "table_type";

lakelet_core::register!(FormatPlugin::new(NAME, &TemplateFormat));

#[derive(Debug)]
struct TemplateFormat;

#[async_trait]
impl TableFormat for TemplateFormat {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        record
            .parameter_is(MARKER, NAME)
            .then_some(Claim::Marker(100))
    }

    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(TemplateTable::open(record, context).await?))
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        definition.format_is(NAME)
    }

    async fn create(
        &self,
        definition: TableDefinition,
        context: TableContext,
        _: &StagedFiles,
    ) -> Result<TableRecord> {
        definition.refuse_row_format(NAME)?;
        if !definition.partitioning.is_empty() || !definition.not_null.is_empty() {
            return Err(Error::unsupported(
                "its format has no PARTITIONED BY and no NOT NULL",
            ));
        }
        let mut record = definition.into_record();
        record.parameters.insert(MARKER.into(), NAME.into());
        context.storage().create_folder(&record.folder()?).await?;
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use lakelet_metastore_local as _;

    #[tokio::test]
    async fn it_keeps_the_contract() -> lakelet_core::Result<()> {
        let scratch = tempfile::tempdir()?;
        lakelet_testkit::contract::run(super::NAME, scratch.path()).await
    }
}
