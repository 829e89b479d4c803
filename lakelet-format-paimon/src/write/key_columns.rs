//! Repeats a table's key in the `_KEY_` columns of a data file.
//!
//! The library leaves them out, and Java Paimon before 1.0 can then neither read nor compact the
//! table. The encoded pages are copied as they are.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use datafusion::parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};

/// Java adds this to a column's id to number its copy.
const FIRST_KEY_ID: i32 = i32::MAX / 2;

pub(super) fn add(file: &Bytes, keys: &[String]) -> Result<Vec<u8>> {
    let footer = footer_of(file)?;
    let stored = footer.file_metadata().schema_descr();
    let find = |key: &String| {
        let mut leaves = stored.columns().iter();
        (leaves.position(|leaf| leaf.path().parts() == std::slice::from_ref(key)))
            .ok_or_else(|| ParquetError::General(format!("key `{key}` is not a plain column")))
    };
    // For each new leaf, the old one that it copies.
    let mut sources = keys.iter().map(find).collect::<Result<Vec<_>>>()?;
    let copies = sources.iter().map(|leaf| key_type(&stored.column(*leaf)));
    let mut fields = copies.collect::<Result<Vec<_>>>()?;
    fields.extend_from_slice(stored.root_schema().get_fields());
    sources.extend(0..stored.num_columns());

    let schema = Type::group_type_builder(stored.name()).with_fields(fields);
    let properties = properties_of(&footer).into();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.build()?.into(), properties)?;
    let leaves = writer.schema_descr().columns().to_vec();
    for number in 0..footer.num_row_groups() {
        let mut copy = writer.next_row_group()?;
        for (leaf, &source) in leaves.iter().zip(&sources) {
            copy_column(file, &footer, (number, source), leaf, &mut copy)?;
        }
        copy.close()?;
    }
    writer.into_inner()
}

pub(super) fn footer_of(file: &Bytes) -> Result<ParquetMetaData> {
    ParquetMetaDataReader::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .parse_and_finish(file)
}

/// For a copy of the file.
pub(super) fn properties_of(footer: &ParquetMetaData) -> WriterProperties {
    let mut notes = footer.file_metadata().key_value_metadata().cloned();
    if let Some(notes) = &mut notes {
        notes.retain(|note| note.key != ARROW_SCHEMA_META_KEY);
    }
    let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let codec = chunks.next().map(ColumnChunkMetaData::compression);
    WriterProperties::builder()
        .set_key_value_metadata(notes)
        .set_compression(codec.unwrap_or(Compression::UNCOMPRESSED))
        .build()
}

/// Adds the pages that a file has in one row group and column, as those of `leaf`.
pub(super) fn copy_column(
    file: &Bytes,
    footer: &ParquetMetaData,
    (number, source): (usize, usize),
    leaf: &ColumnDescPtr,
    copy: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
) -> Result<()> {
    let group = footer.row_group(number);
    let bounds = (footer.column_index()).and_then(|all| all.get(number)?.get(source));
    let offsets = (footer.offset_index()).and_then(|all| all.get(number)?.get(source));
    let chunk = ColumnCloseResult {
        bytes_written: group.column(source).compressed_size() as u64,
        rows_written: group.num_rows() as u64,
        metadata: renamed(group.column(source), leaf)?,
        bloom_filter: None,
        column_index: (bounds.filter(|index| !matches!(index, ColumnIndexMetaData::NONE))).cloned(),
        offset_index: offsets.cloned(),
    };
    copy.append_column(file, chunk)
}

fn key_type(column: &ColumnDescriptor) -> Result<Arc<Type>> {
    let name = format!("_KEY_{}", column.name());
    let info = column.self_type().get_basic_info();
    let id = info.has_id().then(|| info.id());
    let copy = Type::primitive_type_builder(&name, column.physical_type())
        .with_repetition(info.repetition())
        .with_logical_type(column.logical_type_ref().cloned())
        .with_converted_type(column.converted_type())
        .with_length(column.type_length())
        .with_precision(column.type_precision())
        .with_scale(column.type_scale())
        .with_id(id.map(|id| FIRST_KEY_ID.saturating_add(id)));
    Ok(Arc::new(copy.build()?))
}

fn renamed(chunk: &ColumnChunkMetaData, leaf: &ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    let copy = ColumnChunkMetaData::builder(Arc::clone(leaf))
        .set_compression(chunk.compression())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .set_data_page_offset(chunk.data_page_offset());
    match chunk.statistics() {
        Some(statistics) => copy.set_statistics(statistics.clone()).build(),
        None => copy.build(),
    }
}
