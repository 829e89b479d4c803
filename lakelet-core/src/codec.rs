//! The compression codecs of ORC, Avro and Parquet, with a limit on what damaged input may expand to.

use std::fmt::Display;
use std::io::Read;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Deflate,
    Snappy,
    Zstd,
    #[cfg(feature = "orc")]
    Lz4,
    #[cfg(feature = "orc")]
    Lzo,
    Bzip2,
    Xz,
}

/// Snappy's densest instruction makes 64 bytes of 3.
pub(crate) const SNAPPY_MAX_RATIO: usize = 22;

impl Codec {
    /// Fails if the result would be longer than `limit`.
    pub(crate) fn decompress(self, packed: &[u8], limit: usize) -> Result<Vec<u8>> {
        let bytes = self.decompress_up_to(packed, limit)?;
        bytes.ok_or_else(|| self.too_long())
    }

    fn too_long(self) -> Error {
        self.damaged(&"it expands beyond the size of a block")
    }

    pub(crate) fn damaged(self, cause: &dyn Display) -> Error {
        Error::corrupt(cause).context(format!("a block of {self:?} data is damaged"))
    }

    /// `None` if the result would be longer than `limit`.
    pub(crate) fn decompress_up_to(self, packed: &[u8], limit: usize) -> Result<Option<Vec<u8>>> {
        let damaged = |cause: &dyn Display| self.damaged(cause);
        let read = |decoder: &mut dyn Read| {
            let mut bytes = Vec::new();
            let outcome = decoder.take(limit as u64 + 1).read_to_end(&mut bytes);
            outcome.map(|_| bytes).map_err(|error| damaged(&error))
        };
        let bytes = match self {
            Self::Deflate => read(&mut flate2::bufread::DeflateDecoder::new(packed))?,
            Self::Zstd => read(&mut zstd::Decoder::with_buffer(packed)?)?,
            Self::Snappy => {
                let length = snap::raw::decompress_len(packed).map_err(|error| damaged(&error))?;
                if length > packed.len().saturating_mul(SNAPPY_MAX_RATIO) {
                    return Err(self.too_long());
                }
                if length > limit {
                    return Ok(None);
                }
                let bytes = snap::raw::Decoder::new().decompress_vec(packed);
                bytes.map_err(|error| damaged(&error))?
            }
            #[cfg(feature = "orc")]
            Self::Lz4 => lz4_flex::decompress(packed, limit).map_err(|error| damaged(&error))?,
            #[cfg(feature = "orc")]
            Self::Lzo => {
                lzokay_native::decompress_all(packed, None).map_err(|error| damaged(&error))?
            }
            Self::Bzip2 => read(&mut bzip2::bufread::BzDecoder::new(packed))?,
            Self::Xz => read(&mut liblzma::bufread::XzDecoder::new(packed))?,
        };
        Ok((bytes.len() <= limit).then_some(bytes))
    }
}
