//! Loads the two levels of files that list a snapshot's data and delete files.

mod entry;
mod list;
mod statistics;
mod totals;

use std::ops::Deref;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};

pub(crate) use self::entry::{ADDED, Content, DELETED, EXISTING, Entry};
pub(crate) use self::list::{FieldSummary, FileCounts, ManifestFile, manifests_of};
use self::statistics::StatisticsBuilder;
pub(crate) use self::statistics::{ColumnStatistics, Statistics};
use crate::avro::AvroFile;
use crate::table::IcebergTable;

/// How many manifests one scan fetches and decodes at a time.
const CONCURRENT_MANIFESTS: usize = 16;

/// The files that a manifest holds, without those that it marks as deleted.
#[derive(Debug)]
pub(crate) struct Manifest {
    pub(crate) spec_id: i32,
    pub(crate) entries: Vec<Entry>,
    /// By position in `entries`.
    pub(crate) statistics: Statistics,
    length: u64,
    counts: FileCounts,
}

/// One entry of a manifest, which it keeps alive.
#[derive(Clone)]
pub(crate) struct ListedFile {
    pub(crate) manifest: Arc<Manifest>,
    index: usize,
}

/// Loads several manifests at a time, and gives them in order.
pub(crate) fn load_all<'a>(
    table: &'a IcebergTable,
    files: impl IntoIterator<Item = &'a ManifestFile>,
) -> BoxStream<'a, Result<Arc<Manifest>>> {
    let loads = Vec::from_iter(files.into_iter().map(|file| load(table, file)));
    stream::iter(loads).buffered(CONCURRENT_MANIFESTS).boxed()
}

/// Those of the current snapshot.
pub(crate) async fn current(table: &IcebergTable) -> Result<Arc<Vec<ManifestFile>>> {
    match table.metadata.current_snapshot()? {
        Some(snapshot) => manifests_of(table, snapshot).await,
        None => Ok(Arc::default()),
    }
}

/// The entries of those of the manifests that hold deletes, or of the others.
pub(crate) async fn entries(
    table: &IcebergTable,
    manifests: &[ManifestFile],
    of_deletes: bool,
) -> Result<Vec<ListedFile>> {
    let wanted = manifests
        .iter()
        .filter(|listed| listed.holds_deletes == of_deletes);
    load_all(table, wanted)
        .map_ok(|manifest| Vec::from_iter(manifest.files()))
        .try_concat()
        .await
}

pub(crate) async fn load(table: &IcebergTable, file: &ManifestFile) -> Result<Arc<Manifest>> {
    let location = table.paths.resolve(&file.path)?;
    let cannot_read = || format!("cannot read manifest {location}");
    let load = async {
        let bytes = table.storage().read(&location).await?;
        let file = file.clone();
        // On another thread, so that all cores share the manifests of a large table.
        let parsed = tokio::task::spawn_blocking(move || Manifest::parse(&bytes, &file)).await;
        let manifest = parsed.map_err(Error::internal)?.context(cannot_read)?;
        let size = manifest.memory_size();
        Ok((manifest, size))
    };
    let manifest = table
        .cached(&location, (file.sequence_number, file.first_row_id), load)
        .await?;
    manifest.check_spec(table, &location)?;
    Ok(manifest)
}

impl Manifest {
    fn parse(bytes: &[u8], file: &ManifestFile) -> Result<Self> {
        let avro = AvroFile::open(bytes)?;
        let own_spec_id = avro.property("partition-spec-id");
        let own_spec_id = own_spec_id.and_then(|id| id.parse().ok());
        let mut entries = Vec::<Entry>::new();
        let mut counts = FileCounts::default();
        let mut statistics = StatisticsBuilder::default();
        avro.records(|record| {
            let entry = Entry::read(record, file, &mut counts, statistics.of(entries.len()))?;
            entries.extend(entry);
            Ok(())
        })?;
        entries.shrink_to_fit();
        let mut next_row_id = file.first_row_id;
        for entry in entries
            .iter_mut()
            .filter(|entry| entry.first_row_id.is_none())
        {
            entry.first_row_id = next_row_id;
            next_row_id = next_row_id.and_then(|id| id.checked_add_unsigned(entry.rows?));
        }

        // Tools that rewrite paths leave a stale length behind, so that alone does not show a cut.
        let length = bytes.len() as u64;
        let is_cut = match file.counts {
            Some(listed) => counts.total() < listed.total() && file.length != Some(length),
            None => file.length.is_some_and(|listed| length < listed),
        };
        if is_cut {
            let problem = "it is cut short: the manifest list says that it holds more";
            return Err(Error::corrupt(problem));
        }
        Ok(Self {
            spec_id: file.spec_id.or(own_spec_id).unwrap_or(0),
            entries,
            statistics: statistics.finish(),
            length,
            counts,
        })
    }

    /// After this, a file has one partition value for each field of its spec.
    fn check_spec(&self, table: &IcebergTable, location: &Location) -> Result<()> {
        let id = self.spec_id;
        let expected = table.metadata.spec(id)?.fields.len();
        if (self.entries.iter()).any(|entry| entry.partition.len() != expected) {
            let problem =
                format!("the partitions in manifest {location} are not those of spec {id}");
            return Err(Error::corrupt(problem));
        }
        Ok(())
    }

    pub(crate) fn files(self: &Arc<Self>) -> impl Iterator<Item = ListedFile> {
        (0..self.entries.len()).map(|index| ListedFile {
            manifest: Arc::clone(self),
            index,
        })
    }

    fn memory_size(&self) -> usize {
        let entries: usize = self.entries.iter().map(Entry::memory_size).sum();
        entries + self.statistics.memory_size()
    }
}

impl ListedFile {
    /// Tells it from the other entries of its snapshot. Vectors share their files.
    pub(crate) fn id(&self) -> String {
        match &self.content {
            Content::DeletionVector { bytes, .. } => format!("{} {}", self.path, bytes.start),
            _ => self.path.to_string(),
        }
    }

    pub(crate) fn statistics(&self, field_id: i32) -> ColumnStatistics<'_> {
        self.manifest.statistics.get(self.index, field_id)
    }
}

impl Deref for ListedFile {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.manifest.entries[self.index]
    }
}

impl std::fmt::Debug for ListedFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.path)
    }
}
