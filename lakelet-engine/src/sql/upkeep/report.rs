//! The rows in which OPTIMIZE and VACUUM say what they did.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use lakelet_core::format::metadata_tables;
use lakelet_core::{Error, ErrorKind, Result};

use crate::rows::Rows;
use crate::scope::Scope;

/// One for each heading. Those that are left off the end are not known.
pub(super) type Counts = Vec<u64>;

pub(super) struct Report {
    headings: &'static [&'static str],
    has_status: bool,
    tables: Vec<(String, Result<Counts>)>,
}

impl Report {
    pub(super) fn new(headings: &'static [&'static str], has_status: bool) -> Self {
        Self {
            headings,
            has_status,
            tables: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, table: &str, outcome: Result<Counts>) {
        self.tables.push((table.to_owned(), outcome));
    }

    pub(super) fn schema(&self) -> Result<SchemaRef> {
        Ok(metadata_tables::from_columns(self.columns())?.schema())
    }

    pub(super) fn into_rows(self, scope: Scope) -> Result<Rows> {
        Rows::of_columns(scope, self.columns())
    }

    fn columns(&self) -> Vec<(&'static str, ArrayRef)> {
        let outcomes = || self.tables.iter().map(|(_, outcome)| outcome.as_ref());
        let names = StringArray::from_iter_values(self.tables.iter().map(|(name, _)| name));
        let mut columns = vec![("table_name", Arc::new(names) as ArrayRef)];
        for (position, heading) in self.headings.iter().enumerate() {
            let counts =
                outcomes().map(|outcome| i64::try_from(*outcome.ok()?.get(position)?).ok());
            columns.push((heading, Arc::new(Int64Array::from_iter(counts))));
        }
        if self.has_status {
            let statuses = outcomes().map(|outcome| match outcome.map_err(Error::kind) {
                Ok(_) => "done",
                Err(ErrorKind::Unsupported) => "refused",
                Err(_) => "failed",
            });
            let reasons = outcomes().map(|outcome| outcome.err().map(Error::summary));
            columns.push(("status", Arc::new(StringArray::from_iter_values(statuses))));
            columns.push(("reason", Arc::new(StringArray::from_iter(reasons))));
        }
        columns
    }
}
