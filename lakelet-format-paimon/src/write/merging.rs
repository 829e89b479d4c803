//! Joins a snapshot's small manifests, which the library would only ever add to.

use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use paimon::spec::{
    BinaryRow, DataType, Manifest, ManifestEntry, ManifestFileMeta, ManifestList, TableSchema,
};
use serde_json::{Value, json};

use super::library_table;
use super::plain::binary_row;
use crate::error::{from_library, guarded};
use crate::version::Version;
use crate::{manifest, values};

const USUAL_COUNT: usize = 30;
/// So many are worth a commit of their own.
const UNTIDY_COUNT: usize = 10;
const ENTRIES_PER_MANIFEST: usize = 50_000;

pub(crate) async fn is_untidy(version: &Version) -> Result<bool> {
    let manifests = version.manifests().await?;
    Ok(manifests.len() - first_small(&manifests, &version.schema.table) >= UNTIDY_COUNT)
}

/// Where the small ones at the end begin. A later entry undoes an earlier, so only neighbours are joined.
fn first_small(manifests: &[ManifestFileMeta], table: &TableSchema) -> usize {
    let small = table.core_options().manifest_target_size() / 2;
    manifests
        .iter()
        .rposition(|manifest| manifest.file_size() >= small)
        .map_or(0, |last| last + 1)
}

/// Gives the snapshot that follows `latest` another base list, once `manifest.merge-min-count` is reached.
/// A compaction joins all that it can.
pub(super) async fn join_manifests(
    snapshot: &mut Value,
    latest: &Version,
    compacts: bool,
    staged: &StagedFiles,
) -> Result<()> {
    let table = &latest.schema.table;
    let least = table
        .options()
        .get("manifest.merge-min-count")
        .and_then(|count| count.trim().parse().ok());
    let least = if compacts {
        2
    } else {
        least.unwrap_or(USUAL_COUNT).max(2)
    };
    let mut manifests = latest.manifests().await?;
    let small = manifests.split_off(first_small(&manifests, table));
    if small.len() < least {
        return Ok(());
    }

    let (library, _) = library_table(latest, staged).await?;
    let core = table.core_options();
    let (io, codec) = (library.file_io(), core.manifest_compression());
    let id = uuid::Uuid::new_v4();
    for (number, chunk) in manifest::merged(latest, &small)
        .await?
        .chunks(ENTRIES_PER_MANIFEST)
        .enumerate()
    {
        let name = format!("manifest-{id}-{number}");
        let file = latest.files.manifest_path(&name)?;
        let entries = Vec::from_iter(chunk.iter().map(|(_, entry)| entry.clone()));
        guarded(Manifest::write_with_compression(
            io,
            &file.to_string(),
            &entries,
            codec,
        ))
        .await?;
        let size = latest.branch.storage.head(&file).await?.size.cast_signed();
        let added = chunk.iter().filter(|(adds, _)| *adds).count() as i64;
        let partitions = serde_json::from_value(partition_statistics(&entries, table)?)
            .map_err(Error::internal)?;
        manifests.push(ManifestFileMeta::new(
            name,
            size,
            added,
            chunk.len() as i64 - added,
            partitions,
            table.id(),
        ));
    }
    let name = format!("manifest-list-{id}-0");
    let list = latest.files.manifest_path(&name)?.to_string();
    guarded(ManifestList::write_with_compression(
        io, &list, &manifests, codec,
    ))
    .await?;
    let unjoined = std::mem::replace(&mut snapshot["baseManifestList"], name.into());
    staged
        .withdraw(vec![
            latest
                .files
                .manifest_path(unjoined.as_str().unwrap_or_default())?,
        ])
        .await
}

/// As JSON, since the library does not export their type.
fn partition_statistics(entries: &[ManifestEntry], table: &TableSchema) -> Result<Value> {
    let keys = table.partition_fields();
    let mut columns = vec![Vec::new(); keys.len()];
    for entry in entries.iter().filter(|_| !keys.is_empty()) {
        let row = BinaryRow::from_serialized_bytes(entry.partition()).map_err(from_library)?;
        for (column, value) in columns.iter_mut().zip(values::of_row(&row, &keys)?) {
            column.extend(Some(value).filter(|value| !value.is_null()));
        }
    }
    let bound = |is_least: bool| {
        binary_row(&keys, |key| match keys[key].data_type() {
            // Writers disagree on their order.
            DataType::Binary(_)
            | DataType::VarBinary(_)
            | DataType::Float(_)
            | DataType::Double(_) => None,
            _ => columns[key].iter().reduce(|best, value| {
                if (value < best) == is_least {
                    value
                } else {
                    best
                }
            }),
        })
    };
    let nulls = Vec::from_iter(columns.iter().map(|values| entries.len() - values.len()));
    Ok(json!({"_MIN_VALUES": bound(true)?, "_MAX_VALUES": bound(false)?, "_NULL_COUNTS": nulls}))
}
