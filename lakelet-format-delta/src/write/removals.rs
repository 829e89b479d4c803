//! The files that an overwrite takes out of a version.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{DeltaResult, Engine};
use deltalake::arrow::array::{RecordBatch, StructArray};
use deltalake::arrow::json::WriterBuilder;
use deltalake::arrow::json::writer::JsonArray;
use lakelet_core::Result;
use lakelet_core::write::Replaced;
use serde::Deserialize;

use super::actions::{PartitionValues, Remove, VectorDescriptor};
use crate::engine::{self, to_kernel};
use crate::files::partition_values;
use crate::log::Log;
use crate::partition::PartitionsBuilder;
use crate::snapshot::Snapshot;

/// A `remove` action for each, without its time, in the order of their paths.
///
/// Readers match it to its `add` by the path's text and the deletion vector, so both are copied from
/// the log as they stand.
pub(super) async fn of(
    log: &Log,
    table: &Arc<Snapshot>,
    replaced: &Replaced,
    session_zone: &str,
) -> Result<Vec<Remove>> {
    let zone = table.partition_zone(log, session_zone).await?;
    let segment = log.segment(table.kernel.version())?;
    let table = Arc::clone(table);
    let replaced = replaced.clone();
    let work = move |engine: &dyn Engine| replay(&table, &replaced, zone, engine);
    engine::run(&segment, work).await
}

fn replay(
    table: &Snapshot,
    replaced: &Replaced,
    zone: Option<Tz>,
    engine: &dyn Engine,
) -> DeltaResult<Vec<Remove>> {
    let scan = table.kernel.clone().scan_builder().without_row_transforms();
    let mut removals = Vec::new();
    for batch in scan.build()?.scan_metadata(engine)? {
        let live = batch?.scan_files.apply_selection_vector()?;
        let live = live.try_into_record_batch()?;
        let adds = StructArray::from(live.clone());
        let values = partition_values(&adds).map_err(to_kernel)?;
        let mut partitions = PartitionsBuilder::new(Arc::clone(&table.schema));
        let places = Vec::from_iter((0..live.num_rows()).map(|row| partitions.add(values, row)));
        let partitions = partitions.finish(zone).map_err(to_kernel)?;
        for (add, place) in scan_files(&live)?.into_iter().zip(places) {
            let columns = partitions.values(place).map_err(to_kernel)?;
            let typed = Vec::from_iter(columns.into_iter().map(|(_, value)| value));
            if replaced.contains(&typed) {
                removals.push(removal(add));
            }
        }
    }
    removals.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(removals)
}

fn scan_files(batch: &RecordBatch) -> DeltaResult<Vec<ScanFile>> {
    let builder = WriterBuilder::new().with_explicit_nulls(true);
    let mut writer = builder.build::<_, JsonArray>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

/// A row of the kernel's list of live files.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanFile {
    path: String,
    size: u64,
    deletion_vector: Option<VectorDescriptor>,
    file_constant_values: Constants,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constants {
    partition_values: Option<PartitionValues>,
}

fn removal(file: ScanFile) -> Remove {
    let constants = file.file_constant_values;
    Remove {
        path: file.path,
        deletion_timestamp: 0,
        data_change: true,
        extended_file_metadata: true,
        partition_values: constants.partition_values.unwrap_or_default(),
        size: file.size,
        deletion_vector: file.deletion_vector,
    }
}
