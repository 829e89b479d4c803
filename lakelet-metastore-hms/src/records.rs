//! Converts between Thrift's records and core's.
//!
//! What we write has every list and map, even if empty, since Java readers do not expect nulls.

use std::time::{SystemTime, UNIX_EPOCH};

use hive_metastore as hms;
use lakelet_core::metastore::{
    Column, DatabaseRecord, PartitionRecord, Properties, StorageDescriptor, TableKind, TableRecord,
};
use pilota::{AHashMap, FastStr};

use crate::client::Client;

/// The parameter by which Hive tells an external table, whatever its `tableType` says.
const EXTERNAL: &str = "EXTERNAL";

pub(crate) fn read_database(name: &str, stored: hms::Database) -> DatabaseRecord {
    let mut database = DatabaseRecord::default();
    database.name = name.to_owned();
    database.location = read_text(stored.location_uri);
    database.comment = read_text(stored.description);
    database.parameters = read_map(stored.parameters);
    database
}

pub(crate) fn write_database(database: &DatabaseRecord, client: &Client) -> hms::Database {
    hms::Database {
        name: Some(FastStr::new(&database.name)),
        description: write_text(&database.comment),
        location_uri: write_text(&database.location),
        parameters: write_map(&database.parameters),
        owner_name: Some(client.user()),
        catalog_name: client.catalog(),
        owner_type: Some(hms::PrincipalType::USER),
        ..Default::default()
    }
}

pub(crate) fn read_table(database: &str, name: &str, stored: hms::Table) -> TableRecord {
    let mut table = TableRecord::default();
    table.database = database.to_owned();
    table.name = name.to_owned();
    table.owner = read_text(stored.owner);
    table.storage = read_storage(stored.sd.unwrap_or_default());
    table.partition_keys = read_columns(stored.partition_keys);
    table.parameters = read_map(stored.parameters);
    table.view_original_text = read_text(stored.view_original_text);
    table.view_expanded_text = read_text(stored.view_expanded_text);
    table.kind = match TableKind::from_hive(&stored.table_type.unwrap_or_default()) {
        TableKind::Managed if table.parameter_is(EXTERNAL, "TRUE") => TableKind::External,
        kind => kind,
    };
    table.mark_as_read();
    table
}

pub(crate) fn write_table(table: &TableRecord, client: &Client) -> hms::Table {
    let mut parameters = table.parameters.clone();
    if table.kind == TableKind::External {
        parameters.insert(EXTERNAL.to_owned(), "TRUE".to_owned());
    }
    hms::Table {
        table_name: Some(FastStr::new(&table.name)),
        db_name: Some(FastStr::new(&table.database)),
        owner: write_text(&table.owner).or_else(|| Some(client.user())),
        cat_name: client.catalog(),
        create_time: Some(now()),
        last_access_time: Some(0),
        retention: Some(0),
        sd: Some(write_storage(&table.storage)),
        partition_keys: write_columns(&table.partition_keys),
        parameters: write_map(&parameters),
        view_original_text: write_text(&table.view_original_text),
        view_expanded_text: write_text(&table.view_expanded_text),
        table_type: Some(table.kind.as_hive().into()),
        ..Default::default()
    }
}

pub(crate) fn read_partition(stored: hms::Partition) -> PartitionRecord {
    let mut partition = PartitionRecord::default();
    partition.values = read_list(stored.values.unwrap_or_default());
    partition.storage = read_storage(stored.sd.unwrap_or_default());
    partition.parameters = read_map(stored.parameters);
    partition.mark_as_read();
    partition
}

pub(crate) fn write_partition(
    table: &TableRecord,
    partition: &PartitionRecord,
    client: &Client,
) -> hms::Partition {
    hms::Partition {
        values: Some(write_list(&partition.values)),
        cat_name: client.catalog(),
        db_name: Some(FastStr::new(&table.database)),
        table_name: Some(FastStr::new(&table.name)),
        create_time: Some(now()),
        last_access_time: Some(0),
        sd: Some(write_storage(&partition.storage)),
        parameters: write_map(&partition.parameters),
        ..Default::default()
    }
}

fn read_storage(stored: hms::StorageDescriptor) -> StorageDescriptor {
    let serde = stored.serde_info.unwrap_or_default();
    let mut storage = StorageDescriptor::default();
    storage.columns = read_columns(stored.cols);
    storage.location = read_text(stored.location);
    storage.input_format = read_text(stored.input_format);
    storage.output_format = read_text(stored.output_format);
    storage.serde = read_text(serde.serialization_lib);
    storage.serde_parameters = read_map(serde.parameters);
    storage.bucket_columns = read_list(stored.bucket_cols.unwrap_or_default());
    let bucket_count = stored.num_buckets.filter(|count| *count > 0);
    storage.bucket_count = bucket_count.map(i32::unsigned_abs);
    storage.parameters = read_map(stored.parameters);
    storage
}

fn write_storage(storage: &StorageDescriptor) -> hms::StorageDescriptor {
    let not_skewed = hms::SkewedInfo {
        skewed_col_names: Some(Vec::new()),
        skewed_col_values: Some(Vec::new()),
        skewed_col_value_location_maps: Some(AHashMap::new()),
    };
    let bucket_count = storage.bucket_count.and_then(|count| count.try_into().ok());
    hms::StorageDescriptor {
        cols: write_columns(&storage.columns),
        location: write_text(&storage.location),
        input_format: write_text(&storage.input_format),
        output_format: write_text(&storage.output_format),
        compressed: Some(false),
        num_buckets: bucket_count.or(Some(-1)),
        serde_info: Some(hms::SerDeInfo {
            name: None,
            serialization_lib: write_text(&storage.serde),
            parameters: write_map(&storage.serde_parameters),
        }),
        bucket_cols: Some(write_list(&storage.bucket_columns)),
        sort_cols: Some(Vec::new()),
        parameters: write_map(&storage.parameters),
        skewed_info: Some(not_skewed),
        stored_as_sub_directories: Some(false),
    }
}

fn read_columns(stored: Option<Vec<hms::FieldSchema>>) -> Vec<Column> {
    let read = |field: hms::FieldSchema| {
        let name = field.name.unwrap_or_default();
        let mut column = Column::new(name, field.r#type.unwrap_or_default());
        column.comment = read_text(field.comment);
        column
    };
    stored.into_iter().flatten().map(read).collect()
}

pub(crate) fn write_columns(columns: &[Column]) -> Option<Vec<hms::FieldSchema>> {
    let write = |column: &Column| hms::FieldSchema {
        name: Some(FastStr::new(&column.name)),
        r#type: Some(FastStr::new(&column.hive_type)),
        comment: write_text(&column.comment),
    };
    Some(columns.iter().map(write).collect())
}

/// Writers disagree on whether "none" is absent or empty.
fn read_text(stored: Option<FastStr>) -> Option<String> {
    stored.filter(|text| !text.is_empty()).map(String::from)
}

fn write_text(text: &Option<String>) -> Option<FastStr> {
    text.as_ref().map(FastStr::new)
}

pub(crate) fn read_list(stored: Vec<FastStr>) -> Vec<String> {
    stored.into_iter().map(String::from).collect()
}

pub(crate) fn write_list(items: &[String]) -> Vec<FastStr> {
    items.iter().map(FastStr::new).collect()
}

pub(crate) fn read_map(stored: Option<AHashMap<FastStr, FastStr>>) -> Properties {
    let read = |(key, value)| (String::from(key), String::from(value));
    stored.into_iter().flatten().map(read).collect()
}

pub(crate) fn write_map(properties: &Properties) -> Option<AHashMap<FastStr, FastStr>> {
    let write = |(key, value)| (FastStr::new(key), FastStr::new(value));
    Some(properties.iter().map(write).collect())
}

fn now() -> i32 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    i32::try_from(since_epoch.unwrap_or_default().as_secs()).unwrap_or(i32::MAX)
}
