//! CSV as OpenCSVSerde reads it, quirks included.
//!
//! Every line is a row, even one that ends inside quotes. An empty field is an empty string, and an
//! escape that escapes nothing is dropped. Hive gives only strings; declared types are read as
//! Athena reads them.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use lakelet_core::{Error, Result};

use super::Rows;
use crate::text::columns::Spelling;
use crate::text::faults::{Faults, LineFault};
use crate::text::lines::Block;
use crate::text::settings::Settings;
use crate::text::times::{Times, Unit};
use crate::text::{RowDecoder, Scan, Syntax, strict};

#[derive(Debug)]
pub(in crate::text) struct OpenCsv {
    pub(in crate::text) separator: char,
    pub(in crate::text) quote: char,
    pub(in crate::text) escape: char,
    pub(super) spelling: Arc<Spelling>,
}

impl OpenCsv {
    pub(in crate::text) fn new(settings: Settings<'_, '_>) -> Result<Self> {
        let character = |key| settings.parsed(key, |value| value.chars().next());
        let separator = character("separatorChar")?.unwrap_or(',');
        let quote = character("quoteChar")?.unwrap_or('"');
        // A double quote is the SerDe's default, for which it takes the library's.
        let escape = (character("escapeChar")?.filter(|escape| *escape != '"')).unwrap_or('\\');
        if separator == quote || separator == escape || (quote == escape && quote != '\0') {
            return Err(Error::invalid(
                "separatorChar, quoteChar and escapeChar must all differ",
            ));
        }
        let mut spelling = Spelling::default();
        if !strict::is_set(settings) {
            spelling.dates = Times::counting(Unit::Days);
            spelling.timestamps = Times::counting(Unit::Millis);
        }
        Ok(Self {
            separator,
            quote,
            escape,
            spelling: Arc::new(spelling),
        })
    }

    /// Passes on each field. False if the last one has no closing quote, and so is left out.
    fn split(&self, line: &str, value: &mut String, mut field: impl FnMut(&str)) -> bool {
        let separator = self.separator;
        let quote = self.quote;
        let escape = self.escape;
        // The library flips both at a quote, and lets either allow an escape.
        let mut in_quotes = false;
        let mut in_text = false;
        let mut rest = line;
        value.clear();
        loop {
            let (text, marked) =
                rest.split_at(rest.find([separator, quote, escape]).unwrap_or(rest.len()));
            value.push_str(text);
            in_text |= !text.is_empty();
            let mut after = marked.chars();
            let Some(mark) = after.next() else { break };
            rest = after.as_str();

            let next = after.next();
            let escapes_next = (mark != separator && next == Some(quote))
                || (mark == escape && next == Some(escape));
            if escapes_next && (in_quotes || in_text) {
                value.extend(next);
                rest = after.as_str();
            } else if mark == separator && in_quotes {
                value.push(mark);
                in_text = true;
            } else if mark == separator {
                field(value);
                value.clear();
                in_text = false;
            } else if mark != escape {
                // A quote in the middle of a field is kept, except in the first three characters of a line.
                let before = &line[..line.len() - marked.len()];
                let is_inner = next.is_some_and(|next| next != separator)
                    && !before.ends_with(separator)
                    && before.chars().nth(2).is_some();
                if is_inner && !value.is_empty() && value.chars().all(char::is_whitespace) {
                    value.clear();
                } else if is_inner {
                    value.push(quote);
                }
                in_quotes = !in_quotes;
                in_text = !in_text;
            }
        }
        if !in_quotes {
            field(value);
        }
        !in_quotes
    }
}

impl Syntax for OpenCsv {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        Ok(Box::new(Decoder {
            rows: Rows::new(scan, &self.spelling),
            csv: self,
            value: String::new(),
        }))
    }
}

struct Decoder {
    csv: Arc<OpenCsv>,
    rows: Rows,
    value: String,
}

impl RowDecoder for Decoder {
    fn decode(&mut self, block: Block<'_>, faults: &mut Faults) -> Result<usize> {
        for line in faults.as_utf8(block.text).split_terminator('\n') {
            let field = |value: &str| self.rows.push(Some(value), faults);
            let is_closed = line.is_empty() || self.csv.split(line, &mut self.value, field);
            match self.rows.end_line() {
                _ if !is_closed => faults.add_lines(LineFault::OpenQuote, 1),
                0 if self.rows.width > 1 => faults.add_lines(LineFault::Blank, 1),
                1 if self.rows.width > 1 => faults.add_lines(LineFault::OneField, 1),
                _ => {}
            }
        }
        Ok(block.lines)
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
            rows in prop::collection::vec(prop::collection::vec("[a,\\\\\" é]{0,8}".prop_map(Some), 3), 0..6),
            quote in prop::sample::select(&["\"\"", "\\\""][..]),
        ) {
            let quoted = |value: &String| format!("\"{}\"", value.replace('\\', "\\\\").replace('"', quote));
            let text: String = rows.iter().map(|row| Vec::from_iter(row.iter().flatten().map(quoted)).join(",") + "\n").collect();
            prop_assert_eq!(strings(TextKind::OpenCsv, 3, &[], &text), rows);
        }
    }
}
