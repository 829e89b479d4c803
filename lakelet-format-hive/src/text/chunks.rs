//! Fetches the bytes of a text file, and decompresses them.

use std::io;
use std::ops::Range;

use async_compression::tokio::bufread::{
    BzDecoder, GzipDecoder, XzDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result};
use object_store::ObjectStoreExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

const FETCH_BYTES: u64 = 2 << 20;
/// So many requests are under way at once, which hides the latency of a remote store.
const FETCHES_AHEAD: usize = 4;
/// Past the end of a range, only the rest of one line is wanted.
const OVERRUN_BYTES: u64 = 64 << 10;
const DECOMPRESSED_BYTES: usize = 256 << 10;
/// Hadoop's blocks hold 256 KiB, or else one line.
const MAX_BLOCK_BYTES: usize = 128 << 20;

pub(super) type Chunks = BoxStream<'static, Result<Bytes>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Codec {
    Gzip,
    Bzip2,
    Zstd,
    Xz,
    Deflate,
    Snappy,
    Lz4,
}

pub(super) fn is_compressed(file: &Location) -> bool {
    !matches!(Codec::of(file), Ok(None))
}

/// From the byte before the range, which tells whether a line starts with it, to the end of the file.
pub(super) fn of_range(
    storage: &Storage,
    file: &Location,
    size: u64,
    range: &Range<u64>,
) -> Result<Chunks> {
    let store = storage.store(file)?;
    let path = file.path().clone();
    let fetch = move |part: Range<u64>| {
        let store = store.clone();
        let path = path.clone();
        async move {
            match store.get_range(&path, part.clone()).await? {
                chunk if chunk.len() as u64 == part.end - part.start => Ok(chunk),
                _ => Err(Error::corrupt("it has become shorter since it was listed")),
            }
        }
    };
    let parts = |Range { start, end }: Range<u64>| {
        let starts = (start..end).step_by(FETCH_BYTES as usize);
        stream::iter(starts.map(move |from| from..end.min(from + FETCH_BYTES)))
    };
    let likely_end = size.min(range.end.saturating_add(OVERRUN_BYTES));
    let stored = parts(range.start.saturating_sub(1)..likely_end)
        .map(fetch.clone())
        .buffered(FETCHES_AHEAD)
        .chain(parts(likely_end..size).then(fetch))
        .boxed();
    Ok(match Codec::of(file)? {
        Some(codec) => codec.decompress(stored),
        None => stored,
    })
}

impl Codec {
    /// Hadoop goes by the file's extension alone.
    fn of(file: &Location) -> Result<Option<Self>> {
        let name = file.file_name();
        Ok(Some(match name.rsplit_once('.').map(|(_, last)| last) {
            Some("gz") => Self::Gzip,
            Some("bz2") => Self::Bzip2,
            Some("zst") => Self::Zstd,
            Some("xz") => Self::Xz,
            Some("deflate") => Self::Deflate,
            Some("snappy") => Self::Snappy,
            Some("lz4") => Self::Lz4,
            Some(codec @ ("lzo" | "lzo_deflate" | "lzma" | "zip" | "br")) => {
                return Err(Error::unsupported(format!(
                    "text compressed as .{codec} is not supported"
                )));
            }
            _ => return Ok(None),
        }))
    }

    fn decompress(self, stored: Chunks) -> Chunks {
        let stored = StreamReader::new(stored.map_err(io::Error::other));
        // Parallel compressors, and `cat`, put several streams in one file.
        macro_rules! every_stream {
            ($decoder:ident) => {{
                let mut decoder = $decoder::new(stored);
                decoder.multiple_members(true);
                ReaderStream::with_capacity(decoder, DECOMPRESSED_BYTES).boxed()
            }};
        }
        let plain = match self {
            Self::Gzip => every_stream!(GzipDecoder),
            Self::Bzip2 => every_stream!(BzDecoder),
            Self::Zstd => every_stream!(ZstdDecoder),
            Self::Xz => every_stream!(XzDecoder),
            Self::Deflate => every_stream!(ZlibDecoder),
            Self::Snappy | Self::Lz4 => stream::try_unfold(stored, move |mut stored| async move {
                let block = self.hadoop_block(&mut stored).await?;
                Ok(block.map(|block| (block, stored)))
            })
            .boxed(),
        };
        let explain = move |error: io::Error| {
            let of_store = error.get_ref().and_then(|cause| Error::find_in(cause));
            of_store.unwrap_or_else(|| {
                Error::corrupt(error).context(format!("its {self:?} data is damaged or cut short"))
            })
        };
        plain.map_err(explain).boxed()
    }

    /// A block is its length, and then pieces that each have their compressed length before them.
    async fn hadoop_block(
        self,
        stored: &mut (impl AsyncBufRead + Unpin),
    ) -> io::Result<Option<Bytes>> {
        if stored.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let bounded = |length: u32| match length as usize {
            length @ ..=MAX_BLOCK_BYTES => Ok(length),
            _ => Err(io::Error::other("it is not in Hadoop's blocks")),
        };
        let mut block = vec![0; bounded(stored.read_u32().await?)?];
        let mut filled = 0;
        while filled < block.len() {
            let mut piece = vec![0; bounded(stored.read_u32().await?)?];
            stored.read_exact(&mut piece).await?;
            let rest = &mut block[filled..];
            filled += match self {
                Self::Snappy => snap::raw::Decoder::new().decompress(&piece, rest)?,
                _ => lz4_flex::decompress_into(&piece, rest).map_err(io::Error::other)?,
            };
        }
        Ok(Some(block.into()))
    }
}

#[cfg(test)]
mod tests {
    use async_compression::tokio::bufread::{
        BzEncoder, GzipEncoder, XzEncoder, ZlibEncoder, ZstdEncoder,
    };
    use futures::executor::block_on;
    use lakelet_core::ErrorKind;
    use tokio::io::AsyncRead;

    use super::*;

    const CODECS: [Codec; 7] = {
        use Codec::*;
        [Gzip, Bzip2, Zstd, Xz, Deflate, Snappy, Lz4]
    };

    fn compress(codec: Codec, text: &[u8]) -> Vec<u8> {
        let read = |encoder: &mut (dyn AsyncRead + Unpin)| {
            let mut packed = Vec::new();
            block_on(Box::pin(encoder).read_to_end(&mut packed)).unwrap();
            packed
        };
        let in_two_pieces = |pack: fn(&[u8]) -> Vec<u8>| {
            let mut packed = (text.len() as u32).to_be_bytes().to_vec();
            for piece in text.chunks(text.len().div_ceil(2)).map(pack) {
                packed.extend((piece.len() as u32).to_be_bytes());
                packed.extend(piece);
            }
            packed
        };
        match codec {
            Codec::Gzip => read(&mut GzipEncoder::new(text)),
            Codec::Bzip2 => read(&mut BzEncoder::new(text)),
            Codec::Zstd => read(&mut ZstdEncoder::new(text)),
            Codec::Xz => read(&mut XzEncoder::new(text)),
            Codec::Deflate => read(&mut ZlibEncoder::new(text)),
            Codec::Snappy => {
                in_two_pieces(|piece| snap::raw::Encoder::new().compress_vec(piece).unwrap())
            }
            Codec::Lz4 => in_two_pieces(lz4_flex::compress),
        }
    }

    fn decompress(codec: Codec, packed: &[u8]) -> Result<Vec<u8>> {
        let chunks = Vec::from_iter(packed.chunks(7).map(Bytes::copy_from_slice).map(Ok));
        let plain = codec.decompress(stream::iter(chunks).boxed());
        block_on(plain.map_ok(Vec::from).try_concat())
    }

    #[test]
    fn every_stream_of_a_file_is_read() {
        for codec in CODECS {
            let packed = [compress(codec, b"one\n"), compress(codec, b"two\n")].concat();
            let plain = decompress(codec, &packed).unwrap();
            assert_eq!(plain, b"one\ntwo\n", "{codec:?}");
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_an_error() {
        for codec in CODECS {
            let stream = compress(codec, b"one\ntwo\nthree\n");
            let packed = stream.repeat(2);
            for length in (1..packed.len()).filter(|length| *length != stream.len()) {
                let outcome = decompress(codec, &packed[..length]).map_err(|error| error.kind());
                assert_eq!(outcome, Err(ErrorKind::Corrupt), "{codec:?} at {length}");
            }
        }
    }
}
