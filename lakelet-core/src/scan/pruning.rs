//! Skips whole files by what the file list says of them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, expressions, split_conjunction};
use datafusion::physical_optimizer::pruning::PruningPredicate;

use super::conversion::keeps_order;
use super::{ColumnBounds, DataFile, InKeys, ValueFilter, like};
use crate::operators::casts::is_lossless;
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
            let name = field.name();
            let problem = format!("a file has no value for partition column `{name}`");
            return Err(Error::internal(problem));
        }
        let values = files.iter().map(|file| file.constant(*column).cloned());
        array_of(field.data_type(), values)
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    let mut passing = filter.matches(files.len(), &values)?.into_iter();
    files.retain(|_| passing.next() == Some(true));
    Ok(())
}

/// Drops the files whose bounds show that no row passes. Where it cannot tell, a file stays.
pub(super) fn by_bounds(
    files: &mut Vec<Arc<DataFile>>,
    table: &SchemaRef,
    predicate: Arc<dyn PhysicalExpr>,
) {
    let is_unknown = |file: &Arc<DataFile>| file.constants.is_empty() && file.bounds.is_empty();
    if files.iter().all(is_unknown) {
        return;
    }
    let parts = Containers {
        schema: table,
        rows: files.iter().map(|file| file.rows).collect(),
        bounds: &|file, column| files[file].bounds_of(column),
    };
    let mut passing = may_match(&predicate, &parts).into_iter();
    files.retain(|_| passing.next() != Some(false));
}

/// For each part, false if its bounds show that no row passes.
pub(super) fn may_match(predicate: &Arc<dyn PhysicalExpr>, parts: &Containers<'_>) -> Vec<bool> {
    let prune =
        |predicate| PruningPredicate::try_new(predicate, parts.schema.clone())?.prune(parts);
    (on_bounds(predicate, parts.schema).and_then(|predicate| prune(predicate).ok()))
        .unwrap_or_else(|| vec![true; parts.rows.len()])
}

/// What a predicate implies, in the terms that DataFusion can check against bounds.
pub(super) fn on_bounds(
    predicate: &Arc<dyn PhysicalExpr>,
    schema: &Schema,
) -> Option<Arc<dyn PhysicalExpr>> {
    let implied = |part: &Arc<dyn PhysicalExpr>| match part.downcast_ref::<InKeys>() {
        Some(in_keys) => Vec::from_iter(in_keys.on_bounds()),
        None => like::implied_by(part),
    };
    let parts = split_conjunction(predicate).into_iter();
    let usable = parts.filter(|part| !has_unordered_cast(part, schema));
    conjunction_opt(usable.flat_map(implied))
}

/// DataFusion applies any cast to a column's bounds, as if the results bounded the cast column.
fn has_unordered_cast(condition: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let is_unordered = |part: &Arc<dyn PhysicalExpr>| {
        if !part.is::<expressions::CastExpr>() && !part.is::<expressions::TryCastExpr>() {
            return Ok(false);
        }
        let from = part.children()[0].data_type(schema)?;
        let to = part.data_type(schema)?;
        Ok(!is_lossless(&from, &to) && !keeps_order(&from, &to))
    };
    condition.exists(is_unordered).unwrap_or(true)
}

/// Whether a join lacks one of the file's partition values, or has no keys at all.
pub(super) fn lacks_join_key(
    file: &DataFile,
    table: &Schema,
    predicate: &Arc<dyn PhysicalExpr>,
) -> bool {
    let lacks = |part: &Arc<dyn PhysicalExpr>| {
        let in_keys = part.downcast_ref::<InKeys>()?;
        let keys = in_keys.keys.get()?;
        if keys.is_empty() {
            return Some(true);
        }
        let column = in_keys.value.downcast_ref::<expressions::Column>()?.index();
        let value = [Some(file.constant(column)?.clone())];
        let value = array_of(table.field(column).data_type(), value.into_iter()).ok()?;
        Some(!keys.contains(&value).ok()?.value(0))
    };
    (split_conjunction(predicate).into_iter()).any(|part| lacks(part) == Some(true))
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
    let values = values.collect::<Result<Vec<_>, _>>()?;
    Ok(ScalarValue::iter_to_array(values)?)
}

/// Files, or parts of one, that can be skipped.
pub(super) struct Containers<'a> {
    pub(super) schema: &'a SchemaRef,
    /// How many rows each has.
    pub(super) rows: Vec<Option<u64>>,
    /// Takes the positions of a part and of a column.
    pub(super) bounds: &'a dyn Fn(usize, usize) -> ColumnBounds,
}

impl Containers<'_> {
    /// DataFusion asks by name, which a file may give to two columns.
    fn bounds_of(
        &self,
        column: &Column,
    ) -> Option<(&DataType, impl Iterator<Item = ColumnBounds>)> {
        let fields = self.schema.fields().iter().enumerate();
        let mut named = fields.filter(|(_, field)| *field.name() == column.name);
        let (index, field) = named.next().filter(|_| named.next().is_none())?;
        let bounds = (0..self.rows.len()).map(move |part| (self.bounds)(part, index));
        Some((field.data_type(), bounds))
    }

    fn limits(
        &self,
        column: &Column,
        limit: fn(ColumnBounds) -> Option<ScalarValue>,
    ) -> Option<ArrayRef> {
        let (data_type, bounds) = self.bounds_of(column)?;
        if data_type.is_floating() {
            return None;
        }
        array_of(data_type, bounds.map(limit)).ok()
    }
}

impl PruningStatistics for Containers<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.limits(column, |bounds| bounds.min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.limits(column, |bounds| bounds.max)
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let nulls = self.bounds_of(column)?.1.map(|bounds| bounds.nulls);
        Some(Arc::new(nulls.collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(self.rows.clone())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
