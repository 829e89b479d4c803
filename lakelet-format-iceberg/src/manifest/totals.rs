//! Notices a manifest list that was cut between two blocks.
//!
//! Nothing records the list's length, so only its snapshot's summary can show that. But a total in a
//! summary may be wrong, and every later snapshot then inherits the error. So a list is taken to be cut
//! only if a second count agrees.

use lakelet_core::{Error, Result};

use super::list::{ManifestFile, read_list};
use crate::metadata::Snapshot;
use crate::table::IcebergTable;

/// The keys of a summary that count one kind of file.
struct Keys {
    of_deletes: bool,
    total: &'static str,
    added: &'static str,
    removed: &'static str,
    rows: &'static [&'static str],
}

const KINDS: [Keys; 2] = [
    Keys {
        of_deletes: false,
        total: "total-data-files",
        added: "added-data-files",
        removed: "deleted-data-files",
        rows: &["total-records"],
    },
    Keys {
        of_deletes: true,
        total: "total-delete-files",
        added: "added-delete-files",
        removed: "removed-delete-files",
        rows: &["total-position-deletes", "total-equality-deletes"],
    },
];

pub(super) async fn check(
    table: &IcebergTable,
    snapshot: &Snapshot,
    list: &[ManifestFile],
) -> Result<()> {
    let stated = |key: &str| {
        let text = snapshot.summary_text(key);
        text.and_then(|text| text.parse().ok()).unwrap_or(0_u64)
    };
    for kind in KINDS {
        let listed = kind.files_in(list);
        let total = stated(kind.total);
        if listed >= total {
            continue;
        }
        let is_cut = match parents_list(table, snapshot).await {
            Some(before) => {
                let most = kind.files_in(&before).saturating_add(stated(kind.added));
                listed < most.saturating_sub(stated(kind.removed))
            }
            None => {
                let rows = sum(kind.rows.iter().map(|key| stated(key)));
                rows == 0 || kind.rows_in(list) < rows
            }
        };
        if is_cut {
            return Err(Error::corrupt(format!(
                "it is cut short: the snapshot has `{}` {total}, but only {listed} are listed",
                kind.total
            )));
        }
    }
    Ok(())
}

/// `None` if the parent has expired, or cannot be read.
async fn parents_list(table: &IcebergTable, snapshot: &Snapshot) -> Option<Vec<ManifestFile>> {
    let Some(id) = snapshot.parent_snapshot_id else {
        // Some writers forget a parent when it expires, so having none is not enough.
        let is_first = snapshot.sequence_number == 1;
        return is_first.then(Vec::new);
    };
    let path = table.metadata.snapshot(id).ok()?.manifest_list.as_ref()?;
    let list = table.paths.resolve(path).ok()?;
    read_list(table, &list).await.ok()
}

impl Keys {
    fn files_in(&self, list: &[ManifestFile]) -> u64 {
        let counts = self.among(list).filter_map(|manifest| manifest.counts);
        sum(counts.map(|counts| counts.live()))
    }

    fn rows_in(&self, list: &[ManifestFile]) -> u64 {
        sum(self.among(list).map(|manifest| manifest.rows.live()))
    }

    fn among<'a>(&self, list: &'a [ManifestFile]) -> impl Iterator<Item = &'a ManifestFile> {
        (list.iter()).filter(|manifest| manifest.holds_deletes == self.of_deletes)
    }
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
