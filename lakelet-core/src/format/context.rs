//! What the engine lends a format for one table in one statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::metastore::{Metastore, PartitionFilter, PartitionRecord, TableRecord};
use crate::session::Progress;
use crate::settings::Settings;
use crate::storage::{Location, Storage};

/// The surroundings of a table. Cheap to clone.
#[derive(Clone, Debug)]
pub struct TableContext {
    pub(crate) name: Arc<str>,
    pub(crate) storage: Storage,
    pub(crate) metastore: Arc<dyn Metastore>,
    pub(crate) settings: Arc<Settings>,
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

    /// The session's value for one of the format's [`settings`](super::TableFormat::settings).
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key)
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

    /// What an error about this table starts with.
    pub fn cannot_read(&self) -> String {
        format!("cannot read table {}", self.name)
    }
}

/// Things that a user should know about a statement that succeeded.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<Pending>>);

#[derive(Debug, Default)]
struct Pending {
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

    pub(crate) fn take(&self) -> Vec<String> {
        let Pending { mut lines, tallies } = std::mem::take(&mut *self.0.lock());
        let line =
            |(topic, (count, example))| format!("{topic}: {count}, for example in {example}");
        lines.extend(tallies.into_iter().map(line));
        lines
    }
}
