//! Writes and deletes small files and whole folders.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::staged::{NewFile, blocking, cannot_write};
use super::{Location, Storage};
use crate::{Context, Error, ErrorKind, Result};

const CREATE_ATTEMPTS: u32 = 4;
const CREATE_PAUSE: Duration = Duration::from_millis(200);
const CONCURRENT_DELETES: usize = 16;

impl Storage {
    /// Writes a small file, in place of any of that name. No reader sees a part of it.
    pub async fn put(&self, file: &Location, bytes: Bytes) -> Result<()> {
        if !file.is_remote() {
            let sealed = self.on_disk(file, &bytes)?.seal(self).await?;
            return sealed.publish(self).await;
        }
        self.announce(file).await?;
        let written = self.store(file)?.put(file.path(), bytes.into()).await;
        written.map(drop).context(|| cannot_write(file))
    }

    /// Writes a small file unless its name is taken, in which case it returns false.
    ///
    /// The bytes must be ones that no other writer would write: finding them there counts as success,
    /// since a reply can be lost. After any error but `UnknownOutcome`, the file is not ours.
    pub(crate) async fn put_if_absent(&self, file: &Location, bytes: Bytes) -> Result<bool> {
        self.announce(file).await?;
        let created = if file.is_remote() {
            self.put_remote_if_absent(file, bytes).await
        } else {
            self.on_disk(file, &bytes)?.link().await
        };
        created.context(|| cannot_write(file))
    }

    async fn put_remote_if_absent(&self, file: &Location, bytes: Bytes) -> Result<bool> {
        let store = self.store(file)?;
        self.check_reach(file)?;
        let remote = self.remote_store(file)?;
        let options = remote.options_to_create(file).await?;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let sent = store.put_opts(file.path(), bytes.clone().into(), options.clone());
            let Err(error) = sent.await.map_err(Error::from) else {
                return Ok(true);
            };
            if attempts == 1 && error.kind() == ErrorKind::Denied {
                return Err(error);
            }
            // Sending it again is safe: of all the copies that arrive, one at most is stored.
            match self.read(file).await {
                Ok(found) => return Ok(found == bytes),
                Err(_) if attempts < CREATE_ATTEMPTS => tokio::time::sleep(CREATE_PAUSE).await,
                Err(_) => return Err(Error::unknown_outcome(error.summary())),
            }
        }
    }

    /// Deletes files. One that is gone already is no error.
    pub async fn delete(&self, files: Vec<Location>) -> Result<()> {
        if let Some(claim) = self.claim.as_ref().filter(|_| !files.is_empty()) {
            claim.confirm().boxed().await?;
        }
        let delete = |file: Location| async move {
            match self.store(&file)?.delete(file.path()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome.context(|| format!("cannot delete file {file}")),
            }
        };
        let deletes = stream::iter(files).map(delete);
        // One failure does not stop the others.
        let outcomes: Vec<_> = deletes.buffer_unordered(CONCURRENT_DELETES).collect().await;
        outcomes.into_iter().collect()
    }

    /// Deletes a folder and all that is in it.
    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        let deleted = async {
            if let Some(folders) = self.folders(folder).await? {
                return folders.delete(folder.path()).await;
            }
            let files = self.list(folder).await?.into_iter();
            let paths = stream::iter(files.map(|file| Ok(file.location))).boxed();
            let deleted = self.store(folder)?.delete_stream(paths);
            Ok(deleted.try_collect::<Vec<_>>().await.map(drop)?)
        };
        (deleted.await).context(|| format!("cannot delete folder {folder}"))
    }

    /// Removes a folder on local disk if it holds nothing but other such folders.
    pub async fn remove_if_empty(&self, folder: &Location) {
        if let (Some(path), Ok(())) = (folder.local_path(), self.check_reach(folder)) {
            let _ = blocking(move || Ok(remove_empty_folders(&path)?)).await;
        }
    }

    /// Fails if a folder holds any file, so that a new table never takes over another's.
    ///
    /// In CREATE TABLE it first waits for a statement that is creating a table there, and deletes
    /// what one that was killed has left.
    pub async fn require_empty(&self, folder: &Location) -> Result<()> {
        match (self.refuse_files_in(folder).await, &self.claim) {
            (Err(error), Some(claim)) if error.kind() == ErrorKind::Invalid => {
                claim.outlast_rivals().boxed().await?;
                self.refuse_files_in(folder).await
            }
            (outcome, _) => outcome,
        }
    }

    pub(super) async fn refuse_files_in(&self, folder: &Location) -> Result<()> {
        let files = match self.list(folder).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => listing?,
        };
        match files.into_iter().find(is_content) {
            None => Ok(()),
            Some(file) => Err(Error::invalid(format!(
                "folder {folder} already holds files, such as {}",
                file.location.filename().unwrap_or_default()
            ))
            .with_help(
                "choose another place, or register the table that is there with CREATE EXTERNAL TABLE",
            )),
        }
    }

    fn on_disk(&self, file: &Location, bytes: &[u8]) -> Result<NewFile> {
        let mut staged = NewFile::create(self, file, &std::env::temp_dir())?;
        staged.append(bytes).map(|()| staged)
    }
}

/// False for the empty object with which Hadoop marks a folder, and for Lakelet's hidden work files.
pub(super) fn is_content(file: &ObjectMeta) -> bool {
    let name = file.location.filename().unwrap_or_default();
    file.size > 0 && !name.starts_with(".lakelet-")
}

fn remove_empty_folders(folder: &Path) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    std::fs::remove_dir(folder)
}
