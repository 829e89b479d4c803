//! CSV as Spark's `csv` source reads it.
//!
//! Blank lines are skipped, an empty field is NULL, and only the escape escapes a quote: by default a
//! doubled quote is an error in the field, which is then taken as it stands.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use lakelet_core::Result;

use super::Rows;
use crate::text::columns::Spelling;
use crate::text::faults::{Faults, LineFault};
use crate::text::lines::{Block, MAX_LINE_BYTES, too_long};
use crate::text::settings::Settings;
use crate::text::times::Times;
use crate::text::{RowDecoder, Scan, Syntax};

/// Blank lines and comments may come before the header, and the first range must reach past them.
const MIN_SPLIT_BYTES_WITH_HEADER: u64 = 64 << 20;

#[derive(Debug)]
pub(in crate::text) struct SparkCsv {
    separator: String,
    quote: char,
    escape: char,
    comment: Option<char>,
    has_header: bool,
    /// Whether quotes may hold line breaks.
    spans_lines: bool,
    trims_start: bool,
    trims_end: bool,
    null: String,
    /// What `""` stands for.
    empty: String,
    spelling: Arc<Spelling>,
}

impl SparkCsv {
    pub(in crate::text) fn new(options: Settings<'_, '_>) -> Result<Self> {
        let text = |key, default: &str| options.get(key).unwrap_or(default).to_owned();
        // Spark turns a character off by making it NUL.
        let character = |key| {
            options.parsed(key, |value| {
                value.parse().ok().or(value.is_empty().then_some('\0'))
            })
        };
        let separator = |key| options.parsed(key, separator);
        let spelling = Spelling {
            spark_numbers: true,
            float_words: vec![
                (text("nanValue", "NaN"), f32::NAN),
                (text("positiveInf", "Inf"), f32::INFINITY),
                (text("negativeInf", "-Inf"), f32::NEG_INFINITY),
            ],
            dates: Times::of_spark(options, "dateFormat")?,
            timestamps: Times::of_spark(options, "timestampFormat")?.with_zones(),
            ..Spelling::default()
        };
        Ok(Self {
            separator: (separator("sep")?.or(separator("delimiter")?)).unwrap_or(",".into()),
            quote: character("quote")?.unwrap_or('"'),
            escape: character("escape")?.unwrap_or('\\'),
            comment: character("comment")?.filter(|comment| *comment != '\0'),
            has_header: options.is("header", "true"),
            spans_lines: options.is("multiLine", "true"),
            trims_start: options.is("ignoreLeadingWhiteSpace", "true"),
            trims_end: options.is("ignoreTrailingWhiteSpace", "true"),
            null: text("nullValue", ""),
            empty: text("emptyValue", ""),
            spelling: Arc::new(spelling),
        })
    }

    fn is_skipped(&self, line: &str) -> bool {
        line.is_empty()
            || (!self.spans_lines && line.bytes().all(|byte| byte == b' '))
            || (self.comment).is_some_and(|comment| line.starts_with(comment))
    }

    fn skip_blanks<'a>(&self, mut text: &'a str) -> &'a str {
        while text.starts_with(is_blank) && !text.starts_with(&self.separator) {
            text = &text[1..];
        }
        text
    }

    /// The text up to the next separator, and that after it if there is one.
    fn unquoted<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let parts = match self.separator.parse::<char>() {
            Ok(separator) => text.split_once(separator),
            Err(_) => text.split_once(&self.separator),
        };
        let (value, rest) = parts.map_or((text, None), |(value, rest)| (value, Some(rest)));
        let value = value.trim_end_matches(|last| self.trims_end && is_blank(last));
        (value, rest)
    }

    /// Adds the text up to the closing quote to `value`. Returns what follows, if there is that quote.
    fn quoted<'a>(&self, mut text: &'a str, value: &mut String) -> Option<&'a str> {
        let quote = self.quote;
        let escape = self.escape;
        loop {
            let (plain, marked) = text.split_at(text.find([quote, escape]).unwrap_or(text.len()));
            value.push_str(plain);
            let mut after = marked.chars();
            let mark = after.next()?;
            text = after.as_str();
            match after.next() {
                Some(next) if mark == escape && (next == quote || next == escape) => {
                    value.push(next);
                    text = after.as_str();
                }
                // Of several quotes together, the last closes the field.
                next if mark == quote && next != Some(quote) => return Some(text),
                _ => value.push(mark),
            }
        }
    }
}

fn is_blank(character: char) -> bool {
    character <= ' '
}

/// The option may spell a tab as `\t`, and so on.
fn separator(option: &str) -> Option<String> {
    let mut separator = String::new();
    let mut characters = option.chars();
    while let Some(character) = characters.next() {
        separator.push(match (character == '\\').then(|| characters.next()) {
            None => character,
            Some(Some('t')) => '\t',
            Some(Some(same @ ('\\' | '"' | '\''))) => same,
            Some(_) => return None,
        });
    }
    (!separator.is_empty()).then_some(separator)
}

impl Syntax for SparkCsv {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        Ok(Box::new(Decoder {
            rows: Rows::new(scan, &self.spelling),
            in_header: scan.starts_file && self.has_header,
            csv: self,
            record: Vec::new(),
            text: String::new(),
            open_field: None,
        }))
    }

    fn can_split(&self, size: u64) -> bool {
        !self.spans_lines && (!self.has_header || size >= MIN_SPLIT_BYTES_WITH_HEADER)
    }
}

struct Decoder {
    csv: Arc<SparkCsv>,
    rows: Rows,
    in_header: bool,
    /// The fields of the row so far, in `text`. They wait here, since a batch may end inside a row.
    record: Vec<Option<std::ops::Range<usize>>>,
    text: String,
    /// Where in `text` the field starts whose quote is still open.
    open_field: Option<usize>,
}

impl Decoder {
    fn split(&mut self, line: &str, faults: &mut Faults) {
        let csv = &*self.csv;
        let text = &mut self.text;
        let mut rest = Some(line);
        while let Some(mut field) = rest {
            let start = match self.open_field.take() {
                Some(start) => {
                    text.push('\n');
                    start
                }
                None => {
                    if csv.trims_start {
                        field = csv.skip_blanks(field);
                    }
                    let start = text.len();
                    let Some(inside) = field.strip_prefix(csv.quote) else {
                        (field, rest) = csv.unquoted(field);
                        text.push_str(field);
                        self.record
                            .push((!field.is_empty()).then_some(start..text.len()));
                        continue;
                    };
                    field = inside;
                    start
                }
            };
            let Some(after) = csv.quoted(field, text) else {
                self.open_field = Some(start);
                return;
            };
            (field, rest) = csv.unquoted(after);
            if !field.chars().all(is_blank) {
                faults.add_lines(LineFault::StrayQuote, 1);
                text.insert(start, csv.quote);
                text.push(csv.quote);
                text.push_str(field);
            }
            self.record.push(Some(start..text.len()));
        }
    }

    /// Returns how many rows that makes: none, if it was the header.
    fn end_row(&mut self, faults: &mut Faults) -> usize {
        if let Some(start) = self.open_field.take() {
            faults.add_lines(LineFault::OpenQuote, 1);
            self.record.push(Some(start..self.text.len()));
        }
        let is_row = !std::mem::take(&mut self.in_header);
        if is_row {
            let SparkCsv { empty, null, .. } = &*self.csv;
            for field in &self.record {
                let value = field.clone().map(|range| match &self.text[range] {
                    "" => empty.as_str(),
                    text => text,
                });
                self.rows.push(value.filter(|value| value != null), faults);
            }
            let is_ragged = self.rows.end_line() != self.rows.width;
            faults.add_lines(LineFault::WrongFieldCount, is_ragged.into());
        }
        self.record.clear();
        self.text.clear();
        is_row.into()
    }
}

impl RowDecoder for Decoder {
    fn decode(&mut self, block: Block<'_>, faults: &mut Faults) -> Result<usize> {
        let mut rows = 0;
        for line in faults.as_utf8(block.text).split_terminator('\n') {
            if self.open_field.is_none() && self.csv.is_skipped(line) {
                continue;
            }
            self.split(line, faults);
            if self.open_field.is_none() || !self.csv.spans_lines {
                rows += self.end_row(faults);
            } else if self.text.len() > MAX_LINE_BYTES {
                return Err(too_long("a row with an open quote"));
            }
        }
        Ok(rows)
    }

    fn end(&mut self, faults: &mut Faults) -> Result<usize> {
        Ok(self.open_field.map_or(0, |_| self.end_row(faults)))
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.rows.take_columns()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::text::TextKind;
    use crate::text::in_memory::strings;

    proptest! {
        #[test]
        fn quoted_fields_come_back_whole(
            rows in prop::collection::vec(prop::collection::vec(prop::option::of("[a|\\\\\" \né]{1,8}"), 3), 0..6),
            escape in prop::sample::select(&["\"", "\\"][..]),
        ) {
            let quoted = |value: &Option<String>| {
                let Some(value) = value else { return String::new() };
                let marked = value.chars().map(|c| if c == '"' || escape.starts_with(c) { format!("{escape}{c}") } else { c.into() });
                format!("\"{}\"", String::from_iter(marked))
            };
            let text: String = rows.iter().map(|row| Vec::from_iter(row.iter().map(quoted)).join("||") + "\n").collect();
            let options = [("sep", "||"), ("escape", escape), ("multiLine", "true")];
            prop_assert_eq!(strings(TextKind::SparkCsv, 3, &options, &text), rows);
        }
    }
}
