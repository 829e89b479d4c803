//! Skips whole files by what the file list says of them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::pruning::PruningPredicate;

use super::{ColumnBounds, DataFile, ValueFilter};
use crate::{Error, Result};

/// Keeps exactly the files whose partition values pass.
pub(super) fn by_partition(
    files: &mut Vec<Arc<DataFile>>,
    table: &Schema,
    columns: &[usize],
    filter: &ValueFilter,
) -> Result<()> {
    if filter.is_empty() || files.is_empty() {
        return Ok(());
    }
    let values = columns.iter().map(|column| {
        let field = table.field(*column);
        if files.iter().any(|file| file.constant(*column).is_none()) {
            return Err(Error::internal(format!(
                "a file has no value for partition column `{}`",
                field.name()
            )));
        }
        array_of(
            field.data_type(),
            files.iter().map(|file| file.constant(*column).cloned()),
        )
    });
    let mut passing = filter
        .matches(files.len(), &values.collect::<Result<Vec<_>>>()?)?
        .into_iter();
    files.retain(|_| passing.next() == Some(true));
    Ok(())
}

/// Drops the files whose bounds show that no row passes. Where it cannot tell, a file stays.
pub(super) fn by_bounds(
    files: &mut Vec<Arc<DataFile>>,
    table: &SchemaRef,
    predicate: Arc<dyn PhysicalExpr>,
) {
    if files
        .iter()
        .all(|file| file.constants.is_empty() && file.bounds.is_empty())
    {
        return;
    }
    let predicate = PruningPredicate::try_new(predicate, Arc::clone(table));
    if let Ok(passing) =
        predicate.and_then(|predicate| predicate.prune(&FileBounds { files, table }))
    {
        let mut passing = passing.into_iter();
        files.retain(|_| passing.next() != Some(false));
    }
}

fn array_of(
    data_type: &DataType,
    values: impl Iterator<Item = Option<ScalarValue>>,
) -> Result<ArrayRef> {
    let null = ScalarValue::try_new_null(data_type)?;
    let values = values.map(|value| match value {
        Some(value) if value.data_type() == *data_type => Ok(value),
        Some(value) if !value.is_null() => value.cast_to(data_type),
        _ => Ok(null.clone()),
    });
    Ok(ScalarValue::iter_to_array(
        values.collect::<Result<Vec<_>, _>>()?,
    )?)
}

struct FileBounds<'a> {
    files: &'a [Arc<DataFile>],
    table: &'a Schema,
}

impl FileBounds<'_> {
    fn limits(
        &self,
        column: &Column,
        limit: fn(ColumnBounds) -> Option<ScalarValue>,
    ) -> Option<ArrayRef> {
        let (index, field) = self.table.column_with_name(&column.name)?;
        if field.data_type().is_floating() {
            return None;
        }
        array_of(
            field.data_type(),
            self.files.iter().map(|file| limit(file.bounds_of(index))),
        )
        .ok()
    }
}

impl PruningStatistics for FileBounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.limits(column, |bounds| bounds.min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.limits(column, |bounds| bounds.max)
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let index = self.table.index_of(&column.name).ok()?;
        Some(Arc::new(
            self.files
                .iter()
                .map(|file| file.bounds_of(index).nulls)
                .collect::<UInt64Array>(),
        ))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(
            self.files
                .iter()
                .map(|file| file.rows)
                .collect::<UInt64Array>(),
        ))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
