//! `json` and `jsonl`: an object for each row.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use lakelet_core::Result;

use super::{Encoder, distinct_names, values};

pub(super) struct Json {
    /// All that precedes each column's value, such as `,"id":`.
    keys: Vec<String>,
    in_array: bool,
    has_rows: bool,
}

impl Json {
    pub(super) fn lines(schema: &Schema) -> Self {
        let key = |(index, name): (usize, String)| {
            let mut key = String::from(if index == 0 { "" } else { "," });
            values::write_json_string(&name, &mut key);
            key + ":"
        };
        let names = distinct_names(schema).into_iter();
        Self {
            keys: names.enumerate().map(key).collect(),
            in_array: false,
            has_rows: false,
        }
    }

    pub(super) fn array(schema: &Schema) -> Self {
        Self {
            in_array: true,
            ..Self::lines(schema)
        }
    }
}

impl Encoder for Json {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns = values::columns(batch)?;
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            if self.in_array {
                out.push_str(if self.has_rows { ",\n" } else { "[\n" });
            }
            self.has_rows = true;
            out.push('{');
            for (key, column) in self.keys.iter().zip(&columns) {
                out.push_str(key);
                column.write_json(row, &mut out)?;
            }
            out.push_str(if self.in_array { "}" } else { "}\n" });
        }
        Ok(out.into_bytes())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(match (self.in_array, self.has_rows) {
            (false, _) => Vec::new(),
            (true, false) => "[]\n".into(),
            (true, true) => "\n]\n".into(),
        })
    }
}
