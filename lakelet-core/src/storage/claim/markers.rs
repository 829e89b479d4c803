//! The hidden files of one statement's claim, named `.lakelet-claim-<id>.<marker>`.

use std::fs::{File, TryLockError};

use object_store::ObjectStoreExt;

use crate::storage::staged::{blocking, cannot_write};
use crate::storage::{Location, Storage};
use crate::{Context, Error, ErrorKind, Result};

const PREFIX: &str = ".lakelet-claim-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Marker {
    /// The claim itself. It is written once, and whoever takes the folder over deletes it.
    Held,
    /// Written anew with each heartbeat.
    Alive,
    /// One of the numbered lists, in JSON, of the files that the statement writes.
    Files(usize),
    /// A record may refer to the files.
    Sealed,
}

impl Marker {
    /// The id of the claim, and which of its markers a file is.
    pub(super) fn parse(file_name: &str) -> Option<(&str, Self)> {
        let (id, ending) = file_name.strip_prefix(PREFIX)?.split_once('.')?;
        let marker = match ending {
            "held" => Self::Held,
            "alive" => Self::Alive,
            "sealed" => Self::Sealed,
            _ => Self::Files(ending.strip_prefix("files-")?.parse().ok()?),
        };
        Some((id, marker))
    }

    fn file_name(self, id: &str) -> String {
        match self {
            Self::Held => format!("{PREFIX}{id}.held"),
            Self::Alive => format!("{PREFIX}{id}.alive"),
            Self::Sealed => format!("{PREFIX}{id}.sealed"),
            Self::Files(number) => format!("{PREFIX}{id}.files-{number}"),
        }
    }
}

pub(super) struct Markers {
    pub(super) id: String,
    storage: Storage,
    folder: Location,
}

impl Markers {
    pub(super) fn new(storage: &Storage, folder: &Location) -> Self {
        Self::with_id(storage, folder, &uuid::Uuid::new_v4().simple().to_string())
    }

    pub(super) fn with_id(storage: &Storage, folder: &Location, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            storage: storage.clone(),
            folder: folder.clone(),
        }
    }

    fn file(&self, marker: Marker) -> Result<Location> {
        self.folder.join(&marker.file_name(&self.id))
    }

    /// Not synced to disk: without its list a file is only left alone.
    pub(super) async fn put(&self, marker: Marker, text: String) -> Result<()> {
        let file = self.file(marker)?;
        let store = self.storage.store(&file)?;
        let written = store.put(file.path(), text.into()).await;
        written.map(drop).context(|| cannot_write(&file))
    }

    pub(super) async fn is_held(&self) -> Result<bool> {
        match self.storage.head(&self.file(Marker::Held)?).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The paths in one of its lists. One that is gone or damaged names none.
    pub(super) async fn listed_files(&self, list: Marker) -> Result<Vec<String>> {
        match self.storage.read(&self.file(list)?).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            json => Ok(serde_json::from_slice(&json?).unwrap_or_default()),
        }
    }

    pub(super) async fn delete(&self, marker: Marker) -> Result<()> {
        self.storage.delete(vec![self.file(marker)?]).await
    }

    /// The seal goes last, since lists without it would give a finished table's files away.
    pub(super) async fn delete_all(&self, lists: usize) -> Result<()> {
        let lists = (0..lists).map(Marker::Files);
        let first = lists.chain([Marker::Alive, Marker::Held]);
        let first = first.map(|marker| self.file(marker));
        self.storage.delete(first.collect::<Result<_>>()?).await?;
        self.delete(Marker::Sealed).await
    }

    /// On local disk, a lock that ends with its process spares rivals the wait for a heartbeat.
    pub(super) async fn lock(&self) -> Option<File> {
        let path = self.file(Marker::Held).ok()?.local_path()?;
        let locked = blocking(move || {
            let file = File::options().append(true).open(path)?;
            file.lock()?;
            Ok(file)
        });
        locked.await.ok()
    }

    /// Whether a process holds [`Self::lock`]. `None` where there are no locks.
    pub(super) async fn is_locked(&self) -> Option<bool> {
        let path = self.file(Marker::Held).ok()?.local_path()?;
        let is_locked = blocking(move || match File::open(path)?.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(Error::from(error)),
        });
        is_locked.await.ok()
    }
}
