//! Equality delete files: each row is a key, and deletes every older row that has it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use lakelet_core::scan::{ColumnSource, DeletedKeys, read_file};
use lakelet_core::{Error, Result};

use crate::file_size;
use crate::manifest::Entry;
use crate::schema::Columns;
use crate::table::IcebergTable;

pub(super) async fn load(
    table: &IcebergTable,
    delete: &Entry,
    field_ids: &[i32],
) -> Result<Arc<DeletedKeys>> {
    let load = async {
        let key = Columns::with_ids(&table.metadata, field_ids)?;
        let file = Arc::new(file_size::data_file(table, delete, &key.mapping)?);
        let batches = read_file(table.storage(), (*file).clone(), Arc::clone(&key.arrow)).await?;

        // The scan reads a missing column as NULL, which here would delete the wrong rows.
        let stored = file.reader.open(&file, table.storage()).await?.schema();
        for (source, id) in key.mapping.columns.iter().zip(field_ids) {
            if !is_stored(source, *id, stored.fields()) {
                return Err(Error::corrupt(format!("it lacks its key field {id}")));
            }
        }
        let sources = key.mapping.columns.clone();
        let keys = DeletedKeys::new(key.arrow.fields().clone(), sources, &batches)?;
        let size = keys.memory_size();
        Ok((keys, size))
    };
    // A new schema may widen a key's type, and a new name mapping may change where it is found.
    let metadata = &table.metadata;
    let newest = metadata.schemas.last().map(|schema| schema.schema_id);
    let identity = (delete.size, field_ids, newest, metadata.name_mapping());
    let location = table.paths.resolve(&delete.path)?;
    table.cached(&location, identity, load).await
}

/// Whether a file has the field `id`, which `source` is or leads to.
fn is_stored(source: &ColumnSource, id: i32, stored: &Fields) -> bool {
    let is_source = |field: &&FieldRef| match field.metadata().get(PARQUET_FIELD_ID_META_KEY) {
        Some(stored_id) => stored_id.parse().ok() == source.field_id,
        None => source.names.contains(field.name()),
    };
    let found = stored.iter().find(is_source);
    match (found.map(|field| field.data_type()), &source.children[..]) {
        (Some(_), _) if source.field_id == Some(id) => true,
        (Some(DataType::Struct(members)), [inner]) => is_stored(inner, id, members),
        _ => false,
    }
}
