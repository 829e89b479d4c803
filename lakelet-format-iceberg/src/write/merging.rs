//! Which small manifests a commit joins, as the table's `commit.manifest*` properties say.

use std::collections::BTreeMap;

use lakelet_core::Result;

use crate::manifest::ManifestFile;
use crate::metadata::Metadata;

const USUAL_COUNT: u64 = 100;
const USUAL_BYTES: u64 = 8 << 20;
/// So many small manifests of one kind are worth a commit of their own.
const UNTIDY_COUNT: u64 = 10;

/// Groups of positions. A compaction joins all that it can.
pub(super) fn bins(
    metadata: &Metadata,
    manifests: &[ManifestFile],
    compacts: bool,
) -> Result<Vec<Vec<usize>>> {
    let least = match metadata.flag("commit.manifest-merge.enabled") {
        _ if compacts => 2,
        Some(false) => u64::MAX,
        _ => metadata
            .number("commit.manifest.min-count-to-merge")?
            .unwrap_or(USUAL_COUNT),
    };
    bins_of(least, metadata, manifests)
}

pub(crate) fn is_untidy(metadata: &Metadata, manifests: &[ManifestFile]) -> Result<bool> {
    Ok(!bins_of(UNTIDY_COUNT, metadata, manifests)?.is_empty())
}

fn bins_of(least: u64, metadata: &Metadata, manifests: &[ManifestFile]) -> Result<Vec<Vec<usize>>> {
    let target = metadata
        .number("commit.manifest.target-size-bytes")?
        .unwrap_or(USUAL_BYTES);
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (position, manifest) in manifests.iter().enumerate() {
        if let Some(length) = manifest.length.filter(|length| *length < target / 2) {
            kinds
                .entry((manifest.holds_deletes, manifest.spec_id))
                .or_default()
                .push((position, length));
        }
    }
    let mut bins = Vec::<Vec<usize>>::new();
    for small in kinds
        .into_values()
        .filter(|small| small.len() as u64 >= least)
    {
        let mut room = 0;
        for (position, length) in small {
            match bins.last_mut() {
                Some(bin) if length < room => bin.push(position),
                _ => {
                    bins.push(vec![position]);
                    room = target;
                }
            }
            room -= length;
        }
    }
    bins.retain(|bin| bin.len() > 1);
    Ok(bins)
}
