//! Finds the header of a file, and by it the separator and the place of each column.

use lakelet_core::{Context, Error, Result};
use memchr::memchr2_iter;

use super::StrictCsv;
use super::fields::{Field, Marks};
use crate::text::strict::names::{Match, Names};
use crate::text::strict::pending::Pending;

/// How far below the table's header lines a header is looked for.
pub(super) const TITLE_LINES: usize = 100;

/// How one file is laid out.
pub(super) struct Layout {
    pub(super) marks: Marks,
    /// Where the rows start in the text.
    pub(super) start: usize,
    /// How many fields each row has.
    pub(super) width: usize,
    /// The field of each column.
    pub(super) places: Vec<usize>,
    /// Whether a space follows each separator.
    pub(super) is_spaced: bool,
}

/// One of the first lines, as it is cut by one separator.
struct Line<'a> {
    /// Counted from 0.
    number: usize,
    start: usize,
    end: usize,
    marks: Marks,
    fields: Vec<Field<'a>>,
    matches: Vec<Option<Match>>,
}

impl Line<'_> {
    fn named_columns(&self) -> usize {
        self.matches.iter().flatten().count()
    }

    fn filled_fields(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_blank()).count()
    }

    fn layout(&self, start: usize, width: usize, places: Vec<usize>) -> Layout {
        let later = self.fields.iter().skip(1);
        let mut later = later.filter(|field| !field.is_quoted).peekable();
        Layout {
            marks: self.marks,
            start,
            width,
            places,
            is_spaced: later.peek().is_some() && later.all(|field| field.text.starts_with(' ')),
        }
    }
}

/// `pending` holds the first lines of the file.
pub(super) fn layout(csv: &StrictCsv, names: &Names, pending: &Pending) -> Result<Layout> {
    let text = pending.text();
    let declared = csv.header_lines.unwrap_or_default();
    let starts = Vec::from_iter(line_starts(text).take(declared.saturating_add(TITLE_LINES)));
    let lines = first_lines(csv, names, text, &starts);
    let columns = names.fields.len();

    // The one value of a row says too little to be taken for a header further down.
    let first_number = lines.first().map(|line| line.number);
    let may_be_header = |line: &&Line<'_>| match csv.header_lines {
        Some(0) => false,
        None if columns == 1 => Some(line.number) == first_number,
        _ => true,
    };
    // A row may well hold the name of a column by chance, if that is one letter.
    let resembles_header = |line: &Line<'_>| {
        let mut named = line.matches.iter().flatten();
        let names_a_word = named.any(|found| line.fields[found.place].text.trim().len() > 1);
        2 * line.named_columns() > columns || (Some(line.number) == first_number && names_a_word)
    };
    let best = (lines.iter().filter(may_be_header).rev()).max_by_key(|line| line.named_columns());
    match best {
        Some(header) if header.named_columns() == columns => {
            let unrivalled = names.refuse_rivals(&header.matches);
            unrivalled.context(|| pending.place(header.start))?;
            refuse_rows_above(header, &lines, declared, pending)?;
            let declared_end = starts.get(declared).copied().unwrap_or(text.len());
            let places = header.matches.iter().flatten().map(|found| found.place);
            let start = header.end.max(declared_end);
            Ok(header.layout(start, header.fields.len(), places.collect()))
        }
        Some(line) if declared > 0 || resembles_header(line) => {
            Err(mismatch(line, names).context(pending.place(line.start)))
        }
        _ => {
            let is_usual = |line: &&Line<'_>| line.marks.separator == csv.marks.separator;
            let places = Vec::from_iter(0..columns);
            Ok(match lines.iter().find(is_usual) {
                // Some programs end each line with a separator.
                Some(first) if first.fields.iter().skip(columns).all(Field::is_blank) => {
                    first.layout(0, first.fields.len().max(columns), places)
                }
                _ => Layout {
                    marks: csv.marks,
                    start: 0,
                    width: columns,
                    places,
                    is_spaced: false,
                },
            })
        }
    }
}

fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let ends = memchr2_iter(b'\n', b'\r', text.as_bytes());
    let ends = ends.filter(|at| !text[*at..].starts_with("\r\n"));
    [0].into_iter().chain(ends.map(|at| at + 1))
}

/// Each line that is not blank, by each separator that the file may have.
fn first_lines<'a>(
    csv: &StrictCsv,
    names: &Names,
    text: &'a str,
    starts: &[usize],
) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for (number, &start) in starts.iter().enumerate() {
        for &separator in &csv.separators {
            let mut marks = csv.marks;
            marks.separator = separator;
            let mut fields = Vec::new();
            if let Ok(Some(length)) = marks.split(&text[start..], &mut fields)
                && !fields.iter().all(Field::is_blank)
            {
                // Cut by the wrong separator, `a;b` would name the column `ab`.
                let is_one = |field: &Field<'_>| {
                    field.is_quoted || fields.len() > 1 || !field.text.contains(&csv.separators[..])
                };
                let given = fields.iter().enumerate().filter(|(_, field)| is_one(field));
                let matches = names.matches(given.map(|(place, field)| (place, &field.text)));
                lines.push(Line {
                    number,
                    start,
                    end: start + length,
                    marks,
                    fields,
                    matches,
                });
            }
        }
    }
    lines
}

/// What stands above a header is passed over, and so must not be rows.
fn refuse_rows_above(
    header: &Line<'_>,
    lines: &[Line<'_>],
    declared: usize,
    pending: &Pending,
) -> Result<()> {
    let is_row = |line: &&Line<'_>| {
        (declared.saturating_sub(1)..header.number).contains(&line.number)
            && line.marks.separator == header.marks.separator
            && line.fields.len() == header.fields.len()
            && line.filled_fields() > 1
            && !line.fields[0].text.starts_with('#')
    };
    let Some(row) = lines.iter().find(is_row) else {
        return Ok(());
    };
    let count = header.number + 1;
    Err(Error::invalid(format!("it looks like a row, but stands above the header on line {count}"))
        .context(pending.place(row.start))
        .with_help(format!(
            "create the table with 'skip.header.line.count' = '{count}', or '0' if the file has no header"
        )))
}

fn mismatch(line: &Line<'_>, names: &Names) -> Error {
    let missing = (names.fields.iter().zip(&line.matches)).filter(|(_, found)| found.is_none());
    let missing = Vec::from_iter(missing.map(|(field, _)| format!("`{}`", field.name())));
    let given = Vec::from_iter(line.fields.iter().map(|field| format!("`{}`", field.text)));
    Error::invalid(format!(
        "the header does not name {:.200}: it has {:.200}",
        missing.join(", "),
        given.join(", ")
    ))
    .with_help(
        "name the columns as the header does, or create the table with the file's separatorChar, or with 'skip.header.line.count' = '0' if it has no header",
    )
}
