//! Finds data files and partition folders.

use datafusion::arrow::datatypes::Fields;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::format::TableContext;
use lakelet_core::metastore::parse_partition_name;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, ErrorKind, Result};
use object_store::ObjectMeta;

/// How many folders are listed at once.
pub(crate) const CONCURRENCY: usize = 32;

/// Writers keep their markers, checksums and unfinished work under such names.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Up to `most` of the files under a folder, which need not exist.
pub(crate) async fn files_if_any(
    storage: &Storage,
    folder: &Location,
    most: usize,
) -> Result<Vec<ObjectMeta>> {
    let listing = storage.store(folder)?.list(Some(folder.path())).take(most);
    let files = listing.try_collect().await;
    match files.context(|| format!("cannot list folder {folder}")) {
        // A policy may open only the folders of some partitions.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => {
            Ok(Vec::new())
        }
        files => files,
    }
}

/// The values and the folder of each `key=value/...` path under a table's folder.
pub(crate) async fn partitions(
    context: &TableContext,
    table: &Location,
    keys: &Fields,
) -> Result<Vec<(Vec<String>, Location)>> {
    let mut found = vec![(Vec::new(), table.clone())];
    for key in keys {
        let listings: Vec<_> = found
            .into_iter()
            .map(|(values, folder)| next_level(context, values, folder, key.name()).boxed())
            .collect();
        let listings = stream::iter(listings).buffered(CONCURRENCY);
        found = listings.try_concat().await?;
    }
    if found.is_empty() {
        // Tells an empty folder from a missing one.
        context.storage().list(table).await?;
    }
    Ok(found)
}

/// Whether the table's folder has a subfolder for a value of its first key.
pub(crate) async fn has_partitions(context: &TableContext, table: &Location, key: &str) -> bool {
    let found = next_level(context, Vec::new(), table.clone(), key).await;
    found.is_ok_and(|found| !found.is_empty())
}

async fn next_level(
    context: &TableContext,
    values: Vec<String>,
    folder: Location,
    key: &str,
) -> Result<Vec<(Vec<String>, Location)>> {
    let store = context.storage().store(&folder)?;
    let listing = store.list_with_delimiter(Some(folder.path())).await;
    let listing = listing.context(|| format!("cannot list folder {folder}"))?;
    let mut subfolders = listing.common_prefixes;
    subfolders.sort_unstable();
    let mut found = Vec::new();
    for subfolder in subfolders.into_iter().map(|path| folder.with_path(path)) {
        match parse_partition_name(subfolder.file_name()).as_deref() {
            Some([(name, value)])
                if name.to_lowercase() == key.to_lowercase() && !value.is_empty() =>
            {
                let values = [values.as_slice(), std::slice::from_ref(value)].concat();
                found.push((values, subfolder));
            }
            _ if is_hidden(subfolder.file_name()) => {}
            _ => context.notices().tally(
                format!("folders left out for not being named {key}=VALUE"),
                1,
                &subfolder.to_string(),
            ),
        }
    }
    Ok(found)
}
