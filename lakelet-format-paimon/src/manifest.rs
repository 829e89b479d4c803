//! The entries of manifests, for the work that the library does not do.

use std::collections::HashMap;
use std::hash::Hash;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::{Context, Result};
use paimon::spec::{FileKind, Manifest, ManifestEntry, ManifestFileMeta};

use crate::CONCURRENT_READS;
use crate::error::{cannot_read, guarded};
use crate::version::Version;

/// Each with whether it adds its file, which the library's type keeps to itself.
pub(crate) async fn entries(version: &Version, name: &str) -> Result<Vec<(bool, ManifestEntry)>> {
    let file = version.files.manifest_path(name)?;
    let mut adds = Vec::new();
    let mut note = |kind, _: &[u8], _, _| {
        adds.push(kind == FileKind::Add);
        true
    };
    let read = guarded(Manifest::read_filtered(
        &version.files.file_io()?,
        &file.to_string(),
        &mut Default::default(),
        &mut note,
    ))
    .await;
    Ok(adds
        .into_iter()
        .zip(read.context(|| cannot_read(&file))?)
        .collect())
}

/// What some manifests come to: a file that one adds and another deletes is in neither.
pub(crate) async fn merged(
    version: &Version,
    manifests: &[ManifestFileMeta],
) -> Result<Vec<(bool, ManifestEntry)>> {
    let reads = Vec::from_iter(
        manifests
            .iter()
            .map(|manifest| entries(version, manifest.file_name())),
    );
    let all: Vec<_> = stream::iter(reads)
        .buffered(CONCURRENT_READS)
        .try_concat()
        .await?;
    let identity = |entry: &ManifestEntry| {
        let file = entry.file();
        (
            file.file_name.clone(),
            file.level,
            file.extra_files.clone(),
            file.embedded_index.clone(),
            file.external_path.clone(),
        )
    };
    Ok(unmatched(all, identity))
}

/// The entries that no entry of the other kind cancels, in their order.
pub(crate) fn unmatched<T, K: Eq + Hash>(
    entries: Vec<(bool, T)>,
    identity: impl Fn(&T) -> K,
) -> Vec<(bool, T)> {
    let mut open = HashMap::<K, usize>::new();
    let mut stays = vec![true; entries.len()];
    for (position, (adds, entry)) in entries.iter().enumerate() {
        let key = identity(entry);
        match open.remove(&key) {
            Some(earlier) if entries[earlier].0 != *adds => {
                [stays[earlier], stays[position]] = [false; 2]
            }
            _ => drop(open.insert(key, position)),
        }
    }
    entries
        .into_iter()
        .zip(stays)
        .filter_map(|(entry, stays)| stays.then_some(entry))
        .collect()
}
