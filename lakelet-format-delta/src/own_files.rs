//! Which files in a table's folder are its own, for DROP and VACUUM to delete.

use lakelet_core::storage::{Location, Storage};

use crate::log::Log;
use crate::snapshot::Snapshot;

/// Those where Delta's writers put theirs. Any other subfolder may be another table.
pub(crate) async fn among(
    mut files: Vec<Location>,
    root: Location,
    storage: &Storage,
) -> Vec<Location> {
    let is_usual = |file: &Location| is_own(file.relative_to(&root).unwrap_or_default(), 0);
    if files.iter().all(is_usual) {
        return files;
    }
    let latest = async { Snapshot::latest(&Log::list(storage, root.clone()).await?).await };
    let prefix = latest.await.map_or(0, |table| prefix_length(&table));
    files.retain(|file| is_own(file.relative_to(&root).unwrap_or_default(), prefix));
    files
}

fn is_own(path: &str, prefix_length: usize) -> bool {
    let Some((folder, _)) = path.rsplit_once('/') else {
        return true;
    };
    // Such as `_delta_log` and `_change_data`.
    folder.starts_with(['_', '.'])
        || folder.split('/').all(|name| name.contains('='))
        || folder.len() == prefix_length
}

/// Whether a writer could have put rows, changes or deletion vectors at this path.
pub(crate) fn is_data(path: &str, prefix_length: usize) -> bool {
    let path = path.strip_prefix("_change_data/").unwrap_or(path);
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_vector = name.starts_with("deletion_vector_") && name.ends_with(".bin");
    (is_vector || name.ends_with(".parquet"))
        && (folder.is_empty()
            || folder.len() == prefix_length
            || folder.split('/').all(|name| name.contains('=')))
}

/// How long the random names of the table's folders are, or 0 if it has none.
pub(crate) fn prefix_length(table: &Snapshot) -> usize {
    let mapping = table.property("delta.columnMapping.mode");
    let has_prefixes = mapping.is_some_and(|mode| mode != "none")
        || table.is_on("delta.randomizeFilePrefixes")
        || table.is_on("delta.enableDeletionVectors");
    if !has_prefixes {
        return 0;
    }
    let length = table.property("delta.randomPrefixLength");
    length.and_then(|text| text.parse().ok()).unwrap_or(2)
}
