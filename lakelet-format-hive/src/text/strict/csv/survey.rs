//! Finds the separator, the header and the rows of a file whose columns are not known.

use std::collections::BTreeMap;

use lakelet_core::{Error, Result};
use memchr::memchr_iter;
use serde::{Deserialize, Serialize};

use super::StrictCsv;
use super::fields::{Field, Marks};
use super::header::{Layout, TITLE_LINES};
use crate::text::strict::inference::{Sample, Seen, is_typed};

/// So many rows show the separator and the header.
const TELLING_ROWS: usize = 500;

/// How the rows of one file lie.
#[derive(Debug, Deserialize, Serialize)]
pub(in crate::text::strict) struct Survey {
    pub(super) lines_above: usize,
    width: usize,
    /// The field of each column. The others are a spreadsheet's empty margins.
    places: Vec<usize>,
    is_spaced: bool,
}

impl Survey {
    pub(super) fn layout(&self, marks: Marks) -> Layout {
        Layout {
            marks,
            start: 0,
            width: self.width,
            places: self.places.clone(),
            is_spaced: self.is_spaced,
        }
    }

    pub(super) fn refuse_stray_values(&self, fields: &[Field<'_>]) -> Result<()> {
        let is_stray = |place: &usize| !fields[*place].is_blank() && !self.places.contains(place);
        match (self.places.len() < self.width)
            .then(|| (0..self.width).find(is_stray))
            .flatten()
        {
            Some(place) => Err(Error::invalid(format!(
                "field {} has a value, and no name",
                place + 1
            ))
            .with_help("name it in the header")),
            None => Ok(()),
        }
    }
}

/// A spreadsheet's line of totals would count every amount twice. Where such lines are many, they are rows.
pub(super) fn refuse_totals(end_of_file: &[u8], marks: Marks) -> Result<()> {
    const LABELS: [&str; 7] = [
        "total",
        "totals",
        "grand total",
        "sum",
        "summe",
        "gesamt",
        "totale",
    ];
    let text = String::from_utf8_lossy(end_of_file);
    let labels = text.lines().rev().filter_map(|line| {
        let mut fields = line
            .split(marks.separator)
            .map(|field| field.trim_matches([marks.quote, ' ', ':']));
        fields.find(|field| !field.is_empty())
    });
    let mut are_totals =
        labels.map(|label| LABELS.iter().any(|known| known.eq_ignore_ascii_case(label)));
    if are_totals.next() != Some(true) || are_totals.any(|is_total| is_total) {
        return Ok(());
    }
    Err(
        Error::invalid("its last line may be a row, or the totals of the rows")
            .with_help("leave it out with skip_footer => 1, or keep it with skip_footer => 0"),
    )
}

/// One that is not blank.
struct Row<'a> {
    start: usize,
    end: usize,
    fields: Vec<Field<'a>>,
    is_above_gap: bool,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_blank()).count()
    }

    fn has_typed_value(&self) -> bool {
        self.fields.iter().any(|field| is_typed(&field.text))
    }

    /// Whether it has a word where the rows below have only numbers or dates.
    fn heads(&self, below: &[Row<'_>]) -> bool {
        self.fields.iter().enumerate().any(|(place, name)| {
            let values = below
                .iter()
                .take(TELLING_ROWS)
                .filter_map(|row| row.fields.get(place));
            let mut values = values.filter(|value| !value.is_blank()).peekable();
            !name.is_blank()
                && !is_typed(&name.text)
                && values.peek().is_some()
                && values.all(|value| is_typed(&value.text))
        })
    }
}

/// A line that cannot be cut is passed over: if it is among the rows, the decoder says why.
fn rows_of(text: &str, from: usize, marks: Marks, most: usize) -> Vec<Row<'_>> {
    let (mut rows, mut start) = (Vec::<Row<'_>>::new(), from);
    while start < text.len() && rows.len() < most {
        let mut fields = Vec::new();
        let length = marks.split(&text[start..], &mut fields).ok().flatten();
        let line = || {
            text[start..]
                .find('\n')
                .map_or(text.len() - start, |end| end + 1)
        };
        let end = start + length.unwrap_or_else(line);
        if fields.iter().all(Field::is_blank) {
            rows.last_mut()
                .into_iter()
                .for_each(|last| last.is_above_gap = true);
        } else if length.is_some() {
            rows.push(Row {
                start,
                end,
                fields,
                is_above_gap: false,
            });
        }
        start = end;
    }
    rows
}

/// The number of fields that most rows have, and how many do.
fn usual_width(rows: &[Row<'_>]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for row in rows {
        *counts.entry(row.fields.len()).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|(width, count)| (*count + usize::from(*width > 1), *width))
        .unwrap_or((1, 0))
}

/// The one that gives most rows the same width. The sniffer, which weighs the values too, settles a tie.
fn separator(csv: &StrictCsv, text: &str, from: usize) -> char {
    let mut end = from;
    let scores = Vec::from_iter(csv.separators.iter().map(|&separator| {
        let rows = rows_of(
            text,
            from,
            Marks {
                separator,
                ..csv.marks
            },
            TELLING_ROWS,
        );
        end = end.max(rows.last().map_or(from, |last| last.end));
        let (width, count) = usual_width(&rows);
        (separator, if width > 1 { count } else { 0 })
    }));
    let most = scores
        .iter()
        .map(|(_, count)| *count)
        .max()
        .unwrap_or_default();
    let best = Vec::from_iter(
        scores
            .iter()
            .filter(|(_, count)| *count == most)
            .map(|(separator, _)| *separator),
    );
    let sniffed = || {
        let found = csv_nose::Sniffer::new()
            .sniff_bytes(&text.as_bytes()[from..end])
            .ok()?;
        Some(char::from(found.dialect.delimiter)).filter(|found| best.contains(found))
    };
    (best.len() > 1 && most > 0)
        .then(sniffed)
        .flatten()
        .unwrap_or(best[0])
}

/// Which row is the first of the table, below any titles, and whether it is a header.
fn top(
    rows: &[Row<'_>],
    width: usize,
    has_header: Option<bool>,
    text: &str,
) -> Result<(usize, bool)> {
    let is_used = |place: &usize| {
        rows.iter()
            .any(|row| row.fields.len() == width && !row.fields[*place].is_blank())
    };
    let used = (0..width).filter(is_used).count();
    let is_title = |row: &Row<'_>| {
        let first = &row.fields[0];
        // Pandas leaves its index without a name.
        let has_index = row.fields.len() == width && first.is_blank() && row.filled() + 1 == width;
        let is_comment =
            first.text.starts_with('#') && (row.fields.len() != width || row.filled() < used);
        let is_apart = row.is_above_gap && (row.fields.len() != width || row.filled() < used);
        !has_index && (2 * row.filled() <= used || is_comment || is_apart)
    };
    let titles = rows
        .iter()
        .take(TITLE_LINES)
        .take_while(|row| is_title(row))
        .count();
    let mut first = if titles == rows.len().min(TITLE_LINES) {
        0
    } else {
        titles
    };
    let doubt = |row: &Row<'_>, cause: &str| {
        let line = 1 + memchr_iter(b'\n', &text.as_bytes()[..row.start]).count();
        Error::invalid(format!("line {line}: {cause}")).with_help(
            "say how many lines stand above the table with skip => n, and whether it has a header with header => true or false",
        )
    };
    if has_header == Some(false) {
        let is_row = |row: &Row<'_>| row.fields.len() == width;
        return Ok((rows.iter().position(is_row).unwrap_or_default(), false));
    }
    // A title may be as wide as the table.
    if let [title, header, below @ ..] = &rows[first..]
        && title.is_above_gap
        && !header.has_typed_value()
        && header.heads(below)
    {
        first += 1;
    }
    let (row, below) = (&rows[first], &rows[first + 1..]);
    if has_header.is_none() && row.has_typed_value() && !row.heads(below) {
        return match rows[..first]
            .iter()
            .find(|above| above.fields.len() != width || !above.has_typed_value())
        {
            Some(above) => Err(doubt(
                above,
                "it may be a title, a header with too few names, or a row",
            )),
            None => Ok((0, false)),
        };
    }
    if let (None, [second, below @ ..]) = (has_header, below)
        && used > 1
        && below.len() > 2
        && !second.has_typed_value()
        && second.heads(below)
    {
        if row.fields.len() != width {
            return Ok((first + 1, true));
        }
        return Err(doubt(
            second,
            "it has words above numbers or dates, and may be a row, the header, or units",
        ));
    }
    Ok((first, true))
}

impl StrictCsv {
    /// Gives the file's separator, and how its rows lie.
    pub(in crate::text::strict) fn survey(
        &self,
        sample: &Sample<'_>,
        columns: &mut Vec<(String, Seen)>,
    ) -> Result<(char, Survey)> {
        let text = sample.text;
        let starts = [0]
            .into_iter()
            .chain(memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        let from = { starts }
            .nth(sample.skip.unwrap_or_default())
            .unwrap_or(text.len());
        let marks = Marks {
            separator: separator(self, text, from),
            ..self.marks
        };
        let rows = rows_of(text, from, marks, usize::MAX);
        if rows.is_empty() {
            return Err(Error::invalid("it has no header and no rows"));
        }
        let telling = &rows[..rows.len().min(TELLING_ROWS)];
        let (first, has_header) = top(telling, usual_width(telling).0, sample.has_header, text)?;
        let (top, values) = (&rows[first], &rows[first + usize::from(has_header)..]);
        let width = top.fields.len();
        let mut later = top
            .fields
            .iter()
            .skip(1)
            .filter(|field| !field.is_quoted)
            .peekable();
        let start = if has_header { top.end } else { top.start };
        let mut survey = Survey {
            lines_above: memchr_iter(b'\n', &text.as_bytes()[..start]).count(),
            width,
            places: Vec::new(),
            is_spaced: later.peek().is_some() && later.all(|field| field.text.starts_with(' ')),
        };
        let layout = survey.layout(marks);
        for place in 0..width {
            let whole = values.iter().filter(|row| row.fields.len() == width);
            let texts =
                Vec::from_iter(whole.filter_map(|row| self.value(&row.fields[place], &layout)));
            let name = if has_header {
                top.fields[place].text.trim()
            } else {
                ""
            };
            if has_header && name.is_empty() && texts.iter().all(|text| text.trim().is_empty()) {
                continue;
            }
            let name = if name.is_empty() {
                format!("column{place}")
            } else {
                name.to_owned()
            };
            let seen = Seen::of_texts(&texts, marks.point(), &self.spelling);
            survey.places.push(place);
            columns.push((name, seen));
        }
        Ok((marks.separator, survey))
    }
}
