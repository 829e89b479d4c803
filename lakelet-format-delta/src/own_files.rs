//! Which files in a managed table's folder go when it is dropped.

use lakelet_core::Result;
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
    let prefix = prefix_length(storage, &root).await.unwrap_or(0);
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

/// How long the random names of the table's folders are, or 0 if it has none.
async fn prefix_length(storage: &Storage, root: &Location) -> Result<usize> {
    let log = Log::list(storage, root.clone()).await?;
    let table = Snapshot::latest(&log).await?;
    let mapping = table.property("delta.columnMapping.mode");
    let has_prefixes = mapping.is_some_and(|mode| mode != "none")
        || table.is_on("delta.randomizeFilePrefixes")
        || table.is_on("delta.enableDeletionVectors");
    if !has_prefixes {
        return Ok(0);
    }
    let length = table.property("delta.randomPrefixLength");
    Ok(length.and_then(|text| text.parse().ok()).unwrap_or(2))
}
