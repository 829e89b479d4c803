//! The lines that start in a range of a file, in blocks: in UTF-8, and each ending in LF.

use std::ops::Range;

use futures::TryStreamExt;
use lakelet_core::{Error, ErrorKind, Result};
use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr_iter};

use super::chunks::Chunks;
use super::framing::{Framing, LineEnds};

pub(super) const MAX_LINE_BYTES: usize = 64 << 20;
/// A block is passed over once for each column, so it should stay in the processor's cache.
const BLOCK_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// At least one whole line.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) text: &'a [u8],
    pub(super) lines: usize,
}

pub(super) struct Lines {
    chunks: Chunks,
    framing: Framing,
    buffer: Vec<u8>,
    /// The whole lines in the buffer that are still to be taken, less those that may be the footer.
    ready: Range<usize>,
    /// Where in the buffer the last whole line ends.
    whole: usize,
    /// The latest block, if it had to be turned into UTF-8.
    transcoded: Option<String>,
    /// How many bytes are still to come before the last one of the range.
    before_last_byte: u64,
    lines_to_skip: usize,
    follows_cr: bool,
    at_start_of_file: bool,
    at_end: bool,
}

impl Lines {
    /// `chunks` start a byte before the range, unless that starts the file.
    pub(super) fn new(chunks: Chunks, range: &Range<u64>, framing: Framing) -> Self {
        let at_start_of_file = range.start == 0;
        Self {
            chunks,
            framing,
            buffer: Vec::new(),
            ready: 0..0,
            whole: 0,
            transcoded: None,
            before_last_byte: range.end.saturating_sub(range.start.max(1)),
            // A later range starts with the tail of a line that the range before it reads.
            lines_to_skip: if at_start_of_file {
                framing.header_lines
            } else {
                1
            },
            follows_cr: false,
            at_start_of_file,
            at_end: false,
        }
    }

    /// At most so many of the lines that have been read.
    pub(super) fn take(&mut self, most: usize) -> Option<Block<'_>> {
        while self.lines_to_skip > 0 {
            self.ready.start += memchr(b'\n', &self.buffer[self.ready.clone()])? + 1;
            self.lines_to_skip -= 1;
        }
        let ready = &self.buffer[self.ready.clone()];
        let aim = (most.saturating_mul(256).min(BLOCK_BYTES)).min(ready.len().checked_sub(1)?);
        let mut text = &ready[..=aim + memchr(b'\n', &ready[aim..])?];
        let mut lines = memchr_iter(b'\n', text).count();
        if lines > most {
            text = &text[..=memchr_iter(b'\n', text).nth(most - 1)?];
            lines = most;
        }
        self.ready.start += text.len();
        self.transcoded = self.framing.encoding.to_utf8(text);
        let text = self.transcoded.as_ref().map_or(text, String::as_bytes);
        Some(Block { text, lines })
    }

    pub(super) async fn has_more(&mut self) -> Result<bool> {
        while self.ready.is_empty() && self.read_more().await? {}
        Ok(!self.ready.is_empty())
    }

    /// Call when [`Self::take`] has no line. False if there will be none.
    pub(super) async fn read_more(&mut self) -> Result<bool> {
        if self.at_end {
            return Ok(false);
        }
        self.buffer.drain(..self.ready.start);
        self.whole -= self.ready.start;
        let known = self.buffer.len();
        while self.buffer.len() < known + BLOCK_BYTES && !self.at_end {
            match self.chunks.try_next().await? {
                Some(chunk) => self.append(&chunk),
                None => self.at_end = true,
            }
        }
        if std::mem::take(&mut self.at_start_of_file) {
            check_start(&self.buffer)?;
            if self.buffer.starts_with(BYTE_ORDER_MARK) {
                self.buffer.drain(..BYTE_ORDER_MARK.len());
            }
        }
        if self.at_end && self.buffer.last().is_some_and(|last| *last != b'\n') {
            self.buffer.push(b'\n');
        }

        let new = &self.buffer[known..];
        if known - self.whole + memchr(b'\n', new).unwrap_or(new.len()) > MAX_LINE_BYTES {
            return Err(too_long("a line"));
        }
        self.whole = memrchr(b'\n', new).map_or(self.whole, |last| known + last + 1);
        let last = memrchr_iter(b'\n', &self.buffer[..self.whole]).nth(self.framing.footer_lines);
        self.ready = 0..last.map_or(0, |last| last + 1);
        Ok(true)
    }

    fn append(&mut self, mut chunk: &[u8]) {
        let line_ends = &mut self.framing.line_ends;
        if *line_ends == LineEnds::AsTheFirst {
            match memchr2(b'\n', b'\r', chunk).map(|first| chunk[first]) {
                Some(b'\n') => *line_ends = LineEnds::Lf,
                Some(_) => *line_ends = LineEnds::Any,
                None => {}
            }
        }
        let only_lf = *line_ends == LineEnds::Lf;
        let other_end = if only_lf { b'\n' } else { b'\r' };

        // The range ends with the line that holds its last byte.
        let last_byte = self.before_last_byte.min(chunk.len() as u64) as usize;
        self.before_last_byte -= last_byte as u64;
        if let Some(distance) = memchr2(b'\n', other_end, &chunk[last_byte..]) {
            chunk = &chunk[..=last_byte + distance];
            self.at_end = true;
        }
        if only_lf {
            return self.buffer.extend_from_slice(chunk);
        }

        while !chunk.is_empty() {
            if self.follows_cr {
                chunk = chunk.strip_prefix(b"\n").unwrap_or(chunk);
            }
            let cr = memchr(b'\r', chunk);
            (self.buffer).extend_from_slice(&chunk[..cr.unwrap_or(chunk.len())]);
            self.buffer.extend(cr.map(|_| b'\n'));
            self.follows_cr = cr.is_some();
            chunk = cr.map_or(&[], |cr| &chunk[cr + 1..]);
        }
    }
}

pub(super) fn too_long(what: &str) -> Error {
    let message = format!("{what} is longer than {} MiB", MAX_LINE_BYTES >> 20);
    Error::new(ErrorKind::LimitExceeded, message)
}

/// Refuses the files that Hive would turn into rows of nonsense.
fn check_start(text: &[u8]) -> Result<()> {
    const UNPACK: &str = "decompress it";
    const MOVE: &str = "move it out of the folder";
    let (cause, help) = match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => ("it is in UTF-16", "save it as UTF-8"),
        [0x1f, 0x8b, 8, ..] => ("it is compressed with gzip", "end its name in .gz"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("it is compressed with Zstandard", "end its name in .zst"),
        [b'P', b'K', 3, 4, ..] => ("it is a zip archive or a workbook", "save it as text"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => {
            ("it is compressed with bzip2", "end its name in .bz2")
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("it is compressed with xz", "end its name in .xz"),
        [0x89, b'L', b'Z', b'O', 0, ..] => ("it is compressed with LZO", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("it is compressed in LZ4's frames", UNPACK),
        [0xff, 6, 0, 0, b's', b'N', ..] => ("it is compressed in Snappy's frames", UNPACK),
        [0x1f, 0x9d, ..] => ("it is compressed with Unix compress", UNPACK),
        [b'7', b'z', 0xbc, 0xaf, ..] => ("it is a 7z archive", UNPACK),
        [b'R', b'a', b'r', b'!', 0x1a, ..] => ("it is a RAR archive", UNPACK),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("it is a workbook", "save it as text"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("it is a Parquet file", MOVE),
        [b'O', b'b', b'j', 1, _, 0x14 | 0x16, b'a', b'v', ..] => ("it is an Avro file", MOVE),
        [b'S', b'E', b'Q', 6, ..] => ("it is a SequenceFile", MOVE),
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("{cause}, and cannot be read as text")).with_help(help))
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::executor::block_on;
    use futures::{StreamExt, stream};
    use proptest::prelude::*;

    use super::*;

    fn read(chunks: Vec<Bytes>, framing: Framing) -> Result<Vec<u8>> {
        let chunks = stream::iter(chunks).map(Ok).boxed();
        let mut lines = Lines::new(chunks, &(0..u64::MAX), framing);
        let mut all = Vec::new();
        while block_on(lines.read_more())? {
            while let Some(block) = lines.take(1000) {
                all.extend_from_slice(block.text);
            }
        }
        Ok(all)
    }

    #[test]
    fn a_line_past_the_limit_is_refused() {
        let mut chunks = vec![Bytes::from(vec![b'a'; 1 << 20]); MAX_LINE_BYTES >> 20];
        chunks.push("a\n".into());
        let error = read(chunks, Framing::default()).unwrap_err();
        assert_eq!(error.summary(), "a line is longer than 64 MiB");
    }

    proptest! {
        #[test]
        fn the_lines_do_not_depend_on_the_chunks(
            text in "[abc\r\n]{0,24}",
            chunk_size in 1..9usize,
            header_lines in 0..3usize,
            footer_lines in 0..3usize,
        ) {
            // Long enough that the buffer is filled more than once.
            let long = "c".repeat(BLOCK_BYTES / 4);
            let chunks = text.as_bytes().chunks(chunk_size).map(|chunk| str::from_utf8(chunk).unwrap().replace('c', &long).into());
            let framing = Framing { header_lines, footer_lines, ..Framing::default() };
            let unix_text = text.replace("\r\n", "\n").replace('\r', "\n");
            let kept = unix_text.lines().count().saturating_sub(footer_lines);
            let expected: String = unix_text.lines().take(kept).skip(header_lines).map(|line| line.replace('c', &long) + "\n").collect();
            prop_assert!(read(chunks.collect(), framing).unwrap() == expected.as_bytes());
        }
    }
}
