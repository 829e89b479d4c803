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
    table.storage = read_storage(stored.storage_descriptor);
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

pub(crate) fn write_table(table: &TableRecord) -> Result<glue::TableInput> {
    let mut parameters = table.parameters.clone();
    if table.kind == TableKind::External {
        parameters.insert(EXTERNAL.to_owned(), "TRUE".to_owned());
    }
    glue::TableInput::builder()
        .name(&table.name)
        .set_owner(table.owner.clone())
        .storage_descriptor(write_storage(&table.storage)?)
        .set_partition_keys(Some(write_columns(&table.partition_keys)?))
        .set_parameters(write_map(&parameters))
        .set_view_original_text(table.view_original_text.clone())
        .set_view_expanded_text(table.view_expanded_text.clone())
        .table_type(table.kind.as_hive())
        .build()
        .map_err(Error::internal)
}

/// `UpdateTable` replaces a whole definition, so all but the parameters goes back as it is stored.
pub(crate) fn updated_table(
    stored: glue::Table,
    parameters: &Properties,
) -> Result<glue::TableInput> {
    glue::TableInput::builder()
        .name(stored.name)
        .set_description(stored.description)
        .set_owner(stored.owner)
        .set_last_access_time(stored.last_access_time)
        .set_last_analyzed_time(stored.last_analyzed_time)
        .retention(stored.retention)
        .set_storage_descriptor(stored.storage_descriptor)
        .set_partition_keys(Some(stored.partition_keys.unwrap_or_default()))
        .set_view_original_text(stored.view_original_text)
        .set_view_expanded_text(stored.view_expanded_text)
        .set_table_type(stored.table_type)
        .set_federated_table(stored.federated_table)
        .set_parameters(write_map(parameters))
        .build()
        .map_err(Error::internal)
}

/// A partition that says nothing of its format is stored as its table is.
pub(crate) fn read_partition(table: &TableRecord, stored: glue::Partition) -> PartitionRecord {
    let mut storage = read_storage(stored.storage_descriptor);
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
    partition.mark_as_read();
    partition
}

pub(crate) fn write_partition(partition: &PartitionRecord) -> Result<glue::PartitionInput> {
    Ok(glue::PartitionInput::builder()
        .set_values(Some(partition.values.clone()))
        .storage_descriptor(write_storage(&partition.storage)?)
        .set_parameters(write_map(&partition.parameters))
        .build())
}

pub(crate) fn updated_partition(
    stored: glue::Partition,
    edited: &PartitionRecord,
) -> glue::PartitionInput {
    let parameters = edited.updated_parameters(&read_map(stored.parameters));
    glue::PartitionInput::builder()
        .set_values(stored.values)
        .set_storage_descriptor(stored.storage_descriptor)
        .set_last_access_time(stored.last_access_time)
        .set_last_analyzed_time(stored.last_analyzed_time)
        .set_parameters(write_map(&parameters))
        .build()
}

fn read_storage(stored: Option<glue::StorageDescriptor>) -> StorageDescriptor {
    let mut storage = StorageDescriptor::default();
    let Some(stored) = stored else {
        return storage;
    };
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

fn write_storage(storage: &StorageDescriptor) -> Result<glue::StorageDescriptor> {
    let serde = glue::SerDeInfo::builder()
        .set_serialization_library(storage.serde.clone())
        .set_parameters(write_map(&storage.serde_parameters));
    let bucket_count = storage.bucket_count.and_then(|count| count.try_into().ok());
    Ok(glue::StorageDescriptor::builder()
        .set_columns(Some(write_columns(&storage.columns)?))
        .set_location(storage.location.clone())
        .set_input_format(storage.input_format.clone())
        .set_output_format(storage.output_format.clone())
        .serde_info(serde.build())
        .number_of_buckets(bucket_count.unwrap_or(-1))
        .set_bucket_columns(Some(storage.bucket_columns.clone()))
        .set_sort_columns(Some(Vec::new()))
        .set_parameters(write_map(&storage.parameters))
        .build())
}

fn read_columns(stored: Option<Vec<glue::Column>>) -> Vec<Column> {
    let read = |stored: glue::Column| {
        let mut column = Column::new(stored.name, stored.r#type.unwrap_or_default());
        column.comment = read_text(stored.comment);
        column
    };
    stored.into_iter().flatten().map(read).collect()
}

pub(crate) fn write_columns(columns: &[Column]) -> Result<Vec<glue::Column>> {
    let write = |column: &Column| {
        glue::Column::builder()
            .name(&column.name)
            .r#type(&column.hive_type)
            .set_comment(column.comment.clone())
            .build()
            .map_err(Error::internal)
    };
    columns.iter().map(write).collect()
}

/// Writers disagree on whether "none" is absent or empty.
fn read_text(stored: Option<String>) -> Option<String> {
    stored.filter(|text| !text.is_empty())
}

pub(crate) fn read_map(stored: Option<HashMap<String, String>>) -> Properties {
    stored.into_iter().flatten().collect()
}

fn write_map(properties: &Properties) -> Option<HashMap<String, String>> {
    Some(properties.clone().into_iter().collect())
}
