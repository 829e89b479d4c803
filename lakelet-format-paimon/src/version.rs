//! One version of a table, and the splits that its files fall into.

use std::collections::HashMap;
use std::sync::Arc;

use lakelet_core::{Context, Error, Result};
use paimon::DataSplit;
use paimon::catalog::Identifier;
use paimon::io::FileIO;
use paimon::spec::{
    DataFileMeta, IndexManifest, IndexManifestEntry, ManifestFileMeta, ManifestList, Predicate,
    TableSchema,
};

use crate::branch::Branch;
use crate::error::{cannot_read, guarded};
use crate::io::{Expected, LibraryFiles};
use crate::options::version_keys;
use crate::schema::Schema;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub(crate) branch: Arc<Branch>,
    pub(crate) schema: Arc<Schema>,
    /// `None` before the first commit.
    pub(crate) snapshot: Option<Arc<Snapshot>>,
    pub(crate) files: LibraryFiles,
    is_latest: bool,
}

/// Which of a version's files to plan.
#[derive(Debug)]
pub(crate) enum Wanted {
    /// Those that a query reads.
    Visible(Option<Predicate>),
    /// Also those that stay hidden until they are compacted.
    All,
}

impl Version {
    pub(crate) async fn latest(branch: &Arc<Branch>) -> Result<Self> {
        Ok(Self {
            branch: Arc::clone(branch),
            schema: branch.latest_schema().await?,
            snapshot: branch.latest_snapshot().await?,
            files: LibraryFiles::new(branch),
            is_latest: true,
        })
    }

    pub(crate) async fn at(branch: &Arc<Branch>, snapshot: Arc<Snapshot>) -> Result<Self> {
        let schema = branch.schema(snapshot.commit.schema_id()).await?;
        Ok(Self::of(branch, schema, snapshot))
    }

    pub(crate) fn of(branch: &Arc<Branch>, schema: Arc<Schema>, snapshot: Arc<Snapshot>) -> Self {
        Self {
            branch: Arc::clone(branch),
            schema,
            snapshot: Some(snapshot),
            files: LibraryFiles::new(branch),
            is_latest: false,
        }
    }

    /// That of its snapshot, or 0 before the first.
    pub(crate) fn id(&self) -> i64 {
        self.snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.commit.id())
    }

    /// When it was committed, if time travel chose it.
    pub(crate) fn travelled_to(&self) -> Option<i64> {
        let snapshot = self.snapshot.as_ref().filter(|_| !self.is_latest)?;
        Some(snapshot.millis())
    }

    /// The library's view of this version, under a schema and with some options overridden.
    pub(crate) fn library_table(
        &self,
        schema: &TableSchema,
        files: &LibraryFiles,
        overrides: &[(&str, &str)],
    ) -> Result<paimon::Table> {
        // By default a search of a global index misses the rows written since it was built.
        let overrides = [&[("global-index.enabled", "false")], overrides].concat();
        let table = self.unpinned_table(schema, files.file_io()?, &overrides);
        Ok(match &self.snapshot {
            Some(snapshot) => table.copy_with_pinned_snapshot(&snapshot.commit),
            None => table,
        })
    }

    /// The same, where the library finds the latest snapshot through `file_io`.
    pub(crate) fn unpinned_table(
        &self,
        schema: &TableSchema,
        file_io: FileIO,
        overrides: &[(&str, &str)],
    ) -> paimon::Table {
        let mut options: HashMap<_, _> = schema.options().clone();
        for key in version_keys().chain(["scan.mode"]) {
            options.remove(key);
        }
        // Sidecars would have the library read manifests in pieces, which are not cached.
        options.insert("manifest.sidecar.enabled".into(), "false".into());
        for &(key, value) in overrides {
            options.insert(key.into(), value.into());
        }
        let root = &self.branch.root;
        paimon::Table::new(
            file_io,
            Identifier::new("paimon", root.file_name()),
            root.to_string(),
            schema.copy_with_replaced_options(options),
            None,
        )
    }

    /// The manifests, from both of the snapshot's lists. Each is checked against its entry there
    /// when the library comes to read it.
    pub(crate) async fn manifests(&self) -> Result<Vec<ManifestFileMeta>> {
        let Some(snapshot) = &self.snapshot else {
            return Ok(Vec::new());
        };
        let commit = &snapshot.commit;
        let changes_rows = commit.delta_record_count().is_some_and(|delta| delta != 0);
        let had_rows = (commit.total_record_count().zip(commit.delta_record_count()))
            .is_some_and(|(total, delta)| total > delta);
        let size = |key| snapshot.json[key].as_u64();
        let base_size = size("baseManifestListSize");
        let delta_size = size("deltaManifestListSize");
        let (mut base, delta) = futures::try_join!(
            self.manifest_list(commit.base_manifest_list(), base_size, had_rows),
            self.manifest_list(commit.delta_manifest_list(), delta_size, changes_rows),
        )?;
        base.extend(delta);
        for manifest in &base {
            let entries = (manifest.num_added_files()).saturating_add(manifest.num_deleted_files());
            let expected = Expected {
                size: manifest.file_size().try_into().ok(),
                records: entries.try_into().ok(),
            };
            let file = self.files.manifest_path(manifest.file_name())?;
            self.files.expect(file, expected);
        }
        Ok(base)
    }

    /// One of its lists, of which nothing is known but the name.
    pub(crate) async fn list_named(&self, name: &str) -> Result<Vec<ManifestFileMeta>> {
        let file = self.files.manifest_path(name)?;
        let list = guarded(ManifestList::read(
            &self.files.file_io()?,
            &file.to_string(),
        ))
        .await;
        list.context(|| cannot_read(&file))
    }

    /// Where its deletion vectors and the keys of its dynamic buckets are.
    pub(crate) async fn indexes(&self) -> Result<Vec<IndexManifestEntry>> {
        let Some(name) = self
            .snapshot
            .as_ref()
            .and_then(|snapshot| snapshot.commit.index_manifest())
        else {
            return Ok(Vec::new());
        };
        guarded(IndexManifest::read(
            &self.files.file_io()?,
            &self.files.manifest_path(name)?.to_string(),
        ))
        .await
    }

    async fn manifest_list(
        &self,
        name: &str,
        size: Option<u64>,
        has_rows: bool,
    ) -> Result<Vec<ManifestFileMeta>> {
        let file = self.files.manifest_path(name)?;
        self.files.expect(file.clone(), Expected::of_size(size));
        let list = self.list_named(name).await?;
        // A file cut off after its header is valid Avro, and older snapshots do not give its size.
        if list.is_empty() && has_rows && size.is_none() {
            let error = Error::corrupt("it is empty, but its snapshot counts rows in it");
            return Err(error.context(cannot_read(&file)));
        }
        Ok(list)
    }

    /// How many data files it has beside those of some splits.
    pub(crate) async fn files_beside(&self, splits: &[DataSplit]) -> Result<usize> {
        let live = |file: &ManifestFileMeta| {
            file.num_added_files()
                .saturating_sub(file.num_deleted_files())
        };
        let all = (self.manifests().await?.iter().map(live)).fold(0, i64::saturating_add);
        let given = splits.iter().map(|split| split.data_files().len()).sum();
        Ok(usize::try_from(all).unwrap_or(0).saturating_sub(given))
    }

    /// The files, in the smallest groups that can be read apart.
    pub(crate) async fn splits(&self, wanted: Wanted) -> Result<Arc<Vec<DataSplit>>> {
        let Some(snapshot) = &self.snapshot else {
            return Ok(Arc::default());
        };
        let commit = &snapshot.commit;
        let schema = &self.schema.table;
        let plan = async {
            self.manifests().await?;
            let unpacked = [("source.split.target-size", "1")];
            let table = self.library_table(schema, &self.files, &unpacked)?;
            let mut read = table.new_read_builder();
            if let Wanted::Visible(Some(predicate)) = &wanted {
                read.with_filter(predicate.clone());
            }
            let scan = match wanted {
                Wanted::Visible(_) => read.new_scan(),
                Wanted::All => read.new_scan().with_scan_all_files(),
            };
            let splits = guarded(scan.plan()).await?.into_splits();
            let size = splits.iter().map(memory_size).sum();
            Ok((splits, size))
        };
        // Manifest lists have unique names, so this tells the version from any other.
        let list = self.files.manifest_path(commit.delta_manifest_list())?;
        let identity = format!(
            "{} {:?} {} {} {wanted:?}",
            commit.base_manifest_list(),
            commit.index_manifest(),
            schema.id(),
            schema.time_millis(),
        );
        self.branch.storage.cached(&list, identity, plan).await
    }
}

fn memory_size(split: &DataSplit) -> usize {
    let file_size = |file: &DataFileMeta| {
        let statistics = file.key_stats.min_values().len() + file.value_stats.min_values().len();
        let index = file.embedded_index.as_ref().map_or(0, Vec::len);
        size_of::<DataFileMeta>() + 128 + 4 * statistics + index
    };
    let files: usize = split.data_files().iter().map(file_size).sum();
    size_of::<DataSplit>() + split.bucket_path().len() + files
}
