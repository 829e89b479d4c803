//! The data files of one version, in a form that is cheap to keep and to plan from.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::common::HashSet;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::scan::StatsOptions;
use delta_kernel::{DeltaResult, Engine};
use deltalake::arrow::array::{
    Array, ArrayRef, Int32Array, Int64Array, MapArray, StringArray, StructArray,
};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};

use crate::deletion_vector::DeletionVector;
use crate::engine::{self, to_kernel};
use crate::log::Log;
use crate::partition::{Partitions, PartitionsBuilder};
use crate::snapshot::Snapshot;
use crate::statistics::Statistics;
use crate::uri;

#[derive(Debug)]
pub(crate) struct Files {
    root: Location,
    pub(crate) list: Vec<File>,
    pub(crate) partitions: Partitions,
    /// One row for each file, in the same order.
    pub(crate) statistics: Statistics,
}

#[derive(Debug)]
pub(crate) struct File {
    /// As the log spells it. Most queries of a large table need the location of few files.
    path: Box<str>,
    pub(crate) size: u64,
    pub(crate) modified: Option<DateTime<Utc>>,
    /// Its place among the [`Files::partitions`].
    pub(crate) partition: usize,
    pub(crate) deletion_vector: Option<Box<DeletionVector>>,
    /// With row tracking: the id of its first row, and the version that added it.
    pub(crate) tracking: Option<(i64, i64)>,
}

impl Files {
    /// They cost far more than the version's schema, so only a scan asks for them.
    pub(crate) async fn load(
        snapshot: &Arc<Snapshot>,
        log: &Log,
        session_zone: &str,
    ) -> Result<Arc<Self>> {
        let segment = log.segment(snapshot.kernel.version())?;
        let zone = snapshot.partition_zone(log, session_zone).await?;
        let load = async {
            let snapshot = Arc::clone(snapshot);
            let root = log.root.clone();
            let replay = move |engine: &dyn Engine| Self::replay(&snapshot, root, zone, engine);
            let files = engine::run(&segment, replay).await?;
            let memory = files.memory_size();
            Ok((files, memory))
        };
        segment.cached(&format!("{zone:?}"), load).await
    }

    fn replay(
        snapshot: &Snapshot,
        root: Location,
        zone: Option<Tz>,
        engine: &dyn Engine,
    ) -> DeltaResult<Self> {
        let scan = (snapshot.kernel.clone().scan_builder())
            .with_stats(StatsOptions::all_struct())
            .without_row_transforms()
            .build()?;
        let mut list = Vec::new();
        let mut statistics = Vec::<ArrayRef>::new();
        let mut partitions = PartitionsBuilder::new(snapshot.schema.clone());
        for batch in scan.scan_metadata(engine)? {
            let live = batch?.scan_files.apply_selection_vector()?;
            let adds = StructArray::from(live.try_into_record_batch()?);
            read_adds(&adds, &root, &mut partitions, &mut list).map_err(to_kernel)?;
            statistics.extend(adds.column_by_name("stats_parsed").cloned());
        }
        Ok(Self {
            root,
            list,
            partitions: partitions.finish(zone).map_err(to_kernel)?,
            statistics: Statistics::new(&statistics)?,
        })
    }

    /// Where these of its files are.
    pub(crate) fn locate<'a>(
        &self,
        files: impl Iterator<Item = &'a File>,
    ) -> Result<Vec<Location>> {
        let locate =
            |file: &File| uri::resolve(&self.root, &file.path).context(|| damaged(&file.path));
        let locations = files.map(locate).collect::<Result<Vec<_>>>()?;
        check_distinct(&locations)?;
        Ok(locations)
    }

    fn memory_size(&self) -> usize {
        let of_file = |file: &File| {
            let vector = file.deletion_vector.as_ref();
            size_of::<File>()
                + file.path.len()
                + vector.map_or(0, |vector| vector.memory_size())
                + ALLOCATION_OVERHEAD
        };
        self.list.iter().map(of_file).sum::<usize>()
            + self.partitions.memory_size()
            + self.statistics.memory_size()
    }
}

/// A guess at what the allocator adds to a file's size in memory.
const ALLOCATION_OVERHEAD: usize = 16;

fn read_adds(
    adds: &StructArray,
    root: &Location,
    partitions: &mut PartitionsBuilder,
    files: &mut Vec<File>,
) -> Result<()> {
    let paths: &StringArray = child(adds, "path")?;
    let sizes: &Int64Array = child(adds, "size")?;
    let times: &Int64Array = child(adds, "modificationTime")?;
    let vectors: &StructArray = child(adds, "deletionVector")?;
    let values = partition_values(adds)?;
    let constants: &StructArray = child(adds, "fileConstantValues")?;
    let row_ids: &Int64Array = child(constants, "baseRowId")?;
    let versions: &Int64Array = child(constants, "defaultRowCommitVersion")?;
    for row in 0..adds.len() {
        let path = paths.value(row);
        let mut file = || -> Result<File> {
            let vector = (vectors.is_valid(row)).then(|| read_vector(vectors, row, root));
            Ok(File {
                path: path.into(),
                size: unsigned(sizes.value(row), "size")?,
                modified: DateTime::from_timestamp_millis(times.value(row)),
                partition: partitions.add(values, row),
                deletion_vector: vector.transpose()?.map(Box::new),
                tracking: row_ids
                    .is_valid(row)
                    .then(|| (row_ids.value(row), versions.value(row))),
            })
        };
        files.push(file().context(|| damaged(path))?);
    }
    Ok(())
}

fn damaged(path: &str) -> String {
    format!("the log's entry for file {path} is damaged")
}

fn read_vector(vectors: &StructArray, row: usize, root: &Location) -> Result<DeletionVector> {
    let text = |name| child::<StringArray>(vectors, name).map(|texts| texts.value(row));
    let offsets: &Int32Array = child(vectors, "offset")?;
    let size = child::<Int32Array>(vectors, "sizeInBytes")?.value(row);
    let cardinality = child::<Int64Array>(vectors, "cardinality")?.value(row);
    let offset = (offsets.is_valid(row)).then(|| unsigned(offsets.value(row).into(), "offset"));
    DeletionVector::new(
        root,
        text("storageType")?,
        text("pathOrInlineDv")?,
        offset.transpose()?,
        unsigned(size.into(), "sizeInBytes")?,
        unsigned(cardinality, "cardinality")?,
    )
}

/// Actions are matched by the text of their path and by deletion vector. A writer that gets either
/// wrong in a `remove` leaves a file in the table twice.
fn check_distinct(files: &[Location]) -> Result<()> {
    let mut seen = HashSet::with_capacity(files.len());
    match files.iter().find(|file| !seen.insert(*file)) {
        Some(file) => Err(Error::corrupt(format!("its log lists file {file} twice"))),
        None => Ok(()),
    }
}

fn unsigned(number: i64, name: &str) -> Result<u64> {
    u64::try_from(number).map_err(|_| Error::corrupt(format!("`{name}` is {number}")))
}

pub(crate) fn partition_values(adds: &StructArray) -> Result<&MapArray> {
    child(child(adds, "fileConstantValues")?, "partitionValues")
}

fn child<'a, T: 'static>(parent: &'a StructArray, name: &str) -> Result<&'a T> {
    let found = parent.column_by_name(name);
    found
        .and_then(|column| column.as_any().downcast_ref())
        .ok_or_else(|| Error::internal(format!("the Delta kernel's file list has no `{name}`")))
}
