//! `vertical`, for wide rows: a line for each value.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use lakelet_core::Result;

use super::{Encoder, values};

pub(super) struct Vertical {
    /// All of one width.
    names: Vec<String>,
    rows: usize,
}

/// A control character could steer the terminal.
fn shown(text: &str) -> String {
    text.chars()
        .map(|sign| {
            if sign.is_control() {
                sign.escape_debug().to_string()
            } else {
                sign.into()
            }
        })
        .collect()
}

impl Vertical {
    pub(super) fn new(schema: &Schema) -> Self {
        let names = Vec::from_iter(schema.fields().iter().map(|field| shown(field.name())));
        let width = names
            .iter()
            .map(|name| console::measure_text_width(name))
            .max()
            .unwrap_or(0);
        let names = names
            .iter()
            .map(|name| console::pad_str(name, width, console::Alignment::Left, None).into_owned());
        Self {
            names: names.collect(),
            rows: 0,
        }
    }
}

impl Encoder for Vertical {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (columns, mut out) = (values::columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            self.rows += 1;
            out += &format!("-[ row {} ]-\n", self.rows);
            for (name, column) in self.names.iter().zip(&columns) {
                let mut text = String::new();
                if column.is_null(row) {
                    text += "NULL"
                } else {
                    column.write_text(row, &mut text)?
                }
                out += &format!("{name} | {}\n", shown(&text));
            }
        }
        Ok(out.into_bytes())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
