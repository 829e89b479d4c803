//! Fetches the bytes that a row group's wanted columns and rows are in.

use std::ops::Range;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::page_index::offset_index::PageLocation;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use super::skipping::WantedRows;
use crate::Result;
use crate::scan::file_bytes::{FileBytes, cut_short};

/// Parts of a file, each with its offset, ascending.
#[derive(Clone, Debug)]
pub(super) struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    pub(super) async fn fetch(file: &FileBytes, ranges: &[Range<u64>]) -> Result<Self> {
        let offsets = ranges.iter().map(|range| range.start);
        Ok(Self(offsets.zip(file.ranges(ranges).await?).collect()))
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
        let rest = self.from(start)?;
        match length <= rest.len() {
            true => Ok(rest.slice(..length)),
            false => Err(outside()),
        }
    }
}

/// Where the wanted rows of these leaf columns are stored, ascending.
pub(super) fn ranges(
    metadata: &ParquetMetaData,
    wanted: &WantedRows,
    leaves: &[usize],
) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    for &leaf in leaves {
        let chunk = metadata.row_group(wanted.group).column(leaf);
        let start = chunk.dictionary_page_offset();
        if start.unwrap_or(chunk.data_page_offset()) < 0 || chunk.compressed_size() < 0 {
            return Err(cut_short());
        }
        let (start, length) = chunk.byte_range();
        match (&wanted.pages, page_locations(metadata, wanted.group, leaf)) {
            (Some(selection), Some(pages @ [first, ..])) => {
                let dictionary = start..first.offset as u64;
                ranges.extend((!dictionary.is_empty()).then_some(dictionary));
                ranges.extend(selection.scan_ranges(pages));
            }
            _ => ranges.push(start..start + length),
        }
    }
    ranges.sort_by_key(|range| (range.start, range.end));
    Ok(ranges)
}

pub(super) fn page_locations(
    metadata: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Option<&[PageLocation]> {
    Some(
        metadata
            .offset_index()?
            .get(group)?
            .get(leaf)?
            .page_locations(),
    )
}
