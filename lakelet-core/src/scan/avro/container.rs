//! The framing of an Avro file: a header, then blocks of rows, each followed by the sync marker.

use std::collections::HashMap;

use bytes::{Buf, Bytes};

use crate::scan::codec::Codec;
use crate::scan::file_bytes::{FileBytes, cut_short};
use crate::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_LENGTH: usize = 16;
/// How much is fetched at once: at least enough for most headers and blocks, and never much more.
const MIN_FETCH: u64 = 64 * 1024;
const MAX_FETCH: u64 = 8 * 1024 * 1024;
/// Writers aim for blocks of well under a megabyte.
const MAX_BLOCK_SIZE: usize = 1 << 30;

pub(super) struct Header {
    /// The entries that are text.
    pub(super) metadata: HashMap<String, String>,
    codec: Option<Codec>,
    sync: Bytes,
    /// Where the first block starts.
    pub(super) length: u64,
}

impl Header {
    pub(super) async fn load(bytes: &FileBytes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, 0, 0);
        if bytes.file.size < MAGIC.len() as u64 || cursor.take(MAGIC.len()).await? != MAGIC {
            return Err(Error::corrupt("it is not an Avro file"));
        }
        let mut metadata = HashMap::new();
        loop {
            let entries = cursor.long().await?;
            if entries == 0 {
                break;
            } else if entries < 0 {
                let _size = cursor.long().await?;
            }
            for _ in 0..entries.unsigned_abs() {
                let (key, value) = (cursor.sized().await?, cursor.sized().await?);
                if let (Ok(key), Ok(value)) = (str::from_utf8(&key), str::from_utf8(&value)) {
                    metadata.insert(key.to_string(), value.to_string());
                }
            }
        }
        let codec = match metadata.get("avro.codec").map(String::as_str) {
            None | Some("null") => None,
            Some("deflate") => Some(Codec::Deflate),
            Some("snappy") => Some(Codec::Snappy),
            Some("zstandard") => Some(Codec::Zstd),
            Some("bzip2") => Some(Codec::Bzip2),
            Some("xz") => Some(Codec::Xz),
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "Avro's `{other}` codec is not supported"
                )));
            }
        };
        // A copy, so that the cache does not hold on to all that was fetched.
        let sync = Bytes::copy_from_slice(&cursor.take(SYNC_LENGTH).await?);
        Ok(Self {
            metadata,
            codec,
            sync,
            length: cursor.position(),
        })
    }

    /// The encoded rows of a block.
    pub(super) fn decompress(&self, block: &Block) -> Result<Bytes> {
        match self.codec {
            None => Ok(block.stored.clone()),
            Some(Codec::Snappy) => {
                let (packed, checksum) = block.stored.split_last_chunk().ok_or_else(damaged)?;
                let rows = Codec::Snappy.decompress(packed, MAX_BLOCK_SIZE)?;
                match crc32fast::hash(&rows) == u32::from_be_bytes(*checksum) {
                    true => Ok(rows.into()),
                    false => Err(damaged()),
                }
            }
            Some(codec) => Ok(codec.decompress(&block.stored, MAX_BLOCK_SIZE)?.into()),
        }
    }
}

pub(super) struct Block {
    pub(super) rows: u64,
    stored: Bytes,
}

pub(super) fn damaged() -> Error {
    Error::corrupt("a block of rows is damaged")
}

/// Reads a file forwards, holding one fetch of it at a time.
pub(super) struct Cursor {
    bytes: FileBytes,
    buffer: Bytes,
    /// Where `buffer` ends in the file.
    fetched: u64,
    /// How far the caller means to read.
    end: u64,
}

impl Cursor {
    pub(super) fn new(bytes: &FileBytes, start: u64, end: u64) -> Self {
        Self {
            bytes: bytes.clone(),
            buffer: Bytes::new(),
            fetched: start,
            end: end.min(bytes.file.size),
        }
    }

    /// A cursor at the first block that starts at `start` or later.
    pub(super) async fn at_block(
        bytes: &FileBytes,
        header: &Header,
        start: u64,
        end: u64,
    ) -> Result<Self> {
        if start <= header.length {
            return Ok(Self::new(bytes, header.length, end));
        }
        let mut cursor = Self::new(bytes, start - SYNC_LENGTH as u64, end);
        while cursor.position() + (SYNC_LENGTH as u64) < cursor.end {
            cursor.fill(SYNC_LENGTH).await?;
            if let Some(found) = memchr::memmem::find(&cursor.buffer, &header.sync) {
                cursor.buffer.advance(found + SYNC_LENGTH);
                return Ok(cursor);
            }
            cursor.buffer.advance(cursor.buffer.len() + 1 - SYNC_LENGTH);
        }
        Ok(Self::new(bytes, cursor.end, end))
    }

    pub(super) fn position(&self) -> u64 {
        self.fetched - self.buffer.len() as u64
    }

    pub(super) fn is_done(&self) -> bool {
        self.position() >= self.end
    }

    /// The next block, if it starts before the end.
    pub(super) async fn block(&mut self, header: &Header) -> Result<Option<Block>> {
        if self.is_done() {
            return Ok(None);
        }
        let rows = usize::try_from(self.long().await?).map_err(|_| damaged())?;
        let stored = self.sized().await?;
        // A row takes at least a byte.
        let most_rows = header.codec.map_or(stored.len(), |_| MAX_BLOCK_SIZE);
        if self.take(SYNC_LENGTH).await? != header.sync || rows > most_rows {
            return Err(damaged());
        }
        Ok(Some(Block {
            rows: rows as u64,
            stored,
        }))
    }

    async fn long(&mut self) -> Result<i64> {
        let mut value = 0u64;
        for shift in (0..u64::BITS).step_by(7) {
            self.fill(1).await?;
            let byte = self.buffer.get_u8();
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((value >> 1) as i64 ^ -((value & 1) as i64));
            }
        }
        Err(cut_short())
    }

    async fn sized(&mut self) -> Result<Bytes> {
        match usize::try_from(self.long().await?) {
            Ok(length @ ..=MAX_BLOCK_SIZE) => self.take(length).await,
            _ => Err(cut_short()),
        }
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        self.fill(length).await?;
        Ok(self.buffer.split_to(length))
    }

    async fn fill(&mut self, length: usize) -> Result<()> {
        if length <= self.buffer.len() {
            return Ok(());
        }
        let needed = self.position() + length as u64;
        let ahead = (self.end.saturating_sub(needed) + MIN_FETCH).min(MAX_FETCH);
        let until = (needed + ahead).min(self.bytes.file.size).max(needed);
        let more = self.bytes.range(self.fetched..until).await?;
        self.buffer = match self.buffer.is_empty() {
            true => more,
            false => [&self.buffer[..], &more[..]].concat().into(),
        };
        self.fetched = until;
        Ok(())
    }
}
