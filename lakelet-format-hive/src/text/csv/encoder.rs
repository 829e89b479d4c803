//! Writes OpenCSVSerde's lines, in which every value is quoted.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::OpenCsv;
use crate::text::encoder::{Cell, Content, LineEncoder};
use crate::text::strict::DATA_LINK_ESCAPE;

impl LineEncoder for OpenCsv {
    fn extension(&self) -> &'static str {
        "csv"
    }

    fn field(&self, position: usize, _: &str, value: Cell<'_>, line: &mut Vec<u8>) -> Result<()> {
        let refuse = |problem: &str| Err(Error::invalid(problem).with_help("use another format"));
        let mut field = String::from_iter((position > 0).then_some(self.separator));
        match (value.content(), value.data_type()) {
            (_, nested) if nested.is_nested() => {
                return refuse("CSV has no arrays, maps or structs");
            }
            (Content::Null, DataType::Utf8 | DataType::Binary) => {
                return refuse("CSV has no NULL: Hive, Spark and Trino would read an empty string");
            }
            (Content::Null, _) => {}
            _ => {
                // A NUL character stands for having no quote, or no escape.
                let quote = Some(self.quote).filter(|quote| *quote != '\0');
                field.extend(quote);
                for character in value.text(&self.spelling)?.chars() {
                    let is_mark = character == self.quote || character == self.escape;
                    match character {
                        '\n' | '\r' => return refuse("a line break cannot stand in CSV"),
                        _ if quote.is_none() && (is_mark || character == self.separator) => {
                            return refuse("it needs quotes, and the table has none");
                        }
                        _ if is_mark && matches!(self.escape, '\0' | DATA_LINK_ESCAPE) => {
                            field.extend([character; 2])
                        }
                        _ if is_mark => field.extend([self.escape, character]),
                        _ => field.push(character),
                    }
                }
                field.extend(quote);
            }
        }
        line.extend(field.bytes());
        Ok(())
    }
}
