//! The manifests of a snapshot.

use std::sync::Arc;

use futures::TryStreamExt;
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};

use super::totals;
use crate::avro::{AvroFile, Value, required};
use crate::metadata::{Snapshot, encrypted};
use crate::table::IcebergTable;

/// What a snapshot says of one manifest. Only version 1 leaves the optional fields out.
#[derive(Clone, Debug, Default)]
pub(crate) struct ManifestFile {
    pub(crate) path: String,
    pub(crate) length: Option<u64>,
    pub(crate) spec_id: Option<i32>,
    pub(crate) holds_deletes: bool,
    pub(crate) sequence_number: i64,
    pub(crate) min_sequence_number: i64,
    pub(crate) added_snapshot_id: Option<i64>,
    /// In version 3, where the ids start of the rows whose files state none.
    pub(crate) first_row_id: Option<i64>,
    pub(crate) counts: Option<FileCounts>,
    /// The rows in those files; none where that is not known.
    pub(crate) rows: FileCounts,
    /// One for each field of the partition spec, or none.
    pub(crate) partitions: Vec<FieldSummary>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileCounts {
    pub(crate) added: u64,
    pub(crate) existing: u64,
    pub(crate) deleted: u64,
}

/// The values that one partition field takes in a manifest.
#[derive(Clone, Debug)]
pub(crate) struct FieldSummary {
    pub(crate) contains_null: bool,
    pub(crate) contains_nan: Option<bool>,
    pub(crate) lower: Option<Box<[u8]>>,
    pub(crate) upper: Option<Box<[u8]>>,
}

pub(crate) async fn manifests_of(
    table: &IcebergTable,
    snapshot: &Snapshot,
) -> Result<Arc<Vec<ManifestFile>>> {
    let id = snapshot.snapshot_id;
    if snapshot.key_id.is_some() {
        return Err(encrypted().context(format!("cannot read snapshot {id}")));
    }
    match (&snapshot.manifest_list, &snapshot.manifests) {
        (Some(path), _) => {
            let location = table.paths.resolve(path)?;
            let cannot_read = || format!("cannot read manifest list {location}");
            let load = async {
                let files = read_list(table, &location).await?;
                let checked = totals::check(table, snapshot, &files).await;
                checked.context(cannot_read)?;
                let size = files.iter().map(ManifestFile::memory_size).sum();
                Ok((files, size))
            };
            table.cached(&location, id, load).await
        }
        (None, Some(paths)) => {
            let mut files = Vec::from_iter(paths.iter().map(|path| ManifestFile {
                path: path.clone(),
                ..ManifestFile::default()
            }));
            fill_in_counts(table, &mut files).await?;
            let checked = totals::check(table, snapshot, &files).await;
            checked.context(|| format!("cannot read manifests {}", paths.join(", ")))?;
            Ok(Arc::new(files))
        }
        (None, None) => Err(Error::corrupt(format!(
            "snapshot {id} in {} has no manifest list",
            table.metadata_file
        ))),
    }
}

/// Not checked against its snapshot.
pub(super) async fn read_list(table: &IcebergTable, list: &Location) -> Result<Vec<ManifestFile>> {
    let bytes = table.storage().read(list).await?;
    let mut files = parse(&bytes).context(|| format!("cannot read manifest list {list}"))?;
    fill_in_counts(table, &mut files).await?;
    Ok(files)
}

fn parse(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let mut files = Vec::new();
    let avro = AvroFile::open(bytes)?;
    avro.records(|record| ManifestFile::read(record).map(|file| files.push(file)))?;
    Ok(files)
}

async fn fill_in_counts(table: &IcebergTable, files: &mut [ManifestFile]) -> Result<()> {
    let is_uncounted = |file: &ManifestFile| file.counts.is_none();
    let manifests = super::load_all(table, files.iter().filter(|file| is_uncounted(file)));
    let manifests: Vec<_> = manifests.try_collect().await?;
    for (file, manifest) in (files.iter_mut().filter(|file| is_uncounted(file))).zip(manifests) {
        file.length = Some(manifest.length);
        file.spec_id = Some(manifest.spec_id);
        file.counts = Some(manifest.counts);
    }
    Ok(())
}

impl ManifestFile {
    fn read(record: &mut Value<'_, '_>) -> Result<Self> {
        let mut file = Self::default();
        let mut path = None;
        let [mut added, mut existing, mut deleted] = [None; 3];
        record.fields(|name, value| {
            match name {
                "manifest_path" => path = Some(value.text()?),
                "manifest_length" => file.length = value.count()?,
                "partition_spec_id" => file.spec_id = Some(value.number()?),
                "content" => file.holds_deletes = value.number::<i64>()? != 0,
                "sequence_number" => file.sequence_number = value.number()?,
                "min_sequence_number" => file.min_sequence_number = value.number()?,
                "added_rows_count" => file.rows.added = value.count()?.unwrap_or(0),
                "existing_rows_count" => file.rows.existing = value.count()?.unwrap_or(0),
                "deleted_rows_count" => file.rows.deleted = value.count()?.unwrap_or(0),
                "first_row_id" => file.first_row_id = Some(value.number()?),
                "added_snapshot_id" => file.added_snapshot_id = Some(value.number()?),
                // Java used the longer names until its release 1.5.
                "added_files_count" | "added_data_files_count" => added = value.count()?,
                "existing_files_count" | "existing_data_files_count" => existing = value.count()?,
                "deleted_files_count" | "deleted_data_files_count" => deleted = value.count()?,
                "partitions" => value.items(|item| {
                    FieldSummary::read(item).map(|summary| file.partitions.push(summary))
                })?,
                "key_metadata" if !value.bytes()?.is_empty() => return Err(encrypted()),
                _ => {}
            }
            Ok(())
        })?;
        file.path = required(path, "manifest_path")?.to_owned();
        if let (Some(added), Some(existing), Some(deleted)) = (added, existing, deleted) {
            file.counts = Some(FileCounts {
                added,
                existing,
                deleted,
            });
        }
        Ok(file)
    }

    fn memory_size(&self) -> usize {
        size_of::<Self>() + self.path.len() + 2 * size_of_val(self.partitions.as_slice())
    }
}

impl FileCounts {
    pub(crate) fn live(self) -> u64 {
        self.added.saturating_add(self.existing)
    }

    pub(super) fn total(self) -> u64 {
        self.live().saturating_add(self.deleted)
    }
}

impl FieldSummary {
    fn read(record: &mut Value<'_, '_>) -> Result<Self> {
        let mut summary = Self {
            contains_null: true,
            contains_nan: None,
            lower: None,
            upper: None,
        };
        record.fields(|name, value| {
            match name {
                "contains_null" => summary.contains_null = value.boolean()?,
                "contains_nan" => summary.contains_nan = Some(value.boolean()?),
                "lower_bound" => summary.lower = Some(value.bytes()?.into()),
                "upper_bound" => summary.upper = Some(value.bytes()?.into()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(summary)
    }
}
