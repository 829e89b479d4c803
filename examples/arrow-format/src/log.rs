//! The commits of a table. `_log/N` has a line for each file that version N added.

use std::hash::{BuildHasher, RandomState};

use futures::future::try_join_all;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::write::{Attempt, StagedFiles, SwapOutcome, WrittenFile};
use lakelet_core::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Log {
    pub(super) folder: Location,
    pub(super) latest: i64,
    storage: Storage,
}

pub(super) struct Entry {
    pub(super) file: Location,
    pub(super) size: u64,
    pub(super) rows: u64,
}

impl Log {
    /// Writes version 0, which has no files.
    pub(super) async fn start(folder: &Location, staged: &StagedFiles) -> Result<()> {
        // A commit that finds its own bytes in place counts as done, so no two may be alike.
        let unique = format!("# {}\n", RandomState::new().hash_one(()));
        if !staged
            .put_if_absent(&folder.join("_log/0")?, unique)
            .await?
        {
            return Err(Error::conflict(format!(
                "{folder} has become another table"
            )));
        }
        Ok(())
    }

    pub(super) async fn open(storage: &Storage, folder: Location) -> Result<Self> {
        let commits = storage.list(&folder.join("_log")?).await?;
        let versions = commits
            .iter()
            .filter_map(|commit| commit.location.filename()?.parse().ok());
        Ok(Self {
            latest: versions
                .max()
                .ok_or_else(|| Error::corrupt("its log is empty"))?,
            storage: storage.clone(),
            folder,
        })
    }

    pub(super) async fn files(&self, version: i64) -> Result<Vec<Entry>> {
        let commits = try_join_all(Vec::from_iter(
            (1..=version).map(|number| self.added_by(number)),
        ))
        .await?;
        Ok(commits.into_iter().flatten().collect())
    }

    /// Creates the next version, unless another writer has.
    pub(super) async fn append(&self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let line = |file: &WrittenFile| {
            format!(
                "{} {} {}\n",
                file.location.file_name(),
                file.size,
                file.rows
            )
        };
        let text = String::from_iter(attempt.change.added.iter().map(line));
        attempt
            .create_file(&self.commit(self.latest + 1)?, text)
            .await
    }

    fn commit(&self, version: i64) -> Result<Location> {
        self.folder.join(&format!("_log/{version}"))
    }

    async fn added_by(&self, version: i64) -> Result<Vec<Entry>> {
        let bytes = self.storage.read(&self.commit(version)?).await?;
        let entry = |line: &str| {
            let mut words = line.strip_suffix('\n')?.split(' ');
            Some(Entry {
                file: self.folder.join(words.next()?).ok()?,
                size: words.next()?.parse().ok()?,
                rows: words.next()?.parse().ok()?,
            })
        };
        let entries: Option<_> = String::from_utf8_lossy(&bytes)
            .split_inclusive('\n')
            .map(entry)
            .collect();
        entries.ok_or_else(|| Error::corrupt(format!("version {version} of its log is damaged")))
    }
}
