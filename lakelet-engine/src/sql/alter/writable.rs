//! The property `writable`, which is in a table's record even where its format keeps the others.

use lakelet_core::format::{Claim, writable};
use lakelet_core::metastore::SwapOutcome;
use lakelet_core::retry::Retries;
use lakelet_core::{Error, Result};

use crate::catalog::TableName;
use crate::scope::Scope;

pub(super) async fn run(table: &TableName, chosen: bool, scope: &Scope) -> Result<()> {
    let record = table.record().await?;
    if scope.plugins().format_of(&record)?.format.claim(&record) == Some(Claim::FileLayout) {
        return Err(Error::invalid("its format has no setting `writable`"));
    }
    let metastore = table.metastore();
    let lock = metastore.lock_table(&record.database, &record.name).await?;
    let outcome = store(table, chosen).await;
    if let Some(lock) = lock {
        // It expires by itself.
        let _ = lock.release().await;
    }
    outcome
}

async fn store(table: &TableName, chosen: bool) -> Result<()> {
    let mut retries = Retries::default();
    loop {
        let current = table.record().await?;
        if writable::of(&current) == Some(chosen) {
            return Ok(());
        }
        let mut changed = current.clone();
        writable::set(&mut changed, Some(chosen));
        let (key, value) = (current.parameters.first_key_value())
            .ok_or_else(|| Error::unsupported("its record has no parameters"))?;
        match table.metastore().swap_table(&changed, key, value).await? {
            SwapOutcome::Applied => return Ok(()),
            SwapOutcome::Conflict | SwapOutcome::Unknown(_) => retries.pause().await?,
        }
    }
}
