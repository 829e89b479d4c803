//! `.xlsx`. Text stays text, and so does whatever a spreadsheet would change: a number of over 15 digits, or a date
//! before March 1900.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use lakelet_core::types::Kind;
use lakelet_core::{Context, Error, ErrorKind, Result};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, XlsxError};

use super::{Encoder, values};

const MAX_DIGITS: usize = 15;

pub(super) struct Sheet {
    workbook: Workbook,
    next_row: u32,
}

fn refusal(error: XlsxError) -> Error {
    Error::new(ErrorKind::LimitExceeded, error).with_help(
        "a sheet has 1,048,576 rows and a cell 32,767 characters; write .csv or .parquet",
    )
}

impl Sheet {
    pub(super) fn new(schema: &Schema, has_header: bool) -> Result<Self> {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory();
        for (column, field) in (0..=u16::MAX).zip(schema.fields()) {
            let width = field.name().chars().count().clamp(
                if let DataType::Timestamp(..) = field.data_type() {
                    19
                } else {
                    11
                },
                60,
            );
            sheet
                .set_column_width(column, width as u32 + 1)
                .map_err(refusal)?;
            if has_header {
                sheet
                    .write_string_with_format(0, column, field.name(), &Format::new().set_bold())
                    .map_err(refusal)?;
            }
        }
        sheet
            .set_freeze_panes(has_header.into(), 0)
            .map_err(refusal)?;
        Ok(Self {
            workbook,
            next_row: has_header.into(),
        })
    }
}

impl Encoder for Sheet {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let sheet = self.workbook.worksheet_from_index(0).map_err(refusal)?;
        let [date, timestamp] = ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"]
            .map(|pattern| Format::new().set_num_format(pattern));
        let (columns, mut text) = (values::columns(batch)?, String::new());
        for row in 0..batch.num_rows() {
            let cells = (0..=u16::MAX).zip(columns.iter().zip(batch.schema_ref().fields()));
            for (place, (column, field)) in cells.filter(|(_, (column, _))| !column.is_null(row)) {
                text.clear();
                column.write_text(row, &mut text)?;
                let (at, data_type) = (self.next_row, field.data_type());
                let written = match Kind::of(data_type) {
                    Kind::Boolean => sheet.write_boolean(at, place, text == "true"),
                    kind if kind.is_number()
                        && let Some(number) = number(&text, kind) =>
                    {
                        sheet.write_number(at, place, number)
                    }
                    Kind::Date if let Some(time) = time(&text) => {
                        sheet.write_datetime_with_format(at, place, time, &date)
                    }
                    _ if matches!(data_type, DataType::Timestamp(_, None))
                        && let Some(time) = time(&text) =>
                    {
                        sheet.write_datetime_with_format(at, place, time, &timestamp)
                    }
                    _ => sheet.write_string(at, place, &text),
                };
                written.map_err(refusal).context(|| {
                    format!("cannot write column `{}` of row {}", field.name(), at + 1)
                })?;
            }
            self.next_row += 1;
        }
        Ok(Vec::new())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        self.workbook.save_to_buffer().map_err(refusal)
    }
}

fn number(text: &str, kind: Kind) -> Option<f64> {
    let digits = text.replace(['-', '.'], "");
    let is_exact = kind == Kind::Float || digits.trim_matches('0').len() <= MAX_DIGITS;
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && is_exact)
}

/// A spreadsheet has milliseconds.
fn time(text: &str) -> Option<ExcelDateTime> {
    let fraction = text
        .split_once('.')
        .map_or("", |(_, fraction)| fraction.trim_end_matches('0'));
    let is_exact =
        text.as_bytes().get(4) == Some(&b'-') && text >= "1900-03" && fraction.len() <= 3;
    ExcelDateTime::parse_from_str(text)
        .ok()
        .filter(|_| is_exact)
}
