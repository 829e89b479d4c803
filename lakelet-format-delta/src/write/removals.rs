//! The files that an overwrite takes out of a version.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{DeltaResult, Engine};
use deltalake::arrow::array::{MapArray, RecordBatch, StructArray};
use deltalake::arrow::json::WriterBuilder;
use deltalake::arrow::json::writer::JsonArray;
use lakelet_core::Result;
use lakelet_core::write::Replaced;
use serde_json::{Value, json};

use crate::engine::{self, to_kernel};
use crate::files::child;
use crate::log::Log;
use crate::partition::PartitionsBuilder;
use crate::snapshot::Snapshot;

/// The body of a `remove` action for each, without its time, in the order of their paths.
///
/// Readers match it to its `add` by the path's text and the deletion vector, so both are copied from
/// the log as they stand.
pub(super) async fn of(
    log: &Log,
    table: &Arc<Snapshot>,
    replaced: &Replaced,
    session_zone: &str,
) -> Result<Vec<Value>> {
    let zone = table.partition_zone(log, session_zone).await?;
    let segment = log.segment(table.kernel.version())?;
    let (table, replaced) = (Arc::clone(table), replaced.clone());
    engine::run(&segment, move |engine| {
        replay(&table, &replaced, zone, engine)
    })
    .await
}

fn replay(
    table: &Snapshot,
    replaced: &Replaced,
    zone: Option<Tz>,
    engine: &dyn Engine,
) -> DeltaResult<Vec<Value>> {
    let scan = table
        .kernel
        .clone()
        .scan_builder()
        .without_row_transforms()
        .build()?;
    let mut removals = Vec::new();
    for batch in scan.scan_metadata(engine)? {
        let live = batch?
            .scan_files
            .apply_selection_vector()?
            .try_into_record_batch()?;
        let adds = StructArray::from(live.clone());
        let values = child(&adds, "fileConstantValues")
            .and_then(|it| child::<MapArray>(it, "partitionValues"));
        let values = values.map_err(to_kernel)?;
        let mut partitions = PartitionsBuilder::new(Arc::clone(&table.schema));
        let places = Vec::from_iter((0..live.num_rows()).map(|row| partitions.add(values, row)));
        let partitions = partitions.finish(zone).map_err(to_kernel)?;
        for (add, place) in as_json(&live)?.into_iter().zip(places) {
            let columns = partitions.values(place).map_err(to_kernel)?;
            let typed = Vec::from_iter(columns.into_iter().map(|(_, value)| value));
            if replaced.contains(&typed) {
                removals.push(removal(add));
            }
        }
    }
    removals.sort_by(|a, b| a["path"].as_str().cmp(&b["path"].as_str()));
    Ok(removals)
}

fn as_json(batch: &RecordBatch) -> DeltaResult<Vec<Value>> {
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, JsonArray>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

fn removal(mut add: Value) -> Value {
    let mut removal = json!({
        "path": add["path"],
        "dataChange": true,
        "extendedFileMetadata": true,
        "partitionValues": add["fileConstantValues"]["partitionValues"],
        "size": add["size"],
    });
    if let Value::Object(mut vector) = add["deletionVector"].take() {
        vector.retain(|_, value| !value.is_null());
        removal["deletionVector"] = vector.into();
    }
    removal
}
