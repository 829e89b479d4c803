//! Writes LazySimpleSerDe's lines, and refuses any value that would read back as another.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::Dialect;
use crate::text::Settings;
use crate::text::encoder::{Cell, Content, LineEncoder};

#[derive(Debug)]
pub(in crate::text) struct Encoder {
    dialect: Dialect,
    escapes_line_breaks: bool,
}

impl Encoder {
    pub(in crate::text) fn new(settings: Settings<'_, '_>) -> Result<Self> {
        Ok(Self {
            dialect: Dialect::new(settings)?,
            escapes_line_breaks: settings.is("serialization.escape.crlf", "true"),
        })
    }

    /// `level` is that of the separator between the value's items. Those before it are in use.
    fn value(&self, cell: Cell<'_>, level: usize, line: &mut Vec<u8>) -> Result<()> {
        let start = line.len();
        let separate = |position: usize, level: usize, line: &mut Vec<u8>| {
            line.extend((position > 0).then(|| self.dialect.separators[level]));
        };
        let has_items = match cell.content() {
            Content::Null => {
                line.extend(self.dialect.null());
                return Ok(());
            }
            Content::Scalar => self.scalar(cell, level, line).map(|()| false)?,
            Content::List(items) => {
                for (position, item) in items.iter().enumerate() {
                    separate(position, level, line);
                    self.value(*item, level + 1, line)?;
                }
                !items.is_empty()
            }
            Content::Map(entries) => {
                for (position, (key, value)) in entries.into_iter().enumerate() {
                    separate(position, level, line);
                    self.value(key, level + 2, line)?;
                    separate(1, level + 1, line);
                    self.value(value, level + 2, line)?;
                }
                false
            }
            Content::Struct(members) => {
                for (position, (_, member)) in members.into_iter().enumerate() {
                    separate(position, level, line);
                    self.value(member, level + 1, line)?;
                }
                false
            }
        };
        match &line[start..] {
            text if self.dialect.is_null(text) => {
                Err(Error::invalid("it would be read back as NULL"))
            }
            [] if has_items => Err(Error::invalid("it would be read back as an empty array")),
            _ => Ok(()),
        }
    }

    fn scalar(&self, cell: Cell<'_>, level: usize, line: &mut Vec<u8>) -> Result<()> {
        let spelling = &self.dialect.spelling;
        // Readers take escapes out of strings only.
        let is_string = *cell.data_type() == DataType::Utf8;
        let escape = spelling.escape.filter(|_| is_string);
        let text = cell.text(spelling)?;
        for byte in text.bytes() {
            let is_break = matches!(byte, b'\n' | b'\r');
            let is_special =
                self.dialect.separators[..level].contains(&byte) || Some(byte) == spelling.escape;
            match escape {
                _ if !is_break && !is_special => line.push(byte),
                Some(escape) if is_break && self.escapes_line_breaks => {
                    line.extend([escape, if byte == b'\n' { b'n' } else { b'r' }]);
                }
                Some(escape) if !is_break && !matches!(byte, b'n' | b'r') => {
                    line.extend([escape, byte])
                }
                _ if is_break => {
                    let problem = format!("{text:.60?} holds a line break");
                    let help =
                        "use another format, or set escape.delim and serialization.escape.crlf";
                    return Err(Error::invalid(problem).with_help(help));
                }
                _ => {
                    let problem = format!("{text:.60?} holds the delimiter {:?}", char::from(byte));
                    let help = "use another format, or ESCAPED BY";
                    return Err(Error::invalid(problem).with_help(help));
                }
            }
        }
        Ok(())
    }
}

impl LineEncoder for Encoder {
    fn extension(&self) -> &'static str {
        "txt"
    }

    fn field(&self, position: usize, _: &str, value: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        line.extend((position > 0).then_some(self.dialect.separators[0]));
        self.value(value, 1, line)
    }
}
