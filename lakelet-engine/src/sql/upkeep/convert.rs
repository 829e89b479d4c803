//! ALTER TABLE ... CONVERT: another format's metadata around the files that a table has, and then one update
//! of its record.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use lakelet_core::format::upkeep::Adoptable;
use lakelet_core::format::{Table, TableDefinition, writable};
use lakelet_core::metastore::{CREATION_ID, SwapOutcome, TableRecord, remove_statistics};
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, conflict};
use lakelet_core::{Error, Result};

use super::{for_upkeep, upkeep_of};
use crate::catalog::TableName;
use crate::folders::ownership;
use crate::scope::Scope;
use crate::sql::counted;
use crate::sql::create::record_to_change;
use crate::write::{transact, until_it_lands};

/// How the keys start that say how the old format is read.
const OF_THE_OLD_FORMAT: [&str; 5] = [
    "avro.schema.",
    "classification",
    "lakelet.",
    "spark.sql.",
    "table_type",
];

pub(in crate::sql) async fn convert(table: &TableName, format: &str, scope: &Scope) -> Result<()> {
    let scope = &for_upkeep(scope);
    // Under the lock, Lakelet's writes of the old table wait, and then find that it has changed.
    table
        .while_locked(until_it_lands(scope, || {
            convert_once(table, format, scope).boxed()
        }))
        .await
}

async fn convert_once(table: &TableName, format: &str, scope: &Scope) -> Result<()> {
    let mut wanted = TableDefinition::default();
    wanted.format = Some(format.to_owned());
    let plugin = scope.plugins().format_for(&wanted)?;
    let read = record_to_change(table, scope).await?;
    if scope.plugins().format_of(&read)?.name() == plugin.name() {
        return Err(Error::invalid(format!(
            "its format is {} already",
            plugin.name()
        )));
    }
    writable::is_risk_accepted(&read)?;
    let old = table.open_record(read.clone(), scope).await?;
    let mut source = upkeep_of(old.as_ref())?.adoptable().await?;
    source.definition.format = wanted.format;
    let files = files_of(&source);
    let (table, own_scope) = (table.clone(), scope.clone());
    let stage = |staged: StagedFiles| async move {
        let scope = own_scope;
        let own = plugin
            .format
            .adopt(source, scope.table_context(&table), &staged)
            .await?;
        let new = merged(&read, own, &scope);
        if current_files(&old).await? != files {
            return Err(conflict("changed the table's files"));
        }
        let finish = async move {
            replace(&table, &read, &new, &staged).await?;
            let count = counted(files.len() as u64, "file");
            scope.notices.report(format!(
                "{table} converted to {}, with its {count} in place",
                plugin.name()
            ));
            // The old format may well refuse the folder by now.
            if let Some((late, _)) = current_files(&old)
                .await
                .unwrap_or_default()
                .difference(&files)
                .next()
            {
                scope.notices.push(format!("{late} came during the conversion; if a writer of the old table made it, its rows are left out"));
            }
            Ok(())
        };
        Ok(finish.boxed())
    };
    transact(scope, stage, async {}).await
}

fn files_of(table: &Adoptable) -> HashSet<(Location, String)> {
    table
        .files
        .iter()
        .map(|(file, _)| (file.location.clone(), file.identity()))
        .collect()
}

async fn current_files(table: &Arc<dyn Table>) -> Result<HashSet<(Location, String)>> {
    Ok(files_of(&upkeep_of(table.as_ref())?.adoptable().await?))
}

/// The columns and partition keys stay, since a Hive Metastore refuses others.
fn merged(read: &TableRecord, own: TableRecord, scope: &Scope) -> TableRecord {
    let mut new = read.clone();
    new.kind = own.kind;
    new.storage = own.storage;
    new.storage.columns.clone_from(&read.storage.columns);
    remove_statistics(&mut new.parameters);
    new.parameters.retain(|key, _| {
        !OF_THE_OLD_FORMAT
            .iter()
            .any(|start| key.to_lowercase().starts_with(start))
    });
    new.parameters.extend(own.parameters);
    new.parameters
        .insert(CREATION_ID.into(), uuid::Uuid::new_v4().to_string());
    if ownership::owned_folder(read, scope).is_some() {
        ownership::claim(&mut new);
    }
    new
}

async fn replace(
    table: &TableName,
    read: &TableRecord,
    new: &TableRecord,
    staged: &StagedFiles,
) -> Result<()> {
    staged.keep();
    let outcome = table.metastore().replace_table(read, new).await;
    if let Ok(SwapOutcome::Applied) = outcome {
        return Ok(());
    }
    let stored = table.find().await.ok().flatten();
    if stored
        .as_ref()
        .is_some_and(|stored| stored.parameter(CREATION_ID) == new.parameter(CREATION_ID))
    {
        return Ok(());
    }
    let error = match outcome {
        Ok(SwapOutcome::Unknown(cause)) => return Err(Error::unknown_outcome(cause.summary())),
        Ok(_) => conflict("changed the table"),
        Err(error) => error,
    };
    // Where there is no lock, a rival's conversion may have come to rely on the same files.
    if stored.is_some_and(|stored| stored.storage.serde == read.storage.serde) {
        staged.reopen();
    }
    Err(error)
}
