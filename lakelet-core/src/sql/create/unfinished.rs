//! A table's record and its partitions take several calls to store. Until the last, the record is marked,
//! so that a kill in between hides no rows.

use crate::Result;
use crate::catalog::{TableName, refuse_link};
use crate::metastore::{AWAITS_PARTITIONS, SwapOutcome, TableRecord};
use crate::session::Scope;
use crate::write::Retries;

/// The record of a table whose rows or partitions are to change, once its creation is complete.
pub(in crate::sql) async fn record_to_change(
    table: &TableName,
    scope: &Scope,
) -> Result<TableRecord> {
    let record = table.record().await?;
    refuse_link(&record)?;
    if !record.awaits_partitions() {
        return Ok(record);
    }
    table
        .open_record(record, scope)
        .await?
        .repair_partitions()
        .await?;
    unmark(table).await
}

pub(super) fn mark(record: &mut TableRecord) {
    record
        .parameters
        .insert(AWAITS_PARTITIONS.into(), "true".into());
}

/// Returns the record as it is stored afterwards.
pub(super) async fn unmark(table: &TableName) -> Result<TableRecord> {
    let mut retries = Retries::default();
    loop {
        let mut record = table.record().await?;
        let Some(mark) = record.parameters.remove(AWAITS_PARTITIONS) else {
            return Ok(record);
        };
        match table
            .metastore()
            .swap_table(&record, AWAITS_PARTITIONS, &mark)
            .await?
        {
            SwapOutcome::Applied => {
                record.mark_as_read();
                return Ok(record);
            }
            SwapOutcome::Conflict => retries.pause().await?,
            SwapOutcome::Unknown(error) => {
                let record = table.record().await?;
                return if record.awaits_partitions() {
                    Err(error)
                } else {
                    Ok(record)
                };
            }
        }
    }
}
