//! The result of a query.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lakelet_core::format::metadata_tables;
use lakelet_core::scan::BatchStream;
use lakelet_core::{Error, Result};

use crate::optimizer;
use crate::scope::Scope;

/// A query that is planned, and runs when its rows are asked for. A clone reads the same versions of its tables.
#[derive(Clone, Debug)]
pub struct Rows {
    query: Box<DataFrame>,
    spill_dir: PathBuf,
}

impl Rows {
    pub(crate) fn of_plan(scope: Scope, plan: LogicalPlan) -> Self {
        Self {
            spill_dir: scope.engine.spill_dir(),
            query: Box::new(DataFrame::new(scope.datafusion, plan)),
        }
    }

    pub(crate) fn of_columns<'a>(
        scope: Scope,
        columns: impl IntoIterator<Item = (&'a str, ArrayRef)>,
    ) -> Result<Self> {
        let table = provider_as_source(metadata_tables::from_columns(columns)?);
        let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, table, None)?.build()?;
        Ok(Self::of_plan(scope, plan))
    }

    /// One column of text.
    pub(crate) fn of_list(scope: Scope, heading: &str, values: Vec<String>) -> Result<Self> {
        let values: ArrayRef = Arc::new(StringArray::from(values));
        Self::of_columns(scope, [(heading, values)])
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(self.query.schema().inner())
    }

    /// Runs the query. After an error the rows so far are not the whole result. Dropping the stream
    /// stops the query.
    pub async fn stream(self) -> Result<BatchStream> {
        let unwound = |panic: Box<dyn std::any::Any + Send>| Error::from_panic(&*panic);
        let starting = AssertUnwindSafe(optimizer::execute(*self.query));
        let batches = starting.catch_unwind().await.map_err(unwound)??;
        let batches = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            let batch = batch.map_err(unwound)?;
            batch.map_err(|error| Error::of_query(error, &self.spill_dir))
        });
        Ok(batches.boxed())
    }

    /// Runs the query and holds all of its rows in memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    /// The query, to build on with DataFusion.
    pub fn into_dataframe(self) -> DataFrame {
        *self.query
    }
}
