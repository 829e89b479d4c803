//! The two kinds of CSV, whose quoting follows neither RFC 4180 nor each other.

mod encoder;
mod open_csv;
mod spark;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;

pub(super) use self::open_csv::OpenCsv;
pub(super) use self::spark::SparkCsv;
use super::Scan;
use super::columns::{Spelling, TextColumn, scalar_column};
use super::faults::Faults;

/// Takes the fields of one line after another, and keeps those that are wanted.
struct Rows {
    /// Each with its position among the fields of a line.
    columns: Vec<(usize, Box<dyn TextColumn>)>,
    /// How many columns the table has.
    width: usize,
    /// How many fields this line has had, and how many of them were wanted.
    seen: usize,
    kept: usize,
}

impl Rows {
    fn new(Scan { fields, wanted, .. }: Scan<'_>, spelling: &Arc<Spelling>) -> Self {
        let column = |position: &usize| match fields[*position].data_type() {
            // CSV has no such values, so the scan will refuse the column.
            nested if nested.is_nested() => (*position, scalar_column(&DataType::Utf8, spelling)),
            scalar => (*position, scalar_column(scalar, spelling)),
        };
        Self {
            columns: wanted.iter().map(column).collect(),
            width: fields.len(),
            seen: 0,
            kept: 0,
        }
    }

    fn push(&mut self, value: Option<&str>, faults: &mut Faults) {
        if let Some((position, values)) = self.columns.get_mut(self.kept)
            && *position == self.seen
        {
            let parsed = values.append(value.map(str::as_bytes));
            faults.add_values(self.kept, u64::from(!parsed));
            self.kept += 1;
        }
        self.seen += 1;
    }

    /// Gives NULL to the columns that the line has no field for, and returns its number of fields.
    fn end_line(&mut self) -> usize {
        for (_, values) in &mut self.columns[std::mem::take(&mut self.kept)..] {
            values.append(None);
        }
        std::mem::take(&mut self.seen)
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        (self.columns.iter_mut().map(|(_, values)| values.finish())).collect()
    }
}
