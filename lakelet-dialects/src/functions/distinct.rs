//! DISTINCT for aggregates that would ignore it.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::FieldRef;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use super::aggregates::AccumulatorFactory;
use super::floats::comparable;

/// Keeps each row once, and aggregates them at the end in the order in which they came.
#[derive(Debug)]
pub(super) struct Distinct {
    factory: AccumulatorFactory,
    converter: RowConverter,
    seen: HashSet<Arc<[u8]>>,
    rows: Vec<Arc<[u8]>>,
    bytes: usize,
}

impl Distinct {
    pub(super) fn new(factory: AccumulatorFactory) -> Result<Self> {
        let sort_field = |field: &FieldRef| SortField::new(field.data_type().clone());
        let converter = RowConverter::new(factory.fields.iter().map(sort_field).collect())?;
        Ok(Self {
            factory,
            converter,
            seen: HashSet::new(),
            rows: Vec::new(),
            bytes: 0,
        })
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let rows = self.rows.iter().map(|row| parser.parse(row));
        Ok(self.converter.convert_rows(rows)?)
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // The columns of an ORDER BY follow the arguments.
        let arguments = values.iter().take(self.factory.fields.len());
        let arguments = arguments.map(comparable).collect::<Result<Vec<_>>>()?;
        for row in &self.converter.convert_columns(&arguments)? {
            if !self.seen.contains(row.data()) {
                let row: Arc<[u8]> = row.data().into();
                self.bytes += row.len() + 3 * size_of::<Arc<[u8]>>();
                self.seen.insert(Arc::clone(&row));
                self.rows.push(row);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for row in (0..states[0].len()).filter(|row| states[0].is_valid(*row)) {
            let columns = states.iter().map(|lists| lists.as_list::<i32>().value(row));
            self.update_batch(&Vec::from_iter(columns))?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = |column| SingleRowListArrayBuilder::new(column).build_list_scalar();
        Ok(self.columns()?.into_iter().map(list).collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.factory.make()?;
        accumulator.update_batch(&self.columns()?)?;
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }
}
