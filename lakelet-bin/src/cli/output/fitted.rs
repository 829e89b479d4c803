//! The shell's table. It leaves out middle rows and columns, and the ends of values, and says so.

use std::collections::VecDeque;

use console::{Alignment, pad_str, style};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use indicatif::HumanCount;
use lakelet_core::{Result, types};

use super::table::{escape, width};
use super::{Encoder, values};

pub(super) const DEFAULT_ROWS: usize = 40;

/// Columns are left out rather than squeezed below this.
const NARROWEST: usize = 20;

/// The values of so few rows are wrapped and not cut, so that a plan or a statement is whole.
const WRAPPED_ROWS: usize = 5;
const MOST_LINES: usize = 500;

/// A border and a space on each side.
const PADDING: usize = 3;
const MORE: &str = "…";

/// `None` is NULL.
type Row = Vec<Option<String>>;

pub(super) struct Fitted {
    schema: Schema,
    screen: usize,
    most_rows: usize,
    first: Vec<Row>,
    /// Enough of the latest batches to hold the last rows.
    latest: VecDeque<RecordBatch>,
    count: usize,
}

/// A column on the screen. Without a source, it stands for those left out.
struct Column {
    source: Option<usize>,
    width: usize,
}

impl Fitted {
    pub(super) fn new(schema: &Schema, screen: usize, most_rows: usize) -> Self {
        Self {
            schema: schema.clone(),
            screen,
            most_rows,
            first: Vec::new(),
            latest: VecDeque::new(),
            count: 0,
        }
    }

    fn last_rows(&mut self) -> Result<Vec<Row>> {
        let held = row_count(self.latest.iter());
        let mut skipped = held.saturating_sub(self.most_rows / 2);
        let mut last = Vec::new();
        for batch in self.latest.drain(..) {
            let start = std::mem::take(&mut skipped);
            last.extend(rows_of(&batch.slice(start, batch.num_rows() - start))?);
        }
        Ok(last)
    }

    fn draw(&self, columns: &[Column], row: &Row, is_heading: bool, out: &mut String) {
        let lines_of = |column: &Column| match column.source.map(|at| &row[at]) {
            None => vec![MORE.to_owned()],
            Some(None) => vec![style(cut("NULL", column.width)).dim().to_string()],
            Some(Some(text)) if !is_heading && self.count <= WRAPPED_ROWS => {
                wrapped(text, column.width)
            }
            Some(Some(text)) => vec![cut(&text.replace('\n', "\\n"), column.width)],
        };
        let cells = Vec::from_iter(columns.iter().map(lines_of));
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            for (column, cell) in columns.iter().zip(&cells) {
                let is_number = |at| self.schema.field(at).data_type().is_numeric();
                let side = if column.source.is_some_and(is_number) {
                    Alignment::Right
                } else {
                    Alignment::Left
                };
                let text = cell.get(line).map_or("", String::as_str);
                *out += &format!("│ {} ", pad_str(text, column.width, side, None));
            }
            *out += "│\n";
        }
    }

    fn summary(&self, rows: usize, columns: usize) -> String {
        let all_columns = self.schema.fields().len();
        let plural = if self.count == 1 { "" } else { "s" };
        let mut text = format!("{} row{plural}", HumanCount(self.count as u64));
        if rows < self.count {
            text += &format!(" ({rows} shown)");
        }
        if columns < all_columns {
            text += &format!(", {all_columns} columns ({columns} shown)");
        }
        if rows < self.count || columns < all_columns {
            text += "; `.format table` shows all";
        }
        format!("{}\n", style(text).dim())
    }
}

impl Encoder for Fitted {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.count += batch.num_rows();
        let taken = (self.most_rows.div_ceil(2) - self.first.len()).min(batch.num_rows());
        self.first.extend(rows_of(&batch.slice(0, taken))?);
        let rest = batch.slice(taken, batch.num_rows() - taken);
        self.latest.push_back(rest);
        while row_count(self.latest.iter().skip(1)) >= self.most_rows / 2 {
            self.latest.pop_front();
        }
        Ok(Vec::new())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        let last = self.last_rows()?;
        let fields = || self.schema.fields().iter();
        let heading = |text| Some(escape(text, false));
        let headings: [Row; 2] = [
            Vec::from_iter(fields().map(|field| heading(field.name().clone()))),
            Vec::from_iter(fields().map(|field| heading(type_name(field)))),
        ];
        let widest = |at: usize| {
            let cells = (self.first.iter().chain(&last).chain(&headings[..1]))
                .map(|row| row[at].as_deref().unwrap_or("NULL"));
            let wanted = cells.map(|text| {
                if self.count <= WRAPPED_ROWS {
                    text.split('\n').map(width).max().unwrap_or(0)
                } else {
                    width(text) + 2 * text.matches('\n').count()
                }
            });
            // The name of a nested type may be far longer than its values.
            let of_type = headings[1][at].as_deref().map_or(0, width).min(NARROWEST);
            wanted.fold(of_type.max(1), usize::max)
        };
        let columns = lay_out(Vec::from_iter((0..fields().len()).map(widest)), self.screen);

        let mut out = border(&columns, ["┌", "┬", "┐"]);
        (headings.iter()).for_each(|row| self.draw(&columns, row, true, &mut out));
        if self.count > 0 {
            out += &border(&columns, ["├", "┼", "┤"]);
        }
        let shown = self.first.len() + last.len();
        let gap = (shown < self.count).then(|| vec![Some("⋮".into()); fields().len()]);
        let rows = self.first.iter().chain(&gap).chain(&last);
        rows.for_each(|row| self.draw(&columns, row, false, &mut out));
        out += &border(&columns, ["└", "┴", "┘"]);
        out += &self.summary(
            shown,
            columns.iter().flat_map(|column| column.source).count(),
        );
        Ok(out.into_bytes())
    }
}

fn row_count<'a>(batches: impl Iterator<Item = &'a RecordBatch>) -> usize {
    batches.map(RecordBatch::num_rows).sum()
}

fn type_name(field: &Field) -> String {
    types::declared_type(field).unwrap_or_else(|| field.data_type().to_string())
}

fn rows_of(batch: &RecordBatch) -> Result<Vec<Row>> {
    let columns = values::columns(batch)?;
    let cell = |column: &values::Values, row| Ok(column.text(row)?.map(|text| escape(text, false)));
    let row = |row| columns.iter().map(|column| cell(column, row)).collect();
    (0..batch.num_rows()).map(row).collect()
}

/// Keeps columns from both ends while they fit, then gives the room that is left to the widest.
fn lay_out(wanted: Vec<usize>, screen: usize) -> Vec<Column> {
    let with = |kept: usize, limit: usize| {
        let column = |at: usize| Column {
            source: Some(at),
            width: wanted[at].min(limit),
        };
        let gap = (kept < wanted.len()).then_some(Column {
            source: None,
            width: 1,
        });
        let right = (wanted.len() - kept / 2..wanted.len()).map(column);
        Vec::from_iter((0..kept.div_ceil(2)).map(column).chain(gap).chain(right))
    };
    let fits = |columns: Vec<Column>| {
        let widths = columns.iter().map(|column| column.width + PADDING);
        widths.sum::<usize>() < screen
    };
    let kept = (1..=wanted.len().min(screen)).rfind(|kept| fits(with(*kept, NARROWEST)));
    let kept = kept.unwrap_or(wanted.len().min(1));
    let limit = (2..screen).rfind(|limit| fits(with(kept, *limit)));
    with(kept, limit.unwrap_or(2))
}

fn border(columns: &[Column], [left, middle, right]: [&str; 3]) -> String {
    let lines = Vec::from_iter(columns.iter().map(|column| "─".repeat(column.width + 2)));
    format!("{left}{}{right}\n", lines.join(middle))
}

fn cut(line: &str, room: usize) -> String {
    if width(line) <= room {
        return line.to_owned();
    }
    format!("{}{MORE}", start_within(line, room - 1))
}

fn wrapped(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for mut line in text.trim_end_matches('\n').split('\n') {
        loop {
            let start = start_within(line, room);
            if lines.len() == MOST_LINES || (start.is_empty() && !line.is_empty()) {
                lines.push(MORE.into());
                return lines;
            }
            lines.push(start.to_owned());
            line = &line[start.len()..];
            if line.is_empty() {
                break;
            }
        }
    }
    lines
}

fn start_within(line: &str, room: usize) -> &str {
    let mut taken = 0;
    let mut overflow = line.char_indices().skip_while(|(_, character)| {
        taken += width(character.encode_utf8(&mut [0; 4]));
        taken <= room
    });
    &line[..overflow.next().map_or(line.len(), |(at, _)| at)]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, StringArray};
    use proptest::prelude::*;

    use super::*;

    fn drawn(columns: usize, values: &[String], batch_size: usize, screen: usize) -> String {
        let column: ArrayRef = Arc::new(StringArray::from_iter_values(values));
        let named = (0..columns).map(|at| (format!("c{at}"), Arc::clone(&column)));
        let all = RecordBatch::try_from_iter(named).unwrap();
        let mut table = Box::new(Fitted::new(&all.schema(), screen, 6));
        for start in (0..values.len()).step_by(batch_size) {
            let batch = all.slice(start, batch_size.min(values.len() - start));
            table.encode(&batch).unwrap();
        }
        let text = String::from_utf8(table.finish().unwrap()).unwrap();
        console::strip_ansi_codes(&text).into_owned()
    }

    #[test]
    fn the_middle_is_left_out_and_counted() {
        let values = Vec::from_iter((1..=1000).map(|n| n.to_string()));
        let expected = "\
┌────────┬───┬────────┐
│ c0     │ … │ c4     │
│ string │ … │ string │
├────────┼───┼────────┤
│ 1      │ … │ 1      │
│ 2      │ … │ 2      │
│ 3      │ … │ 3      │
│ ⋮      │ … │ ⋮      │
│ 998    │ … │ 998    │
│ 999    │ … │ 999    │
│ 1000   │ … │ 1000   │
└────────┴───┴────────┘
1,000 rows (6 shown), 5 columns (2 shown); `.format table` shows all
";
        for batch_size in [1, 2, 7, 999, 1000] {
            assert_eq!(drawn(5, &values, batch_size, 30), expected);
        }
    }

    proptest! {
        #[test]
        fn every_line_is_as_wide_as_the_others_and_fits(
            columns in 1..12usize,
            values in prop::collection::vec("[a日é \n\t]{0,40}", 0..10),
            screen in 12..100usize,
        ) {
            let text = drawn(columns, &values, 3, screen);
            let widths = Vec::from_iter(text.lines().rev().skip(1).map(width));
            prop_assert!(widths.iter().all(|width| *width == widths[0] && *width <= screen), "{text}");
        }
    }
}
