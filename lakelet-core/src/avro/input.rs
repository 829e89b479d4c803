//! Decodes Avro's binary encoding.

use crate::{Error, Result};

/// The bytes that are still to be decoded.
#[derive(Debug)]
pub struct Input<'a> {
    rest: &'a [u8],
    shortfall: usize,
}

impl<'a> Input<'a> {
    /// At the start of these bytes.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            shortfall: 0,
        }
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// After an error: how many more bytes it would have taken at least, or 0 if none would help.
    pub fn shortfall(&self) -> usize {
        self.shortfall
    }

    /// So many bytes as they stand.
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest
            .split_off(..length)
            .ok_or_else(|| self.short_of(length))
    }

    /// An `int` or a `long`.
    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        const MAX_LENGTH: usize = 10;
        let mut zigzag = 0u64;
        for (index, byte) in self.rest.iter().take(MAX_LENGTH).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(self.short_of(MAX_LENGTH.min(self.rest.len() + 1)))
    }

    /// `bytes` or a `string`.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.long()?;
        self.take(length.try_into().map_err(|_| damaged())?)
    }

    /// Calls `read` for each item of an array or a map, where every item takes a byte at least.
    #[inline]
    pub fn items(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                let _size_in_bytes = self.long()?;
            }
            let count = count.unsigned_abs() as usize;
            if count > self.rest.len() {
                return Err(self.short_of(count));
            }
            for _ in 0..count {
                read(self)?;
            }
        }
    }

    #[cold]
    fn short_of(&mut self, length: usize) -> Error {
        self.shortfall = length.saturating_sub(self.rest.len());
        damaged()
    }
}

/// The error for bytes that are not what their schema says.
#[cold]
pub fn damaged() -> Error {
    Error::corrupt("its Avro data is damaged or cut short")
}
