//! The SQL behind each call of the metastore. The caller holds a transaction.

use lakelet_core::Error;
use lakelet_core::metastore::{
    DatabaseRecord, PartitionFilter, PartitionRecord, SwapOutcome, TableRecord,
};
use rusqlite::{Connection, OptionalExtension, Params};
use serde_json::{from_str as from_json, to_string as to_json};

use crate::file::Fault;
use crate::stored::{StoredDatabase, StoredPartition, StoredTable};

type Result<T> = std::result::Result<T, Fault>;

pub(crate) fn list_databases(records: &Connection) -> Result<Vec<String>> {
    texts(records, "SELECT name FROM databases ORDER BY name", [])
}

pub(crate) fn get_database(records: &Connection, name: &str) -> Result<Option<DatabaseRecord>> {
    let query = "SELECT record FROM databases WHERE name = ?";
    let Some(json) = texts(records, query, [name])?.pop() else {
        return Ok(None);
    };
    Ok(Some(from_json::<StoredDatabase>(&json)?.into_record(name)))
}

pub(crate) fn create_database(records: &Connection, database: DatabaseRecord) -> Result<()> {
    let name = database.name.clone();
    let json = to_json(&StoredDatabase::new(database))?;
    let insert = "INSERT INTO databases VALUES (?, ?) ON CONFLICT DO NOTHING";
    match records.execute(insert, (&name, json))? {
        0 => Err(Error::already_exists(format!("schema `{name}` already exists")).into()),
        _ => Ok(()),
    }
}

pub(crate) fn drop_database(records: &Connection, name: &str) -> Result<()> {
    if name == "default" {
        return Err(Error::invalid("the schema `default` cannot be dropped").into());
    }
    if !list_tables(records, name)?.is_empty() {
        return Err(Error::invalid(format!("schema `{name}` is not empty")).into());
    }
    match records.execute("DELETE FROM databases WHERE name = ?", [name])? {
        0 => Err(no_database(name)),
        _ => Ok(()),
    }
}

pub(crate) fn list_tables(records: &Connection, database: &str) -> Result<Vec<String>> {
    let query = "SELECT name FROM tables WHERE database_name = ? ORDER BY name";
    texts(records, query, [database])
}

pub(crate) fn get_table(
    records: &Connection,
    database: &str,
    name: &str,
) -> Result<Option<TableRecord>> {
    let query = "SELECT record FROM tables WHERE database_name = ? AND name = ?";
    let Some(json) = texts(records, query, [database, name])?.pop() else {
        return Ok(None);
    };
    let mut table = from_json::<StoredTable>(&json)?.into_record(database, name);
    table.mark_as_read();
    Ok(Some(table))
}

pub(crate) fn create_table(records: &Connection, table: TableRecord) -> Result<()> {
    let database = table.database.clone();
    let name = table.name.clone();
    get_database(records, &database)?.ok_or_else(|| no_database(&database))?;
    let json = to_json(&StoredTable::new(table))?;
    let insert =
        "INSERT INTO tables (database_name, name, record) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    match records.execute(insert, (&database, &name, json))? {
        0 => Err(Error::already_exists(format!("table `{database}.{name}` already exists")).into()),
        _ => Ok(()),
    }
}

pub(crate) fn drop_table(records: &Connection, database: &str, name: &str) -> Result<()> {
    let id = table_id(records, database, name)?;
    records.execute("DELETE FROM tables WHERE id = ?", [id])?;
    Ok(())
}

pub(crate) fn alter_table(
    records: &Connection,
    table: TableRecord,
    guard: Option<(&str, &str)>,
    with_columns: bool,
) -> Result<SwapOutcome> {
    let stored = get_table(records, &table.database, &table.name)?
        .ok_or_else(|| no_table(&table.database, &table.name))?;
    let Some(current) = table.updated(&stored, guard, with_columns) else {
        return Ok(SwapOutcome::Conflict);
    };
    store(records, current)
}

pub(crate) fn replace_table(
    records: &Connection,
    read: &TableRecord,
    new: TableRecord,
) -> Result<SwapOutcome> {
    if get_table(records, &read.database, &read.name)?.as_ref() != Some(read) {
        return Ok(SwapOutcome::Conflict);
    }
    store(records, new)
}

fn store(records: &Connection, table: TableRecord) -> Result<SwapOutcome> {
    let (database, name) = (table.database.clone(), table.name.clone());
    let update = "UPDATE tables SET record = ? WHERE database_name = ? AND name = ?";
    records.execute(update, (to_json(&StoredTable::new(table))?, database, name))?;
    Ok(SwapOutcome::Applied)
}

pub(crate) fn rename_table(
    records: &Connection,
    table: &TableRecord,
    database: &str,
    name: &str,
) -> Result<()> {
    get_database(records, database)?.ok_or_else(|| no_database(database))?;
    let id = table_id(records, &table.database, &table.name)?;
    let update = "UPDATE OR IGNORE tables SET database_name = ?, name = ? WHERE id = ?";
    match records.execute(update, (database, name, id))? {
        0 => Err(Error::already_exists(format!("table `{database}.{name}` already exists")).into()),
        _ => Ok(()),
    }
}

pub(crate) fn list_partitions(
    records: &Connection,
    table: &TableRecord,
) -> Result<Vec<Vec<String>>> {
    let id = table_id(records, &table.database, &table.name)?;
    let query = "SELECT partition_values FROM partitions WHERE table_id = ? ORDER BY 1";
    let keys = texts(records, query, [id])?;
    keys.iter().map(|key| Ok(from_json(key)?)).collect()
}

pub(crate) fn get_partitions(
    records: &Connection,
    table: &TableRecord,
    filter: &PartitionFilter,
) -> Result<Vec<PartitionRecord>> {
    let id = table_id(records, &table.database, &table.name)?;
    let mut wanted = list_partitions(records, table)?;
    filter.retain(&mut wanted, Vec::as_slice);
    let mut query = records
        .prepare("SELECT record FROM partitions WHERE table_id = ? AND partition_values = ?")?;
    let fetch = |values: Vec<String>| {
        let json: String = query.query_row((id, to_json(&values)?), |row| row.get(0))?;
        let mut partition = from_json::<StoredPartition>(&json)?.into_record(values);
        partition.mark_as_read();
        Ok(partition)
    };
    wanted.into_iter().map(fetch).collect()
}

pub(crate) fn add_partitions(
    records: &Connection,
    table: &TableRecord,
    partitions: Vec<PartitionRecord>,
) -> Result<()> {
    let id = table_id(records, &table.database, &table.name)?;
    let mut insert =
        records.prepare("INSERT INTO partitions VALUES (?, ?, ?) ON CONFLICT DO NOTHING")?;
    for partition in partitions {
        table.check_partition(&partition)?;
        let key = to_json(&partition.values)?;
        insert.execute((id, key, to_json(&StoredPartition::new(partition))?))?;
    }
    Ok(())
}

pub(crate) fn update_partitions(
    records: &Connection,
    table: &TableRecord,
    partitions: Vec<PartitionRecord>,
    with_columns: bool,
) -> Result<()> {
    let id = table_id(records, &table.database, &table.name)?;
    let query = "SELECT record FROM partitions WHERE table_id = ? AND partition_values = ?";
    let update = "UPDATE partitions SET record = ? WHERE table_id = ? AND partition_values = ?";
    for changed in partitions {
        let key = to_json(&changed.values)?;
        if let Some(json) = texts(records, query, (id, &key))?.pop() {
            let stored: StoredPartition = from_json(&json)?;
            let mut partition = stored.into_record(changed.values.clone());
            partition.parameters = changed.updated_parameters(&partition.parameters);
            if with_columns {
                partition.storage.columns.clone_from(&table.storage.columns);
            }
            let json = to_json(&StoredPartition::new(partition))?;
            records.execute(update, (json, id, key))?;
        }
    }
    Ok(())
}

pub(crate) fn drop_partition(
    records: &Connection,
    table: &TableRecord,
    values: &[String],
) -> Result<()> {
    let id = table_id(records, &table.database, &table.name)?;
    let delete = "DELETE FROM partitions WHERE table_id = ? AND partition_values = ?";
    match records.execute(delete, (id, to_json(values)?))? {
        0 => Err(Error::not_found(format!("partition {values:?} does not exist")).into()),
        _ => Ok(()),
    }
}

fn table_id(records: &Connection, database: &str, name: &str) -> Result<i64> {
    let query = "SELECT id FROM tables WHERE database_name = ? AND name = ?";
    let id = records.query_row(query, [database, name], |row| row.get(0));
    id.optional()?.ok_or_else(|| no_table(database, name))
}

/// The first column of a query's rows.
fn texts(records: &Connection, query: &str, parameters: impl Params) -> Result<Vec<String>> {
    let mut query = records.prepare(query)?;
    let rows = query.query_map(parameters, |row| row.get(0))?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

fn no_database(name: &str) -> Fault {
    Error::not_found(format!("schema `{name}` does not exist")).into()
}

fn no_table(database: &str, name: &str) -> Fault {
    Error::not_found(format!("table `{database}.{name}` does not exist")).into()
}
