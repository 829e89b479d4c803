//! `ALTER TABLE ... SET TBLPROPERTIES (writable = ...)`, the one property that Lakelet alters.

use super::create::properties;
use super::cursor::Cursor;
use super::refusal;
use crate::catalog::TableName;
use crate::format::{Claim, detect, writable};
use crate::metastore::SwapOutcome;
use crate::session::Scope;
use crate::write::{CommitLock, Retries};
use crate::{Error, Result};

/// Parses the list of properties.
pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<bool> {
    let mut given = properties(cursor)?;
    let chosen = writable::take(&mut given)?.filter(|_| given.is_empty());
    chosen.ok_or_else(|| refusal("ALTER TABLE ... SET TBLPROPERTIES of any key but `writable`"))
}

pub(super) async fn run(table: &TableName, chosen: bool, scope: &Scope) -> Result<()> {
    let record = table.record().await?;
    if detect::of_record(&record)?.format.claim(&record) == Some(Claim::FileLayout) {
        return Err(Error::invalid("its format has no setting `writable`"));
    }
    let lock = CommitLock::acquire(&scope.table_context(table), &record).await?;
    let outcome = store(table, chosen).await;
    lock.release().await;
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
