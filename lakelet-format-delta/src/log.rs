//! What a table's `_delta_log` folder holds, and which of its files make up a version.
//!
//! The kernel can list a log itself, but it takes a log whose first commits are lost for a whole
//! one, and tells a table made anew from the old one only by version numbers.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::path::{LogPathFileType, ParsedLogPath};
use delta_kernel::{FileMeta, Version};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, ErrorKind, Result};
use object_store::ObjectMeta;
use serde::Deserialize;

use crate::uri;

pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";

/// How many log files are fetched at once.
pub(crate) const CONCURRENT_READS: usize = 32;

/// Up to so many commits, a listing is the cheapest way to look for more.
const SHORT_LOG: usize = 32;

/// One listing of a log.
#[derive(Debug)]
pub(crate) struct Log {
    pub(crate) storage: Storage,
    /// The table's folder.
    pub(crate) root: Location,
    pub(crate) folder: Location,
    pub(crate) commits: BTreeMap<Version, LogFile>,
    /// Those that have all their parts.
    pub(crate) checkpoints: BTreeMap<Version, Vec<LogFile>>,
    /// For each checkpoint that cannot be used, the name of a file that it lacks.
    lost_checkpoints: BTreeMap<Version, String>,
    /// The highest version that any file speaks of, so that a lost last commit is noticed.
    pub(crate) latest: Version,
}

impl Log {
    /// Lists the log of the table at `root`.
    pub(crate) async fn list(storage: &Storage, root: Location) -> Result<Self> {
        let log = Self::list_once(storage, root).await?;
        match log.segment(log.latest) {
            Ok(_) => Ok(log),
            // A listing is not atomic: beside a writer, it can miss a file and show a later one.
            Err(_) => Self::list_once(storage, log.root).await,
        }
    }

    /// The log as it is now.
    pub(crate) async fn renewed(self: &Arc<Self>) -> Result<Arc<Self>> {
        let next = self.folder.join(&format!("{:020}.json", self.latest + 1))?;
        if let Some(last) = self
            .commits
            .get(&self.latest)
            .filter(|_| self.commits.len() > SHORT_LOG)
            && self.storage.is_still_last(&last.meta, &next).await?
        {
            return Ok(Arc::clone(self));
        }
        Self::list(&self.storage, self.root.clone())
            .await
            .map(Arc::new)
    }

    async fn list_once(storage: &Storage, root: Location) -> Result<Self> {
        let folder = root.join("_delta_log")?;
        let listing = match storage.list(&folder).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => listing?,
        };
        let mut log = Self {
            storage: storage.clone(),
            root,
            folder,
            commits: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            lost_checkpoints: BTreeMap::new(),
            latest: 0,
        };
        let mut parts = BTreeMap::new();
        for meta in listing {
            let file = LogFile::new(log.folder.with_path(meta.location.clone()), meta);
            match file.location.relative_to(&log.folder) {
                Some(LAST_CHECKPOINT) => log.note_last_checkpoint(&file).await?,
                Some(name) if !name.contains('/') => log.note(file, &mut parts),
                _ => {}
            }
        }
        log.note_multi_part_checkpoints(parts);
        if log.commits.is_empty() && log.checkpoints.is_empty() && log.lost_checkpoints.is_empty() {
            let cause = format!("there is no Delta log in {}", log.folder);
            return Err(Error::not_found(cause)
                .with_help("a Delta table's location is the folder that holds `_delta_log`"));
        }
        Ok(log)
    }

    fn note(&mut self, file: LogFile, parts: &mut CheckpointParts) {
        let Some(path) = file.parsed() else { return };
        let version = path.version;
        let mut last_version = version;
        match path.file_type {
            LogPathFileType::Commit => drop(self.commits.insert(version, file)),
            // A writer that died can leave an empty checkpoint, which readers are to pass over.
            _ if path.is_checkpoint() && file.meta.size == 0 => {
                self.lost_checkpoints.insert(version, path.filename);
            }
            LogPathFileType::ClassicCheckpoint | LogPathFileType::UuidCheckpoint => {
                self.checkpoints.insert(version, vec![file]);
            }
            LogPathFileType::MultiPartCheckpoint {
                part_num,
                num_parts,
            } => {
                let found = parts.entry((version, num_parts)).or_default();
                found.insert(part_num, file);
            }
            // The commits that a compacted file sums up must stay, and are read in its place.
            LogPathFileType::CompactedCommit { hi } => last_version = hi,
            LogPathFileType::Crc => {}
            LogPathFileType::StagedCommit | LogPathFileType::Unknown => return,
        }
        self.latest = self.latest.max(last_version);
    }

    fn note_multi_part_checkpoints(&mut self, parts: CheckpointParts) {
        for ((version, count), found) in parts {
            if let Some(part) = (1..=count).find(|part| !found.contains_key(part)) {
                let name = format!("{version:020}.checkpoint.{part:010}.{count:010}.parquet");
                self.lost_checkpoints.insert(version, name);
            } else {
                let files = found.into_values().collect();
                self.checkpoints.insert(version, files);
            }
        }
    }

    async fn note_last_checkpoint(&mut self, file: &LogFile) -> Result<()> {
        // It is only a hint, and is rewritten in place, so it may be gone or half written.
        let bytes = match file.read(&self.storage).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            bytes => bytes?,
        };
        if let Ok(hint) = serde_json::from_slice::<LastCheckpoint>(&bytes) {
            self.latest = self.latest.max(hint.version);
            if !self.checkpoints.contains_key(&hint.version) {
                let lost = self.lost_checkpoints.entry(hint.version);
                lost.or_insert_with(|| hint.file_name());
            }
        }
        Ok(())
    }

    /// The files to replay for a version.
    pub(crate) fn segment(&self, version: Version) -> Result<Segment> {
        let checkpoint = self.checkpoints.range(..=version).next_back();
        let commits = (checkpoint.map_or(0, |(at, _)| *at)..=version)
            .skip(checkpoint.iter().len())
            .map(|at| {
                let commit = self.commits.get(&at).cloned();
                commit.ok_or_else(|| self.missing_commit(at, version))
            });
        Ok(Segment {
            storage: self.storage.clone(),
            root: self.root.clone(),
            folder: self.folder.clone(),
            version,
            commits: commits.collect::<Result<_>>()?,
            checkpoint: checkpoint.map_or_else(Vec::new, |(_, parts)| parts.clone()),
        })
    }

    /// The error for a commit that the version `wanted` needs.
    pub(crate) fn missing_commit(&self, missing: Version, wanted: Version) -> Error {
        let folder = &self.folder;
        let mut cause = format!("log file {folder}/{missing:020}.json is missing");
        if let Some((_, name)) = self.lost_checkpoints.range(missing..=wanted).next_back() {
            cause += &format!(", and checkpoint {folder}/{name} is missing or empty");
        }
        if wanted == self.latest {
            return Error::corrupt(cause);
        }
        let error =
            Error::not_found(cause).context(format!("version {wanted} is no longer in its log"));
        let mut later = self.checkpoints.range(wanted..);
        match later.find(|(at, _)| **at > wanted) {
            Some((at, _)) => error.with_help(format!("the next version that it has is {at}")),
            None => error,
        }
    }
}

/// By version and number of parts, then by part.
type CheckpointParts = BTreeMap<(Version, u32), BTreeMap<u32, LogFile>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastCheckpoint {
    version: Version,
    parts: Option<u32>,
    v2_checkpoint: Option<NamedCheckpoint>,
}

#[derive(Deserialize)]
struct NamedCheckpoint {
    path: String,
}

impl LastCheckpoint {
    fn file_name(self) -> String {
        let version = self.version;
        match (self.v2_checkpoint, self.parts) {
            (Some(named), _) => named.path,
            (None, Some(count @ 2..)) => {
                format!("{version:020}.checkpoint.0000000001.{count:010}.parquet")
            }
            _ => format!("{version:020}.checkpoint.parquet"),
        }
    }
}

/// The log files of one version: a checkpoint, if there is one, and every commit after it.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) storage: Storage,
    pub(crate) root: Location,
    pub(crate) folder: Location,
    pub(crate) version: Version,
    pub(crate) checkpoint: Vec<LogFile>,
    pub(crate) commits: Vec<LogFile>,
}

impl Segment {
    pub(crate) fn files(&self) -> impl Iterator<Item = &LogFile> {
        self.checkpoint.iter().chain(&self.commits)
    }

    /// What `load` makes of this version, loaded again only if one of its log files is replaced.
    /// `variant` is whatever else that depends on.
    pub(crate) async fn cached<T: Send + Sync + 'static>(
        &self,
        variant: &str,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let mut hasher = DefaultHasher::new();
        variant.hash(&mut hasher);
        for file in self.files() {
            (file.location.file_name(), file.identity()).hash(&mut hasher);
        }
        // The root is spelled out, since what is cached holds locations as the record spells them.
        let identity = format!("{} {} {:x}", self.root, self.version, hasher.finish());
        self.storage.cached(&self.folder, identity, load).await
    }
}

/// A file in the log folder.
#[derive(Clone, Debug)]
pub(crate) struct LogFile {
    pub(crate) location: Location,
    pub(crate) meta: ObjectMeta,
}

impl LogFile {
    pub(crate) fn new(location: Location, meta: ObjectMeta) -> Self {
        Self { location, meta }
    }

    /// Tells it from the file of the same name in a table that was deleted and made anew.
    pub(crate) fn identity(&self) -> String {
        let meta = &self.meta;
        format!("{} {:?} {:?}", meta.size, meta.last_modified, meta.e_tag)
    }

    /// What its name says, if it is one that the protocol knows.
    pub(crate) fn parsed(&self) -> Option<ParsedLogPath> {
        let file = FileMeta {
            location: uri::log_url(self.location.file_name()),
            last_modified: self.meta.last_modified.timestamp_millis(),
            size: self.meta.size,
        };
        ParsedLogPath::try_from(file).ok()?
    }

    /// Its bytes. They are cached, so that a new commit is all that the next version must fetch.
    pub(crate) async fn read(&self, storage: &Storage) -> Result<Bytes> {
        let load = async {
            let bytes = storage.read(&self.location).await?;
            let size = bytes.len();
            Ok((bytes, size))
        };
        let bytes = storage.cached(&self.location, self.identity(), load);
        bytes.await.map(Arc::unwrap_or_clone)
    }
}
