//! The latest snapshot's files, by bucket.

use std::collections::BTreeMap;

use datafusion::arrow::compute::SortOptions;
use lakelet_core::Result;
use lakelet_core::format::upkeep::{
    Inventory, Partition, Retention, RowOrder, SortKey, StoredFile,
};
use lakelet_core::scan::DataFile;
use paimon::DataSplit;
use paimon::spec::TableSchema;

use super::expiry::Expiry;
use crate::scan;
use crate::version::{Version, Wanted};
use crate::write::is_untidy;

pub(super) async fn of(latest: &Version) -> Result<Inventory> {
    let table = &latest.schema.table;
    let has_key = !table.primary_keys().is_empty();
    let splits = latest.splits(Wanted::All).await?;
    let splits = Vec::from_iter(splits.iter());
    let mut inventory = Inventory::default();
    let mut buckets = BTreeMap::<_, Partition>::new();
    for (split, files) in splits
        .iter()
        .zip(scan::files_by_split(latest, &splits).await?)
    {
        let id = format!("{:?} {}", scan::partition_of(split), split.bucket());
        let bucket = buckets
            .entry(id.clone())
            .or_insert_with(|| Partition::new(id, Vec::new()));
        bucket.is_indivisible = has_key;
        // Merging them would show their rows.
        bucket.is_held |= split.bucket() < 0
            || (latest.schema.hides_new_files()
                && split.data_files().iter().any(|file| file.level == 0));
        match <[_; 1]>::try_from(files) {
            Ok([only]) => bucket.files.push(stored(only, split, has_key)),
            Err(several) => bucket
                .files
                .extend(several.into_iter().map(StoredFile::from)),
        }
        let vectors = split
            .data_deletion_files()
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|vector| vector.cardinality());
        let deleted = vectors.chain(
            split
                .data_files()
                .iter()
                .flat_map(|file| file.delete_row_count),
        );
        inventory.deleted_rows += deleted.map(i64::unsigned_abs).sum::<u64>();
    }
    inventory.partitions = buckets.into_values().collect();
    inventory.partition_sources = latest.schema.partition_columns();
    let has_own_size = table.options().contains_key("target-file-size");
    inventory.target_size =
        has_own_size.then(|| table.core_options().target_file_size().unsigned_abs());
    if has_key {
        inventory.fixed_order =
            Some("the rows of a table with a key are always in the order of that key");
    } else if table.core_options().bucket() > 0 {
        inventory.fixed_order =
            Some("the rows of its buckets must stay in the order in which they came");
    } else {
        inventory.order = clustering(table);
    }
    inventory.versions = Some(latest.branch.snapshot_ids().count());
    inventory.has_old_versions = Expiry::of(latest, &Retention::usual())
        .await
        .is_ok_and(|expiry| !expiry.snapshots.is_empty());
    inventory.is_untidy = is_untidy(latest).await?;
    Ok(inventory)
}

/// For the one entry that stands for a whole split.
fn stored(file: DataFile, split: &DataSplit, has_key: bool) -> StoredFile {
    let parts = split.data_files();
    let has_vectors = split
        .data_deletion_files()
        .into_iter()
        .flatten()
        .any(Option::is_some);
    let may_overlap = parts.len() > 1
        && parts
            .iter()
            .any(|part| part.level == 0 || part.level != parts[0].level);
    let mut stored = StoredFile::from(file);
    stored.parts = parts
        .iter()
        .map(|part| (part.file_name.clone(), part.file_size.unsigned_abs()))
        .collect();
    stored.is_unfinished = has_vectors
        || (has_key && (may_overlap || parts.iter().any(|part| part.delete_row_count != Some(0))));
    stored
}

/// A Hilbert curve is taken for a Z-order, which serves the same queries.
fn clustering(table: &TableSchema) -> Option<RowOrder> {
    let position = |name: &str| {
        table
            .fields()
            .iter()
            .position(|field| field.name() == name.trim())
    };
    let columns: Vec<_> = table
        .options()
        .get("clustering.columns")?
        .split(',')
        .map(position)
        .collect::<Option<_>>()?;
    if columns.len() > 1
        && table
            .options()
            .get("clustering.strategy")
            .is_none_or(|strategy| strategy != "order")
    {
        return Some(RowOrder::Interleaved(columns));
    }
    let key = |column| SortKey {
        column,
        derived: None,
        options: SortOptions::default(),
    };
    Some(RowOrder::Sorted(columns.into_iter().map(key).collect()))
}
