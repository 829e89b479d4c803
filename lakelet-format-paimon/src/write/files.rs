//! The files that the library sees while it writes.
//!
//! Its `snapshot` folder is frozen at one version, and the snapshot that it writes there is caught
//! instead of stored. All else that it writes goes through the statement's staged files.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakelet_core::storage::Location;
use lakelet_core::write::{NewFile, StagedFiles};
use lakelet_core::{Error, Result};
use paimon::spec::DataFileMeta;
use parking_lot::Mutex;

use super::{key_columns, sequence};
use crate::branch::{Branch, LATEST};
use crate::io::LibraryFiles;
use crate::io::service::{Sink, Source};
use crate::version::Version;

#[derive(Debug)]
pub(super) struct WritingFiles {
    branch: Arc<Branch>,
    stored: LibraryFiles,
    /// The primary key, less the partition columns.
    keys: Vec<String>,
    staged: StagedFiles,
    proposal: Arc<Mutex<Option<Vec<u8>>>>,
    /// By name, for the files that were stored with more in them than the library wrote.
    sizes: Arc<Mutex<HashMap<String, usize>>>,
    /// In a compaction: the folder that all files go to, and the sequence number of all their rows.
    bucket: Option<(Location, i64)>,
}

impl WritingFiles {
    pub(super) fn new(version: &Version, staged: StagedFiles) -> Self {
        Self {
            branch: Arc::clone(&version.branch),
            stored: version.files.clone(),
            keys: version.schema.table.trimmed_primary_keys(),
            staged,
            proposal: Arc::default(),
            sizes: Arc::default(),
            bucket: None,
        }
    }

    pub(super) fn for_bucket(self, folder: Location, sequence_number: i64) -> Self {
        Self {
            bucket: Some((folder, sequence_number)),
            ..self
        }
    }

    fn stored_as(&self, file: &Location) -> Result<Location> {
        self.bucket.as_ref().map_or_else(
            || Ok(file.clone()),
            |(folder, _)| folder.join(file.file_name()),
        )
    }

    pub(super) fn correct_size(&self, file: &mut DataFileMeta) {
        if let Some(size) = self.sizes.lock().get(&file.file_name) {
            file.file_size = *size as i64;
        }
    }

    /// The id that the proposed snapshot has.
    pub(super) fn next_id(&self) -> i64 {
        self.latest_id() + 1
    }

    /// `None` if the library found nothing to commit.
    pub(super) fn take_proposal(&self) -> Option<Vec<u8>> {
        self.proposal.lock().take()
    }

    fn latest_id(&self) -> i64 {
        self.branch.snapshot_ids().next_back().unwrap_or(0)
    }

    fn in_snapshot_folder<'a>(&self, file: &'a Location) -> Option<&'a str> {
        let path = file.relative_to(&self.branch.root)?;
        path.strip_prefix("snapshot/")
    }

    /// The files that are not served as they are to a reader.
    async fn whole(&self, file: &Location) -> Result<Option<Bytes>> {
        Ok(match self.in_snapshot_folder(file) {
            Some(LATEST) => Some(self.latest_id().to_string().into()),
            Some(name) => {
                let id = snapshot_id(name)
                    .ok_or_else(|| Error::internal(format!("there is no {file}")))?;
                Some(self.branch.snapshot(id).await?.json.to_string().into())
            }
            // A reader's are all of deletion vectors, and are checked as such. These may be of keys.
            None if file.file_name().starts_with("index-")
                && !file.file_name().starts_with("index-manifest") =>
            {
                Some(self.branch.storage.read(file).await?)
            }
            None => None,
        })
    }
}

fn snapshot_id(name: &str) -> Option<i64> {
    name.strip_prefix("snapshot-")?.parse().ok()
}

#[async_trait]
impl Source for WritingFiles {
    async fn size(&self, file: &Location) -> Result<u64> {
        match self.whole(file).await? {
            Some(whole) => Ok(whole.len() as u64),
            None => self.stored.size(file).await,
        }
    }

    async fn read(&self, file: &Location, start: u64, length: Option<u64>) -> Result<Bytes> {
        match self.whole(file).await? {
            Some(whole) => whole.read(file, start, length).await,
            None => self.stored.read(file, start, length).await,
        }
    }

    fn lacks(&self, file: &Location) -> bool {
        (self.in_snapshot_folder(file).and_then(snapshot_id)).is_some_and(|id| id >= self.next_id())
    }

    fn list(&self, folder: &Location) -> Option<Vec<String>> {
        let ids = self.branch.snapshot_ids();
        match folder.relative_to(&self.branch.root)? {
            "snapshot" => Some(ids.map(|id| format!("snapshot-{id}")).collect()),
            // It then takes the schema that it was given for the latest.
            "schema" => Some(Vec::new()),
            _ => None,
        }
    }

    fn create(&self, file: &Location) -> Result<Box<dyn Sink>> {
        Ok(match self.in_snapshot_folder(file) {
            Some(name) => Box::new(Caught {
                bytes: Vec::new(),
                // The others are a temporary copy of it, and the hint.
                place: (snapshot_id(name) == Some(self.next_id()))
                    .then(|| Arc::clone(&self.proposal)),
            }),
            None if !self.keys.is_empty() && file.file_name().ends_with(".parquet") => {
                Box::new(Keyed {
                    bytes: Vec::new(),
                    keys: self.keys.clone(),
                    location: self.stored_as(file)?,
                    sequence_number: self.bucket.as_ref().map(|(_, number)| *number),
                    staged: self.staged.clone(),
                    sizes: Arc::clone(&self.sizes),
                })
            }
            None => Box::new(Staged(
                self.staged.create(&self.stored_as(file)?)?,
                self.staged.clone(),
            )),
        })
    }
}

struct Staged(NewFile, StagedFiles);

#[async_trait]
impl Sink for Staged {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.append(bytes)
    }

    async fn close(self: Box<Self>) -> Result<()> {
        self.1.publish(self.0).await
    }
}

/// A data file of a table with a key. It is no larger than the library's buffer.
struct Keyed {
    bytes: Vec<u8>,
    keys: Vec<String>,
    location: Location,
    sequence_number: Option<i64>,
    staged: StagedFiles,
    sizes: Arc<Mutex<HashMap<String, usize>>>,
}

#[async_trait]
impl Sink for Keyed {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend(bytes);
        Ok(())
    }

    async fn close(self: Box<Self>) -> Result<()> {
        let mut bytes =
            key_columns::add(&self.bytes.into(), &self.keys).map_err(Error::internal)?;
        if let Some(number) = self.sequence_number {
            bytes = sequence::renumbered(&bytes.into(), |_| number).map_err(Error::internal)?;
        }
        let name = self.location.file_name().to_owned();
        self.sizes.lock().insert(name, bytes.len());
        let mut file = self.staged.create(&self.location)?;
        file.append(&bytes)?;
        self.staged.publish(file).await
    }
}

struct Caught {
    bytes: Vec<u8>,
    place: Option<Arc<Mutex<Option<Vec<u8>>>>>,
}

#[async_trait]
impl Sink for Caught {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend(bytes);
        Ok(())
    }

    async fn close(self: Box<Self>) -> Result<()> {
        if let Some(place) = self.place {
            *place.lock() = Some(self.bytes);
        }
        Ok(())
    }
}
