//! The text that is still to be decoded, in which a row may take many lines.

use lakelet_core::{Error, Result};
use memchr::memchr_iter;

use crate::text::lines::{MAX_LINE_BYTES, too_long};

#[derive(Default)]
pub(super) struct Pending {
    text: String,
    lines_before: usize,
    /// How long it was when it last held no whole row.
    unfinished: usize,
}

impl Pending {
    pub(super) fn below(lines_before: usize) -> Self {
        Self {
            lines_before,
            ..Self::default()
        }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Whether to look for rows again. Waiting until the text has doubled keeps that work linear.
    pub(super) fn push(&mut self, lines: &[u8]) -> Result<bool> {
        let text = str::from_utf8(lines).map_err(|error| {
            let line = self.line_at(self.text.len()) + line_ends(&lines[..error.valid_up_to()]);
            Error::invalid(format!("line {line}: it is not in UTF-8")).with_help(
                "save it as UTF-8, or create the table with its encoding, such as 'serialization.encoding' = 'windows-1252', or give read_csv that encoding",
            )
        })?;
        self.text.push_str(text);
        Ok(self.text.len() >= (2 * self.unfinished).min(MAX_LINE_BYTES))
    }

    /// Drops what has been decoded.
    pub(super) fn consume(&mut self, length: usize) -> Result<()> {
        self.lines_before += line_ends(&self.text.as_bytes()[..length]);
        self.text.drain(..length);
        self.unfinished = self.text.len();
        if self.unfinished > MAX_LINE_BYTES {
            return Err(too_long(&format!("{}: a row", self.place(0))));
        }
        Ok(())
    }

    /// Names the line of an offset in the text.
    pub(super) fn place(&self, offset: usize) -> String {
        format!("line {}", self.line_at(offset))
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        1 + self.lines_before + line_ends(&self.text.as_bytes()[..offset])
    }
}

fn line_ends(text: &[u8]) -> usize {
    let lone_crs = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_crs.count()
}
