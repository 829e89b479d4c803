//! Writes an object on each line, with the keys that the table's SerDe looks for.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::Rules;
use crate::text::encoder::{Cell, Content, LineEncoder};

impl LineEncoder for Rules {
    fn extension(&self) -> &'static str {
        "json"
    }

    fn field(&self, position: usize, name: &str, cell: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        line.push(if position == 0 { b'{' } else { b',' });
        self.member(&self.key_of(name), cell, line)
    }

    fn end(&self) -> &'static [u8] {
        b"}"
    }
}

impl Rules {
    fn member(&self, key: &str, value: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        quoted(key, line)?;
        line.push(b':');
        self.value(value, line)
    }

    fn value(&self, cell: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        match cell.content() {
            Content::Null => {
                line.extend(b"null");
                Ok(())
            }
            Content::Scalar => self.scalar(cell, line),
            Content::List(items) => {
                listed(*b"[]", items, line, |item, line| self.value(item, line))
            }
            Content::Map(entries) => listed(*b"{}", entries, line, |(key, value), line| {
                if key.data_type().is_nested() {
                    return Err(Error::invalid(
                        "a key in JSON cannot be an array, a map or a struct",
                    ));
                }
                self.member(&key.text(&self.spelling)?, value, line)
            }),
            Content::Struct(members) => listed(*b"{}", members, line, |(field, value), line| {
                self.member(&self.key_of(field.name()), value, line)
            }),
        }
    }

    fn scalar(&self, cell: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        let text = cell.text(&self.spelling)?;
        let data_type = cell.data_type();
        if !data_type.is_numeric() && *data_type != DataType::Boolean {
            return quoted(&text, line);
        }
        if text == "NaN" || text.ends_with("Infinity") {
            let error = Error::invalid(format!("JSON has no {text}"));
            return Err(error.with_help("use another format"));
        }
        line.extend(text.bytes());
        Ok(())
    }
}

fn listed<T>(
    [open, close]: [u8; 2],
    items: Vec<T>,
    line: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    line.push(open);
    for (position, item) in items.into_iter().enumerate() {
        line.extend((position > 0).then_some(b','));
        write(item, line)?;
    }
    line.push(close);
    Ok(())
}

fn quoted(text: &str, line: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(line, text).map_err(Error::internal)
}
