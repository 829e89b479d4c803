//! Decompresses the pages of the two usual codecs. The Parquet library first fills each buffer with zeros, or
//! copies it afterwards, and makes new zstd contexts for each column chunk.

#![expect(
    unsafe_code,
    reason = "`snap` can only write to a slice, and filling that first costs a seventh of its time"
)]

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::page_index::offset_index::PageLocation;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use zstd::zstd_safe::{DCtx, find_frame_compressed_size, get_error_name, get_frame_content_size};

use super::chunks::Chunks;
use crate::Result;
use crate::codec::{Codec, SNAPPY_MAX_RATIO};
use crate::scan::file_bytes::cut_short;

/// A page's header has 32 bits for its size.
const MOST_BYTES: usize = i32::MAX as usize;

/// The pages of a column chunk.
pub(super) struct Pages {
    pub(super) stored: Box<dyn PageReader>,
    /// Unless that reader decompresses them.
    codec: Option<Codec>,
}

impl Pages {
    pub(super) fn new(
        bytes: Arc<Chunks>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        locations: Option<Vec<PageLocation>>,
    ) -> Result<Self> {
        let codec = match chunk.compression() {
            Compression::SNAPPY => Some(Codec::Snappy),
            // Java's frames do not tell their length, which the library takes from the page's header.
            Compression::ZSTD(_) if bytes.first_page(chunk).and_then(length_of_frame).is_some() => {
                Some(Codec::Zstd)
            }
            _ => None,
        };
        let left = codec.map_or(chunk.compression(), |_| Compression::UNCOMPRESSED);
        let chunk = chunk.clone().into_builder().set_compression(left).build()?;
        let stored = Box::new(SerializedPageReader::new(bytes, &chunk, rows, locations)?);
        Ok(Self { stored, codec })
    }

    pub(super) fn next_page(&mut self) -> Result<Page> {
        let mut page = self.stored.get_next_page()?.ok_or_else(cut_short)?;
        let (bytes, levels) = match &mut page {
            Page::DataPageV2 {
                is_compressed: false,
                ..
            } => return Ok(page),
            Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => (
                buf,
                *def_levels_byte_len as usize + *rep_levels_byte_len as usize,
            ),
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, packed) = bytes.split_at_checked(levels).ok_or_else(cut_short)?;
        // A page of NULLs may have nothing after its levels.
        *bytes = match self.codec.filter(|_| !packed.is_empty()) {
            Some(Codec::Snappy) => after_snappy(levels, packed)?,
            Some(_) => after_zstd(levels, packed)?,
            None => return Ok(page),
        };
        Ok(page)
    }
}

fn with_room(levels: &[u8], room: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(levels.len() + room);
    bytes.extend_from_slice(levels);
    bytes
}

fn after_snappy(levels: &[u8], packed: &[u8]) -> Result<Bytes> {
    let damaged = |error: snap::Error| Codec::Snappy.damaged(&error);
    let length = snap::raw::decompress_len(packed).map_err(damaged)?;
    if length > MOST_BYTES.min(packed.len().saturating_mul(SNAPPY_MAX_RATIO)) {
        return Err(cut_short());
    }
    let mut bytes = with_room(levels, length);
    let room = bytes.spare_capacity_mut().as_mut_ptr().cast();
    // SAFETY: the room is ours and that long. `snap` only copies bytes into it, and looks at none of them.
    let room = unsafe { std::slice::from_raw_parts_mut(room, length) };
    let written = (snap::raw::Decoder::new().decompress(packed, room)).map_err(damaged)?;
    // SAFETY: it has written so many.
    unsafe { bytes.set_len(levels.len() + written) };
    Ok(bytes.into())
}

/// What the bytes expand to, if they are one zstd frame that tells it.
fn length_of_frame(packed: &[u8]) -> Option<usize> {
    let length = usize::try_from(get_frame_content_size(packed).ok()??).ok()?;
    (length <= MOST_BYTES && find_frame_compressed_size(packed) == Ok(packed.len()))
        .then_some(length)
}

fn after_zstd(levels: &[u8], packed: &[u8]) -> Result<Bytes> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    let Some(length) = length_of_frame(packed) else {
        let values = Codec::Zstd.decompress(packed, MOST_BYTES)?;
        return Ok([levels, &values].concat().into());
    };
    let mut bytes = std::io::Cursor::new(with_room(levels, length));
    bytes.set_position(levels.len() as u64);
    let outcome = CONTEXT.with_borrow_mut(|context| context.decompress(&mut bytes, packed));
    outcome.map_err(|code| Codec::Zstd.damaged(&get_error_name(code)))?;
    Ok(bytes.into_inner().into())
}
