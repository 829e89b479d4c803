//! What the engine lends a format for one table in one statement.

mod notices;
mod progress;
mod settings;

use std::sync::Arc;

pub use self::notices::{Notices, Pending};
pub use self::progress::Progress;
pub use self::settings::Settings;
use crate::metastore::{
    Metastore, PartitionFilter, PartitionRecord, SwapOutcome, TableRecord, alter_mirror,
};
use crate::storage::{Location, Storage};
use crate::{Error, ErrorKind, Result};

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
    /// For the engine. A format is handed its context.
    pub fn new(
        name: &str,
        storage: Storage,
        metastore: Arc<dyn Metastore>,
        settings: Arc<Settings>,
        time_zone: &str,
        notices: Notices,
        progress: Arc<Progress>,
    ) -> Self {
        Self {
            name: name.into(),
            storage,
            metastore,
            settings,
            time_zone: time_zone.into(),
            notices,
            progress,
        }
    }

    /// The same, with the table's record held elsewhere.
    pub fn with_metastore(self, metastore: Arc<dyn Metastore>) -> Self {
        Self { metastore, ..self }
    }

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
            for partition in &partitions {
                if let Some(Ok(folder)) = partition.storage.location.as_deref().map(Location::parse)
                {
                    fence.admit(&folder);
                }
            }
        }
        Ok(partitions)
    }

    /// Copies a change that has been committed to the table's own files into its record, for other
    /// engines to see. A failure is only a notice.
    pub async fn mirror(&self, table: &TableRecord, edit: impl FnOnce(&mut TableRecord)) {
        let stored = async {
            let Some(read) = self
                .metastore
                .get_table(&table.database, &table.name)
                .await?
            else {
                return Ok(());
            };
            let mut edited = read.clone();
            edit(&mut edited);
            if edited == read {
                return Ok(());
            }
            match alter_mirror(self.metastore.as_ref(), &read, &edited, None).await? {
                SwapOutcome::Applied => Ok(()),
                SwapOutcome::Conflict => Err(Error::conflict("another writer has changed it")),
                SwapOutcome::Unknown(error) => Err(error),
            }
        };
        if let Err(error) = stored.await {
            let notice = format!(
                "{} is altered, but its record is not: {}",
                self.name,
                error.summary()
            );
            self.notices.push(notice);
        }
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

    /// The session's value for one of the format's [`settings`](crate::format::TableFormat::settings).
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

    /// What an error about this table starts with.
    pub fn cannot_read(&self) -> String {
        format!("cannot read table {}", self.name)
    }
}
