//! Writes rows as lines, for any [`TextKind`] of Hive's.

use std::fmt::Debug;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use lakelet_core::write::{BlockEncoder, spell};
use lakelet_core::{Context, Error, Result};

use super::columns::Spelling;
use super::encoding::Encoding;
use super::framing::Framing;
use super::lines::{MAX_LINE_BYTES, too_long};
use super::{Settings, TextKind, csv, delimited, json, strict};

pub(super) const MAX_HEADER_LINES: usize = 1000;

/// How one kind spells a line.
pub(super) trait LineEncoder: Debug + Send + Sync {
    fn extension(&self) -> &'static str;

    /// Adds the value of the column at `position`, with whatever stands before it.
    fn field(&self, position: usize, name: &str, cell: Cell<'_>, line: &mut Vec<u8>) -> Result<()>;

    /// What follows the last field, before the line break.
    fn end(&self) -> &'static [u8] {
        b""
    }
}

/// One value of an array.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    values: &'a dyn Array,
    row: usize,
}

/// What a [`Cell`] holds.
pub(super) enum Content<'a> {
    Null,
    Scalar,
    List(Vec<Cell<'a>>),
    Map(Vec<(Cell<'a>, Cell<'a>)>),
    Struct(Vec<(&'a Field, Cell<'a>)>),
}

impl<'a> Cell<'a> {
    pub(super) fn data_type(self) -> &'a DataType {
        self.values.data_type()
    }

    pub(super) fn content(self) -> Content<'a> {
        let Self { values, row } = self;
        let items =
            |offsets: &[i32]| -> Range<usize> { offsets[row] as usize..offsets[row + 1] as usize };
        let cell = |values: &'a dyn Array, row| Self { values, row };
        match values.data_type() {
            _ if values.is_null(row) => Content::Null,
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                let item = |at| cell(lists.values(), at);
                Content::List(items(lists.offsets()).map(item).collect())
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                let entry = |at| (cell(maps.keys(), at), cell(maps.values(), at));
                Content::Map(items(maps.offsets()).map(entry).collect())
            }
            DataType::Struct(fields) => {
                let members = values.as_struct().columns().iter();
                let cells = members.map(|member| cell(member, row));
                Content::Struct(fields.iter().map(AsRef::as_ref).zip(cells).collect())
            }
            _ => Content::Scalar,
        }
    }

    /// A scalar, with nothing quoted or escaped.
    pub(super) fn text(self, spelling: &Spelling) -> Result<String> {
        let mut text = String::new();
        let binaries = self.values.as_binary_opt::<i32>();
        match binaries.map(|binaries| binaries.value(self.row)) {
            Some(bytes) if spelling.binary_is_base64 => STANDARD.encode_string(bytes, &mut text),
            Some(bytes) => text.push_str(str::from_utf8(bytes).map_err(|_| {
                Error::invalid("the table keeps binary values as text, and this one is not UTF-8")
            })?),
            None => spell(self.values, self.row, &mut text)?,
        }
        Ok(text)
    }
}

#[derive(Debug)]
pub(crate) struct TextEncoder {
    fields: Fields,
    lines: Box<dyn LineEncoder>,
    extension: &'static str,
    header_lines: usize,
}

impl TextEncoder {
    pub(crate) fn new(kind: TextKind, fields: Fields, settings: Settings<'_, '_>) -> Result<Self> {
        let framing = Framing::of_hive(settings)?;
        let is_utf8 = matches!(framing.encoding, Encoding::Utf8);
        let refused = [
            (framing.footer_lines > 0, "skip.footer.line.count"),
            (framing.header_lines > MAX_HEADER_LINES, "so long a header"),
            (!is_utf8, "an encoding other than UTF-8"),
        ];
        if let Some((_, what)) = refused.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::unsupported(format!(
                "a table with {what} cannot be written"
            )));
        }
        let lines: Box<dyn LineEncoder> = match kind {
            TextKind::Delimited => Box::new(delimited::Encoder::new(settings)?),
            TextKind::OpenCsv => Box::new(csv::OpenCsv::new(settings)?),
            _ => Box::new(json::Rules::new(kind, &fields, settings)?),
        };
        Ok(Self {
            fields,
            extension: strict::own_extension(kind, settings).unwrap_or(lines.extension()),
            lines,
            header_lines: framing.header_lines,
        })
    }

    fn line<'a>(&self, cells: impl Iterator<Item = Cell<'a>>, bytes: &mut Vec<u8>) -> Result<()> {
        let start = bytes.len();
        for (position, (field, cell)) in self.fields.iter().zip(cells).enumerate() {
            (self.lines.field(position, field.name(), cell, bytes))
                .context(|| format!("a value of column `{}` cannot be written", field.name()))?;
        }
        bytes.extend(self.lines.end());
        if bytes[start..].starts_with("\u{feff}".as_bytes()) {
            return Err(Error::invalid("a line cannot start with a byte-order mark"));
        } else if bytes.len() - start >= MAX_LINE_BYTES {
            return Err(too_long("a line"));
        }
        bytes.push(b'\n');
        Ok(())
    }
}

impl BlockEncoder for TextEncoder {
    fn extension(&self) -> &'static str {
        self.extension
    }

    /// Readers skip these lines, so without them the first rows would be lost.
    fn header(&self) -> Result<Vec<u8>> {
        let names = StringArray::from_iter_values(self.fields.iter().map(|field| field.name()));
        let values: &dyn Array = &names;
        let mut bytes = Vec::new();
        for _ in 0..self.header_lines {
            self.line((0..names.len()).map(|row| Cell { values, row }), &mut bytes)?;
        }
        Ok(bytes)
    }

    fn encode(&self, rows: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        (0..rows.num_rows()).try_for_each(|row| {
            let cells = rows.columns().iter().map(|values| Cell { values, row });
            self.line(cells, bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, ListBuilder, StringBuilder};
    use datafusion::arrow::compute::cast;
    use proptest::prelude::*;

    use super::*;
    use crate::text::in_memory::decode;

    /// A string, and a list of them.
    type Row = (Option<String>, Option<Vec<Option<String>>>);

    /// Whether the rows were written. If so, they must read back as they are.
    fn round_trips(kind: TextKind, settings: &[(&str, &str)], row: &Row) -> bool {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.append_option(row.1.clone());
        let mut columns: Vec<(_, ArrayRef)> = vec![
            ("s", Arc::new(StringArray::from(vec![row.0.clone()]))),
            ("l", Arc::new(lists.finish())),
        ];
        columns.truncate(if kind == TextKind::OpenCsv { 1 } else { 2 });
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let setting = |key: &str| Some(settings.iter().find(|pair| pair.0 == key)?.1);
        let fields = batch.schema().fields().clone();
        let encoder = TextEncoder::new(kind, fields, Settings(&setting)).unwrap();
        let mut bytes = Vec::new();
        if encoder.encode(&batch, &mut bytes).is_err() {
            return false;
        }
        let declared = &[("s", "string"), ("l", "array<string>")][..batch.num_columns()];
        let wanted = Vec::from_iter(0..declared.len());
        let read = decode(kind, declared, settings, &wanted, &bytes.into()).unwrap();
        for (read, written) in read[0].columns().iter().zip(batch.columns()) {
            assert_eq!(
                &cast(read, written.data_type()).unwrap(),
                written,
                "{kind:?}"
            );
        }
        true
    }

    fn text() -> impl Strategy<Value = Option<String>> {
        prop::option::of(prop_oneof![
            "[aN\\\\,\"é \u{1}\u{2}\n\r\u{feff}]{0,3}",
            "(\\\\N)?"
        ])
    }

    proptest! {
        #[test]
        fn a_row_reads_back_as_it_is_or_is_refused(
            row in (text(), prop::option::of(prop::collection::vec(text(), 0..3))),
        ) {
            let escaping = [("escape.delim", "\\"), ("serialization.escape.crlf", "true")];
            let was_plain = round_trips(TextKind::Delimited, &[], &row);
            prop_assert!(round_trips(TextKind::Delimited, &escaping, &row) || !was_plain);
            round_trips(TextKind::Delimited, &[("field.delim", ","), ("serialization.null.format", "")], &row);
            let fits_csv = row.0.as_ref().is_some_and(|text| !text.contains(['\n', '\r']));
            prop_assert_eq!(round_trips(TextKind::OpenCsv, &[], &row), fits_csv);
            prop_assert!(round_trips(TextKind::HCatalogJson, &[], &row));
            prop_assert!(round_trips(TextKind::OpenXJson, &[], &row));
        }
    }
}
