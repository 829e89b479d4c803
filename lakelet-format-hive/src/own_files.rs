//! Which files in a managed table's folder go when it is dropped.

use std::collections::HashSet;

use lakelet_core::Result;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::{PartitionFilter, TableRecord};
use lakelet_core::storage::Location;

/// How the subfolders start that Hive's jobs make: for a UNION, for ACID, and while they run.
const OF_JOBS: [&str; 6] = [
    "HIVE_UNION_SUBDIR_",
    "base_0",
    "delta_0",
    "delete_delta_0",
    "_",
    ".",
];

/// Those in the table's folder and in its partitions'. Any other subfolder may be another table.
pub(crate) async fn among(
    record: &TableRecord,
    mut files: Vec<Location>,
    context: &TableContext,
) -> Result<Vec<Location>> {
    let root = record.folder()?;
    let log = root.join("_delta_log")?;
    let is_in_log = |file: &Location| file.relative_to(&log).is_some();
    if files.iter().any(is_in_log) || is_namesakes(&root, record, context).await? {
        return Ok(Vec::new());
    }
    let mut folders = HashSet::from([root]);
    if !record.partition_keys.is_empty() && !files.iter().all(|file| is_own(file, &folders)) {
        let partitions = context.partitions(record, &PartitionFilter::all()).await?;
        let locations = partitions
            .into_iter()
            .flat_map(|found| found.storage.location);
        folders.extend(locations.flat_map(|text| Location::parse(&text)));
    }
    files.retain(|file| is_own(file, &folders));
    Ok(files)
}

fn is_own(file: &Location, folders: &HashSet<Location>) -> bool {
    let mut place = file.clone();
    while let Ok(parent) = place.join("..") {
        if folders.contains(&parent) {
            return true;
        }
        let name = parent.file_name();
        if !name.contains('=') && !OF_JOBS.iter().any(|start| name.starts_with(start)) {
            break;
        }
        place = parent;
    }
    false
}

/// A table that is renamed can keep its folder, which the next table of the old name then gets too.
async fn is_namesakes(
    root: &Location,
    record: &TableRecord,
    context: &TableContext,
) -> Result<bool> {
    let name = root.file_name().to_lowercase();
    if name == record.name {
        return Ok(false);
    }
    let namesake = context.metastore().get_table(&record.database, &name);
    let folder = namesake.await?.and_then(|other| other.folder().ok());
    Ok(folder.as_ref() == Some(root))
}
