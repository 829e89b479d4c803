//! Which files in a managed table's folder go when it is dropped.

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
