//! The schemas, snapshots and tags of a table's main branch, or of another.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, ErrorKind, Result};
use object_store::ObjectMeta;

use crate::CONCURRENT_READS;
use crate::error::cannot_read;
use crate::schema::Schema;
use crate::snapshot::Snapshot;

pub(crate) const MAIN: &str = "main";
/// The file in the snapshot folder that hints at the latest id.
pub(crate) const LATEST: &str = "LATEST";

/// Up to so many snapshots, a listing is the cheapest way to look for more.
const SHORT_HISTORY: usize = 32;

/// A branch as one statement sees it. Its folders are listed once, and their files read on demand.
#[derive(Debug)]
pub(crate) struct Branch {
    pub(crate) storage: Storage,
    /// The table's folder. All branches share the manifests and data files in it.
    pub(crate) root: Location,
    pub(crate) name: String,
    pub(crate) folder: Location,
    schemas: BTreeMap<i64, ObjectMeta>,
    snapshots: BTreeMap<i64, ObjectMeta>,
}

impl Branch {
    pub(crate) async fn main(storage: &Storage, root: Location) -> Result<Arc<Self>> {
        match Self::list(storage, &root, MAIN).await? {
            Some(main) => Ok(main),
            None => Err(no_table(storage, &root).await),
        }
    }

    /// The main branch as it is now.
    pub(crate) async fn renewed(self: &Arc<Self>) -> Result<Arc<Self>> {
        let storage = &self.storage;
        if let Some((id, last)) = self.snapshots.last_key_value()
            && self.snapshots.len() > SHORT_HISTORY
            && storage
                .is_still_last(last, &self.path("snapshot", id + 1)?)
                .await?
            && numbered(
                &files_in(storage, &self.folder.join("schema")?).await?,
                "schema-",
            ) == self.schemas
        {
            return Ok(Arc::clone(self));
        }
        Self::main(storage, self.root.clone()).await
    }

    /// The same table's branch of this name, if it has one.
    pub(crate) async fn sibling(self: &Arc<Self>, name: &str) -> Result<Option<Arc<Self>>> {
        if name == self.name {
            return Ok(Some(Arc::clone(self)));
        }
        if name.contains('/') {
            return Ok(None);
        }
        Self::list(&self.storage, &self.root, name).await
    }

    /// A branch of which no snapshot or schema is known.
    pub(crate) fn unlisted(storage: &Storage, root: &Location, name: &str) -> Result<Self> {
        let folder = match name {
            MAIN => root.clone(),
            _ => root.join(&format!("branch/branch-{name}"))?,
        };
        Ok(Self {
            storage: storage.clone(),
            root: root.clone(),
            name: name.to_owned(),
            folder,
            schemas: BTreeMap::new(),
            snapshots: BTreeMap::new(),
        })
    }

    async fn list(storage: &Storage, root: &Location, name: &str) -> Result<Option<Arc<Self>>> {
        let mut branch = Self::unlisted(storage, root, name)?;
        // Snapshots first, so that every schema which they name is listed too.
        let snapshot_files = files_in(storage, &branch.folder.join("snapshot")?).await?;
        let schema_files = files_in(storage, &branch.folder.join("schema")?).await?;
        branch.schemas = numbered(&schema_files, "schema-");
        branch.snapshots = numbered(&snapshot_files, "snapshot-");
        if let Some(hint) = snapshot_files.get(LATEST) {
            branch.check_latest(hint).await?;
        }
        let exists = !branch.schemas.is_empty() || !branch.snapshots.is_empty();
        Ok(exists.then(|| Arc::new(branch)))
    }

    /// If the latest snapshot is lost, the one before it must not pass for the table.
    async fn check_latest(&mut self, hint: &ObjectMeta) -> Result<()> {
        let parse = |text: &[u8]| Ok(String::from_utf8_lossy(text).trim().parse::<i64>().ok());
        let hinted = match self.read(hint, parse).await {
            Ok(id) => *id,
            // Writers replace the hint by deleting it first.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if let Some(id) = hinted
            && id > self.snapshot_ids().next_back().unwrap_or(0)
        {
            // It may also have been committed since the listing.
            let file = self.storage.head(&self.path("snapshot", id)?).await?;
            self.snapshots.insert(id, file);
        }
        Ok(())
    }

    /// In ascending order.
    pub(crate) fn snapshot_ids(&self) -> impl DoubleEndedIterator<Item = i64> + Send {
        self.snapshots.keys().copied()
    }

    pub(crate) async fn snapshot(&self, id: i64) -> Result<Arc<Snapshot>> {
        let Some(file) = self.snapshots.get(&id) else {
            let help = match (self.snapshot_ids().next(), self.snapshot_ids().next_back()) {
                (Some(first), Some(last)) => format!("it has snapshots {first} to {last}"),
                _ => "it has no snapshots".into(),
            };
            let cause =
                Error::not_found(format!("there is no file {}", self.path("snapshot", id)?));
            let problem = format!("snapshot {id} does not exist, or has expired");
            return Err(cause.context(problem).with_help(help));
        };
        let parse = move |file: &[u8]| {
            let snapshot = Snapshot::parse(file)?;
            check_id(snapshot.commit.id(), id).map(|()| snapshot)
        };
        self.read(file, parse).await
    }

    pub(crate) async fn latest_snapshot(&self) -> Result<Option<Arc<Snapshot>>> {
        match self.snapshots.keys().next_back() {
            Some(id) => self.snapshot(*id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn all_snapshots(&self) -> Result<Vec<Arc<Snapshot>>> {
        in_order(self.snapshot_ids().map(|id| self.snapshot(id)).collect()).await
    }

    pub(crate) async fn schema(&self, id: i64) -> Result<Arc<Schema>> {
        let parse = move |file: &[u8]| {
            let schema = Schema::parse(file)?;
            check_id(schema.table.id(), id).map(|()| schema)
        };
        match self.schemas.get(&id) {
            Some(file) => self.read(file, parse).await,
            None => {
                let file = self.storage.head(&self.path("schema", id)?).await?;
                self.read(&file, parse).await
            }
        }
    }

    /// It is newer than the latest snapshot's if the table was altered since.
    pub(crate) async fn latest_schema(&self) -> Result<Arc<Schema>> {
        let snapshot = self.latest_snapshot().await?;
        let committed = snapshot.map(|snapshot| snapshot.commit.schema_id());
        for id in self
            .schemas
            .keys()
            .rev()
            .take_while(|id| Some(**id) > committed)
        {
            match self.schema(*id).await {
                // Its writer is still at work, was killed, or has given up.
                Ok(schema) if schema.awaits_snapshot => {}
                Err(error) if error.kind() == ErrorKind::NotFound && *id > 0 => {}
                found => return found,
            }
        }
        self.schema(committed.unwrap_or(0)).await
    }

    /// An id that no schema file has.
    pub(crate) fn next_schema_id(&self) -> i64 {
        self.schemas.keys().next_back().map_or(0, |id| id + 1)
    }

    pub(crate) async fn all_schemas(&self) -> Result<Vec<Arc<Schema>>> {
        in_order(self.schemas.keys().map(|id| self.schema(*id)).collect()).await
    }

    pub(crate) async fn tag(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        match self.tag_files().await?.get(name) {
            Some(file) => self.read(file, Snapshot::parse).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn all_tags(&self) -> Result<Vec<(String, Arc<Snapshot>)>> {
        let files = self.tag_files().await?;
        let reads = files.values().map(|file| self.read(file, Snapshot::parse));
        let tags = in_order(reads.collect()).await?;
        Ok(files.into_keys().zip(tags).collect())
    }

    async fn tag_files(&self) -> Result<BTreeMap<String, ObjectMeta>> {
        let files = files_in(&self.storage, &self.folder.join("tag")?).await?;
        let tag = |(name, file): (String, _)| Some((name.strip_prefix("tag-")?.to_owned(), file));
        Ok(files.into_iter().filter_map(tag).collect())
    }

    /// The changelogs that have outlived their snapshots.
    pub(crate) async fn old_changelogs(&self) -> Result<Vec<Arc<Snapshot>>> {
        let files = numbered(
            &files_in(&self.storage, &self.folder.join("changelog")?).await?,
            "changelog-",
        );
        in_order(
            files
                .values()
                .map(|file| self.read(file, Snapshot::parse))
                .collect(),
        )
        .await
    }

    /// The first snapshot that a streaming reader has yet to read, if any has registered.
    pub(crate) async fn first_unconsumed(&self) -> Result<Option<i64>> {
        let parse = |file: &[u8]| {
            let next = serde_json::from_slice::<serde_json::Value>(file)
                .ok()
                .and_then(|json| json["nextSnapshot"].as_i64());
            next.ok_or_else(|| Error::corrupt("it names no `nextSnapshot`"))
        };
        let mut files = files_in(&self.storage, &self.folder.join("consumer")?).await?;
        files.retain(|name, _| name.starts_with("consumer-"));
        let next = in_order(files.values().map(|file| self.read(file, parse)).collect()).await?;
        Ok(next.into_iter().map(|id| *id).min())
    }

    /// Of the table's other branches, also of those that are only half there.
    pub(crate) async fn sibling_names(&self) -> Result<BTreeSet<String>> {
        let files = files_in(&self.storage, &self.root.join("branch")?).await?;
        let name =
            |path: &String| Some(path.split_once('/')?.0.strip_prefix("branch-")?.to_owned());
        Ok(files.keys().filter_map(name).collect())
    }

    pub(crate) fn schema_ids(&self) -> impl Iterator<Item = i64> + Send {
        self.schemas.keys().copied()
    }

    pub(crate) fn path(&self, kind: &str, id: impl std::fmt::Display) -> Result<Location> {
        self.folder.join(&format!("{kind}/{kind}-{id}"))
    }

    async fn read<T: Send + Sync + 'static>(
        &self,
        file: &ObjectMeta,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let location = self.root.with_path(file.location.clone());
        // These names are used again after a rollback, and by a new table in the same place.
        let identity = format!("{} {} {:?}", file.size, file.last_modified, file.e_tag);
        let load = async {
            let bytes = self.storage.read(&location).await?;
            let value = parse(&bytes).context(|| cannot_read(&location))?;
            Ok((value, 4 * bytes.len()))
        };
        self.storage.cached(&location, identity, load).await
    }
}

async fn in_order<T>(reads: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let reads = stream::iter(reads).buffered(CONCURRENT_READS);
    reads.try_collect().await
}

fn check_id(found: i64, expected: i64) -> Result<()> {
    if found != expected {
        return Err(Error::corrupt(format!("it holds the id {found}")));
    }
    Ok(())
}

/// By their path below the folder, which need not exist.
async fn files_in(storage: &Storage, folder: &Location) -> Result<BTreeMap<String, ObjectMeta>> {
    let files = match storage.list(folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listing => listing?,
    };
    let named = |file: ObjectMeta| {
        let location = folder.with_path(file.location.clone());
        Some((location.relative_to(folder)?.to_owned(), file))
    };
    Ok(files.into_iter().filter_map(named).collect())
}

fn numbered(files: &BTreeMap<String, ObjectMeta>, prefix: &str) -> BTreeMap<i64, ObjectMeta> {
    let id = |name: &str| name.strip_prefix(prefix)?.parse().ok();
    let files = files.iter();
    (files.filter_map(|(name, file)| Some((id(name)?, file.clone())))).collect()
}

/// Says what a folder without a schema is instead.
async fn no_table(storage: &Storage, root: &Location) -> Error {
    let is_database = |name: &str| name.ends_with(".db");
    let folders = match storage.store(root) {
        Ok(store) => store.list_with_delimiter(Some(root.path())).await.ok(),
        Err(error) => return error,
    };
    let mut folders = folders.iter().flat_map(|listing| &listing.common_prefixes);
    let problem = if folders.any(|folder| folder.filename().is_some_and(is_database)) {
        format!("{root} is a warehouse root, not a Paimon table")
    } else if is_database(root.file_name()) {
        format!("{root} is the folder of a database, not a Paimon table")
    } else {
        format!("there is no Paimon table at {root}: it has no file schema/schema-0")
    };
    Error::not_found(problem).with_help("a table's location is <warehouse>/<database>.db/<table>")
}
