//! Fetches an Avro file's header and blocks, from any point in it.

use std::borrow::Cow;

use bytes::{Buf, Bytes};

use crate::Result;
use crate::avro::{Header, Input};
use crate::scan::file_bytes::FileBytes;

/// How much is fetched at once: at least enough for most headers and blocks, and never much more.
const MIN_FETCH: u64 = 64 * 1024;
const MAX_FETCH: u64 = 8 * 1024 * 1024;

pub(super) struct Block {
    pub(super) rows: u64,
    stored: Bytes,
}

impl Block {
    /// Fails if they would take more memory than `room`.
    pub(super) fn encoded_rows(&self, header: &Header, room: usize) -> Result<Bytes> {
        Ok(match header.decompress_within(&self.stored, room)? {
            Cow::Borrowed(_) => self.stored.clone(),
            Cow::Owned(rows) => rows.into(),
        })
    }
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
        let sync_length = header.sync.len();
        let mut cursor = Self::new(bytes, start - sync_length as u64, end);
        while cursor.position() + (sync_length as u64) < cursor.end {
            cursor.fill(sync_length).await?;
            if let Some(found) = memchr::memmem::find(&cursor.buffer, &header.sync) {
                cursor.buffer.advance(found + sync_length);
                return Ok(cursor);
            }
            cursor.buffer.advance(cursor.buffer.len() + 1 - sync_length);
        }
        Ok(Self::new(bytes, cursor.end, end))
    }

    pub(super) fn position(&self) -> u64 {
        self.fetched - self.buffer.len() as u64
    }

    pub(super) fn is_done(&self) -> bool {
        self.position() >= self.end
    }

    pub(super) async fn header(&mut self) -> Result<Header> {
        self.read(|input, _| Header::read(input)).await
    }

    /// The next block, if it starts before the end.
    pub(super) async fn block(&mut self, header: &Header) -> Result<Option<Block>> {
        if self.is_done() {
            return Ok(None);
        }
        let block = self.read(|input, buffer| {
            let block = header.block(input)?;
            Ok(Block {
                rows: block.records,
                stored: buffer.slice_ref(block.stored),
            })
        });
        block.await.map(Some)
    }

    /// Decodes from the buffer, and fetches more for as long as that is what it lacks.
    async fn read<T>(&mut self, decode: impl Fn(&mut Input<'_>, &Bytes) -> Result<T>) -> Result<T> {
        loop {
            let mut input = Input::new(&self.buffer);
            let decoded = decode(&mut input, &self.buffer);
            let shortfall = input.shortfall();
            let unfetched = self.bytes.file.size.saturating_sub(self.fetched);
            if decoded.is_ok() || shortfall == 0 || shortfall as u64 > unfetched {
                self.buffer.advance(self.buffer.len() - input.rest().len());
                return decoded;
            }
            self.fill(self.buffer.len() + shortfall).await?;
        }
    }

    async fn fill(&mut self, length: usize) -> Result<()> {
        if length <= self.buffer.len() {
            return Ok(());
        }
        let needed = self.position() + length as u64;
        let ahead = (self.end.saturating_sub(needed) + MIN_FETCH).min(MAX_FETCH);
        let until = (needed + ahead).min(self.bytes.file.size).max(needed);
        let more = self.bytes.range(self.fetched..until).await?;
        self.buffer = if self.buffer.is_empty() {
            more
        } else {
            [&self.buffer[..], &more[..]].concat().into()
        };
        self.fetched = until;
        Ok(())
    }
}
