//! Tables whose folders hold manifests: text files with the path of a data file on each line.

use std::collections::HashMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::metastore::StorageDescriptor;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, ErrorKind, Result};
use object_store::ObjectMeta;

use crate::folders::CONCURRENCY;

const INPUT_FORMAT: &str = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat";
const MAX_MANIFEST_BYTES: u64 = 256 << 20;
/// With so many files in one folder, listing that takes fewer requests than asking after each.
const WORTH_A_LISTING: usize = 8;

type Files = Vec<(Location, ObjectMeta)>;

pub(crate) fn are_used(storage: &StorageDescriptor) -> bool {
    storage.input_format.as_deref() == Some(INPUT_FORMAT)
}

/// The files that such a folder lists belong to another table.
pub(crate) fn refuse_writes(storage: &StorageDescriptor) -> Result<()> {
    if are_used(storage) {
        let problem = "a table of symlink manifests cannot be written";
        return Err(Error::unsupported(problem));
    }
    Ok(())
}

/// The files with data that some manifests name. One that is named twice is read twice, as in Hive.
pub(crate) async fn targets(storage: &Storage, manifests: Files) -> Result<Files> {
    let reads = manifests.iter().map(|(manifest, listed)| {
        let paths = paths_in(storage, manifest, listed.size);
        (paths.map(move |paths| paths.context(|| format!("cannot use manifest {manifest}"))))
            .boxed()
    });
    let reads = stream::iter(Vec::from_iter(reads)).buffered(CONCURRENCY);
    let targets: Vec<Location> = reads.try_concat().await?;

    let listed = neighbours(storage, &targets).await?;
    let lookups = targets.into_iter().map(|target| {
        let known = listed.get(&target).cloned();
        let lookup = async move {
            let found = match known {
                Some(found) => Ok(found),
                None => storage.head(&target).await,
            };
            let found = found.context(|| "a manifest names a file that cannot be read")?;
            Result::<_>::Ok((target, found))
        };
        lookup.boxed()
    });
    let lookups = stream::iter(Vec::from_iter(lookups)).buffered(CONCURRENCY);
    let mut files: Files = lookups.try_collect().await?;
    files.retain(|(_, file)| file.size > 0);
    Ok(files)
}

async fn paths_in(storage: &Storage, manifest: &Location, size: u64) -> Result<Vec<Location>> {
    if size > MAX_MANIFEST_BYTES {
        let message = format!("it is larger than {} MiB", MAX_MANIFEST_BYTES >> 20);
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let bytes = storage.read(manifest).await?;
    let text = str::from_utf8(&bytes).map_err(|_| Error::corrupt("it is not text"))?;
    let location = |line: &str| {
        if line.starts_with('/') {
            // With no scheme, it is in the manifest's own store.
            return manifest.with_path(Default::default()).join(line);
        }
        Location::parse(line)
    };
    (text.trim_start_matches('\u{feff}').split(['\n', '\r']))
        .filter(|line| !line.trim().is_empty())
        .map(location)
        .collect()
}

/// The files of the folders that hold many of the targets.
async fn neighbours(
    storage: &Storage,
    targets: &[Location],
) -> Result<HashMap<Location, ObjectMeta>> {
    let mut counts = HashMap::<_, usize>::new();
    for target in targets {
        *counts.entry(target.join("..")?).or_default() += 1;
    }
    counts.retain(|_, count| *count >= WORTH_A_LISTING);
    let listings = counts.into_keys().map(|folder| {
        let listing = async move {
            let store = storage.store(&folder)?;
            // Whoever may read the files need not be allowed to list them.
            let listed = store.list_with_delimiter(Some(folder.path())).await;
            let files = listed.into_iter().flat_map(|listed| listed.objects);
            let located = files.map(|file| (folder.with_path(file.location.clone()), file));
            Result::<Files>::Ok(located.collect())
        };
        listing.boxed()
    });
    let files = stream::iter(Vec::from_iter(listings)).buffer_unordered(CONCURRENCY);
    Ok(files.try_concat().await?.into_iter().collect())
}
