//! The framing of an Avro file: a header, then blocks of records, each followed by the sync marker.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;

use flate2::write::DeflateEncoder;

use super::{Input, Output, damaged};
use crate::codec::Codec;
use crate::{Error, Result, memory};

const MAGIC: &[u8] = b"Obj\x01";
/// The length of the marker that follows the header and each block.
const SYNC_LENGTH: usize = 16;
/// Writers aim for blocks of well under a megabyte.
const MAX_BLOCK_SIZE: usize = 1 << 30;

/// The start of a file.
#[derive(Debug)]
pub struct Header {
    /// The entries that are text, such as `avro.schema`.
    pub metadata: HashMap<String, String>,
    /// The marker that ends each block.
    pub sync: Box<[u8]>,
    /// Where the first block starts.
    pub length: u64,
    codec: Option<Codec>,
}

/// Some records of a file.
#[derive(Debug)]
pub struct Block<'a> {
    /// How many.
    pub records: u64,
    /// As the file has them.
    pub stored: &'a [u8],
}

impl Header {
    /// From the start of a file.
    pub fn read(input: &mut Input<'_>) -> Result<Self> {
        let available = input.rest().len();
        if input.take(MAGIC.len()).ok() != Some(MAGIC) {
            return Err(Error::corrupt("it is not an Avro file"));
        }
        let mut metadata = HashMap::new();
        input.items(|input| {
            let key = str::from_utf8(input.bytes()?);
            if let (Ok(key), Ok(value)) = (key, str::from_utf8(input.bytes()?)) {
                metadata.insert(key.to_owned(), value.to_owned());
            }
            Ok(())
        })?;
        let codec = match metadata.get("avro.codec").map(String::as_str) {
            None | Some("null") => None,
            Some("deflate") => Some(Codec::Deflate),
            Some("snappy") => Some(Codec::Snappy),
            Some("zstandard") => Some(Codec::Zstd),
            Some("bzip2") => Some(Codec::Bzip2),
            Some("xz") => Some(Codec::Xz),
            Some(other) => {
                let problem = format!("Avro's `{other}` codec is not supported");
                return Err(Error::unsupported(problem));
            }
        };
        let sync = input.take(SYNC_LENGTH)?.into();
        let length = (available - input.rest().len()) as u64;
        Ok(Self {
            metadata,
            sync,
            length,
            codec,
        })
    }

    /// The block at the start of the input.
    pub fn block<'a>(&self, input: &mut Input<'a>) -> Result<Block<'a>> {
        let records = usize::try_from(input.long()?).map_err(|_| damaged())?;
        let Ok(size @ ..=MAX_BLOCK_SIZE) = usize::try_from(input.long()?) else {
            return Err(damaged());
        };
        let (stored, sync) = input.take(size + SYNC_LENGTH)?.split_at(size);
        // A record takes at least a byte.
        let most_records = self.codec.map_or(size, |_| MAX_BLOCK_SIZE);
        if *sync != *self.sync || records > most_records {
            return Err(damaged());
        }
        Ok(Block {
            records: records as u64,
            stored,
        })
    }

    /// The encoded records in what a block stores.
    pub fn decompress<'a>(&self, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        self.decompress_within(stored, MAX_BLOCK_SIZE)
    }

    /// The same, unless they would take more memory than `room`.
    pub(crate) fn decompress_within<'a>(
        &self,
        stored: &'a [u8],
        room: usize,
    ) -> Result<Cow<'a, [u8]>> {
        let expand = |codec: Codec, packed| match room {
            MAX_BLOCK_SIZE.. => codec.decompress(packed, MAX_BLOCK_SIZE),
            _ => (codec.decompress_up_to(packed, room)?)
                .ok_or_else(|| memory::too_large("a block of an Avro file")),
        };
        match self.codec {
            None => Ok(stored.into()),
            Some(Codec::Snappy) => {
                let (packed, checksum) = stored.split_last_chunk().ok_or_else(damaged)?;
                let records = expand(Codec::Snappy, packed)?;
                if crc32fast::hash(&records) != u32::from_be_bytes(*checksum) {
                    return Err(damaged());
                }
                Ok(records.into())
            }
            Some(codec) => Ok(expand(codec, stored)?.into()),
        }
    }
}

/// The codecs that files are written with.
#[derive(Clone, Copy, Debug)]
pub enum Compression {
    /// The one that every reader has.
    Deflate,
    /// Faster, for data.
    Snappy,
}

/// Frames the parts of one file.
#[derive(Debug)]
pub struct ContainerWriter {
    compression: Compression,
    sync: [u8; SYNC_LENGTH],
}

impl ContainerWriter {
    /// With a marker of its own.
    pub fn new(compression: Compression) -> Self {
        Self {
            compression,
            sync: uuid::Uuid::new_v4().into_bytes(),
        }
    }

    /// The start of the file.
    pub fn header(&self, schema: &str, metadata: &[(&str, &str)]) -> Vec<u8> {
        let codec = match self.compression {
            Compression::Deflate => "deflate",
            Compression::Snappy => "snappy",
        };
        let entries = [&[("avro.schema", schema), ("avro.codec", codec)], metadata].concat();
        let mut header = Output::default();
        header
            .raw(MAGIC)
            .items(entries, |out, (key, value)| out.bytes(key).bytes(value));
        header.raw(&self.sync).as_bytes().to_vec()
    }

    /// Appends a block of so many records.
    pub fn add_block(&self, count: usize, records: &Output, file: &mut Vec<u8>) -> Result<()> {
        let records = records.as_bytes();
        let packed = match self.compression {
            Compression::Deflate => {
                let mut encoder = DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(records)?;
                encoder.finish()?
            }
            Compression::Snappy => {
                let mut packed = snap::raw::Encoder::new()
                    .compress_vec(records)
                    .map_err(Error::invalid)?;
                packed.extend(crc32fast::hash(records).to_be_bytes());
                packed
            }
        };
        let mut block = Output::default();
        block.count(count as u64).bytes(packed).raw(&self.sync);
        file.extend(block.as_bytes());
        Ok(())
    }
}
