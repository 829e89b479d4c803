//! The files that a table's snapshots and its metadata file refer to.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::{ListedFile, Need, Retention, Survey};
use lakelet_core::{Error, ErrorKind, Result};

use super::forks;
use crate::creation::ADOPTION_FOLDER;
use crate::expiry::Expiry;
use crate::manifest::{self, ManifestFile};
use crate::metadata::Snapshot;
use crate::registration;
use crate::table::{IcebergTable, json_of};
use crate::write::{Edit, IcebergAlteration, MetadataDocument};

const CONCURRENT_LISTS: usize = 16;
const GC: &str = "gc.enabled";
const ENDINGS: [&str; 7] = [
    ".avro",
    ".metadata.json",
    ".metadata.json.gz",
    ".orc",
    ".parquet",
    ".puffin",
    ".stats",
];

/// Fails if a table elsewhere may need files that this one no longer does.
pub(super) fn require_own_files(table: &IcebergTable) -> Result<()> {
    registration::require_writable(&table.record, &table.metadata_file)?;
    let allows = table
        .metadata
        .property(GC)
        .map(|_| table.metadata.flag(GC) == Some(true));
    if allows == Some(false) || table.record.parameter_is(GC, "false") {
        return Err(Error::unsupported(
            "it has `gc.enabled` = false, by which other tables may use its files",
        ));
    }
    if allows.is_none() && registration::is_registered(&table.record) {
        return Err(Error::unsupported(
            "it was registered, so another catalog may still need its old files",
        )
        .with_help("if none does, SET TBLPROPERTIES ('gc.enabled' = 'true')"));
    }
    Ok(())
}

pub(super) async fn of(
    table: &IcebergTable,
    retention: &Retention,
    listing: &[ListedFile],
) -> Result<Survey> {
    require_own_files(table)?;
    forks::refuse(table, listing).await?;
    let metadata = &table.metadata;
    let Expiry {
        cutoff,
        snapshots: expiring,
    } = Expiry::of(metadata, retention)?;
    let mut survey = Survey::new(cutoff, is_own);
    survey.other_folders = vec![table.data_folder()?, table.metadata_folder()?];

    let mut document = MetadataDocument::parse(
        &json_of(&table.record, &table.metadata_file, table.storage()).await?,
    )?;
    for need in [Need::Released, Need::Kept] {
        document
            .paths()
            .into_iter()
            .flat_map(|path| table.paths.resolve(path))
            .for_each(|file| survey.note(file, need));
        document.expire(&expiring)?;
    }
    survey.note(table.metadata_file.clone(), Need::Kept);

    let current = metadata
        .current_snapshot()?
        .map(|snapshot| snapshot.snapshot_id);
    let need_of = |snapshot: &Snapshot| match snapshot.snapshot_id {
        id if Some(id) == current => Need::Current,
        id if expiring.contains(&id) => Need::Released,
        _ => Need::Kept,
    };
    let manifests = note_lists(table, need_of, &mut survey).await?;
    let load = |(listed, need): (ManifestFile, Need)| async move {
        unless_gone(manifest::load(table, &listed).await.map(Some), need).map(|found| (found, need))
    };
    let mut loaded =
        stream::iter(Vec::from_iter(manifests.into_iter().map(load))).buffered(CONCURRENT_LISTS);
    while let Some((manifest, need)) = loaded.try_next().await? {
        for entry in manifest.iter().flat_map(|manifest| &manifest.entries) {
            survey.note(table.paths.resolve(&entry.path)?, need);
        }
    }

    survey.latest = Some(format!("{current:?}"));
    survey.expiring = expiring.len();
    if !expiring.is_empty() {
        survey.expiry = Some(IcebergAlteration::begin(
            table,
            Edit::Expire(expiring, *retention),
        )?);
    }
    Ok(survey)
}

/// Notes the manifest lists and the manifests, and returns each of those once.
async fn note_lists(
    table: &IcebergTable,
    need_of: impl Fn(&Snapshot) -> Need,
    survey: &mut Survey,
) -> Result<Vec<(ManifestFile, Need)>> {
    let read = |snapshot| {
        let need = need_of(snapshot);
        async move {
            unless_gone(manifest::manifests_of(table, snapshot).await, need)
                .map(|list| (snapshot, list, need))
        }
    };
    let mut lists = stream::iter(Vec::from_iter(table.metadata.snapshots.iter().map(read)))
        .buffered(CONCURRENT_LISTS);
    let mut manifests = HashMap::<String, (ManifestFile, Need)>::new();
    while let Some((snapshot, list, need)) = lists.try_next().await? {
        if let Some(path) = &snapshot.manifest_list {
            survey.note(table.paths.resolve(path)?, need);
        }
        for listed in list.iter() {
            match manifests.get_mut(&listed.path) {
                Some((_, known)) => *known = need.max(*known),
                None => drop(manifests.insert(listed.path.clone(), (listed.clone(), need))),
            }
        }
    }
    for (path, (_, need)) in &manifests {
        survey.note(table.paths.resolve(path)?, *need);
    }
    Ok(manifests.into_values().collect())
}

/// What only an expiring snapshot needs may have been deleted already.
fn unless_gone<T: Default>(read: Result<T>, need: Need) -> Result<T> {
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound && need == Need::Released => {
            Ok(T::default())
        }
        read => read,
    }
}

fn is_own(path: &str) -> bool {
    let is_in_own_folder = path
        .split_once('/')
        .is_some_and(|(top, _)| ["data", "metadata", ADOPTION_FOLDER].contains(&top));
    is_in_own_folder && ENDINGS.iter().any(|ending| path.ends_with(ending))
}
