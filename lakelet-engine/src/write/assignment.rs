//! Which column of a query, or which constant, fills each column of a table.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::{Error, Result};

use super::AssignmentCast;

#[derive(Debug)]
pub(crate) struct Assignment {
    table: SchemaRef,
    sources: Vec<Source>,
    cast: AssignmentCast,
}

#[derive(Clone, Debug)]
enum Source {
    Query(usize),
    Constant(ScalarValue),
}

impl Assignment {
    /// `targets` has a position in the table for each of the query's columns. A column that is
    /// neither among them nor among the constants is NULL.
    pub(crate) fn new(
        table: SchemaRef,
        query: &Fields,
        targets: &[usize],
        constants: &[(usize, ScalarValue)],
        cast: AssignmentCast,
    ) -> Result<Self> {
        Self::check_width(query.len(), targets.len())?;
        let mut sources = vec![Source::Constant(ScalarValue::Null); table.fields().len()];
        for (position, (given, target)) in query.iter().zip(targets).enumerate() {
            AssignmentCast::check(given.data_type(), table.field(*target))?;
            sources[*target] = Source::Query(position);
        }
        for (target, value) in constants {
            sources[*target] = Source::Constant(value.clone());
        }
        Ok(Self {
            table,
            sources,
            cast,
        })
    }

    pub(crate) fn check_width(given: usize, wanted: usize) -> Result<()> {
        if given == wanted {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the number of values in a row is {given}, and the number of columns to fill is {wanted}"
        )))
    }

    pub(super) fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = (self.sources.iter().zip(self.table.fields())).map(|(source, field)| {
            let values = match source {
                Source::Query(position) => Arc::clone(batch.column(*position)),
                Source::Constant(value) => value.to_array_of_size(batch.num_rows())?,
            };
            self.cast.column(&values, field)
        });
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.table),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
        )?)
    }
}
