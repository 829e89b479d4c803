//! What a compaction depends on, and which entries it takes out.
//!
//! Its files have the sequence number of the snapshot that it read, so equality deletes that come
//! meanwhile still reach their rows.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use lakelet_core::Result;
use lakelet_core::scan::DataFile;
use lakelet_core::write::LiveFile;

use super::row_changes::entries_of;
use crate::deletes::DeleteIndex;
use crate::manifest::{self, Content, ListedFile};
use crate::table::IcebergTable;

/// The files that it rewrites, and the deletes that must stay the same. `read` is its sequence number.
pub(super) async fn inputs(
    table: &IcebergTable,
    files: &[Arc<DataFile>],
    read: i64,
) -> Result<BTreeSet<LiveFile>> {
    let spec_id = table.metadata.default_spec()?.spec_id;
    let deletes = delete_index(table).await?;
    let mut inputs = BTreeSet::new();
    for file in entries_of(table, &Vec::from_iter(files.iter().map(Arc::as_ref))).await? {
        // Rows that move to another partition would meet other deletes there.
        if file.manifest.spec_id != spec_id {
            let manifests = manifest::current(table).await?;
            let newest = manifests
                .iter()
                .filter(|listed| listed.holds_deletes)
                .map(|listed| listed.sequence_number)
                .max();
            inputs.insert(LiveFile {
                id: format!("deletes up to {newest:?}"),
                partition: None,
            });
        }
        let reaches_new_files = |delete: &ListedFile| {
            matches!(delete.content, Content::EqualityDeletes { .. })
                && delete.sequence_number > read
        };
        let applied = deletes
            .applying_to(&file)
            .filter(|delete| !reaches_new_files(delete));
        inputs.extend(applied.map(|delete| LiveFile {
            id: delete.id(),
            partition: None,
        }));
        inputs.insert(LiveFile {
            id: file.id(),
            partition: Some(format!("{:?}", file.partition)),
        });
    }
    Ok(inputs)
}

/// By [`ListedFile::id`]: the rewritten files, and the deletes up to `read` that reach no other.
pub(crate) async fn spent(
    table: &IcebergTable,
    files: &[Arc<DataFile>],
    read: i64,
) -> Result<HashSet<String>> {
    let rewritten = entries_of(table, &Vec::from_iter(files.iter().map(Arc::as_ref))).await?;
    let mut spent = HashSet::from_iter(rewritten.iter().map(ListedFile::id));
    let manifests = manifest::current(table).await?;
    let mut idle = manifest::entries(table, &manifests, true).await?;
    idle.retain(|delete| delete.sequence_number <= read);
    if idle.is_empty() {
        return Ok(spent);
    }
    let deletes = delete_index(table).await?;
    let mut needed = HashSet::new();
    for file in manifest::entries(table, &manifests, false).await? {
        if !spent.contains(&*file.path) {
            needed.extend(deletes.applying_to(&file).map(ListedFile::id));
        }
    }
    spent.extend(
        idle.iter()
            .map(ListedFile::id)
            .filter(|id| !needed.contains(id)),
    );
    Ok(spent)
}

async fn delete_index(table: &IcebergTable) -> Result<Arc<DeleteIndex>> {
    let manifests = manifest::current(table).await?;
    DeleteIndex::load(
        table,
        manifests
            .iter()
            .filter(|listed| listed.holds_deletes)
            .collect(),
    )
    .await
}
