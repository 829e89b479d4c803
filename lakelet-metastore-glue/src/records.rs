//! Converts between Glue's records and core's.
//!
//! Glue requires nothing of a record but its name. What we write has every list and map, even if
//! empty, since Athena and Trino do not expect nulls.

use std::collections::HashMap;

use aws_sdk_glue::types as glue;
use lakelet_core::metastore::{
    Column, DatabaseRecord, PartitionRecord, Properties, StorageDescriptor, TableKind, TableRecord,
};
use lakelet_core::{Error, Result};

/// The parameter by which Hive tells an external table, whatever its `TableType` says.
const EXTERNAL: &str = "EXTERNAL";

/// The name is given, since a record reached through a link may carry its target's.
pub(crate) fn read_database(name: &str, stored: glue::Database) -> DatabaseRecord {
    let mut database = DatabaseRecord::default();
    database.name = name.to_owned();
    database.location = read_text(stored.location_uri);
    database.comment = read_text(stored.description);
    database.parameters = read_map(stored.parameters);
    database
}

pub(crate) fn write_database(database: &DatabaseRecord) -> Result<glue::DatabaseInput> {
    glue::DatabaseInput::builder()
        .name(&database.name)
        .set_description(database.comment.clone())
        .set_location_uri(database.location.clone())
        .set_parameters(write_map(&database.parameters))
        .build()
        .map_err(Error::internal)
}

pub(crate) fn read_table(database: &str, name: &str, stored: glue::Table) -> TableRecord {
    let mut table = TableRecord::default();
    table.database = database.to_owned();
    table.name = name.to_owned();
    table.owner = read_text(stored.owner);
    table.storage = stored
        .storage_descriptor
        .map(read_storage)
        .unwrap_or_default();
    table.partition_keys = read_columns(stored.partition_keys);
    table.parameters = read_map(stored.parameters);
    table.view_original_text = read_text(stored.view_original_text);
    table.view_expanded_text = read_text(stored.view_expanded_text);
    table.kind = match TableKind::from_hive(&stored.table_type.unwrap_or_default()) {
        _ if stored.is_materialized_view == Some(true) => TableKind::MaterializedView,
        _ if stored.is_multi_dialect_view == Some(true) => TableKind::View,
        TableKind::Managed if table.parameter_is(EXTERNAL, "TRUE") => TableKind::External,
        kind => kind,
    };
    table
}

/// `UpdateTable` replaces a whole definition, so what core's record lacks is taken from `stored`.
pub(crate) fn write_table(
    table: &TableRecord,
    stored: Option<&glue::Table>,
) -> Result<glue::TableInput> {
    let mut parameters = table.parameters.clone();
    if table.kind == TableKind::External {
        parameters.insert(EXTERNAL.to_owned(), "TRUE".to_owned());
    }
    let stored_storage = stored.and_then(glue::Table::storage_descriptor);
    let stored_keys = stored.map(glue::Table::partition_keys).unwrap_or_default();
    let mut input = glue::TableInput::builder()
        .name(&table.name)
        .set_owner(table.owner.clone())
        .storage_descriptor(write_storage(&table.storage, stored_storage)?)
        .set_partition_keys(Some(write_columns(&table.partition_keys, stored_keys)?))
        .set_parameters(write_map(&parameters))
        .set_view_original_text(table.view_original_text.clone())
        .set_view_expanded_text(table.view_expanded_text.clone())
        .table_type(table.kind.as_hive())
        .build()
        .map_err(Error::internal)?;
    if let Some(stored) = stored {
        input.owner = input.owner.or_else(|| stored.owner.clone());
        input.description = stored.description.clone();
        input.last_access_time = stored.last_access_time;
        input.last_analyzed_time = stored.last_analyzed_time;
        input.retention = stored.retention;
        input.federated_table = stored.federated_table.clone();
    }
    Ok(input)
}

/// A partition that says nothing of its format is stored as its table is.
pub(crate) fn read_partition(table: &TableRecord, stored: glue::Partition) -> PartitionRecord {
    let mut storage = stored
        .storage_descriptor
        .map(read_storage)
        .unwrap_or_default();
    if storage.serde.is_none() && storage.input_format.is_none() {
        let own = std::mem::replace(&mut storage, table.storage.clone());
        storage.location = own.location;
        storage.serde_parameters.extend(own.serde_parameters);
        if !own.columns.is_empty() {
            storage.columns = own.columns;
        }
    }
    let mut partition = PartitionRecord::default();
    partition.values = stored.values.unwrap_or_default();
    partition.storage = storage;
    partition.parameters = read_map(stored.parameters);
    partition
}

pub(crate) fn write_partition(partition: &PartitionRecord) -> Result<glue::PartitionInput> {
    Ok(glue::PartitionInput::builder()
        .set_values(Some(partition.values.clone()))
        .storage_descriptor(write_storage(&partition.storage, None)?)
        .set_parameters(write_map(&partition.parameters))
        .build())
}

pub(crate) fn with_parameters(
    stored: glue::Partition,
    parameters: &Properties,
) -> glue::PartitionInput {
    glue::PartitionInput::builder()
        .set_values(stored.values)
        .set_storage_descriptor(stored.storage_descriptor)
        .set_last_access_time(stored.last_access_time)
        .set_last_analyzed_time(stored.last_analyzed_time)
        .set_parameters(write_map(parameters))
        .build()
}

fn read_storage(stored: glue::StorageDescriptor) -> StorageDescriptor {
    let mut storage = StorageDescriptor::default();
    storage.columns = read_columns(stored.columns);
    storage.location = read_text(stored.location);
    storage.input_format = read_text(stored.input_format);
    storage.output_format = read_text(stored.output_format);
    if let Some(serde) = stored.serde_info {
        storage.serde = read_text(serde.serialization_library);
        storage.serde_parameters = read_map(serde.parameters);
    }
    storage.bucket_columns = stored.bucket_columns.unwrap_or_default();
    let bucket_count = Some(stored.number_of_buckets).filter(|count| *count > 0);
    storage.bucket_count = bucket_count.map(i32::unsigned_abs);
    storage.parameters = read_map(stored.parameters);
    storage
}

fn write_storage(
    storage: &StorageDescriptor,
    stored: Option<&glue::StorageDescriptor>,
) -> Result<glue::StorageDescriptor> {
    let empty = || glue::StorageDescriptor::builder().build();
    let mut written = stored.cloned().unwrap_or_else(empty);
    let serde = glue::SerDeInfo::builder()
        .set_name(written.serde_info.take().and_then(|serde| serde.name))
        .set_serialization_library(storage.serde.clone())
        .set_parameters(write_map(&storage.serde_parameters));
    let bucket_count = storage.bucket_count.and_then(|count| count.try_into().ok());
    written.columns = Some(write_columns(&storage.columns, written.columns())?);
    written.location.clone_from(&storage.location);
    written.input_format.clone_from(&storage.input_format);
    written.output_format.clone_from(&storage.output_format);
    written.serde_info = Some(serde.build());
    written.number_of_buckets = bucket_count.unwrap_or(-1);
    written.bucket_columns = Some(storage.bucket_columns.clone());
    written.sort_columns.get_or_insert_default();
    written.parameters = write_map(&storage.parameters);
    Ok(written)
}

fn read_columns(stored: Option<Vec<glue::Column>>) -> Vec<Column> {
    let read = |stored: glue::Column| {
        let mut column = Column::new(stored.name, stored.r#type.unwrap_or_default());
        column.comment = read_text(stored.comment);
        column
    };
    stored.into_iter().flatten().map(read).collect()
}

/// A column keeps the parameters of the stored one of its name, such as Iceberg's field id.
fn write_columns(columns: &[Column], stored: &[glue::Column]) -> Result<Vec<glue::Column>> {
    let write = |column: &Column| {
        let stored = stored.iter().find(|stored| stored.name == column.name);
        glue::Column::builder()
            .name(&column.name)
            .r#type(&column.hive_type)
            .set_comment(column.comment.clone())
            .set_parameters(stored.and_then(|stored| stored.parameters.clone()))
            .build()
            .map_err(Error::internal)
    };
    columns.iter().map(write).collect()
}

/// Writers disagree on whether "none" is absent or empty.
fn read_text(stored: Option<String>) -> Option<String> {
    stored.filter(|text| !text.is_empty())
}

fn read_map(stored: Option<HashMap<String, String>>) -> Properties {
    stored.into_iter().flatten().collect()
}

fn write_map(properties: &Properties) -> Option<HashMap<String, String>> {
    Some(properties.clone().into_iter().collect())
}
