//! A table's record and its partitions take several calls to store. Until the last, the record is marked,
//! so that a kill in between hides no rows.

use lakelet_core::metastore::{AWAITS_PARTITIONS, SwapOutcome, TableRecord};
use lakelet_core::retry::Retries;
use lakelet_core::{Error, Result};

use crate::catalog::{TableName, refuse_link};
use crate::scope::Scope;
use crate::sql::table::registered_partitions;

/// The record of a table whose rows or partitions are to change, once its creation is complete.
pub(in crate::sql) async fn record_to_change(
    table: &TableName,
    scope: &Scope,
) -> Result<TableRecord> {
    let record = table.record().await?;
    refuse_link(&record)?;
    if record.kind.is_view() {
        return Err(Error::invalid("it is a view, not a table"));
    }
    if !record.awaits_partitions() {
        return Ok(record);
    }
    let opened = table.open_record(record, scope).await?;
    registered_partitions(opened.as_ref())?.repair().await?;
    unmark(table).await
}

pub(super) fn mark(record: &mut TableRecord) {
    let parameters = &mut record.parameters;
    parameters.insert(AWAITS_PARTITIONS.into(), "true".into());
}

/// Returns the record as it is stored afterwards.
pub(super) async fn unmark(table: &TableName) -> Result<TableRecord> {
    let mut retries = Retries::default();
    loop {
        let mut record = table.record().await?;
        let Some(mark) = record.parameters.remove(AWAITS_PARTITIONS) else {
            return Ok(record);
        };
        let metastore = table.metastore();
        let swap = metastore.swap_table(&record, AWAITS_PARTITIONS, &mark);
        match swap.await? {
            SwapOutcome::Applied => {
                record.mark_as_read();
                return Ok(record);
            }
            SwapOutcome::Conflict => retries.pause().await?,
            SwapOutcome::Unknown(error) => {
                let record = table.record().await?;
                if record.awaits_partitions() {
                    return Err(error);
                }
                return Ok(record);
            }
        }
    }
}
