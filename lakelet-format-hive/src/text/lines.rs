//! The lines that start in a range of a file. As in Hadoop, each of LF, CR and CRLF ends one.

use std::ops::Range;

use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakelet_core::scan::DataFile;
use lakelet_core::storage::Storage;
use lakelet_core::{Error, ErrorKind, Result};
use object_store::ObjectStoreExt;

const MAX_LINE_BYTES: usize = 64 << 20;
const CHUNK_BYTES: u64 = 1 << 20;
/// Past the end of the range, only the rest of one line is wanted.
const OVERRUN_BYTES: u64 = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn is_compressed(file: &DataFile) -> bool {
    !matches!(compression(file), Ok(FileCompressionType::UNCOMPRESSED))
}

/// Hadoop goes by the file's extension alone.
fn compression(file: &DataFile) -> Result<FileCompressionType> {
    match file
        .location
        .file_name()
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
    {
        "gz" => Ok(FileCompressionType::GZIP),
        "bz2" => Ok(FileCompressionType::BZIP2),
        "zst" => Ok(FileCompressionType::ZSTD),
        "xz" => Ok(FileCompressionType::XZ),
        codec @ ("deflate" | "snappy" | "lz4" | "lzo" | "lzo_deflate" | "zip" | "br") => Err(
            Error::unsupported(format!("text compressed as .{codec} is not supported")),
        ),
        _ => Ok(FileCompressionType::UNCOMPRESSED),
    }
}

pub(super) struct Lines {
    chunks: BoxStream<'static, Result<Bytes>>,
    buffer: Vec<u8>,
    /// Where in the file the buffer starts.
    offset: u64,
    /// Where in the buffer the next line starts.
    start: usize,
    /// How much of the buffer has been searched for the end of that line.
    searched: usize,
    range: Range<u64>,
    at_end_of_file: bool,
}

impl Lines {
    pub(super) fn open(storage: &Storage, file: &DataFile, range: Range<u64>) -> Result<Self> {
        // The byte before the range tells whether a line starts with it.
        let offset = range.start.saturating_sub(1);
        let (store, path, size, end) = (
            storage.store(&file.location)?,
            file.location.path().clone(),
            file.size,
            range.end,
        );
        let chunks = stream::try_unfold(offset, move |from| {
            let (store, path) = (store.clone(), path.clone());
            let to = size.min(from + end.saturating_sub(from).clamp(OVERRUN_BYTES, CHUNK_BYTES));
            async move {
                if from >= to {
                    return Ok(None);
                }
                match store.get_range(&path, from..to).await? {
                    chunk if chunk.len() as u64 == to - from => Ok(Some((chunk, to))),
                    _ => Err(Error::corrupt("it has become shorter since it was listed").into()),
                }
            }
        });
        let chunks = compression(file)?
            .convert_stream(chunks.boxed())?
            .map_err(Error::from)
            .boxed();
        Ok(Self {
            chunks,
            buffer: Vec::new(),
            offset,
            start: 0,
            searched: 0,
            range,
            at_end_of_file: false,
        })
    }

    /// The next line, if the buffer holds all of it.
    pub(super) fn next(&mut self) -> Option<&[u8]> {
        while !self.is_past_range() {
            let (line_offset, line) = (self.offset + self.start as u64, self.take_line()?);
            // Otherwise it is the tail of a line that the range before this one reads.
            if line_offset >= self.range.start {
                let text = &self.buffer[line];
                let is_only_the_mark = line_offset == 0 && self.buffer == BYTE_ORDER_MARK;
                let unmarked = text
                    .strip_prefix(BYTE_ORDER_MARK)
                    .filter(|_| line_offset == 0);
                return (!is_only_the_mark).then_some(unmarked.unwrap_or(text));
            }
        }
        None
    }

    /// Call when [`Self::next`] has no line. False if there will be none.
    pub(super) async fn read_more(&mut self) -> Result<bool> {
        if self.at_end_of_file || self.is_past_range() {
            return Ok(false);
        }
        self.buffer.drain(..self.start);
        (self.offset, self.searched, self.start) = (
            self.offset + self.start as u64,
            self.searched - self.start,
            0,
        );
        if self.buffer.len() > MAX_LINE_BYTES {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20),
            ));
        }
        match self.chunks.try_next().await? {
            Some(chunk) => self.buffer.extend_from_slice(&chunk),
            None => self.at_end_of_file = true,
        }
        Ok(true)
    }

    fn is_past_range(&self) -> bool {
        self.offset + self.start as u64 >= self.range.end
    }

    fn take_line(&mut self) -> Option<Range<usize>> {
        let found = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]);
        let end = found.map_or(self.buffer.len(), |distance| self.searched + distance);
        let ending = match self.buffer[end..] {
            [b'\r', b'\n', ..] => 2,
            // More of the line, or the LF after its CR, may follow.
            [] | [b'\r'] if !self.at_end_of_file => {
                self.searched = end;
                return None;
            }
            [] if end == self.start => return None,
            [] => 0,
            _ => 1,
        };
        self.searched = end + ending;
        Some(std::mem::replace(&mut self.start, self.searched)..end)
    }
}
