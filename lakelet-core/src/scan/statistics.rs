//! What the planner is told about a scan, to order joins and answer `count(*)`.
//!
//! DataFusion answers queries from exact statistics, so only a row count is ever exact, and only
//! when every file was counted and none has deletes.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use futures::future::join_all;

use super::conversion::{Binding, keeps_order};
use super::file_rows::FileColumns;
use super::{ColumnBounds, DataFile, FileType};
use crate::storage::Storage;

/// The most footers that planning opens, whatever the size of the table.
const SAMPLED_FILES: usize = 16;

/// A guess at the stored size of a value, where no file tells its row count.
const BYTES_PER_VALUE: u64 = 8;

/// Fills in the row counts and bounds that the format does not know, for a sample of the files.
pub(super) async fn sample_footers(
    files: &mut [Arc<DataFile>],
    table: &Schema,
    columns: &[usize],
    storage: &Storage,
) {
    // Bounds count only if every file has them.
    let wants_bounds = files.len() <= SAMPLED_FILES
        && columns
            .iter()
            .any(|at| has_useful_bounds(table.field(*at).data_type()));
    let has_none = |file: &DataFile| {
        file.bounds.iter().all(|(_, bounds)| bounds.min.is_none())
            && FileType::of(file.reader.as_ref()) == Some(FileType::Parquet)
    };
    let mut unknown = Vec::from_iter(
        files
            .iter_mut()
            .filter(|file| file.rows.is_none() || (wants_bounds && has_none(file))),
    );
    let step = unknown.len().div_ceil(SAMPLED_FILES).max(1);
    let sampled = unknown.iter_mut().step_by(step).map(|file| async move {
        // A file that cannot be opened stays uncounted, and fails the query when it is read.
        let storage = storage.at_version(&file.location, file.size, file.e_tag.as_deref());
        let Ok(opened) = file.reader.open(file, &storage).await else {
            return;
        };
        let stored = opened.schema();
        let matched = FileColumns {
            file,
            table,
            stored: &stored,
        };
        let mut bounds = Vec::new();
        for &column in columns {
            let wanted = table.field(column).data_type();
            if has_useful_bounds(wanted)
                && let Ok(Binding::Stored { index, .. }) = matched.bind(column)
                && keeps_order(stored.field(index).data_type(), wanted)
            {
                bounds.push((column, opened.bounds(index)));
            }
        }
        let file = Arc::make_mut(file);
        file.rows = file.rows.or(opened.rows());
        file.bounds
            .retain(|(known, old)| old.min.is_some() || bounds.iter().all(|(new, _)| new != known));
        file.bounds.extend(bounds);
    });
    join_all(sampled.collect::<Vec<_>>()).await;
}

/// The statistics of all the files together.
pub(super) fn of_files(files: &[Arc<DataFile>], table: &Schema, columns: &[usize]) -> Statistics {
    let mut statistics = Statistics::new_unknown(table);
    statistics.num_rows = row_count(files, table);
    for &column in columns {
        let data_type = table.field(column).data_type();
        if has_useful_bounds(data_type) {
            statistics.column_statistics[column] = column_statistics(files, column, data_type);
        }
    }
    statistics
}

fn has_useful_bounds(data_type: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Timestamp};
    data_type.is_integer() || matches!(data_type, Decimal128(..) | Date32 | Timestamp(..))
}

fn row_count(files: &[Arc<DataFile>], table: &Schema) -> Precision<usize> {
    let counts = files.iter().filter_map(|file| file.rows);
    let rows = counts.fold(0, u64::saturating_add);
    let is_exact = |file: &Arc<DataFile>| file.rows.is_some() && file.deletes.is_none();
    if files.iter().all(is_exact) {
        return Precision::Exact(rows as usize);
    }
    let bytes = |is_counted: bool| -> f64 {
        let files = files
            .iter()
            .filter(|file| file.rows.is_some() == is_counted);
        files.map(|file| file.size as f64).sum()
    };
    let row_size = match rows {
        0 => (BYTES_PER_VALUE * table.fields().len() as u64) as f64,
        _ => bytes(true) / rows as f64,
    };
    Precision::Inexact((rows as f64 + bytes(false) / row_size.max(0.01)).ceil() as usize)
}

/// Bounds only where every file has them: the planner draws conclusions even from inexact ones.
fn column_statistics(
    files: &[Arc<DataFile>],
    column: usize,
    data_type: &DataType,
) -> ColumnStatistics {
    let typed = |value: Option<ScalarValue>| value?.cast_to(data_type).ok();
    let each = files.iter().map(|file| file.bounds_of(column));
    let all = each.reduce(|a, b| {
        ColumnBounds::new(
            typed(a.min).zip(typed(b.min)).map(|(a, b)| lesser(a, b)),
            typed(a.max).zip(typed(b.max)).map(|(a, b)| greater(a, b)),
            a.nulls.zip(b.nulls).map(|(a, b)| a.saturating_add(b)),
        )
    });
    let all = all.unwrap_or_default();
    let inexact = |value| typed(value).map_or(Precision::Absent, Precision::Inexact);
    let min = inexact(all.min);
    let mut max = inexact(all.max);
    // DataFusion counts the values in a range in 64 bits, which the widest range overflows.
    let range = min.get_value().zip(max.get_value());
    if range.and_then(|(min, max)| max.distance(min)) == Some(usize::MAX) {
        max = Precision::Absent;
    }
    let nulls = all.nulls.map(|nulls| Precision::Inexact(nulls as usize));
    ColumnStatistics::new_unknown()
        .with_min_value(min)
        .with_max_value(max)
        .with_null_count(nulls.unwrap_or_default())
}

pub(super) fn lesser(a: ScalarValue, b: ScalarValue) -> ScalarValue {
    if b < a { b } else { a }
}

pub(super) fn greater(a: ScalarValue, b: ScalarValue) -> ScalarValue {
    if b > a { b } else { a }
}
