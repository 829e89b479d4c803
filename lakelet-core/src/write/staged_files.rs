//! The files that one statement has written, which are deleted again if it fails.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::{FutureExt, StreamExt, stream};
use object_store::ObjectStoreExt;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::conflict;
use crate::storage::{Location, NewFile, SealedFile, Storage};
use crate::{Context, ErrorKind};
use crate::{Error, Result, without_panic};

/// How many files are sent to their store at once.
pub(super) const CONCURRENT_UPLOADS: usize = 8;

/// A write that commits within this time of showing its first file takes its files to be there still.
pub const QUICK_WRITE: Duration = Duration::from_secs(3);

/// Every file of a write goes through here. Cheap to clone.
#[derive(Clone, Debug)]
pub struct StagedFiles {
    storage: Storage,

    state: Arc<Mutex<State>>,
    /// Held for reading by each request that makes a file appear.
    sending: Arc<RwLock<()>>,
}

#[derive(Debug, Default)]
struct State {
    unfinished: Vec<PathBuf>,
    held: Vec<SealedFile>,
    /// Each is noted before it is sent, since a request that fails may still be carried out.
    published: Vec<Location>,
    first_sent: Option<Instant>,
    is_kept: bool,
    is_discarded: bool,
}

/// How many files had been published at some point, and how many were still hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    published: usize,
    held: usize,
}

impl StagedFiles {
    /// For the engine. A format is handed its own.
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,

            state: Arc::default(),
            sending: Arc::default(),
        }
    }

    /// Starts a file under a name that no other writer will use. It appears with [`Self::publish`].
    pub fn create(&self, target: &Location) -> Result<NewFile> {
        let file = NewFile::create(&self.storage, target, self.storage.memory().spill_dir())?;
        self.note(|state| state.unfinished.push(file.staged_path()))?;
        Ok(file)
    }

    /// Shows a finished file.
    pub async fn publish(&self, file: NewFile) -> Result<()> {
        self.show(file.seal(&self.storage).await?).await
    }

    /// Keeps a finished file hidden until [`Self::publish_held`].
    pub(super) async fn hold(&self, file: NewFile) -> Result<()> {
        let sealed = file.seal(&self.storage).await?;
        self.note(|state| state.held.push(sealed))
    }

    /// Shows the files of a layout that [`hides_files`](super::FileLayout::hides_files).
    /// An attempt that does so and then meets a conflict is not repeated.
    pub async fn publish_held(&self) -> Result<()> {
        let held = std::mem::take(&mut self.state.lock().held);
        // All are waited for, so that none appears after a failure has been cleaned up.
        let shown = stream::iter(held).map(|file| self.show(file));
        let outcomes: Vec<_> = shown.buffer_unordered(CONCURRENT_UPLOADS).collect().await;
        outcomes.into_iter().collect()
    }

    /// Writes a small file, under a name that no other writer will use.
    pub async fn put(&self, target: &Location, bytes: impl Into<Bytes>) -> Result<()> {
        let bytes = bytes.into();
        self.send(target, move |staged, target| async move {
            staged.note(|state| state.published.push(target.clone()))?;
            staged.storage.put(&target, bytes).await
        })
        .await
    }

    /// Writes a file, or returns false if its name is taken. No other writer may come
    /// to write the same bytes.
    pub async fn put_if_absent(&self, target: &Location, bytes: impl Into<Bytes>) -> Result<bool> {
        let bytes = bytes.into();
        self.send(target, move |staged, target| async move {
            staged.note(|_| ())?;
            let is_ours = staged.storage.put_if_absent(&target, bytes).await?;
            if is_ours {
                // Even a commit's file, since CREATE TABLE AS may yet fail.
                staged.state.lock().published.push(target);
            }
            Ok(is_ours)
        })
        .await
    }

    /// Gives a file a second name, which no other writer will use.
    pub async fn copy(&self, source: &Location, target: &Location) -> Result<()> {
        let mut file = self.create(target)?;
        let copied = async {
            let mut parts = self
                .storage
                .store(source)?
                .get(source.path())
                .await?
                .into_stream();
            while let Some(part) = parts.try_next().await? {
                file.append(&part)?;
            }
            Ok::<_, Error>(())
        };
        copied
            .await
            .context(|| format!("cannot copy file {source}"))?;
        self.publish(file).await
    }

    /// Deletes files that have been published, and are not needed after all.
    pub async fn withdraw(&self, files: Vec<Location>) -> Result<()> {
        self.storage.delete(files.clone()).await?;
        self.note(|state| state.published.retain(|file| !files.contains(file)))
    }

    /// A VACUUM with a short retention cannot tell the files of a slow write from those of a dead one.
    pub(super) async fn require_present(&self) -> Result<()> {
        if self
            .state
            .lock()
            .first_sent
            .is_none_or(|time| time.elapsed() < QUICK_WRITE)
        {
            return Ok(());
        }
        let look = |file: Location| async move {
            match self.storage.head(&file).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Err(conflict(&format!("deleted the new file {file}")))
                }
                _ => Ok(()),
            }
        };
        stream::iter(self.published())
            .map(look)
            .buffer_unordered(CONCURRENT_UPLOADS)
            .try_collect()
            .await
    }

    /// From now on nothing is deleted. The commit loop calls it before each attempt.
    pub fn keep(&self) {
        self.state.lock().is_kept = true;
    }

    /// Undoes [`Self::keep`], once it is certain that the request did not commit.
    pub fn reopen(&self) {
        self.state.lock().is_kept = false;
    }

    /// Where the write stands, before an attempt to commit.
    pub(super) fn mark(&self) -> Mark {
        let state = self.state.lock();
        Mark {
            published: state.published.len(),
            held: state.held.len(),
        }
    }

    /// The files that have been published so far.
    pub fn published(&self) -> Vec<Location> {
        self.state.lock().published.clone()
    }

    /// Deletes what was published after the mark, unless all is kept. A file that cannot be
    /// deleted stays behind, and no commit names it.
    pub(super) async fn roll_back(&self, mark: Mark) {
        let _ = self.delete_since(mark.published).await;
    }

    /// Deletes all of it, unless it is kept.
    pub async fn discard(&self) -> Result<()> {
        let unfinished;
        let held;
        {
            let mut state = self.state.lock();
            state.is_discarded = true;
            unfinished = std::mem::take(&mut state.unfinished);
            held = std::mem::take(&mut state.held);
        }
        // First, so that a task that is still running has nothing left to publish.
        for path in unfinished {
            let _ = std::fs::remove_file(path);
        }
        let abandoned =
            stream::iter(held).for_each_concurrent(CONCURRENT_UPLOADS, SealedFile::abandon);
        abandoned.await;
        drop(self.sending.write().await);
        self.delete_since(0).await
    }

    async fn delete_since(&self, published: usize) -> Result<()> {
        let files = {
            let mut state = self.state.lock();
            let start = if state.is_kept { usize::MAX } else { published };
            let start = start.min(state.published.len());
            state.published.split_off(start)
        };
        self.storage.delete(files).await
    }

    async fn show(&self, file: SealedFile) -> Result<()> {
        if let Err(error) = self.storage.announce(&file.target).await {
            file.abandon().await;
            return Err(error);
        }
        self.send(&file.target.clone(), move |staged, target| async move {
            staged.note(|state| state.published.push(target))?;
            file.publish(&staged.storage).await
        })
        .await
    }

    /// Runs the request to its end even if the statement is cancelled. Given up halfway, it could
    /// still make its file appear, after the clean-up.
    async fn send<T, F>(
        &self,
        target: &Location,
        request: impl FnOnce(Self, Location) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        // This may wait long for a rival.
        self.storage.announce(target).await?;
        self.state
            .lock()
            .first_sent
            .get_or_insert_with(Instant::now);
        let sending = Arc::clone(&self.sending).read_owned().await;
        let request = without_panic(request(self.clone(), target.clone()));
        let task = tokio::spawn(request.inspect(move |_| drop(sending)));
        task.await.map_err(Error::internal)?
    }

    fn note(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state.lock();
        if state.is_discarded {
            return Err(Error::internal("the write has been given up"));
        }
        change(&mut state);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_is_on_its_way_when_the_write_is_cancelled_is_deleted_too() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let target = Location::from_user(&folder.path().join("file").to_string_lossy())?;
        for turns_before_cancelling in 1..40 {
            let staged = StagedFiles::new(Storage::new(0));
            let mut put = staged.put_if_absent(&target, "1").boxed();
            for _ in 0..turns_before_cancelling {
                if (&mut put).now_or_never().is_some() {
                    break;
                }
                tokio::task::yield_now().await;
            }
            drop(put);
            staged.discard().await?;
            assert_eq!(std::fs::read_dir(folder.path())?.count(), 0);
        }
        Ok(())
    }
}
