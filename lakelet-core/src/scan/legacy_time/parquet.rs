//! The columns of a Parquet file whose stored dates or timestamps are not those that were written.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::schema::types::ColumnDescriptor;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};

use super::{SECONDS_IN_DAY, Stored, WriterMarks};
use crate::arrays::map_children;
use crate::scan::DataFile;
use crate::scan::file_rows::cannot_read_column;
use crate::{Context, Result};

/// Neither statistics nor a predicate may be applied to these columns as they are stored.
#[derive(Debug, Default)]
pub(in crate::scan) struct RebasedColumns(
    /// The position of each, and how each of its leaves is stored.
    Vec<(usize, Vec<Stored>)>,
);

impl RebasedColumns {
    /// A column whose statistics show only modern values is not among them.
    pub(in crate::scan) fn new(metadata: &ParquetMetaData, schema: &Schema, of: &DataFile) -> Self {
        if !of.heeds_writer_marks {
            return Self::default();
        }
        let file = metadata.file_metadata();
        let descriptor = file.schema_descr();
        let value_of = |key: &str| {
            let pairs = file.key_value_metadata()?;
            let pair = pairs.iter().find(|pair| pair.key == key)?;
            Some(pair.value.as_deref().unwrap_or_default())
        };
        let marks = WriterMarks::of_parquet(&value_of, descriptor.name(), of);

        let mut columns = vec![Vec::new(); schema.fields().len()];
        for (leaf, column) in descriptor.columns().iter().enumerate() {
            let stored = how_stored(column, &marks)
                .filter(|(stored, to_second)| {
                    !stored.is_exact_from(minimum(metadata, leaf).map(to_second))
                })
                .map_or(Stored::AsWritten, |(stored, _)| stored.clone());
            if let Some(leaves) = columns.get_mut(descriptor.get_column_root_idx(leaf)) {
                leaves.push(stored);
            }
        }
        let is_rebased = |(_, leaves): &(usize, Vec<Stored>)| {
            leaves.iter().any(|leaf| !leaf.is_exact_from(None))
        };
        Self(columns.into_iter().enumerate().filter(is_rebased).collect())
    }

    pub(in crate::scan) fn contains(&self, column: usize) -> bool {
        self.0.iter().any(|(rebased, _)| *rebased == column)
    }

    /// The parts of a predicate that test none of them.
    pub(in crate::scan) fn left_out_of(
        &self,
        predicate: Arc<dyn PhysicalExpr>,
    ) -> Option<Arc<dyn PhysicalExpr>> {
        if self.0.is_empty() {
            return Some(predicate);
        }
        let is_safe = |part: &&Arc<dyn PhysicalExpr>| {
            (collect_columns(part).iter()).all(|column| !self.contains(column.index()))
        };
        let parts = split_conjunction(&predicate).into_iter();
        conjunction_opt(parts.filter(is_safe).cloned())
    }

    /// `columns` are the positions in the file of the batch's columns.
    pub(in crate::scan) fn restore(
        &self,
        batch: RecordBatch,
        columns: &[usize],
    ) -> Result<RecordBatch> {
        if !columns.iter().any(|column| self.contains(*column)) {
            return Ok(batch);
        }
        let (schema, mut arrays, _) = batch.into_parts();
        for (column, leaves) in &self.0 {
            if let Ok(at) = columns.binary_search(column) {
                arrays[at] = restore_leaves(&arrays[at], &mut leaves.iter())
                    .context(|| cannot_read_column(&schema.fields()[at]))?;
            }
        }
        Ok(RecordBatch::try_new(schema, arrays)?)
    }
}

/// Turns a stored number into seconds since 1970.
type ToSecond = fn(i64) -> i64;

fn how_stored<'a>(
    leaf: &ColumnDescriptor,
    marks: &'a WriterMarks,
) -> Option<(&'a Stored, ToSecond)> {
    let is_local = matches!(
        leaf.logical_type_ref(),
        Some(LogicalType::Timestamp {
            is_adjusted_to_u_t_c: false,
            ..
        })
    );
    match leaf.converted_type() {
        _ if leaf.physical_type() == PhysicalType::INT96 => Some((&marks.int96, |second| second)),
        _ if is_local => None,
        ConvertedType::DATE => Some((&marks.dates, |day| day.saturating_mul(SECONDS_IN_DAY))),
        ConvertedType::TIMESTAMP_MILLIS => Some((&marks.instants, |ms| ms.div_euclid(1_000))),
        ConvertedType::TIMESTAMP_MICROS => Some((&marks.instants, |us| us.div_euclid(1_000_000))),
        _ => None,
    }
}

fn minimum(metadata: &ParquetMetaData, leaf: usize) -> Option<i64> {
    let mut groups = metadata.row_groups().iter();
    groups.try_fold(i64::MAX, |least, group| {
        let min = match group.columns().get(leaf)?.statistics()? {
            Statistics::Int32(values) => (*values.min_opt()?).into(),
            Statistics::Int64(values) => *values.min_opt()?,
            _ => return None,
        };
        Some(least.min(min))
    })
}

fn restore_leaves(array: &ArrayRef, leaves: &mut slice::Iter<'_, Stored>) -> Result<ArrayRef> {
    if !array.data_type().is_nested() || matches!(array.data_type(), DataType::Dictionary(..)) {
        return leaves.next().unwrap_or(&Stored::AsWritten).restore(array);
    }
    map_children(array, array.data_type(), |child, _| {
        restore_leaves(child, leaves)
    })
}
