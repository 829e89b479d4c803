//! A Parquet file's footer and page index, as they are cached.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::arrow::async_reader::{AsyncFileReader, ParquetObjectReader};
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::FOOTER_SIZE;
use datafusion::parquet::file::metadata::{
    FileMetaData, FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use datafusion::parquet::schema::types::SchemaDescriptor;

use super::statistics::without_misleading;
use super::{private_fields, schema};
use crate::Result;

/// Enough for most footers to come in one request.
const FOOTER_PREFETCH: usize = 64 * 1024;

pub(super) struct Footer {
    pub(super) metadata: Arc<ParquetMetaData>,
    pub(super) schema: SchemaRef,
    /// `schema` as Arrow's reader is given it, with text as bytes.
    pub(super) reader_schema: SchemaRef,
}

impl Footer {
    pub(super) async fn load(mut bytes: ParquetObjectReader, size: u64) -> Result<(Self, usize)> {
        let stored = without_misleading(stored_metadata(&mut bytes, size).await?)?;
        let schema = schema::of_file(stored.file_metadata())?;
        let metadata = for_the_library(stored)?;
        let memory = metadata.memory_size() + 2 * schema.fields().size();
        let footer = Self {
            metadata: Arc::new(metadata),
            reader_schema: Arc::new(schema::with_text_as_bytes(&schema)),
            schema: Arc::new(schema),
        };
        Ok((footer, memory))
    }

    /// The leaf columns that make up a column.
    pub(super) fn leaves(&self, column: usize) -> impl Iterator<Item = usize> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let leaves = 0..descriptor.num_columns();
        leaves.filter(move |leaf| descriptor.get_column_root_idx(*leaf) == column)
    }

    /// The footer with the bounds and places of the pages.
    pub(super) async fn load_page_index(
        &self,
        mut bytes: ParquetObjectReader,
    ) -> Result<(ParquetMetaData, usize)> {
        let mut reader = ParquetMetaDataReader::new_with_metadata(self.metadata.as_ref().clone())
            .with_page_index_policy(PageIndexPolicy::Optional);
        reader.load_page_index(&mut bytes).await?;
        let metadata = reader.finish()?;
        let memory = metadata.memory_size();
        Ok((metadata, memory))
    }
}

async fn stored_metadata(bytes: &mut ParquetObjectReader, size: u64) -> Result<ParquetMetaData> {
    let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_PREFETCH));
    match reader.load_and_finish(&mut *bytes, size).await {
        Err(error @ ParquetError::External(_)) => Err(error.into()),
        Err(error) => Ok(without_private_fields(bytes, size).await.ok_or(error)?),
        Ok(metadata) => Ok(metadata),
    }
}

async fn without_private_fields(
    bytes: &mut ParquetObjectReader,
    size: u64,
) -> Option<ParquetMetaData> {
    let end = size.checked_sub(FOOTER_SIZE as u64)?;
    let tail = bytes.get_bytes(end..size).await.ok()?;
    let tail = FooterTail::try_new(tail.first_chunk()?).ok()?;
    let start = end.checked_sub(tail.metadata_length() as u64)?;
    let footer = bytes.get_bytes(start..end).await.ok()?;
    ParquetMetaDataReader::decode_metadata(&private_fields::left_out(&footer)?).ok()
}

/// Takes out what Java's reader passes over, and the Parquet library would stumble on.
fn for_the_library(stored: ParquetMetaData) -> Result<ParquetMetaData> {
    let file = stored.file_metadata().clone();
    let mut groups = stored.into_builder().take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        // Some writers put 0 for a chunk that has no dictionary.
        if chunk.dictionary_page_offset() == Some(0) {
            let builder = chunk.clone().into_builder();
            *chunk = builder.set_dictionary_page_offset(None).build()?;
        }
    }
    // Some leave the file's own count at 0.
    let rows = (groups.iter().map(|group| group.num_rows())).fold(0, i64::saturating_add);
    let mut notes = file.key_value_metadata().cloned().unwrap_or_default();
    notes.retain(|note| note.key != ARROW_SCHEMA_META_KEY);
    let root = schema::without_text_annotations(&file.schema_descr().root_schema_ptr())?;
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        Some(notes),
        Arc::new(SchemaDescriptor::new(root)),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, groups))
}
