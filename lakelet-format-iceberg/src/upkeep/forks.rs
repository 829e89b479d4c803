//! Looks for metadata files in a table's folder that another table, or another catalog, may point to.
//!
//! A file that does not lead to the current one is either of a commit that failed, or of such a table.

use std::collections::HashSet;

use lakelet_core::format::upkeep::ListedFile;
use lakelet_core::{Error, Result};

use crate::creation::ADOPTION_FOLDER;
use crate::lineage::{Lineage, is_metadata_file};
use crate::table::IcebergTable;

/// A commit that failed was tried within this many milliseconds of the one that won.
const RACE: i64 = 3_600_000;

pub(super) async fn refuse(table: &IcebergTable, listing: &[ListedFile]) -> Result<()> {
    let storage = table.storage();
    let of_adoptions = table.root()?.join(ADOPTION_FOLDER)?;
    let mut others = Vec::from_iter(listing.iter().map(|file| &file.location));
    others.retain(|file| {
        is_metadata_file(file.file_name()) && file.relative_to(&of_adoptions).is_none()
    });

    // Each file names many of those before it, so few are read.
    let mut ancestors = HashSet::from([table.metadata_file.file_name().to_owned()]);
    let mut oldest = i64::MAX;
    let mut next = Some(table.metadata_file.clone());
    while let Some(file) = next.take()
        && let Some(lineage) = Lineage::read(storage, &file).await?
    {
        oldest = lineage.earliest_time().min(oldest);
        let earlier = lineage.earlier_files();
        next = earlier
            .first()
            .filter(|first| !ancestors.contains(first.file_name()))
            .cloned();
        ancestors.extend(earlier.iter().map(|file| file.file_name().to_owned()));
        others.retain(|file| !ancestors.contains(file.file_name()));
        next.take_if(|_| others.is_empty());
    }

    for file in others {
        let Some(lineage) = Lineage::read(storage, file).await? else {
            continue;
        };
        let earlier = lineage.earlier_files();
        let is_ancestor = |place: usize| ancestors.contains(earlier[place].file_name());
        let is_fork = match earlier
            .len()
            .checked_sub(1)
            .filter(|parent| is_ancestor(*parent))
        {
            // Had another writer's commit failed, it would have been because one of ours came first.
            Some(parent) => lineage
                .is_registered
                .unwrap_or(earlier[parent].file_name() == table.metadata_file.file_name()),
            None => {
                (0..earlier.len()).any(is_ancestor)
                    || lineage.last_updated_ms > Some(oldest.saturating_add(RACE))
            }
        };
        let owner = if lineage.table_uuid != table.metadata.table_uuid {
            "another table that shares its folder"
        } else if is_fork {
            "a commit through another catalog"
        } else {
            continue;
        };
        return Err(
            Error::unsupported(format!("metadata file {file} may be of {owner}"))
                .with_help("nothing was deleted; if no catalog points to that file, delete it"),
        );
    }
    Ok(())
}
