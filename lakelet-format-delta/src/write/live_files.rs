//! The `add` actions of the files that a write takes out of a version, as the log has them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{DeltaResult, Engine};
use deltalake::arrow::array::{AsArray, BooleanArray, RecordBatch, StructArray};
use deltalake::arrow::compute::filter_record_batch;
use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::Replaced;
use serde::Deserialize;

use super::actions::{Add, Constants};
use crate::deletion_vector::VectorDescriptor;
use crate::engine::{self, to_kernel};
use crate::files::partition_values;
use crate::log::Log;
use crate::partition::PartitionsBuilder;
use crate::snapshot::Snapshot;
use crate::uri;

pub(crate) enum Wanted {
    All,
    Partitions(Replaced),
    Files(HashSet<Location>),
}

/// In the order of their paths.
pub(crate) async fn of(
    log: &Log,
    table: &Arc<Snapshot>,
    wanted: Wanted,
    session_zone: &str,
) -> Result<Vec<Add>> {
    let zone = table.partition_zone(log, session_zone).await?;
    let segment = log.segment(table.kernel.version())?;
    let table = Arc::clone(table);
    let root = log.root.clone();
    let replay = move |engine: &dyn Engine| {
        let scan = table.kernel.clone().scan_builder().without_row_transforms();
        let mut found = Vec::new();
        for batch in scan.build()?.scan_metadata(engine)? {
            let live = batch?
                .scan_files
                .apply_selection_vector()?
                .try_into_record_batch()?;
            let are_wanted = wanted
                .among(&live, &table, &root, zone)
                .map_err(to_kernel)?;
            found.extend(adds(&filter_record_batch(
                &live,
                &BooleanArray::from(are_wanted),
            )?)?);
        }
        found.sort_by(|one: &Add, other| one.path.cmp(&other.path));
        Ok(found)
    };
    engine::run(&segment, replay).await
}

impl Wanted {
    fn among(
        &self,
        live: &RecordBatch,
        table: &Snapshot,
        root: &Location,
        zone: Option<Tz>,
    ) -> Result<Vec<bool>> {
        let replaced = match self {
            Self::All => return Ok(vec![true; live.num_rows()]),
            Self::Partitions(replaced) => replaced,
            Self::Files(files) => {
                let is_wanted = |path: Option<&str>| {
                    Ok(files.contains(&uri::resolve(root, path.unwrap_or_default())?))
                };
                return live["path"]
                    .as_string::<i32>()
                    .iter()
                    .map(is_wanted)
                    .collect();
            }
        };
        let adds = StructArray::from(live.clone());
        let values = partition_values(&adds)?;
        let mut partitions = PartitionsBuilder::new(Arc::clone(&table.schema));
        let places = Vec::from_iter((0..live.num_rows()).map(|row| partitions.add(values, row)));
        let partitions = partitions.finish(zone)?;
        let is_wanted = |place| {
            let typed = partitions
                .values(place)?
                .into_iter()
                .map(|(_, value)| value);
            Ok(replaced.contains(&Vec::from_iter(typed)))
        };
        places.into_iter().map(is_wanted).collect()
    }
}

/// A row of the kernel's list of live files.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanFile {
    path: String,
    size: u64,
    modification_time: Option<i64>,
    stats: Option<String>,
    deletion_vector: Option<VectorDescriptor>,
    file_constant_values: Constants,
}

fn adds(batch: &RecordBatch) -> DeltaResult<Vec<Add>> {
    let files: Vec<ScanFile> = engine::rows_of(batch)?;
    let add = |file: ScanFile| Add {
        path: file.path,
        constants: file.file_constant_values,
        size: file.size,
        modification_time: file.modification_time.unwrap_or_default(),
        data_change: true,
        stats: file.stats,
        deletion_vector: file.deletion_vector,
    };
    Ok(files.into_iter().map(add).collect())
}
