//! Fetches the bytes that a row group's wanted columns and rows are in.

use std::ops::Range;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::page_index::offset_index::PageLocation;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::page_header::StoredPage;
use super::skipping::WantedRows;
use crate::scan::file_bytes::{FileBytes, cut_short, split_front};
use crate::{Context, Error, Result};

/// Where some whole pages of one column are in a file.
pub(super) struct PageRange {
    bytes: Range<u64>,
    column: ColumnDescPtr,
}

impl PageRange {
    pub(super) fn size(&self) -> u64 {
        self.bytes.end.saturating_sub(self.bytes.start)
    }
}

/// Parts of a file, each with its offset, ascending.
#[derive(Clone, Debug)]
pub(super) struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    pub(super) async fn fetch(file: &FileBytes, ranges: &[PageRange]) -> Result<Self> {
        let wanted = Vec::from_iter(ranges.iter().map(|range| range.bytes.clone()));
        let fetched = file.ranges(&wanted).await?;
        for (pages, PageRange { column, .. }) in fetched.iter().zip(ranges) {
            check(pages, column).context(|| cannot_read(column))?;
        }
        let offsets = wanted.iter().map(|range| range.start);
        Ok(Self(offsets.zip(fetched).collect()))
    }

    /// As it is stored, without its header.
    pub(super) fn first_page(&self, chunk: &ColumnChunkMetaData) -> Option<&[u8]> {
        let start = chunk.byte_range().0;
        let at = self.0.binary_search_by_key(&start, |(start, _)| *start);
        Some(StoredPage::take(&mut self.0[at.ok()?].1.as_ref())?.body)
    }

    fn from(&self, offset: u64) -> ParquetResult<Bytes> {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        match before.last() {
            Some((start, bytes)) if offset - start <= bytes.len() as u64 => {
                Ok(bytes.slice((offset - start) as usize..))
            }
            _ => Err(outside()),
        }
    }
}

/// Refuses the pages that the Parquet library would misread, or panic at. It reports other damage itself.
fn check(mut pages: &[u8], column: &ColumnDescriptor) -> Result<()> {
    while let Some(page) = StoredPage::take(&mut pages) {
        if page.fails_its_checksum() {
            let problem = "a page is damaged: it does not match its checksum";
            return Err(Error::corrupt(problem));
        }
        if page.lacks_details {
            return Err(cut_short());
        }
        // Java also names this encoding for the levels that a column lacks.
        if (page.has_bit_packed_definitions && column.max_def_level() > 0)
            || (page.has_bit_packed_repetitions && column.max_rep_level() > 0)
        {
            return Err(Error::unsupported(
                "levels in the BIT_PACKED encoding are not supported: writers disagree on the order of its bits",
            ));
        }
    }
    Ok(())
}

fn cannot_read(column: &ColumnDescriptor) -> String {
    format!("cannot read column `{}`", column.path().string())
}

fn outside() -> ParquetError {
    ParquetError::EOF("a page lies outside its column".into())
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        (self.0.last()).map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(self.from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        split_front(&mut self.from(start)?, length).ok_or_else(outside)
    }
}

/// Where the wanted rows of these leaf columns are stored, ascending.
pub(super) fn ranges(
    metadata: &ParquetMetaData,
    wanted: &WantedRows,
    leaves: &[usize],
) -> Result<Vec<PageRange>> {
    let mut ranges = Vec::new();
    for &leaf in leaves {
        let chunk = metadata.row_group(wanted.group).column(leaf);
        if chunk.compression() == Compression::LZO {
            return Err(Error::unsupported("Parquet's LZO codec is not supported")
                .context(cannot_read(chunk.column_descr())));
        }
        let of_column = |bytes| PageRange {
            bytes,
            column: chunk.column_descr_ptr(),
        };
        let start = chunk.dictionary_page_offset();
        if start.unwrap_or(chunk.data_page_offset()) < 0 || chunk.compressed_size() < 0 {
            return Err(cut_short());
        }
        let (start, length) = chunk.byte_range();
        match (&wanted.pages, page_locations(metadata, wanted.group, leaf)) {
            (Some(selection), Some(pages @ [first, ..])) => {
                let dictionary = start..first.offset as u64;
                ranges.extend((!dictionary.is_empty()).then(|| of_column(dictionary)));
                ranges.extend(selection.scan_ranges(pages).into_iter().map(of_column));
            }
            _ => ranges.push(of_column(start..start + length)),
        }
    }
    ranges.sort_by_key(|range| (range.bytes.start, range.bytes.end));
    Ok(ranges)
}

pub(super) fn page_locations(
    metadata: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&[PageLocation]> {
    let index = metadata.offset_index()?.get(group)?.get(leaf)?;
    Some(index.page_locations())
}
