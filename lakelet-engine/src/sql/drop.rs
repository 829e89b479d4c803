//! Drops tables and partitions. Lakelet deletes the own files of managed ones, unless their catalog
//! keeps their metadata.

use std::collections::BTreeSet;

use lakelet_core::metastore::{PartitionFilter, TableRecord};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, ErrorKind, Result};

use super::counted;
use super::schema::unless;
use super::table::{PartitionValues, registered_partitions, spelled};
use crate::catalog::TableName;
use crate::folders::deletion::Deletion;
use crate::folders::ownership;
use crate::scope::Scope;

/// The record goes first, so that no reader finds a table with half of its files.
pub(super) async fn table(
    table: &TableName,
    record: &TableRecord,
    purges: bool,
    scope: &Scope,
) -> Result<()> {
    let (metastore, schema) = (table.metastore(), &table.schema.name);
    if let Some(keeper) = metastore.keeper().filter(|_| !record.kind.is_view()) {
        if purges || keeper.always_purges() {
            return keeper.purge(schema, &table.name).await;
        }
        metastore.drop_table(schema, &table.name).await?;
        scope.notices.push(format!(
            "the files of {table} stay; DROP TABLE ... PURGE has the catalog delete them"
        ));
        return Ok(());
    }
    let folder = deletable_folder(table, record, scope).await?;
    let deletions = Deletion::plan(table, record, Vec::from_iter(folder), scope).await;
    metastore.drop_table(schema, &table.name).await?;
    delete(deletions, table, scope).await
}

/// Finds them all first, so that a mistyped one drops none.
pub(super) async fn partitions(
    table: &TableName,
    partitions: &[PartitionValues],
    if_exists: bool,
    scope: &Scope,
) -> Result<()> {
    let record = super::create::record_to_change(table, scope).await?;
    let opened = table.open_record(record.clone(), scope).await?;
    let mut found = BTreeSet::new();
    for values in partitions {
        let matches = registered_partitions(opened.as_ref())?.find(values).await?;
        if matches.is_empty() && !if_exists {
            let message = format!("partition ({}) does not exist", spelled(values));
            return Err(Error::not_found(message));
        }
        found.extend(matches);
    }
    let folders = match deletable_folder(table, &record, scope).await? {
        Some(root) => own_folders(table, &record, &root, &found).await?,
        None => Vec::new(),
    };
    let deletions = Deletion::plan(table, &record, folders, scope).await;
    for values in &found {
        let dropped = table.metastore().drop_partition(&record, values).await;
        unless(if_exists, ErrorKind::NotFound, dropped)?;
    }
    delete(deletions, table, scope).await?;
    let count = counted(found.len() as u64, "partition");
    scope
        .notices
        .report(format!("{count} dropped from {table}"));
    Ok(())
}

/// The folders of these partitions that are inside the table's, and that no other partition reads.
async fn own_folders(
    table: &TableName,
    record: &TableRecord,
    root: &Location,
    dropped: &BTreeSet<Vec<String>>,
) -> Result<Vec<Location>> {
    let mut going = Vec::new();
    let mut staying = Vec::new();
    let all = PartitionFilter::all();
    for partition in table.metastore().get_partitions(record, &all).await? {
        let folder = partition.storage.location.as_deref().map(Location::parse);
        if dropped.contains(&partition.values) {
            going.extend(folder.transpose()?);
        } else {
            staying.extend(folder.transpose()?);
        }
    }
    going.retain(|folder| {
        let is_within = |inner: &Location, outer: &Location| inner.relative_to(outer).is_some();
        let overlaps = |other: &Location| is_within(other, folder) || is_within(folder, other);
        folder != root && is_within(folder, root) && !staying.iter().any(overlaps)
    });
    Ok(going)
}

async fn deletable_folder(
    table: &TableName,
    record: &TableRecord,
    scope: &Scope,
) -> Result<Option<Location>> {
    let Some(folder) = ownership::owned_folder(record, scope) else {
        return Ok(None);
    };
    if ownership::is_shared(&folder, table, scope).await? {
        let notice = format!("the files of {table} stay, since other tables share folder {folder}");
        scope.notices.push(notice);
        return Ok(None);
    }
    scope.admit(&table.schema.catalog, Some(&folder));
    scope.storage.check_reach(&folder)?;
    Ok(Some(folder))
}

/// A table whose files cannot be listed or told apart is still dropped, so that failure comes here.
async fn delete(deletions: Result<Vec<Deletion>>, table: &TableName, scope: &Scope) -> Result<()> {
    let deleted = async {
        for deletion in deletions? {
            deletion.run(table, scope).await?;
        }
        Ok::<_, Error>(())
    };
    // Its kind must not be one that IF EXISTS forgives.
    (deleted.await)
        .map_err(|error| Error::new(ErrorKind::Io, error.summary()))
        .context(|| "the record is gone, but not all of the files")
}
