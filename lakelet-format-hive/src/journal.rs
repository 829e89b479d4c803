//! The commits that are under way in a table's folder, or were when their writer was killed.
//!
//! A Hive table cannot gain or lose several files at once. So a commit first lists its new files in
//! `_lakelet/<id>.pending`, which hides them from Lakelet's scans. An append takes effect when that
//! file is deleted. An overwrite does when `<id>.committed` appears beside it, which hides the old
//! files until they are deleted. `<id>.alive` is rewritten to show that a slow writer is still there.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, ErrorKind, Result};
use object_store::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::folders::files_if_any;

pub(crate) const FOLDER: &str = "_lakelet";

/// At reading the journal, while commits end between its listing and the reading of their files.
const ATTEMPTS: usize = 10;

/// What a `.pending` file holds.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// Whether other writers must wait for it: it replaces rows, or worked its own out from the table's.
    pub(crate) overwrites: bool,
    /// Names the metastore's lock that the writer holds, if it holds one.
    pub(crate) lock: Option<String>,
    pub(crate) added: Vec<String>,
}

/// A `.committed` file holds a list of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct OldFile {
    pub(crate) path: String,
    /// With the time, this tells the file from a later one of its name.
    size: u64,
    modified_second: i64,
}

#[derive(Debug)]
pub(crate) enum State {
    Pending(Intent),
    Committed(Vec<OldFile>),
    /// Only its own files are left.
    Ended,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) state: State,
    /// When it was last written to, by the store's clock.
    pub(crate) touched: DateTime<Utc>,
}

impl Entry {
    /// The same, but that no writer waits for it.
    pub(crate) fn without_claim(mut self) -> Self {
        if let State::Pending(intent) = &mut self.state {
            intent.overwrites = false;
        }
        self
    }
}

/// By their ids.
pub(crate) type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Journal {
    storage: Storage,
    table: Location,
}

impl Journal {
    pub(crate) fn of(storage: &Storage, table: &Location) -> Self {
        Self {
            storage: storage.clone(),
            table: table.clone(),
        }
    }

    pub(crate) async fn entries(&self) -> Result<Entries> {
        for _ in 1..ATTEMPTS {
            match self.read_entries().await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }
        self.read_entries().await
    }

    async fn read_entries(&self) -> Result<Entries> {
        let mut by_id: HashMap<String, Vec<ObjectMeta>> = HashMap::new();
        for file in files_if_any(&self.storage, &self.folder()?, usize::MAX).await? {
            let name = file.location.filename().unwrap_or_default();
            if let Some((id, "pending" | "committed" | "alive")) = name.split_once('.') {
                by_id.entry(id.to_owned()).or_default().push(file);
            }
        }
        let entries = by_id.into_iter().map(|(id, files)| async move {
            let entry = self.read_entry(&files).await?;
            Ok::<_, Error>((id, entry))
        });
        Ok(try_join_all(entries).await?.into_iter().collect())
    }

    async fn read_entry(&self, files: &[ObjectMeta]) -> Result<Entry> {
        let find = |kind| (files.iter()).find(|file| file.location.extension() == Some(kind));
        let state = match (find("pending"), find("committed")) {
            (None, _) => State::Ended,
            (Some(pending), None) => State::Pending(self.read(pending).await?),
            // A writer that may not delete leaves these for good, so they must cost no request.
            (Some(_), Some(committed)) if committed.size == 0 => State::Ended,
            (Some(_), Some(committed)) => State::Committed(self.read(committed).await?),
        };
        let times = files.iter().map(|file| file.last_modified);
        let touched = times.max().unwrap_or_default();
        Ok(Entry { state, touched })
    }

    async fn read<T: DeserializeOwned>(&self, file: &ObjectMeta) -> Result<T> {
        let file = self.table.with_path(file.location.clone());
        let parsed = serde_json::from_slice(&self.storage.read(&file).await?);
        (parsed.map_err(Error::corrupt)).context(|| format!("cannot read file {file}"))
    }

    pub(crate) async fn begin(&self, id: &str, intent: &Intent) -> Result<()> {
        let bytes = serde_json::to_vec(intent).map_err(Error::internal)?;
        self.put(id, "pending", bytes.into()).await
    }

    pub(crate) async fn renew(&self, id: &str) -> Result<()> {
        self.put(id, "alive", Bytes::new()).await
    }

    pub(crate) async fn commit(&self, id: &str, old: &[OldFile]) -> Result<()> {
        let bytes = match old {
            [] => Vec::new(),
            _ => serde_json::to_vec(old).map_err(Error::internal)?,
        };
        self.put(id, "committed", bytes.into()).await
    }

    /// From here on the entry hides no file.
    pub(crate) async fn end(&self, id: &str) -> Result<()> {
        self.storage.delete(vec![self.file(id, "pending")?]).await
    }

    /// Deletes what an ended entry leaves, which does no harm if it stays.
    pub(crate) async fn tidy(&self, id: &str, kinds: &[&str]) {
        let files = kinds.iter().flat_map(|kind| self.file(id, kind));
        let _ = self.storage.delete(files.collect()).await;
        if let Ok(folder) = self.folder() {
            self.storage.remove_if_empty(&folder).await;
        }
    }

    async fn put(&self, id: &str, kind: &str, bytes: Bytes) -> Result<()> {
        self.storage.put(&self.file(id, kind)?, bytes).await
    }

    pub(crate) fn file(&self, id: &str, kind: &str) -> Result<Location> {
        self.folder()?.join(&format!("{id}.{kind}"))
    }

    fn folder(&self) -> Result<Location> {
        self.table.join(FOLDER)
    }

    /// Relative to the table's folder where it can be, so that a copy of the folder stands alone.
    pub(crate) fn path_of(&self, file: &Location) -> String {
        (file.relative_to(&self.table)).map_or_else(|| file.to_string(), |rest| format!("./{rest}"))
    }

    pub(crate) fn location_of(&self, path: &str) -> Result<Location> {
        match path.strip_prefix("./") {
            Some(rest) => self.table.join(rest),
            None => Location::parse(path),
        }
    }

    pub(crate) fn old_file(&self, file: &Location, listed: &ObjectMeta) -> OldFile {
        OldFile {
            path: self.path_of(file),
            size: listed.size,
            modified_second: listed.last_modified.timestamp(),
        }
    }

    /// Tells whether a listed file is one that these entries hide.
    pub(crate) fn hides<'a>(
        &'a self,
        entries: &'a Entries,
    ) -> impl Fn(&Location, &ObjectMeta) -> bool + 'a {
        let mut unfinished = HashSet::new();
        let mut replaced = HashSet::new();
        for entry in entries.values() {
            match &entry.state {
                State::Pending(intent) => unfinished.extend(&intent.added),
                State::Committed(old) => replaced.extend(old),
                State::Ended => {}
            }
        }
        move |file, listed| {
            let file = self.old_file(file, listed);
            unfinished.contains(&file.path) || replaced.contains(&file)
        }
    }
}

/// Whether no commit can have taken effect between two readings of the journal.
pub(crate) fn is_undecided_since(before: &Entries, after: &Entries) -> bool {
    let is_pending = |entries: &Entries, id: &str| {
        (entries.get(id)).is_some_and(|entry| matches!(entry.state, State::Pending(_)))
    };
    let is_still_pending = |id: &String| !is_pending(before, id) || is_pending(after, id);
    let was_known = |id: &String| before.contains_key(id) || is_pending(after, id);
    before.keys().all(is_still_pending) && after.keys().all(was_known)
}
