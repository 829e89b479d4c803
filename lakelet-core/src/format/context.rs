//! What the engine lends a format for one table in one statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::metastore::{Metastore, PartitionFilter, PartitionRecord, TableRecord};
use crate::session::Progress;
use crate::settings::Settings;
use crate::sql::counted;
use crate::storage::{Location, Storage};
use crate::{Error, ErrorKind, Result, redaction};

/// The surroundings of a table. Cheap to clone.
#[derive(Clone, Debug)]
pub struct TableContext {
    pub(crate) name: Arc<str>,
    pub(crate) storage: Storage,
    pub(crate) metastore: Arc<dyn Metastore>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) time_zone: Arc<str>,
    pub(crate) notices: Notices,
    pub(crate) progress: Arc<Progress>,
}

impl TableContext {
    /// The table's full name, such as `prod.sales.orders`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The way to every file.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The metastore that holds the table's record.
    pub fn metastore(&self) -> &Arc<dyn Metastore> {
        &self.metastore
    }

    /// [`Metastore::get_partitions`], which also lets a server's client reach their folders.
    pub async fn partitions(
        &self,
        table: &TableRecord,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        let partitions = self.metastore.get_partitions(table, filter).await?;
        if let Some(fence) = self.storage.fence() {
            let folders = partitions.iter().flat_map(|it| &it.storage.location);
            (folders.flat_map(|it| Location::parse(it))).for_each(|folder| fence.admit(&folder));
        }
        Ok(partitions)
    }

    /// For a location that a statement gives as that of existing files. Fails if it is in an object
    /// store and nothing is there, since it would then read as empty.
    pub async fn refuse_unused_prefix(&self, location: &Location) -> Result<()> {
        self.storage.refuse_unreadable_keys(location).await?;
        match self.storage.is_unused_prefix(location).await {
            Ok(true) => Err(Error::invalid(format!(
                "there is no file and no folder at {location}"
            ))
            .with_help(
                "check its spelling; for one that is new, make the folder first, \
                 or use CREATE TABLE without EXTERNAL",
            )),
            // Registering takes no access to the files, and whoever reads them meets the same error.
            Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unavailable) => {
                let notice = format!("the location was not checked: {}", error.summary());
                self.notices.push(notice);
                Ok(())
            }
            checked => checked.map(drop),
        }
    }

    /// The session's value for one of the format's [`settings`](super::TableFormat::settings).
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key)
    }

    /// The session's, such as `UTC`, `Asia/Tokyo` or `+05:30`.
    pub fn time_zone(&self) -> &str {
        &self.time_zone
    }

    /// False under `SET lakelet.scan.pruning = false`, when no file may be skipped. The shared scan
    /// obeys it by itself; a format's own provider must look.
    pub fn pruning(&self) -> bool {
        self.settings.pruning()
    }

    /// True under `SET lakelet.scan.reader = 'library'`, when a format whose library has a reader
    /// uses that in place of the shared scan.
    pub fn library_reader(&self) -> bool {
        self.settings.library_reader()
    }

    /// Where to tell the user of something that is no error.
    pub fn notices(&self) -> &Notices {
        &self.notices
    }

    /// Tells the user what an overwrite has replaced. `partitions` is `None` for a table without any.
    pub fn report_replaced(&self, files: usize, partitions: Option<usize>) {
        let files = counted(files as u64, "file");
        let partitions =
            partitions.map(|count| format!("{} and ", counted(count as u64, "partition")));
        let partitions = partitions.unwrap_or_default();
        (self.notices).push(format!("{partitions}{files} replaced in {}", self.name));
    }

    /// What an error about this table starts with.
    pub fn cannot_read(&self) -> String {
        format!("cannot read table {}", self.name)
    }
}

/// Things that a user should know about a statement that succeeded.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<Pending>>);

/// Notices as plain data, which a worker can send.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Pending {
    lines: Vec<String>,
    /// By topic: how often, and one place.
    tallies: BTreeMap<String, (u64, String)>,
}

impl Notices {
    /// Adds a line.
    pub fn push(&self, notice: impl Into<String>) {
        self.0.lock().lines.push(notice.into());
    }

    /// Counts something that may happen in many files, to give one line for all of them.
    pub fn tally(&self, topic: String, count: u64, example: &str) {
        self.0
            .lock()
            .tallies
            .entry(topic)
            .or_insert_with(|| (0, example.to_owned()))
            .0 += count;
    }

    #[doc(hidden)]
    pub fn take_pending(&self) -> Pending {
        std::mem::take(&mut self.0.lock())
    }

    #[doc(hidden)]
    pub fn add_pending(&self, pending: Pending) {
        self.0.lock().lines.extend(pending.lines);
        for (topic, (count, example)) in pending.tallies {
            self.tally(topic, count, &example);
        }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        let Pending { mut lines, tallies } = self.take_pending();
        let line =
            |(topic, (count, example))| format!("{topic}: {count}, for example in {example}");
        lines.extend(tallies.into_iter().map(line));
        Vec::from_iter(lines.iter().map(|line| redaction::text(line).into_owned()))
    }
}
