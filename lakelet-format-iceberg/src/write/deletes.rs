//! Writes which rows are deleted: in version 2 a file of positions for each data file, and in version 3
//! a vector for each, all in one Puffin file.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS,
};
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, ThinnedFile, vector_frame};
use lakelet_core::{Error, Result};
use roaring::RoaringTreemap;
use serde_json::json;

use super::row_changes::entries_of;
use crate::manifest::ListedFile;
use crate::partition::PartitionNamer;
use crate::table::IcebergTable;

const CONCURRENT_FILES: usize = 8;
const BATCH_ROWS: usize = 1 << 16;
const PUFFIN: &[u8] = b"PFA1";
/// The reserved column `_pos`, of which a vector holds values.
const ROW_POSITION: i32 = i32::MAX - 2;

/// The deleted rows of one data file.
pub(super) struct NewDeletes {
    pub(super) data: ListedFile,
    pub(super) location: Location,
    pub(super) size: u64,
    pub(super) rows: u64,
    /// Where it is in a Puffin file.
    pub(super) vector: Option<Range<u64>>,
}

pub(super) async fn write(
    table: &IcebergTable,
    files: &[ThinnedFile],
    staged: &StagedFiles,
) -> Result<Vec<NewDeletes>> {
    let planned = Vec::from_iter(files.iter().map(|thinned| thinned.file.as_ref()));
    let entries = entries_of(table, &planned).await?;
    let each = entries
        .into_iter()
        .zip(files.iter().map(|thinned| Arc::clone(&thinned.deleted)));
    let folder = table.data_folder()?;
    if table.metadata.format_version > 2 {
        return vectors(each.collect(), &folder, staged).await;
    }
    let writes = each.map(|(data, deleted)| positions(table, data, deleted, &folder, staged));
    stream::iter(Vec::from_iter(writes))
        .buffered(CONCURRENT_FILES)
        .try_collect()
        .await
}

async fn vectors(
    files: Vec<(ListedFile, Arc<RoaringTreemap>)>,
    folder: &Location,
    staged: &StagedFiles,
) -> Result<Vec<NewDeletes>> {
    let location = folder.join(&format!("{}-deletes.puffin", uuid::Uuid::new_v4()))?;
    let mut file = staged.create(&location)?;
    file.append(PUFFIN)?;
    let mut written = Vec::new();
    let mut blobs = Vec::new();
    for (data, deleted) in files {
        let start = file.size();
        file.append(&vector_frame(&deleted)?)?;
        blobs.push(json!({
            "type": "deletion-vector-v1",
            "fields": [ROW_POSITION],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": start,
            "length": file.size() - start,
            "properties": {"referenced-data-file": data.path, "cardinality": deleted.len().to_string()},
        }));
        written.push(NewDeletes {
            data,
            location: location.clone(),
            size: 0,
            rows: deleted.len(),
            vector: Some(start..file.size()),
        });
    }
    let footer = json!({"blobs": blobs, "properties": {"created-by": "lakelet"}}).to_string();
    let length = (footer.len() as u32).to_le_bytes();
    file.append(&[PUFFIN, footer.as_bytes(), &length, &[0; 4], PUFFIN].concat())?;
    written
        .iter_mut()
        .for_each(|vector| vector.size = file.size());
    staged.publish(file).await.map(|()| written)
}

async fn positions(
    table: &IcebergTable,
    data: ListedFile,
    deleted: Arc<RoaringTreemap>,
    folder: &Location,
    staged: &StagedFiles,
) -> Result<NewDeletes> {
    let namer = PartitionNamer::new(&table.metadata, table.metadata.spec(data.manifest.spec_id)?);
    let folder = folder.join(&namer.name(&data.partition))?;
    let location = folder.join(&format!("{}-deletes.parquet", uuid::Uuid::new_v4()))?;
    let rows = deleted.len();
    let path = data.path.to_string();
    let bytes = tokio::task::spawn_blocking(move || encode(&path, &deleted));
    let bytes = bytes.await.map_err(Error::internal)??;
    let size = bytes.len() as u64;
    staged.put(&location, bytes).await?;
    Ok(NewDeletes {
        data,
        location,
        size,
        rows,
        vector: None,
    })
}

fn encode(path: &str, deleted: &RoaringTreemap) -> Result<Vec<u8>> {
    let field = |name, data_type, id: i32| {
        Field::new(name, data_type, false)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into())
    };
    let one_text = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let schema = Arc::new(Schema::new(vec![
        field("file_path", one_text, RESERVED_FIELD_ID_DELETE_FILE_PATH),
        field("pos", DataType::Int64, RESERVED_FIELD_ID_DELETE_FILE_POS),
    ]));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_column_dictionary_enabled("pos".into(), false);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
    let path: ArrayRef = Arc::new(StringArray::from(vec![path]));
    let mut positions = deleted.iter().map(u64::cast_signed).peekable();
    while positions.peek().is_some() {
        let some =
            Int64Array::from_iter_values(Vec::from_iter(positions.by_ref().take(BATCH_ROWS)));
        let paths =
            DictionaryArray::try_new(Int8Array::from_value(0, some.len()), Arc::clone(&path))?;
        writer.write(&RecordBatch::try_new(
            Arc::clone(&schema),
            vec![Arc::new(paths), Arc::new(some)],
        )?)?;
    }
    Ok(writer.into_inner()?)
}
