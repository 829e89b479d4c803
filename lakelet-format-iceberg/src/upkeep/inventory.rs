//! The current snapshot's files, by partition.

use std::collections::BTreeMap;

use iceberg::spec::Transform;
use lakelet_core::Result;
use lakelet_core::format::upkeep::{Inventory, Partition, Retention, RowOrder};

use super::survey::require_own_files;
use crate::expiry::Expiry;
use crate::manifest;
use crate::planner::SnapshotPlanner;
use crate::schema::Columns;
use crate::table::IcebergTable;
use crate::types::Field;
use crate::write::{is_untidy, sort_key, spent};

pub(super) async fn of(table: &IcebergTable) -> Result<Inventory> {
    let metadata = &table.metadata;
    let schema = metadata.current_schema()?;
    let planner = SnapshotPlanner {
        table: table.clone(),
        snapshot: None,
        columns: Columns::new(metadata, schema)?,
    };
    let manifests = manifest::current(table).await?;
    let current_spec = metadata.default_spec()?.spec_id;
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    // The oldest first.
    for (entry, file) in planner.files_in(manifests.iter().rev().collect()).await? {
        partitions
            .entry((entry.manifest.spec_id, entry.partition.clone()))
            .or_default()
            .push(file.into());
    }

    let mut inventory = Inventory::default();
    for (key, files) in partitions {
        let mut partition = Partition::new(format!("{key:?}"), files);
        partition.is_outdated = key.0 != current_spec;
        inventory.partitions.push(partition);
    }
    let fields = metadata
        .partition_specs
        .iter()
        .flat_map(|spec| &spec.fields);
    let sources = Vec::from_iter(
        fields
            .filter(|field| field.transform != Transform::Void)
            .flat_map(|field| field.source_id),
    );
    inventory.partition_sources = (0..schema.fields.len())
        .filter(|column| holds_any(&schema.fields[*column], &sources))
        .collect();
    inventory.target_size = metadata.number("write.target-file-size-bytes")?;
    let keys = Vec::from_iter(
        metadata
            .sort_fields()
            .iter()
            .map_while(|field| sort_key(&schema.fields, field)),
    );
    inventory.order = (!keys.is_empty()).then_some(RowOrder::Sorted(keys));

    let deletes = manifest::entries(table, &manifests, true).await?;
    inventory.deleted_rows = deletes
        .iter()
        .flat_map(|delete| delete.rows)
        .fold(0, u64::saturating_add);
    inventory.versions = Some(metadata.snapshots.len());
    inventory.has_old_versions = require_own_files(table).is_ok()
        && !Expiry::of(metadata, &Retention::usual())?
            .snapshots
            .is_empty();
    let age = metadata
        .current_snapshot()?
        .map_or(0, |snapshot| snapshot.sequence_number);
    inventory.is_untidy =
        is_untidy(metadata, &manifests)? || !spent(table, &[], age).await?.is_empty();
    Ok(inventory)
}

fn holds_any(field: &Field, ids: &[i32]) -> bool {
    ids.contains(&field.id)
        || field
            .field_type
            .children()
            .iter()
            .any(|child| holds_any(child, ids))
}
