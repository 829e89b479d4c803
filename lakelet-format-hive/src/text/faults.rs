//! Counts what is wrong in a file, so that reading past it is never silent.

use std::borrow::Cow;
use std::collections::BTreeMap;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use lakelet_core::format::Notices;
use lakelet_core::{Error, Result};

use super::TextReader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LineFault {
    NotUtf8,
    Blank,
    OneField,
    WrongFieldCount,
    OpenQuote,
    StrayQuote,
    NotJson,
    TextAfterJson,
}

impl LineFault {
    fn topic(self) -> &'static str {
        match self {
            Self::NotUtf8 => "lines with bytes that are not UTF-8",
            Self::Blank => "blank lines read as rows",
            Self::OneField => "lines with no delimiter between fields",
            Self::WrongFieldCount => "lines with more or fewer fields than the table has columns",
            Self::OpenQuote => "lines that end inside quotes",
            Self::StrayQuote => "fields with text after their closing quote",
            Self::NotJson => "lines read as NULLs for not being a JSON object",
            Self::TextAfterJson => "lines of which only the first JSON value is read",
        }
    }
}

pub(super) struct Faults {
    /// Each wanted column, with how many of its values did not parse.
    columns: Vec<(FieldRef, u64)>,
    lines: BTreeMap<LineFault, u64>,
    file: String,
    why_fatal: Option<&'static str>,
    notices: Notices,
}

impl Faults {
    pub(super) fn new(reader: &TextReader, wanted: &[usize], file: String) -> Self {
        let column = |position: &usize| (reader.fields[*position].clone(), 0);
        Self {
            columns: wanted.iter().map(column).collect(),
            lines: BTreeMap::new(),
            file,
            why_fatal: reader.why_faults_are_fatal,
            notices: reader.notices.clone(),
        }
    }

    /// `column` is a position among the wanted ones.
    #[inline]
    pub(super) fn add_values(&mut self, column: usize, count: u64) {
        self.columns[column].1 += count;
    }

    pub(super) fn add_lines(&mut self, fault: LineFault, count: usize) {
        if count > 0 {
            *self.lines.entry(fault).or_default() += count as u64;
        }
    }

    /// The text of some lines, with U+FFFD for the bytes that are not UTF-8, as in Java.
    pub(super) fn as_utf8<'a>(&mut self, lines: &'a [u8]) -> Cow<'a, str> {
        str::from_utf8(lines).map(Cow::from).unwrap_or_else(|_| {
            let each = lines.split(|byte| *byte == b'\n');
            let faulty = each.filter(|line| str::from_utf8(line).is_err());
            self.add_lines(LineFault::NotUtf8, faulty.count());
            String::from_utf8_lossy(lines)
        })
    }

    /// Passes on what has been counted since the last call.
    pub(super) fn report(&mut self) -> Result<()> {
        let of_lines = (std::mem::take(&mut self.lines).into_iter())
            .map(|(fault, count)| (fault.topic().to_owned(), count));
        let of_values = (self.columns.iter_mut().filter(|(_, count)| *count > 0))
            .map(|(field, count)| (topic_of(field), std::mem::take(count)));
        for (topic, count) in of_lines.chain(of_values) {
            if let Some(reason) = self.why_fatal {
                return Err(Error::corrupt(topic).context(format!("it is malformed, and {reason}")));
            }
            self.notices.tally(topic, count, &self.file);
        }
        Ok(())
    }
}

fn topic_of(field: &FieldRef) -> String {
    match (field.name(), field.data_type()) {
        (name, DataType::Utf8) => format!("values of `{name}` with bytes that are not UTF-8"),
        (name, wanted) => format!("values of `{name}` read as NULL for not being {wanted}"),
    }
}
