//! Position delete files: each row is the path of a data file, and a position in that file.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
pub(super) use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_POS as POSITION;
use lakelet_core::scan::{ColumnMapping, MatchBy, read_file};
use lakelet_core::{Error, Result};
use roaring::RoaringTreemap;

use crate::file_size;
use crate::manifest::Entry;
use crate::paths::{is_same_file, within_store};
use crate::table::IcebergTable;

/// Each path in a delete file with its positions, sorted by the path [`within_store`].
pub(super) struct PositionsByPath(Vec<(String, Arc<RoaringTreemap>)>);

impl PositionsByPath {
    /// One set for each spelling of the data file's path.
    pub(super) fn of(&self, data_file: &str) -> Vec<Arc<RoaringTreemap>> {
        let wanted = within_store(data_file);
        let first = (self.0).partition_point(|(path, _)| within_store(path) < wanted);
        (self.0[first..].iter())
            .take_while(|(path, _)| within_store(path) == wanted)
            .filter(|(path, _)| is_same_file(path, data_file))
            .map(|(_, positions)| Arc::clone(positions))
            .collect()
    }
}

pub(super) async fn load(table: &IcebergTable, delete: &Entry) -> Result<Arc<PositionsByPath>> {
    let load = async {
        let field = |name, data_type, id: i32| {
            let id = (PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
            Field::new(name, data_type, false).with_metadata([id].into())
        };
        let schema = Arc::new(Schema::new(vec![
            field("file_path", DataType::Utf8View, PATH),
            field("pos", DataType::Int64, POSITION),
        ]));
        let mapping = Arc::new(ColumnMapping::of_fields(MatchBy::FieldId, schema.fields()));
        let file = file_size::data_file(table, delete, &mapping)?;
        let by_path = group(&read_file(table.storage(), file, schema).await?)?;
        let sizes = (by_path.0.iter()).map(|(path, set)| path.len() + set.serialized_size() + 128);
        let size = sizes.sum();
        Ok((by_path, size))
    };
    let location = table.paths.resolve(&delete.path)?;
    table.cached(&location, delete.size, load).await
}

fn group(batches: &[RecordBatch]) -> Result<PositionsByPath> {
    let mut by_path = HashMap::<&str, RoaringTreemap>::new();
    for batch in batches {
        let paths = batch.column(0).as_string_view();
        let positions = batch.column(1).as_primitive::<Int64Type>().values();
        // Rows are sorted by path, so that one look-up serves a long run of them.
        let mut rows = paths.iter().flatten().zip(positions).peekable();
        while let Some(&(path, _)) = rows.peek() {
            let deleted = by_path.entry(path).or_default();
            while let Some((_, &position)) = rows.next_if(|row| row.0 == path) {
                let negative = |_| Error::corrupt(format!("it deletes position {position}"));
                deleted.insert(position.try_into().map_err(negative)?);
            }
        }
    }
    let owned = |(path, deleted): (&str, _)| (path.to_owned(), Arc::new(deleted));
    let mut sorted = Vec::from_iter(by_path.into_iter().map(owned));
    sorted.sort_by(|a, b| within_store(&a.0).cmp(within_store(&b.0)));
    Ok(PositionsByPath(sorted))
}
