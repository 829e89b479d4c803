//! CREATE TABLE in a catalog that places its tables and writes their metadata itself.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use lakelet_core::format::{TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::write::Commit;
use lakelet_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::rows_for;
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::insert::report_inserted;
use crate::write::transact;

/// `rows` are the query, and whether the statement gives the columns' types.
pub(super) async fn create(
    table: &TableName,
    format: &dyn TableFormat,
    definition: TableDefinition,
    rows: Option<(LogicalPlan, bool)>,
    scope: &Scope,
) -> Result<()> {
    let request = format.creation_request(&definition)?;
    let no_keeper = || Error::internal("its catalog keeps no metadata");
    let Some((plan, has_chosen_types)) = rows else {
        let keeper = table.metastore().keeper().ok_or_else(no_keeper)?;
        return keeper
            .create(&table.schema.name, &table.name, request, false)
            .await
            .map(drop);
    };

    // Where the catalog cannot stage a table, an empty one exists until the rows are committed.
    let empty_version = Arc::new(Mutex::new(None));
    let tidy = drop_if_still_empty(table.clone(), Arc::clone(&empty_version));
    let (table, own_scope) = (table.clone(), scope.clone());
    let stage = |staged| async move {
        let scope = own_scope;
        let keeper = table.metastore().keeper().ok_or_else(no_keeper)?;
        let record = keeper
            .create(&table.schema.name, &table.name, request, true)
            .await?;
        *empty_version.lock() = (!record.enclosure.is_staged).then(|| record.clone());
        let transaction = table
            .open_record(record, &scope)
            .await?
            .transaction()
            .await?;
        let rows = rows_for(
            transaction.as_ref(),
            &definition.columns,
            plan,
            has_chosen_types,
            &scope,
        )?;
        let commit = Commit::stage(transaction, rows.insertion(staged)).await?;
        let finish = async move {
            commit.run().await.inspect_err(|error| {
                empty_version
                    .lock()
                    .take_if(|_| error.kind() == ErrorKind::UnknownOutcome);
            })?;
            report_inserted(rows.count(), &table, &scope);
            Ok(())
        };
        Ok(finish.boxed())
    };
    transact(scope, stage, tidy).await
}

/// Another writer may have found the table meanwhile, and given it rows.
async fn drop_if_still_empty(table: TableName, empty_version: Arc<Mutex<Option<TableRecord>>>) {
    let Some(made) = empty_version.lock().take() else {
        return;
    };
    if table.find().await.is_ok_and(|found| found == Some(made)) {
        let _ = table
            .metastore()
            .drop_table(&table.schema.name, &table.name)
            .await;
    }
}
