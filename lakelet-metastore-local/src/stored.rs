//! The JSON in which records are stored. It is part of the file format: never rename a field.
//!
//! A field that is absent has its default, so adding one needs no new format version unless an
//! older build, which ignores it, would then misread a table.

use lakelet_core::metastore::{
    Column, DatabaseRecord, PartitionRecord, Properties, StorageDescriptor, TableKind, TableRecord,
};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct StoredDatabase {
    location: Option<String>,
    comment: Option<String>,
    parameters: Properties,
}

impl StoredDatabase {
    pub(crate) fn new(record: DatabaseRecord) -> Self {
        Self {
            location: record.location,
            comment: record.comment,
            parameters: record.parameters,
        }
    }

    pub(crate) fn into_record(self, name: &str) -> DatabaseRecord {
        let mut record = DatabaseRecord::default();
        record.name = name.to_owned();
        record.location = self.location;
        record.comment = self.comment;
        record.parameters = self.parameters;
        record
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct StoredTable {
    kind: String,
    owner: Option<String>,
    storage: StoredStorage,
    partition_keys: Vec<StoredColumn>,
    parameters: Properties,
    view_original_text: Option<String>,
    view_expanded_text: Option<String>,
}

impl StoredTable {
    pub(crate) fn new(record: TableRecord) -> Self {
        Self {
            kind: record.kind.as_hive().to_owned(),
            owner: record.owner,
            storage: record.storage.into(),
            partition_keys: convert(record.partition_keys),
            parameters: record.parameters,
            view_original_text: record.view_original_text,
            view_expanded_text: record.view_expanded_text,
        }
    }

    pub(crate) fn into_record(self, database: &str, name: &str) -> TableRecord {
        let mut record = TableRecord::default();
        record.database = database.to_owned();
        record.name = name.to_owned();
        record.kind = TableKind::from_hive(&self.kind);
        record.owner = self.owner;
        record.storage = self.storage.into();
        record.partition_keys = convert(self.partition_keys);
        record.parameters = self.parameters;
        record.view_original_text = self.view_original_text;
        record.view_expanded_text = self.view_expanded_text;
        record
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct StoredPartition {
    storage: StoredStorage,
    parameters: Properties,
}

impl StoredPartition {
    pub(crate) fn new(record: PartitionRecord) -> Self {
        Self {
            storage: record.storage.into(),
            parameters: record.parameters,
        }
    }

    pub(crate) fn into_record(self, values: Vec<String>) -> PartitionRecord {
        let mut record = PartitionRecord::default();
        record.values = values;
        record.storage = self.storage.into();
        record.parameters = self.parameters;
        record
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct StoredStorage {
    columns: Vec<StoredColumn>,
    location: Option<String>,
    input_format: Option<String>,
    output_format: Option<String>,
    serde: Option<String>,
    serde_parameters: Properties,
    bucket_columns: Vec<String>,
    bucket_count: Option<u32>,
    parameters: Properties,
}

impl From<StorageDescriptor> for StoredStorage {
    fn from(storage: StorageDescriptor) -> Self {
        Self {
            columns: convert(storage.columns),
            location: storage.location,
            input_format: storage.input_format,
            output_format: storage.output_format,
            serde: storage.serde,
            serde_parameters: storage.serde_parameters,
            bucket_columns: storage.bucket_columns,
            bucket_count: storage.bucket_count,
            parameters: storage.parameters,
        }
    }
}

impl From<StoredStorage> for StorageDescriptor {
    fn from(stored: StoredStorage) -> Self {
        let mut storage = Self::default();
        storage.columns = convert(stored.columns);
        storage.location = stored.location;
        storage.input_format = stored.input_format;
        storage.output_format = stored.output_format;
        storage.serde = stored.serde;
        storage.serde_parameters = stored.serde_parameters;
        storage.bucket_columns = stored.bucket_columns;
        storage.bucket_count = stored.bucket_count;
        storage.parameters = stored.parameters;
        storage
    }
}

#[derive(Deserialize, Serialize)]
struct StoredColumn {
    name: String,
    hive_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
}

impl From<Column> for StoredColumn {
    fn from(column: Column) -> Self {
        Self {
            name: column.name,
            hive_type: column.hive_type,
            comment: column.comment,
        }
    }
}

impl From<StoredColumn> for Column {
    fn from(stored: StoredColumn) -> Self {
        let mut column = Self::new(stored.name, stored.hive_type);
        column.comment = stored.comment;
        column
    }
}

fn convert<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}
