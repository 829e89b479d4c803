//! `csv` and `tsv`. NULL is an empty field, so the empty string is quoted.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use lakelet_core::Result;

use super::{Encoder, values};

pub(super) struct Delimited {
    delimiter: u8,
    /// Empty once it is written.
    header: String,
}

impl Delimited {
    pub(super) fn new(schema: &Schema, delimiter: u8, has_header: bool) -> Self {
        let mut header = String::new();
        for (index, field) in schema.fields().iter().enumerate() {
            if index > 0 {
                header.push(delimiter.into());
            }
            let start = header.len();
            header.push_str(field.name());
            quote_if_needed(start, delimiter, &mut header);
        }
        header.push('\n');
        if !has_header {
            header.clear();
        }
        Self { delimiter, header }
    }
}

impl Encoder for Delimited {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns = values::columns(batch)?;
        let mut out = std::mem::take(&mut self.header);
        for row in 0..batch.num_rows() {
            for (index, column) in columns.iter().enumerate() {
                if index > 0 {
                    out.push(self.delimiter.into());
                }
                if !column.is_null(row) {
                    let start = out.len();
                    column.write_text(row, &mut out)?;
                    quote_if_needed(start, self.delimiter, &mut out);
                }
            }
            out.push('\n');
        }
        Ok(out.into_bytes())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.header.into_bytes())
    }
}

/// The field is the end of `out`, from `start`.
fn quote_if_needed(start: usize, delimiter: u8, out: &mut String) {
    let is_special = |byte| byte == delimiter || matches!(byte, b'"' | b'\n' | b'\r');
    if start == out.len() || out[start..].bytes().any(is_special) {
        let field = out.split_off(start);
        out.push('"');
        out.push_str(&field.replace('"', "\"\""));
        out.push('"');
    }
}
