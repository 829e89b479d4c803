//! CSV as spreadsheets and people save it.

mod fields;
mod header;
pub(super) mod survey;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use lakelet_core::{Context, Error, Result};

use self::fields::{Field, Marks};
use self::header::{Layout, TITLE_LINES};
use self::survey::Survey;
use super::INFERRED;
use super::columns::Record;
use super::pending::Pending;
use super::scalars::Spelling;
use crate::text::csv::OpenCsv;
use crate::text::encoder::MAX_HEADER_LINES;
use crate::text::faults::Faults;
use crate::text::lines::Block;
use crate::text::pieces::RowEnds;
use crate::text::settings::Settings;
use crate::text::{RowDecoder, Scan, Syntax};

const USUAL_SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// However long its lines, this much of a file holds its header.
const HEAD_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct StrictCsv {
    /// With the separator of a file that has no header.
    marks: Marks,
    /// Those that a header may show.
    separators: Vec<char>,
    /// If the table does not say, a file may have a header or not.
    header_lines: Option<usize>,
    null: Option<String>,
    /// Whether a row with nothing in it is one of NULLs, if the table says.
    keeps_empty_rows: Option<bool>,
    spelling: Spelling,
    /// In place of a header that names the columns.
    survey: Option<Survey>,
    knows_footer: bool,
}

impl StrictCsv {
    pub(super) fn new(spelling: Spelling, settings: Settings<'_, '_>) -> Result<Self> {
        let usual = OpenCsv::new(settings)?;
        Ok(Self {
            marks: Marks {
                separator: usual.separator,
                quote: usual.quote,
                escape: usual.escape,
            },
            separators: match settings.get("separatorChar") {
                Some(_) => vec![usual.separator],
                None => USUAL_SEPARATORS.into(),
            },
            header_lines: settings.count("skip.header.line.count", MAX_HEADER_LINES)?,
            null: settings.get("serialization.null.format").map(str::to_owned),
            keeps_empty_rows: settings.parsed("empty.rows", |choice| match choice {
                "keep" => Some(true),
                "skip" => Some(false),
                _ => None,
            })?,
            spelling,
            knows_footer: settings.get("skip.footer.line.count").is_some(),
            survey: settings
                .parsed(INFERRED, |text| serde_json::from_str(text).ok())?
                .flatten(),
        })
    }

    /// Whether these are the fields of a row, and not those of a gap between rows. `line` holds them.
    fn is_row(&self, fields: &[Field<'_>], line: &str, layout: &Layout) -> Result<bool> {
        let found = fields.len();
        let width = layout.width;
        if found != width {
            let is_empty = |field: &Field<'_>| !field.is_quoted && field.is_blank();
            if fields.iter().all(is_empty) {
                return Ok(false);
            }
            return Err(Error::invalid(format!("the number of its fields is {found}, not {width}")).with_help(
                "quote the values that hold the separator, or create the table with the file's separatorChar, or with 'skip.footer.line.count' for notes below the rows; read_csv takes delimiter and skip_footer",
            ));
        }
        let is_filled =
            |field: &Field<'_>| self.value(field, layout).is_some() || !field.is_blank();
        if fields.iter().any(is_filled) {
            return Ok(true);
        }
        // A spreadsheet saves its gaps just as programs, Lakelet among them, write a row of NULLs.
        let is_from_spreadsheet = line.contains('\r') || layout.marks.separator == ';';
        match self.keeps_empty_rows {
            Some(keeps) => Ok(keeps),
            None if is_from_spreadsheet => Ok(false),
            None if layout.width == 1 => Ok(true),
            None => Err(Error::invalid(
                "it has only separators, and may be a gap or a row of NULLs",
            )
            .with_help("create the table with 'empty.rows' = 'skip' or 'keep', or give read_csv empty_rows")),
        }
    }

    fn value<'a>(&self, field: &'a Field<'_>, layout: &Layout) -> Option<&'a str> {
        if field.is_quoted {
            return Some(&field.text);
        }
        let is_padding = |character| layout.is_spaced && character == ' ';
        let text = field.text.trim_start_matches(is_padding);
        Some(text).filter(|text| !text.is_empty() && Some(*text) != self.null.as_deref())
    }
}

impl Syntax for StrictCsv {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        Ok(Box::new(Decoder {
            record: Record::new(scan.fields, scan.wanted, &self.spelling),
            pending: Pending::below(scan.lines_before),
            lines: 0,
            layout: self.survey.as_ref().map(|survey| survey.layout(self.marks)),
            csv: self,
        }))
    }

    fn row_ends(&self) -> Option<&dyn RowEnds> {
        self.survey.is_some().then_some(self)
    }

    fn can_split(&self, _: u64) -> bool {
        false
    }
}

impl RowEnds for StrictCsv {
    fn lines_above(&self) -> usize {
        self.survey.as_ref().map_or(0, |survey| survey.lines_above)
    }

    fn is_open_after(&self, lines: &[u8], is_open: bool) -> bool {
        self.marks.ends_in_quotes(lines, is_open)
    }

    fn check_end(&self, piece: &[u8]) -> Result<()> {
        if self.knows_footer {
            Ok(())
        } else {
            survey::refuse_totals(piece, self.marks)
        }
    }
}

struct Decoder {
    csv: Arc<StrictCsv>,
    record: Record,
    pending: Pending,
    /// How many it has been given.
    lines: usize,
    layout: Option<Layout>,
}

impl Decoder {
    fn has_passed_header(&self) -> bool {
        let beyond = (self.lines).saturating_sub(self.csv.header_lines.unwrap_or_default());
        let is_long = beyond > 0 && self.pending.text().len() >= HEAD_BYTES;
        self.layout.is_some() || beyond >= TITLE_LINES || is_long
    }

    /// Decodes the whole rows at the start of the text, and counts them.
    fn rows(&mut self, is_last: bool) -> Result<usize> {
        let mut at = 0;
        let layout = match &mut self.layout {
            Some(known) => &*known,
            unknown => {
                let found = header::layout(&self.csv, &self.record.names, &self.pending)?;
                at = found.start;
                unknown.insert(found)
            }
        };
        let point = layout.marks.point();
        let text = self.pending.text();
        let mut rows = 0;
        let mut fields = Vec::new();
        while at < text.len() {
            let place = || self.pending.place(at);
            let split = layout.marks.split(&text[at..], &mut fields);
            let length = match split.context(place)? {
                Some(length) => length,
                None if is_last => {
                    return Err(Error::invalid("a quote is never closed").context(place()));
                }
                None => break,
            };
            let line = &text[at..at + length];
            if self.csv.is_row(&fields, line, layout).context(place)? {
                if let Some(survey) = &self.csv.survey {
                    survey.refuse_stray_values(&fields).context(place)?;
                }
                let Record { columns, names, .. } = &mut self.record;
                let columns = columns.iter_mut().zip(&names.fields);
                for ((column, declared), field) in columns.zip(&layout.places) {
                    if let Some(column) = column {
                        (column.append_text(self.csv.value(&fields[*field], layout), point))
                            .context(|| format!("in `{}`", declared.name()))
                            .context(place)?;
                    }
                }
                rows += 1;
            }
            at += length;
        }
        drop(fields);
        self.pending.consume(at)?;
        Ok(rows)
    }
}

impl RowDecoder for Decoder {
    fn decode(&mut self, block: Block<'_>, _: &mut Faults) -> Result<usize> {
        self.lines += block.lines;
        if self.pending.push(block.text)? && self.has_passed_header() {
            return self.rows(false);
        }
        Ok(0)
    }

    fn end(&mut self, _: &mut Faults) -> Result<usize> {
        self.rows(true)
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.record.finish()
    }
}
