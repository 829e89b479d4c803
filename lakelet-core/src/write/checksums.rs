//! Gives Parquet pages the checksums that the Parquet library does not write.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use datafusion::parquet::schema::types::SchemaDescriptor;

use crate::scan::StoredPage;
use crate::{Error, Result};

/// One column of a row group. The offsets in its description count from its first page.
pub(super) struct ColumnChunk {
    pub(super) pages: Bytes,
    pub(super) description: ColumnCloseResult,
}

pub(super) fn with_checksums(
    chunks: Vec<ArrowColumnChunk>,
    schema: &SchemaDescriptor,
) -> Result<Vec<ColumnChunk>> {
    let descriptions = Vec::from_iter(chunks.iter().map(|chunk| chunk.close().clone()));
    let length_of = |chunk: &ColumnCloseResult| chunk.metadata.compressed_size() as usize;

    // A chunk gives its bytes up only to the writer of a row group.
    let length = descriptions.iter().map(length_of).sum();
    let mut written = TrackedWrite::new(Vec::with_capacity(length));
    let schema = Arc::new(schema.clone());
    let mut group = SerializedRowGroupWriter::new(schema, Arc::default(), &mut written, 0, None);
    for chunk in chunks {
        chunk.append_to_row_group(&mut group)?;
    }
    group.close()?;

    let mut written = Bytes::from(written.into_inner()?);
    let rewritten = |description| rewrite(&written.split_to(length_of(&description)), description);
    descriptions.into_iter().map(rewritten).collect()
}

fn rewrite(old_pages: &[u8], mut description: ColumnCloseResult) -> Result<ColumnChunk> {
    let unexpected = || Error::internal("a page was not encoded as expected");
    // A checksum takes six bytes, and most chunks have few pages.
    let mut pages = Vec::with_capacity(old_pages.len() + 1024);
    let mut new_offsets = HashMap::from([(0, 0)]);
    let mut rest = old_pages;
    while !rest.is_empty() {
        let page = StoredPage::take(&mut rest).ok_or_else(unexpected)?;
        page.write_with_checksum(&mut pages)
            .ok_or_else(unexpected)?;
        new_offsets.insert((old_pages.len() - rest.len()) as i64, pages.len() as i64);
    }
    let moved = |offset: i64| new_offsets.get(&offset).copied().ok_or_else(unexpected);

    if let Some(index) = &mut description.offset_index {
        for page in &mut index.page_locations {
            let end = moved(page.offset + i64::from(page.compressed_page_size))?;
            page.offset = moved(page.offset)?;
            page.compressed_page_size = (end - page.offset) as i32;
        }
    }
    let added = (pages.len() - old_pages.len()) as i64;
    let old = &description.metadata;
    description.metadata = (old.clone().into_builder())
        .set_data_page_offset(moved(old.data_page_offset())?)
        .set_total_compressed_size(old.compressed_size() + added)
        .set_total_uncompressed_size(old.uncompressed_size() + added)
        .build()?;
    description.bytes_written += added as u64;
    Ok(ColumnChunk {
        pages: pages.into(),
        description,
    })
}
