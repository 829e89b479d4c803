//! The hidden column that says which file a row is in.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::{ColumnSource, DataFile, FilePlanner, ScanRequest};
use crate::{Error, Result};

/// `*` leaves it out.
pub const PATH_COLUMN: &str = "$path";

#[derive(Debug)]
pub(super) struct WithPaths(pub(super) Arc<dyn FilePlanner>);

#[async_trait]
impl FilePlanner for WithPaths {
    fn schema(&self) -> SchemaRef {
        let path = Arc::new(Field::new(PATH_COLUMN, DataType::Utf8, true));
        Arc::new(Schema::new(Vec::from_iter(
            self.0.schema().fields().iter().cloned().chain([path]),
        )))
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.0.partition_columns()
    }

    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let position = self.0.schema().fields().len();
        let is_own = |filter: &&Expr| {
            filter
                .column_refs()
                .iter()
                .all(|column| column.name != PATH_COLUMN)
        };
        let own = ScanRequest {
            filters: &Vec::from_iter(request.filters.iter().filter(is_own).cloned()),
            columns: request
                .columns
                .strip_suffix(&[position])
                .unwrap_or(request.columns),
            ..*request
        };
        let mut files = self.0.plan(&own).await?;
        // The old one is kept, so that no other takes its address.
        let mut mappings = HashMap::new();
        for file in &mut files {
            if request.columns.contains(&position) && file.reader.merges_files() {
                return Err(Error::unsupported(format!(
                    "its rows are merged from several files, and have no `{PATH_COLUMN}`"
                )));
            }
            let (_, longer) = mappings
                .entry(Arc::as_ptr(&file.mapping).addr())
                .or_insert_with(|| {
                    let mut longer = file.mapping.as_ref().clone();
                    longer.columns.push(ColumnSource::default());
                    (Arc::clone(&file.mapping), Arc::new(longer))
                });
            file.mapping = Arc::clone(longer);
            file.constants
                .push((position, ScalarValue::Utf8(Some(file.location.to_string()))));
        }
        Ok(files)
    }
}
