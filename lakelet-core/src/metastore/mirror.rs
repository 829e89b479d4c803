//! Keeps a record's columns in step with a table whose format has them in its own files.

use super::{Column, Metastore, SwapOutcome, TableRecord};
use crate::Result;

/// As [`Metastore::alter_table`], but the columns are only a copy, and so never stand in its way.
///
/// A Hive Metastore refuses a column whose type does not suit that of the old one at its position, as
/// after a DROP COLUMN. It takes a shorter list, though, and then a longer one.
pub async fn alter_mirror(
    metastore: &dyn Metastore,
    read: &TableRecord,
    altered: &TableRecord,
    guard: Option<(&str, &str)>,
) -> Result<SwapOutcome> {
    let refusal = match metastore.alter_table(altered, guard).await {
        Ok(outcome) => return Ok(outcome),
        Err(error) => error,
    };
    let is_alike = |(old, new): &(&Column, &Column)| old.hive_type == new.hive_type;
    let pairs = read.storage.columns.iter().zip(&altered.storage.columns);
    let mut shorter = altered.clone();
    shorter
        .storage
        .columns
        .truncate(pairs.take_while(is_alike).count());
    if shorter.storage.columns.len() == altered.storage.columns.len() {
        return Err(refusal);
    }
    let outcome = metastore.alter_table(&shorter, guard).await?;
    if matches!(outcome, SwapOutcome::Applied) {
        shorter.mark_as_read();
        shorter.storage.columns.clone_from(&altered.storage.columns);
        let guard = guard.and_then(|(key, _)| Some((key, altered.parameter(key)?)));
        // The change has been made, and the next one copies all the columns again.
        let _ = metastore.alter_table(&shorter, guard).await;
    }
    Ok(outcome)
}
