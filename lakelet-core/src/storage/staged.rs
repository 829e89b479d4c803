//! Files that are built on local disk, and appear in their store whole or not at all.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use object_store::{MultipartUpload, ObjectStoreExt};
use tempfile::TempPath;
use tokio::io::AsyncReadExt;

use super::{Location, Storage};
use crate::{Context, Error, Result};

/// A file up to this size is sent in one request, and a larger one in parts of this size.
const PART_BYTES: u64 = 8 << 20;
/// S3 takes 10,000.
const MAX_PARTS: u64 = 9_000;
const PARTS_IN_FLIGHT: usize = 3;

/// A file that is being written. It holds no descriptor, so thousands can be under way at once.
#[derive(Debug)]
pub struct NewFile {
    target: Location,
    staged: TempPath,
    size: u64,
}

impl NewFile {
    /// A file for another store is built in `spill_dir`.
    pub(crate) fn create(storage: &Storage, target: &Location, spill_dir: &Path) -> Result<Self> {
        storage.check_reach(target)?;
        if let Some(claim) = &storage.claim {
            claim.expect(target);
        }
        let staged = match target.local_path() {
            Some(path) => hidden_file_near(&path),
            None => tempfile::NamedTempFile::with_prefix_in("lakelet-", spill_dir)
                .map(tempfile::NamedTempFile::into_temp_path),
        };
        Ok(Self {
            staged: staged.map_err(|error| cannot_build(error, target, spill_dir))?,
            target: target.clone(),
            size: 0,
        })
    }

    /// Adds bytes at its end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let file = File::options().append(true).open(&self.staged);
        let written = file.and_then(|mut file| file.write_all(bytes));
        let folder = self.staged.parent().unwrap_or(&self.staged);
        written.map_err(|error| cannot_build(error, &self.target, folder))?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    /// Its length so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Where it is to appear.
    pub fn target(&self) -> &Location {
        &self.target
    }

    pub(crate) fn staged_path(&self) -> PathBuf {
        self.staged.to_path_buf()
    }

    /// Does all that can be done without showing the file.
    pub(crate) async fn seal(self, storage: &Storage) -> Result<SealedFile> {
        let form = async {
            if !self.target.is_remote() {
                self.sync().await?;
            } else if self.size > PART_BYTES {
                return Ok(Some(self.upload_parts(storage).await?));
            }
            Ok::<_, Error>(None)
        };
        let upload = form.await.context(|| cannot_write(&self.target))?;
        Ok(SealedFile {
            form: upload.map_or(Form::OnDisk(self.staged), Form::Uploaded),
            target: self.target,
        })
    }

    /// Gives a file for local disk its name, unless that is taken.
    pub(super) async fn link(self) -> Result<bool> {
        self.sync().await?;
        let path = PathBuf::from(format!("/{}", self.target.path()));
        blocking(move || {
            create_parents(&path)?;
            match self.staged.persist_noclobber(&path) {
                Ok(()) => sync_parent(&path).map(|()| true).map_err(|error| {
                    Error::unknown_outcome(error).context("the file may not survive a crash")
                }),
                Err(taken) if taken.error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
                Err(other) => Err(other.error.into()),
            }
        })
        .await
    }

    async fn sync(&self) -> Result<()> {
        let path = self.staged_path();
        blocking(move || Ok(File::options().append(true).open(path)?.sync_all()?)).await
    }

    async fn upload_parts(&self, storage: &Storage) -> Result<Box<dyn MultipartUpload>> {
        let store = storage.store(&self.target)?;
        let mut upload = store.put_multipart(self.target.path()).await?;
        let sent = self.send_parts(upload.as_mut()).await;
        if sent.is_err() {
            let _ = upload.abort().await;
        }
        sent.map(|()| upload)
    }

    async fn send_parts(&self, upload: &mut dyn MultipartUpload) -> Result<()> {
        let part_bytes = PART_BYTES.max(self.size.div_ceil(MAX_PARTS));
        let mut source = tokio::fs::File::open(&self.staged).await?;
        let mut sending = FuturesOrdered::new();
        for start in (0..self.size).step_by(part_bytes as usize) {
            if sending.len() == PARTS_IN_FLIGHT {
                sending.next().await.transpose()?;
            }
            let mut part = vec![0; part_bytes.min(self.size - start) as usize];
            source.read_exact(&mut part).await?;
            sending.push_back(upload.put_part(part.into()));
        }
        while sending.next().await.transpose()?.is_some() {}
        Ok(())
    }
}

/// A whole file, which one rename or one request will show.
#[derive(Debug)]
pub(crate) struct SealedFile {
    pub(crate) target: Location,
    form: Form,
}

#[derive(Debug)]
enum Form {
    OnDisk(TempPath),
    Uploaded(Box<dyn MultipartUpload>),
}

impl SealedFile {
    /// Replaces any file of the same name.
    pub(crate) async fn publish(self, storage: &Storage) -> Result<()> {
        if let Err(error) = storage.announce(&self.target).await {
            self.abandon().await;
            return Err(error);
        }
        let Self { target, form } = self;
        let published = async {
            match (form, target.local_path()) {
                (Form::OnDisk(staged), Some(path)) => {
                    blocking(move || {
                        create_parents(&path)?;
                        staged.persist(&path).map_err(std::io::Error::from)?;
                        Ok(sync_parent(&path)?)
                    })
                    .await?;
                }
                (Form::OnDisk(staged), None) => {
                    let bytes = Bytes::from(tokio::fs::read(&staged).await?);
                    let store = storage.store(&target)?;
                    store.put(target.path(), bytes.into()).await?;
                }
                (Form::Uploaded(mut upload), _) => drop(upload.complete().await?),
            }
            Ok::<_, Error>(())
        };
        published.await.context(|| cannot_write(&target))
    }

    /// A store keeps the parts of an upload, and charges for them, until it is told this.
    pub(crate) async fn abandon(self) {
        if let Form::Uploaded(mut upload) = self.form {
            let _ = upload.abort().await;
        }
    }
}

pub(super) fn cannot_write(file: &Location) -> String {
    format!("cannot write file {file}")
}

/// A remote file is built in `folder`, so it is that disk which is full.
fn cannot_build(error: std::io::Error, file: &Location, folder: &Path) -> Error {
    let mut error = Error::from(error);
    if file.is_remote() {
        error = error.while_spilling(folder);
    }
    error.context(cannot_write(file))
}

/// In the nearest folder that exists: that is on the same disk, and a write that fails makes none.
fn hidden_file_near(path: &Path) -> std::io::Result<TempPath> {
    let folder = path.ancestors().skip(1).find(|folder| folder.is_dir());
    let mut builder = tempfile::Builder::new();
    builder.prefix(".lakelet-").suffix(".tmp").rand_bytes(12);
    // Other engines must be able to read it, as far as the umask allows.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let file = builder.tempfile_in(folder.unwrap_or(path))?;
    Ok(file.into_temp_path())
}

fn create_parents(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)
}

/// Makes a new name last.
fn sync_parent(path: &Path) -> std::io::Result<()> {
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    (tokio::task::spawn_blocking(work).await).map_err(Error::internal)?
}
