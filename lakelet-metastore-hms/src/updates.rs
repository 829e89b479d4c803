//! Changes the parameters, columns and names of records, and sends the rest back as it was received.

use hive_metastore as hms;
use lakelet_core::metastore::{PartitionRecord, SwapOutcome, TableRecord, partition_name};
use pilota::FastStr;

use crate::client::{Client, Failure};
use crate::records;
use crate::thrift::calls::{self, Thrown};
use crate::thrift::verbatim::{REPLY, RawStruct, Verbatim};

/// The argument of both calls that holds the new records.
const NEW_RECORDS: i16 = 3;

/// The fields of a table and of a partition that hold the storage descriptor.
const TABLE_STORAGE: i16 = 7;
const PARTITION_STORAGE: i16 = 6;

const EXTERNAL: &str = "EXTERNAL";

/// Without it the server lists the folder, to count its files anew.
const DO_NOT_UPDATE_STATS: (FastStr, FastStr) = (
    FastStr::from_static_str("DO_NOT_UPDATE_STATS"),
    FastStr::from_static_str("true"),
);

/// Applies the edits of `table` to `stored`, which has just been fetched.
pub(crate) async fn update_table(
    client: &Client,
    mut stored: RawStruct,
    table: &TableRecord,
    guard: Option<(&str, &str)>,
    with_columns: bool,
) -> Result<SwapOutcome, Failure> {
    // Older servers ignore the expected value, so it is compared here too.
    let current = records::read_table(&table.database, &table.name, stored.decoded().await?);
    let Some(updated) = table.updated(&current, guard, with_columns) else {
        return Ok(SwapOutcome::Conflict);
    };
    let mut properties = vec![DO_NOT_UPDATE_STATS];
    // The server refuses to check a parameter that the new record lacks.
    if let Some((key, expected)) = guard
        && updated.parameters.contains_key(key)
        && current.parameters.contains_key(key)
    {
        properties.push(("expected_parameter_key".into(), FastStr::new(key)));
        properties.push(("expected_parameter_value".into(), FastStr::new(expected)));
    }
    let edit = hms::Table {
        parameters: records::write_map(&updated.parameters),
        temporary: None,
        ..Default::default()
    };
    stored.overlay(RawStruct::of(&edit).await?);
    if updated.storage.columns != current.storage.columns {
        edit_storage(&mut stored, TABLE_STORAGE, with_columns_of(&updated)).await?;
    }
    replace_table(client, &stored, table, properties).await
}

pub(crate) async fn convert_table(
    client: &Client,
    mut stored: RawStruct,
    read: &TableRecord,
    new: &TableRecord,
) -> Result<SwapOutcome, Failure> {
    if records::read_table(&read.database, &read.name, stored.decoded().await?) != *read {
        return Ok(SwapOutcome::Conflict);
    }
    let whole = records::write_table(new, client);
    let edit = hms::Table {
        sd: whole.sd,
        parameters: whole.parameters,
        table_type: whole.table_type,
        view_original_text: whole.view_original_text,
        view_expanded_text: whole.view_expanded_text,
        temporary: None,
        ..Default::default()
    };
    stored.overlay(RawStruct::of(&edit).await?);
    replace_table(client, &stored, read, vec![DO_NOT_UPDATE_STATS]).await
}

/// The server would move a managed table's folder, and so break every path in its metadata. So the
/// table is made external first, and the call that renames it makes it managed again.
pub(crate) async fn rename_table(
    client: &Client,
    stored: RawStruct,
    table: &TableRecord,
    database: &str,
    name: &str,
) -> Result<SwapOutcome, Failure> {
    let replace =
        async |record| replace_table(client, record, table, vec![DO_NOT_UPDATE_STATS]).await;
    let mut renamed = stored.clone();
    let edit = hms::Table {
        db_name: Some(FastStr::new(database)),
        table_name: Some(FastStr::new(name)),
        temporary: None,
        ..Default::default()
    };
    renamed.overlay(RawStruct::of(&edit).await?);

    let mut current = records::read_table(&table.database, &table.name, stored.decoded().await?);
    if current.parameter_is(EXTERNAL, "true") {
        return replace(&renamed).await;
    }
    current.parameters.insert(EXTERNAL.into(), "TRUE".into());
    let edit = hms::Table {
        parameters: records::write_map(&current.parameters),
        table_type: Some("EXTERNAL_TABLE".into()),
        temporary: None,
        ..Default::default()
    };
    let mut external = stored.clone();
    external.overlay(RawStruct::of(&edit).await?);

    let outcome = match replace(&external).await? {
        SwapOutcome::Applied => replace(&renamed).await,
        other => Ok(other),
    };
    if !matches!(outcome, Ok(SwapOutcome::Applied)) {
        // If this fails too, the table stays external, and all that follows is that DROP keeps its files.
        let _ = replace(&stored).await;
    }
    outcome
}

fn with_columns_of(table: &TableRecord) -> hms::StorageDescriptor {
    hms::StorageDescriptor {
        cols: records::write_columns(&table.storage.columns),
        ..Default::default()
    }
}

async fn edit_storage(
    record: &mut RawStruct,
    field: i16,
    edit: hms::StorageDescriptor,
) -> Result<(), Failure> {
    let mut storage = record.child(field).await?;
    storage.overlay(RawStruct::of(&edit).await?);
    record.set_child(field, &storage);
    Ok(())
}

async fn replace_table(
    client: &Client,
    stored: &RawStruct,
    table: &TableRecord,
    properties: Vec<(FastStr, FastStr)>,
) -> Result<SwapOutcome, Failure> {
    let call = calls::AlterTable {
        dbname: client.qualified(&table.database),
        tbl_name: FastStr::new(&table.name),
        new_tbl: hms::Table::default(),
        environment_context: hms::EnvironmentContext {
            properties: Some(properties.into_iter().collect()),
        },
    };
    let mut call = Verbatim::new(&call).await?;
    call.arguments.set_child(NEW_RECORDS, stored);
    match client.write(&call).await {
        Ok(_) => Ok(SwapOutcome::Applied),
        Err(Failure::Exception(exception))
            if exception.message.contains("The table has been modified") =>
        {
            Ok(SwapOutcome::Conflict)
        }
        Err(failure) if failure.is(Thrown::Other) => Ok(SwapOutcome::Unknown(failure.into())),
        Err(Failure::NoAnswer(error)) => Ok(SwapOutcome::Unknown(error)),
        Err(failure) => Err(failure),
    }
}

/// Applies the edits of as many partitions as one call takes.
pub(crate) async fn update_partitions(
    client: &Client,
    table: &TableRecord,
    partitions: &[PartitionRecord],
    with_columns: bool,
) -> Result<(), Failure> {
    let keys = table.partition_keys.iter();
    let keys = Vec::from_iter(keys.map(|key| key.name.to_lowercase()));
    let name = |partition: &PartitionRecord| partition_name(keys.iter().zip(&partition.values));
    let fetch = calls::GetPartitionsByNames {
        db_name: client.qualified(&table.database),
        tbl_name: FastStr::new(&table.name),
        names: partitions.iter().map(name).map(FastStr::from).collect(),
    };
    let result = client.read(&Verbatim::new(&fetch).await?).await?;

    let mut updated = Vec::new();
    for mut stored in result.children(REPLY).await? {
        let current = records::read_partition(stored.decoded().await?);
        let is_same = |edited: &&PartitionRecord| edited.values == current.values;
        if let Some(edited) = partitions.iter().find(is_same) {
            let edit = hms::Partition {
                parameters: records::write_map(&edited.updated_parameters(&current.parameters)),
                ..Default::default()
            };
            stored.overlay(RawStruct::of(&edit).await?);
            if with_columns {
                edit_storage(&mut stored, PARTITION_STORAGE, with_columns_of(table)).await?;
            }
            updated.push(stored);
        }
    }
    if updated.is_empty() {
        return Ok(());
    }

    let call = calls::AlterPartitions {
        db_name: fetch.db_name,
        tbl_name: fetch.tbl_name,
        new_parts: Vec::new(),
        environment_context: hms::EnvironmentContext {
            properties: Some([DO_NOT_UPDATE_STATS].into()),
        },
    };
    let mut call = Verbatim::new(&call).await?;
    call.arguments.set_children(NEW_RECORDS, &updated);
    client.write(&call).await.map(drop)
}
