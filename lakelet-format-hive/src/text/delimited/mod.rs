//! Hive's delimited text, as LazySimpleSerDe reads it.
//!
//! It is not CSV: nothing is quoted, NULL is `\N`, an empty field is an empty string, and a blank line
//! is a row. That makes it quick to read. A block's fields are found in one pass, its UTF-8 is
//! checked in another, and then each wanted column is parsed in a loop of its own.
//!
//! The decoder is hand-written: it takes under half the time of DuckDB's CSV reader in `cargo xtask
//! bench text`, and no CSV library knows Hive's escapes and nested values.

mod dialect;
mod encoder;
mod index;
mod nested;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;

pub(super) use self::dialect::Dialect;
pub(super) use self::encoder::Encoder;
use self::index::FieldIndex;
use super::columns::{Cells, Span, TextColumn};
use super::faults::{Faults, LineFault};
use super::lines::Block;
use super::{RowDecoder, Scan, Syntax};

impl Syntax for Dialect {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        let data_type = |position: &usize| scan.fields[*position].data_type();
        let column =
            |position: &usize| Ok((*position, nested::column(data_type(position), &self, 1)?));
        let is_string = |position| *data_type(position) == DataType::Utf8;
        Ok(Box::new(Decoder {
            columns: scan.wanted.iter().map(column).collect::<Result<_>>()?,
            wants_strings: scan.wanted.iter().any(is_string),
            field_count: scan.fields.len(),
            dialect: self,
            index: FieldIndex::default(),
            spans: Vec::new(),
        }))
    }
}

struct Decoder {
    dialect: Arc<Dialect>,
    /// Each with its position among the fields of a line.
    columns: Vec<(usize, Box<dyn TextColumn>)>,
    wants_strings: bool,
    field_count: usize,
    index: FieldIndex,
    spans: Vec<Span>,
}

impl RowDecoder for Decoder {
    /// Fields that a short line lacks are NULL, and those beyond the last column are dropped.
    fn decode(&mut self, Block { text, lines }: Block<'_>, faults: &mut Faults) -> Result<usize> {
        if self.columns.is_empty() {
            return Ok(lines);
        }
        let dialect = &*self.dialect;
        let escape =
            (dialect.spelling.escape).filter(|escape| memchr::memchr(*escape, text).is_some());
        self.index.build(text, dialect.separators[0], escape);
        let plain_text = (self.wants_strings && escape.is_none())
            .then(|| str::from_utf8(text).ok())
            .flatten();
        let is_value = |span: &Span| !dialect.is_null(&text[span.range()]);

        for (number, (position, values)) in self.columns.iter_mut().enumerate() {
            let takes_rest = dialect.last_column_takes_rest && *position + 1 == self.field_count;
            let fields = self.index.column(*position, takes_rest);
            self.spans.clear();
            (self.spans).extend(fields.map(|field| field.filter(is_value).unwrap_or(Span::NULL)));
            let cells = Cells {
                text,
                plain_text,
                spans: &self.spans,
            };
            faults.add_values(number, values.append_cells(&cells));
        }
        if self.field_count > 1 {
            for line in self.index.undivided_lines() {
                if line.range().is_empty() {
                    faults.add_lines(LineFault::Blank, 1);
                } else {
                    faults.add_lines(LineFault::OneField, 1);
                }
            }
        }
        Ok(lines)
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        (self.columns.iter_mut().map(|(_, values)| values.finish())).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::in_memory::strings;
    use crate::text::{Settings, TextKind};

    const ESCAPED: [(&str, &str); 2] = [("field.delim", ","), ("escape.delim", "\\")];

    proptest! {
        #[test]
        fn escaped_fields_come_back_whole(
            rows in prop::collection::vec(prop::collection::vec(prop::option::of("[a,\\\\N\né]{0,16}"), 3), 0..12),
        ) {
            let escape = |value: &Option<String>| match value {
                Some(value) => value.replace('\\', "\\\\").replace(',', "\\,").replace('\n', "\\n"),
                None => "\\N".into(),
            };
            let text: String = rows.iter().map(|row| Vec::from_iter(row.iter().map(escape)).join(",") + "\n").collect();
            prop_assert_eq!(strings(TextKind::Delimited, 3, &ESCAPED, &text), rows);
        }

        #[test]
        fn the_index_finds_what_a_plain_scan_finds(
            text in "[a,\0\\\\\n]{0,200}\n",
            separator in prop::sample::select(&[",", "0", "\\"][..]),
        ) {
            let setting = |key: &str| if key == "field.delim" { Some(separator) } else { (key == "escape.delim").then_some("\\") };
            let dialect = Dialect::new(Settings(&setting)).unwrap();
            let mut index = FieldIndex::default();
            index.build(text.as_bytes(), dialect.separators[0], dialect.spelling.escape);
            for position in 0..4 {
                let found = index.column(position, false).map(|span| Some(&text.as_bytes()[span?.range()]));
                let scanned = text.lines().map(|line| dialect.split(line.as_bytes(), 0).nth(position));
                prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(scanned));
            }
        }
    }
}
