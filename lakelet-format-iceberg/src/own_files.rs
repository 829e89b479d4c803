//! Which files in a managed table's folder go when it is dropped.
//!
//! A table that is renamed keeps its folder, and the next table of the old name gets the same one. So
//! a file is the table's own if its metadata names it. Where the folder holds no other table's metadata,
//! so are the files that failed or expired commits left behind.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::{Location, Storage};

use crate::lineage::{Lineage, is_metadata_file};
use crate::manifest;
use crate::registration::METADATA_LOCATION;
use crate::table::IcebergTable;

const CONCURRENT_LISTS: usize = 16;

pub(crate) async fn among(
    record: &TableRecord,
    mut files: Vec<Location>,
    context: TableContext,
) -> Result<Vec<Location>> {
    // Iceberg's way of saying that other tables use the same data files.
    if record.parameter_is("gc.enabled", "false") {
        return Ok(Vec::new());
    }
    let root = record.folder()?;
    let (mut own, is_alone) = metadata_files(record, &files, context.storage()).await?;
    if is_alone {
        let surely_own = files.iter().filter(|file| has_own_name(file, &root));
        own.extend(surely_own.cloned());
    }
    match IcebergTable::open(context, record.clone()).await {
        Ok(table) if table.metadata.property("gc.enabled") == Some("false") => own.clear(),
        _ if files.iter().all(|file| own.contains(file)) => {}
        table => own.extend(named_by_snapshots(&table?).await?),
    }
    files.retain(|file| own.contains(file) || checked_by(file).is_some_and(|of| own.contains(&of)));
    Ok(files)
}

/// The table's metadata and statistics files, and whether no other table has any among `files`.
async fn metadata_files(
    record: &TableRecord,
    files: &[Location],
    storage: &Storage,
) -> Result<(HashSet<Location>, bool)> {
    let mut own = HashSet::new();
    let mut uuid = record.parameter("uuid").map(str::to_owned);
    if let Some(Ok(current)) = record.parameter(METADATA_LOCATION).map(Location::parse) {
        if let Some(lineage) = Lineage::read(storage, &current).await? {
            uuid.clone_from(&lineage.table_uuid);
            own.extend(lineage.files());
        }
        own.insert(current);
    }
    let mut is_alone = true;
    // The newest first, since each names many of those before it.
    for file in files.iter().rev() {
        if !is_metadata_file(file.file_name()) || own.contains(file) {
            continue;
        }
        match Lineage::read(storage, file).await? {
            Some(lineage) if uuid.is_some() && lineage.table_uuid == uuid => {
                own.insert(file.clone());
                own.extend(lineage.files());
            }
            _ => is_alone = false,
        }
    }
    Ok((own, is_alone))
}

/// Whether it is a manifest, a manifest list, or a data file of Lakelet's.
fn has_own_name(file: &Location, root: &Location) -> bool {
    let name = file.file_name();
    match file.relative_to(root).and_then(|path| path.split_once('/')) {
        Some(("metadata", rest)) => rest == name && name.ends_with(".avro"),
        Some(("data", _)) => name.starts_with("data_"),
        _ => false,
    }
}

/// The manifest lists, manifests, data files and delete files of every snapshot.
async fn named_by_snapshots(table: &IcebergTable) -> Result<Vec<Location>> {
    let snapshots = &table.metadata.snapshots;
    let list_of = |snapshot| manifest::manifests_of(table, snapshot);
    let mut lists =
        stream::iter(Vec::from_iter(snapshots.iter().map(list_of))).buffered(CONCURRENT_LISTS);
    let mut manifests = HashMap::new();
    while let Some(list) = lists.try_next().await? {
        manifests.extend(list.iter().map(|one| (one.path.clone(), one.clone())));
    }

    let paths = snapshots.iter().flat_map(|one| &one.manifest_list);
    let paths = paths.chain(manifests.keys());
    let mut files = Vec::from_iter(paths.flat_map(|path| table.paths.resolve(path)));
    let mut loaded = manifest::load_all(table, manifests.values());
    while let Some(manifest) = loaded.try_next().await? {
        let entries = manifest.entries.iter();
        files.extend(entries.flat_map(|entry| table.paths.resolve(&entry.path)));
    }
    Ok(files)
}

/// The file whose checksum this is, as Hadoop keeps it on local disk.
fn checked_by(file: &Location) -> Option<Location> {
    let name = file.file_name().strip_prefix('.')?.strip_suffix(".crc")?;
    file.join(&format!("../{name}")).ok()
}
