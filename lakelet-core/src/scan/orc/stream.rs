//! The bytes of one stream, decompressed a chunk at a time.

use bytes::{Buf, Bytes};

use super::message::Message;
use crate::codec::Codec;
use crate::scan::file_bytes::split_front;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(super) struct Compression {
    pub(super) codec: Codec,
    /// The most that a chunk expands to.
    pub(super) chunk_size: usize,
}

/// Where a row group starts in each stream of a column: the numbers of its index entry, taken in turn.
pub(super) struct Positions<'a>(Option<&'a [u64]>);

impl<'a> Positions<'a> {
    /// `None` is the start of the stripe.
    pub(super) fn new(entry: Option<&'a [u64]>) -> Self {
        Self(entry)
    }

    pub(super) fn take(&mut self) -> Result<usize> {
        match &mut self.0 {
            Some(rest) => Ok(*rest.split_off_first().ok_or_else(bad_index)? as usize),
            None => Ok(0),
        }
    }

    /// Numbers left over would mean that the others were misread.
    pub(super) fn finish(self) -> Result<()> {
        match self.0 {
            None | Some([]) => Ok(()),
            Some(_) => Err(bad_index()),
        }
    }
}

pub(super) fn bad_index() -> Error {
    Error::corrupt("the row index does not match the data")
}

pub(super) struct Stream {
    /// What is left of the current chunk.
    chunk: Bytes,
    /// The chunks after it, as stored.
    rest: Bytes,
    compression: Option<Compression>,
}

impl Stream {
    pub(super) fn new(stored: Bytes, compression: Option<Compression>) -> Self {
        Self {
            chunk: Bytes::new(),
            rest: stored,
            compression,
        }
    }

    pub(super) fn at(mut self, positions: &mut Positions<'_>) -> Result<Self> {
        let advance = |bytes: &mut Bytes, count| split_front(bytes, count).ok_or_else(bad_index);
        advance(&mut self.rest, positions.take()?)?;
        if self.compression.is_some() {
            let within_chunk = positions.take()?;
            if within_chunk > 0 {
                self.next_chunk()?;
                advance(&mut self.chunk, within_chunk)?;
            }
        }
        Ok(self)
    }

    /// Decodes the whole stream as one message of metadata.
    pub(super) fn message<M: Message>(mut self) -> Result<M> {
        let mut bytes = Vec::new();
        while !self.rest.is_empty() {
            self.next_chunk()?;
            bytes.extend_from_slice(&self.chunk);
        }
        M::of_bytes(bytes).map_err(|error| Error::corrupt(error).context("its metadata is damaged"))
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8> {
        while self.chunk.is_empty() {
            self.next_chunk()?;
        }
        Ok(self.chunk.get_u8())
    }

    /// `out` grows only as bytes arrive, so a damaged length allocates nothing.
    pub(super) fn append(&mut self, mut length: usize, out: &mut Vec<u8>) -> Result<()> {
        while length > 0 {
            if self.chunk.is_empty() {
                self.next_chunk()?;
            }
            let taken = length.min(self.chunk.len());
            out.extend_from_slice(&self.chunk[..taken]);
            self.chunk.advance(taken);
            length -= taken;
        }
        Ok(())
    }

    pub(super) fn varint(&mut self) -> Result<u128> {
        let mut value = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::corrupt("a number is too long"))
    }

    #[cold]
    fn next_chunk(&mut self) -> Result<()> {
        let ended = || Error::corrupt("a stream ends before its last value");
        let Some(Compression { codec, chunk_size }) = self.compression else {
            self.chunk = std::mem::take(&mut self.rest);
            return (!self.chunk.is_empty()).then_some(()).ok_or_else(ended);
        };
        let header = self.rest.try_get_uint_le(3).map_err(|_| ended())? as usize;
        let is_compressed = header & 1 == 0;
        self.chunk = split_front(&mut self.rest, header >> 1).ok_or_else(ended)?;
        if is_compressed {
            self.chunk = codec
                .decompress(&std::mem::take(&mut self.chunk), chunk_size)?
                .into();
        }
        Ok(())
    }
}
