//! Builds the metadata tables whose leading columns every format shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::catalog::{MemTable, TableProvider};

use crate::Result;

/// A table of the given columns.
pub fn from_columns<'a>(
    columns: impl IntoIterator<Item = (&'a str, ArrayRef)>,
) -> Result<Arc<dyn TableProvider>> {
    let nullable = |(name, values)| (name, values, true);
    let batch = RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(nullable))?;
    let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
    Ok(Arc::new(table))
}

/// `$data_files`, from each file's path and size, followed by the format's own columns.
pub fn data_files(
    files: impl IntoIterator<Item = (String, u64)>,
    own_columns: Vec<(&str, ArrayRef)>,
) -> Result<Arc<dyn TableProvider>> {
    let (paths, sizes): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    let shared = [
        ("file_path", Arc::new(StringArray::from(paths)) as ArrayRef),
        ("file_size", counts(sizes)),
    ];
    from_columns(shared.into_iter().chain(own_columns))
}

/// `$partitions`, from partition names with the sizes of their files. A name may repeat.
pub fn partitions(
    files: impl IntoIterator<Item = (String, impl IntoIterator<Item = u64>)>,
) -> Result<Arc<dyn TableProvider>> {
    let mut totals = BTreeMap::<String, (u64, u64)>::new();
    for (partition, sizes) in files {
        let total = totals.entry(partition).or_default();
        *total = sizes.into_iter().fold(*total, |(count, bytes), size| {
            (count + 1, bytes.saturating_add(size))
        });
    }
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(totals.keys()));
    let (files, bytes): (Vec<_>, Vec<_>) = totals.into_values().unzip();
    from_columns([
        ("partition", names),
        ("data_file_count", counts(files)),
        ("total_data_file_size", counts(bytes)),
    ])
}

/// `$history`, from each commit's version, time in milliseconds since the epoch, and operation,
/// followed by the format's own columns.
pub fn history(
    commits: Vec<(i64, Option<i64>, Option<String>)>,
    own_columns: Vec<(&str, ArrayRef)>,
) -> Result<Arc<dyn TableProvider>> {
    let versions: Int64Array = commits.iter().map(|commit| commit.0).collect();
    let micros = commits.iter().map(|commit| commit.1?.checked_mul(1000));
    let times = TimestampMicrosecondArray::from_iter(micros);
    let operations: StringArray = commits.iter().map(|commit| commit.2.as_deref()).collect();
    let shared = [
        ("version", Arc::new(versions) as ArrayRef),
        ("committed_at", Arc::new(times.with_timezone("UTC"))),
        ("operation", Arc::new(operations)),
    ];
    from_columns(shared.into_iter().chain(own_columns))
}

fn counts(values: impl IntoIterator<Item = u64>) -> ArrayRef {
    let signed = values.into_iter().map(|value| i64::try_from(value).ok());
    Arc::new(Int64Array::from_iter(signed))
}
