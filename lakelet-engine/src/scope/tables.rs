//! Opens a table for a statement.

use std::sync::Arc;

use lakelet_core::format::Table;
use lakelet_core::metastore::TableRecord;
use lakelet_core::{Context, Result};

use super::Scope;
use crate::catalog::TableName;

impl TableName {
    pub(crate) async fn open(&self, scope: &Scope) -> Result<Arc<dyn Table>> {
        let opened = self.open_record(self.record().await?, scope).await;
        opened.context(|| self.cannot_read())
    }

    /// Its errors do not name the table.
    pub(crate) async fn open_record(
        &self,
        record: TableRecord,
        scope: &Scope,
    ) -> Result<Arc<dyn Table>> {
        let folder = scope.plugins().folder_of(&record);
        scope.admit(&self.schema.catalog, folder.as_ref());
        let plugin = scope.plugins().format_of(&record)?;
        let scope = Scope {
            storage: scope.storage.of_table(record.enclosure.loan.as_ref()),
            ..scope.clone()
        };
        if let Some(folder) = &folder {
            scope.storage.refuse_unreadable_keys(folder).await?;
        }
        let folder = folder.as_ref().map(tracing::field::display);
        tracing::debug!(table = %self, format = plugin.name(), folder, "opening");
        plugin.format.open(record, scope.table_context(self)).await
    }
}
