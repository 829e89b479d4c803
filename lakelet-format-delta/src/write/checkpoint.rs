//! Sums a log up in one Parquet file. The kernel works out the rows.

use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{DeltaResult, Engine, Version};
use deltalake::parquet::arrow::ArrowWriter;
use deltalake::parquet::arrow::arrow_writer::ArrowWriterOptions;
use deltalake::parquet::basic::Compression;
use deltalake::parquet::file::properties::WriterProperties;
use lakelet_core::Result;
use lakelet_core::storage::{Location, Storage};
use serde_json::json;

use crate::engine;
use crate::log::{LAST_CHECKPOINT, Log};
use crate::old_log;
use crate::snapshot::Snapshot;

const USUAL_INTERVAL: Version = 10;

pub(super) fn is_due(table: &Snapshot, version: Version) -> bool {
    let interval = table.property("delta.checkpointInterval");
    let interval = interval.and_then(|text| text.parse().ok());
    version.is_multiple_of(interval.unwrap_or(USUAL_INTERVAL))
}

pub(super) async fn write(storage: &Storage, root: &Location, version: Version) -> Result<()> {
    let log = Log::list(storage, root.clone()).await?;
    let table = Snapshot::load(&log, version).await?;
    let segment = log.segment(version)?;
    if segment.commits.is_empty() {
        return Ok(());
    }
    let (bytes, actions) = engine::run(&segment, move |engine| encode(&table, engine)).await?;
    let name = format!("{version:020}.checkpoint.parquet");
    let folder = &segment.folder;
    storage.put(&folder.join(&name)?, bytes.into()).await?;
    let hint = json!({"version": version, "size": actions}).to_string();
    storage
        .put(&folder.join(LAST_CHECKPOINT)?, hint.into())
        .await?;
    // VACUUM takes any that stay.
    let _ = old_log::trim(&log).await;
    Ok(())
}

/// Also counts the actions.
fn encode(table: &Snapshot, engine: &dyn Engine) -> DeltaResult<(Vec<u8>, usize)> {
    let checkpoint = table.kernel.clone().create_checkpoint_writer(engine)?;
    let mut batches = (checkpoint.checkpoint_data(engine)?)
        .map(|data| data?.apply_selection_vector()?.try_into_record_batch());
    let no_actions = || delta_kernel::Error::missing_data("the log has no actions");
    let first = batches.next().ok_or_else(no_actions)??;

    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let options = ArrowWriterOptions::new().with_properties(properties.build());
    let options = options.with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), first.schema(), options)?;
    let mut actions = 0;
    for batch in std::iter::once(Ok(first)).chain(batches) {
        let batch = batch?;
        writer.write(&batch)?;
        actions += batch.num_rows();
    }
    Ok((writer.into_inner()?, actions))
}
