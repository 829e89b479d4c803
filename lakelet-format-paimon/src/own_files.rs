//! Which files in a table's folder are its own, for DROP and VACUUM to delete.

use lakelet_core::Result;
use lakelet_core::storage::{Location, Storage};

use crate::branch::Branch;

const OF_METADATA: [&str; 10] = [
    "branch",
    "changelog",
    "consumer",
    "index",
    "manifest",
    "schema",
    "service",
    "snapshot",
    "statistics",
    "tag",
];

/// Those where Paimon's writers put theirs. Any other may be another table's.
pub(crate) async fn among(
    mut files: Vec<Location>,
    root: Location,
    storage: &Storage,
) -> Vec<Location> {
    let data = data_folder(storage, &root).await.unwrap_or(root.clone());
    files.retain(|file| {
        let path = file.relative_to(&root);
        let top = path.and_then(|path| path.split_once('/'));
        top.is_some_and(|(folder, _)| OF_METADATA.contains(&folder))
            || file.relative_to(&data).is_some_and(is_in_bucket)
    });
    files
}

/// Whether a writer puts files at this path that only a snapshot makes part of the table.
pub(crate) fn may_be_orphan(path: &str, data_folder: Option<&str>) -> bool {
    let Some((folder, _)) = path.rsplit_once('/') else {
        return false;
    };
    let below_data = data_folder.map_or(Some(folder), |data| {
        folder
            .strip_prefix(data.trim_matches('/'))?
            .strip_prefix('/')
    });
    let is_bucket = below_data.is_some_and(|path| {
        is_in_bucket(path)
            && path
                .rsplit('/')
                .next()
                .is_some_and(|last| last.starts_with("bucket-"))
    });
    is_bucket || ["index", "manifest", "statistics"].contains(&folder)
}

fn is_in_bucket(path: &str) -> bool {
    let mut below_partition = path.split('/').skip_while(|name| name.contains('='));
    let first = below_partition.next().unwrap_or_default();
    first.starts_with("bucket-") || first == "_SUCCESS"
}

async fn data_folder(storage: &Storage, root: &Location) -> Result<Location> {
    let main = Branch::main(storage, root.clone()).await?;
    let schema = main.latest_schema().await?;
    let chosen = schema.table.options().get("data-file.path-directory");
    root.join(chosen.map_or("", String::as_str))
}
