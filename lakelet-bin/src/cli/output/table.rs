//! `table` and `markdown`: aligned columns, laid out from the first rows so that the rest can stream.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use lakelet_core::Result;

use super::{Encoder, values};

const LAYOUT_ROWS: usize = 1000;

/// A wider value sticks out of its column, whole, so that one of them does not pad all the rows.
const MAX_WIDTH: usize = 200;

pub(super) struct Table {
    is_markdown: bool,
    columns: Vec<Column>,
    /// The header and the first rows, until there are enough for the layout.
    held: Option<Vec<Vec<String>>>,
}

struct Column {
    width: usize,
    is_numeric: bool,
}

impl Table {
    pub(super) fn boxed_in(schema: &Schema) -> Self {
        Self::new(schema, false)
    }

    pub(super) fn markdown(schema: &Schema) -> Self {
        Self::new(schema, true)
    }

    fn new(schema: &Schema, is_markdown: bool) -> Self {
        let fields = schema.fields().iter();
        let columns = fields.clone().map(|field| Column {
            width: 1,
            is_numeric: field.data_type().is_numeric(),
        });
        let header = fields.map(|field| escape(field.name().clone(), is_markdown));
        Self {
            is_markdown,
            columns: columns.collect(),
            held: Some(vec![header.collect()]),
        }
    }

    /// Fixes the widths, and writes the header and the rows held so far.
    fn lay_out(&mut self, out: &mut String) {
        let Some(held) = self.held.take() else {
            return;
        };
        for (column, cell) in self.columns.iter_mut().zip(0..) {
            let lines = held.iter().flat_map(|row| row[cell].split('\n'));
            let widths = lines.map(width).filter(|width| *width <= MAX_WIDTH);
            column.width = widths.fold(column.width, usize::max);
        }
        self.write_border(out);
        self.write_row(&held[0], out);
        if self.is_markdown {
            for column in &self.columns {
                out.push('|');
                out.push_str(&"-".repeat(column.width + 1));
                out.push(if column.is_numeric { ':' } else { '-' });
            }
            out.push_str("|\n");
        }
        self.write_border(out);
        held[1..].iter().for_each(|row| self.write_row(row, out));
    }

    fn write_border(&self, out: &mut String) {
        if !self.is_markdown {
            for column in &self.columns {
                out.push('+');
                out.push_str(&"-".repeat(column.width + 2));
            }
            out.push_str("+\n");
        }
    }

    fn write_row(&self, row: &[String], out: &mut String) {
        let mut cells: Vec<_> = row.iter().map(|cell| cell.split('\n').peekable()).collect();
        loop {
            for (column, lines) in self.columns.iter().zip(&mut cells) {
                let line = lines.next().unwrap_or_default();
                let padding = column.width.saturating_sub(width(line));
                let before = if column.is_numeric { padding } else { 0 };
                out.push('|');
                out.extend(std::iter::repeat_n(' ', before + 1));
                out.push_str(line);
                out.extend(std::iter::repeat_n(' ', padding - before + 1));
            }
            out.push_str("|\n");
            if cells.iter_mut().all(|lines| lines.peek().is_none()) {
                return;
            }
        }
    }
}

impl Encoder for Table {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let columns = values::columns(batch)?;
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            let cell = |column: &values::Values| {
                let text = column.text(row)?.unwrap_or_else(|| "NULL".into());
                Ok(escape(text, self.is_markdown))
            };
            let cells = columns.iter().map(cell).collect::<Result<Vec<_>>>()?;
            match &mut self.held {
                Some(held) => {
                    held.push(cells);
                    if held.len() > LAYOUT_ROWS {
                        self.lay_out(&mut out);
                    }
                }
                None => self.write_row(&cells, &mut out),
            }
        }
        Ok(out.into_bytes())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        let is_empty = self.held.as_ref().is_some_and(|held| held.len() == 1);
        let mut out = String::new();
        self.lay_out(&mut out);
        if !is_empty {
            self.write_border(&mut out);
        }
        Ok(out.into_bytes())
    }
}

/// Makes visible the characters that would steer the terminal, or break a Markdown table.
pub(super) fn escape(text: String, is_markdown: bool) -> String {
    let is_markup = |c| is_markdown && matches!(c, '|' | '\\' | '<');
    if !text.contains(|c: char| c.is_control() || is_markup(c)) {
        return text;
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str(if is_markdown { "<br>" } else { "\n" }),
            _ if c.is_control() => escaped.extend(c.escape_default()),
            _ if is_markup(c) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The terminal cells that a line takes.
pub(super) fn width(line: &str) -> usize {
    if line.is_ascii() {
        return line.len();
    }
    console::measure_text_width(line)
}
