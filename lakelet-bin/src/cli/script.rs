//! Cuts `-c` text, files and standard input into statements, each as soon as it has arrived.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::PathBuf;

use lakelet_core::{Context, Error, Result};
use lakelet_engine::{MAX_STATEMENT_BYTES, Statements};

use super::{Outcome, Stop};

const BUFFER_SIZE: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A `-c` or a `-f`.
#[derive(Clone)]
pub(super) enum Source {
    Text(String),
    File(PathBuf),
}

pub(super) struct Script {
    reader: BufReader<Box<dyn Read>>,
    name: String,
    is_file: bool,
    /// What has been read and not yet run.
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: usize,
}

impl Script {
    /// Opens every source before any runs. With none, the script is standard input.
    pub(super) fn open_all(sources: &[Source]) -> Result<Vec<Self>> {
        let stdin = || Self::new(std::io::stdin(), "standard input", false);
        if sources.is_empty() {
            return Ok(vec![stdin()]);
        }
        let open = |source: &Source| match source {
            Source::Text(text) => Ok(Self::new(Cursor::new(text.clone()), "-c", false)),
            Source::File(path) if path.as_os_str() == "-" => Ok(stdin()),
            Source::File(path) => {
                let name = path.display().to_string();
                let file = if path.is_dir() {
                    Err(ErrorKind::IsADirectory.into())
                } else {
                    File::open(path)
                };
                let file = file.context(|| format!("cannot read {name}"))?;
                Ok(Self::new(file, &name, true))
            }
        };
        sources.iter().map(open).collect()
    }

    fn new(reader: impl Read + 'static, name: &str, is_file: bool) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_SIZE, Box::new(reader)),
            name: name.to_owned(),
            is_file,
            pending: Vec::new(),
            line: 1,
        }
    }

    /// Stops at the first failure. The last statement needs no semicolon.
    pub(super) fn for_each_statement(
        mut self,
        split: impl Fn(&str) -> Statements<'_>,
        mut run: impl FnMut(&str) -> Outcome,
    ) -> Outcome {
        loop {
            let at_end = !self.read_past_semicolon()?;
            if self.pending.starts_with(BYTE_ORDER_MARK) {
                self.pending.drain(..BYTE_ORDER_MARK.len());
            }
            let (text, is_damaged) = valid_start(&self.pending, at_end);
            let statements = split(text);
            let last = (at_end && !is_damaged).then_some(statements.rest);
            let mut done = 0;
            for statement in statements.complete.into_iter().chain(last) {
                if !statement.trim().is_empty() {
                    let start = statement.as_ptr().addr() - text.as_ptr().addr();
                    run(statement).map_err(|stop| self.locate(stop, &text[..start]))?;
                    done = start + statement.len();
                }
            }
            if is_damaged {
                let line = self.line + line_breaks(text);
                let message = format!("{} is not valid UTF-8 at line {line}", self.name);
                return Err(Error::invalid(message).with_help("save it as UTF-8").into());
            }
            if at_end {
                return Ok(());
            }
            // Not just `rest` is kept: the text may end inside a comment, which `rest` leaves out.
            self.line += line_breaks(&text[..done]);
            self.pending.drain(..done);
            if self.pending.len() > MAX_STATEMENT_BYTES {
                let name = &self.name;
                let mebibytes = MAX_STATEMENT_BYTES >> 20;
                let message = format!("a statement in {name} is longer than {mebibytes} MiB");
                return Err(Error::new(lakelet_core::ErrorKind::LimitExceeded, message).into());
            }
        }
    }

    /// Reads until a statement may have ended, or is too long. False at the end of the input.
    fn read_past_semicolon(&mut self) -> Result<bool> {
        loop {
            let chunk = match self.reader.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                chunk => chunk.context(|| format!("cannot read {}", self.name))?,
            };
            let length = chunk.len();
            let has_semicolon = chunk.contains(&b';');
            self.pending.extend_from_slice(chunk);
            self.reader.consume(length);
            if length == 0 || has_semicolon || self.pending.len() > MAX_STATEMENT_BYTES {
                return Ok(length > 0);
            }
        }
    }

    /// Says where in a file the failed statement starts.
    fn locate(&self, stop: Stop, before: &str) -> Stop {
        match stop {
            Stop::Failed(error, excerpt) if self.is_file => {
                let line = self.line + line_breaks(before);
                let place = format!("the statement at {}:{line} failed", self.name);
                Stop::Failed(error.context(place), excerpt)
            }
            other => other,
        }
    }
}

/// The text before the first invalid byte, and whether more input could not make that byte valid.
fn valid_start(bytes: &[u8], at_end: bool) -> (&str, bool) {
    match std::str::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => {
            let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (text, at_end || error.error_len().is_some())
        }
    }
}

fn line_breaks(text: &str) -> usize {
    text.matches('\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(reader: impl Read + 'static) -> Vec<String> {
        let mut seen = Vec::new();
        let collect = |statement: &str| {
            seen.push(statement.to_owned());
            Ok(())
        };
        Script::new(reader, "test", false)
            .for_each_statement(lakelet_engine::split_statements, collect)
            .unwrap();
        seen
    }

    #[test]
    fn where_the_reads_end_changes_nothing() {
        let text = "\u{feff}SELECT 'a;''é';\r\n-- not; this\nSELECT \"日;本\" /* ; */ ;; \
                    SELECT 1 - -1; /* nor; this */ SELECT `;` -- end;";
        let whole = statements(text.as_bytes());
        assert_eq!(whole.len(), 4, "{whole:?}");
        for first in 0..text.len() {
            for second in first..text.len() {
                let bytes = text.as_bytes();
                let reader = (&bytes[..first])
                    .chain(&bytes[first..second])
                    .chain(&bytes[second..]);
                assert_eq!(statements(reader), whole, "cut at {first} and {second}");
            }
        }
    }
}
