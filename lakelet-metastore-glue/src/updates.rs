//! Changes the parameters, columns and names of records. Glue takes only whole ones.

use aws_sdk_glue::types::{StorageDescriptor, Table, TableInput};
use lakelet_core::metastore::{Column, PartitionRecord, SwapOutcome, TableRecord};
use lakelet_core::{Error, ErrorKind, Result};

use crate::client::{Client, found};
use crate::failure::Failure;
use crate::tables::Address;
use crate::{lake_formation, records};

pub(crate) async fn update_table(
    address: &Address<'_>,
    table: &TableRecord,
    guard: Option<(&str, &str)>,
    with_columns: bool,
) -> Result<SwapOutcome> {
    let mut stored = address.require().await?;
    let version = replaceable_version(&stored)?.to_owned();
    let mut current = records::read_table(&table.database, &table.name, stored.clone());
    current.parameters = records::read_map(stored.parameters.clone());
    let Some(updated) = table.updated(&current, guard, with_columns) else {
        return Ok(SwapOutcome::Conflict);
    };
    // An update would drop the columns that the caller is not shown.
    lake_formation::require_whole(address, &stored).await?;
    if updated.storage.columns != current.storage.columns {
        set_columns(&mut stored.storage_descriptor, &updated.storage.columns)?;
    }
    send(
        address,
        records::updated_table(stored, &updated.parameters)?,
        version,
    )
    .await
}

pub(crate) async fn replace_table(
    address: &Address<'_>,
    read: &TableRecord,
    new: &TableRecord,
) -> Result<SwapOutcome> {
    let mut stored = address.require().await?;
    let version = replaceable_version(&stored)?.to_owned();
    if records::read_table(&read.database, &read.name, stored.clone()) != *read {
        return Ok(SwapOutcome::Conflict);
    }
    let whole = records::write_table(new)?;
    stored.storage_descriptor = whole.storage_descriptor;
    stored.table_type = whole.table_type;
    stored.view_original_text = whole.view_original_text;
    stored.view_expanded_text = whole.view_expanded_text;
    send(
        address,
        records::updated_table(stored, &records::read_map(whole.parameters))?,
        version,
    )
    .await
}

async fn send(address: &Address<'_>, table: TableInput, version: String) -> Result<SwapOutcome> {
    let client = &address.client;
    let request = (client.glue.update_table())
        .set_catalog_id(client.catalog_id.clone())
        .database_name(&address.database)
        .table_input(table)
        .version_id(version)
        // Glue stops taking updates of a table that has too many archived versions.
        .skip_archive(true);
    match client.once(|| request.clone().send()).await {
        Ok(_) => Ok(SwapOutcome::Applied),
        Err(Failure::Refused(error)) if error.kind() == ErrorKind::Conflict => {
            Ok(SwapOutcome::Conflict)
        }
        Err(Failure::NoAnswer(error)) => Ok(SwapOutcome::Unknown(error)),
        Err(failure) => Err(failure.into()),
    }
}

/// Glue has no such call. As Iceberg's own catalog does, this copies the record and drops the old one.
pub(crate) async fn rename_table(from: &Address<'_>, to: &Address<'_>) -> Result<()> {
    let mut stored = from.require().await?;
    let version = replaceable_version(&stored)?.to_owned();
    lake_formation::require_whole(from, &stored).await?;
    if !stored.partition_keys().is_empty() {
        return Err(Error::unsupported(
            "Glue cannot rename a table whose record has partition keys",
        ));
    }
    stored.name.clone_from(&to.table);
    let parameters = records::read_map(stored.parameters.clone());
    let request = (to.client.glue.create_table())
        .set_catalog_id(to.client.catalog_id.clone())
        .database_name(&to.database)
        .table_input(records::updated_table(stored, &parameters)?);
    to.client.once(|| request.clone().send()).await?;

    let dropped = async {
        if from.require().await?.version_id() != Some(&version) {
            return Err(Error::conflict("another writer has changed it"));
        }
        delete(from).await
    };
    let Err(error) = dropped.await else {
        return Ok(());
    };
    // The copy may go only if it is not the last record of the table.
    if from.find().await?.is_none() {
        return Ok(());
    }
    delete(to).await.and(Err(error))
}

async fn delete(address: &Address<'_>) -> Result<()> {
    let client = &address.client;
    let request = (client.glue.delete_table())
        .set_catalog_id(client.catalog_id.clone())
        .database_name(&address.database)
        .name(&address.table);
    client.once(|| request.clone().send()).await?;
    Ok(())
}

pub(crate) async fn update_partitions(
    client: &Client<'_>,
    table: &TableRecord,
    partitions: &[PartitionRecord],
    with_columns: bool,
) -> Result<()> {
    for partition in partitions {
        let values = Some(partition.values.clone());
        let request = (client.glue.get_partition())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(&table.database)
            .table_name(&table.name)
            .set_partition_values(values.clone());
        let reply = found(client.repeatable(|| request.clone().send()).await)?;
        let Some(mut stored) = reply.and_then(|reply| reply.partition) else {
            continue;
        };
        if with_columns {
            set_columns(&mut stored.storage_descriptor, &table.storage.columns)?;
        }
        let request = (client.glue.update_partition())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(&table.database)
            .table_name(&table.name)
            .set_partition_value_list(values)
            .partition_input(records::updated_partition(stored, partition));
        found(client.repeatable(|| request.clone().send()).await)?;
    }
    Ok(())
}

/// A column that stays keeps its parameters.
fn set_columns(storage: &mut Option<StorageDescriptor>, columns: &[Column]) -> Result<()> {
    let storage = storage.get_or_insert_with(|| StorageDescriptor::builder().build());
    let mut columns = records::write_columns(columns)?;
    for column in &mut columns {
        let old = storage.columns().iter().find(|old| old.name == column.name);
        column.parameters = old.and_then(|old| old.parameters.clone());
    }
    storage.columns = Some(columns);
    Ok(())
}

fn replaceable_version(stored: &Table) -> Result<&str> {
    if stored.target_table.is_some() {
        return Err(link_refusal("it"));
    }
    if stored.view_definition.is_some() {
        return Err(Error::unsupported(
            "it is a Data Catalog view, whose definition an update would lose",
        ));
    }
    stored.version_id().ok_or_else(|| {
        Error::unsupported("its record has no VersionId, so an update could undo another writer's")
    })
}

pub(crate) fn link_refusal(subject: &str) -> Error {
    Error::unsupported(format!("{subject} is a resource link, which is read-only"))
        .with_help("attach the catalog that it points to, with `catalog_id` and `region`")
}
