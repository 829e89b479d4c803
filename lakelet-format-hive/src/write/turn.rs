//! A writer's turn to commit: its entry in the journal, and the metastore's lock if there is one.
//!
//! A writer makes its entry and then looks for others', so of two writers at least one sees the
//! other. That orders overwrites even where there is no lock, as in Glue.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use lakelet_core::metastore::{CREATION_ID, PartitionFilter};
use lakelet_core::retry::{Retries, persistently};
use lakelet_core::storage::Location;
use lakelet_core::write::ChangeSet;
use lakelet_core::{Context, Error, ErrorKind, Result};

use crate::journal::{Entries, Entry, Intent, Journal, OldFile, State};
use crate::listing::is_ours;
use crate::table::HiveTable;

/// A writer that has been silent for so long is taken to be dead.
const LEASE: TimeDelta = TimeDelta::minutes(5);
/// A writer that has itself been silent for so long gives up, well before another may step in.
const OWN_LEASE: TimeDelta = TimeDelta::minutes(3);
const RENEWAL: Duration = Duration::from_secs(30);

pub(super) struct Turn {
    table: HiveTable,
    journal: Journal,
    id: String,
    intent: Intent,
    /// The entries that still hid files when it stopped waiting.
    pub(super) others: Entries,
    renewed: DateTime<Utc>,
    has_ended: bool,
    /// The files of its entry that it may have written, besides the first.
    leftovers: Vec<&'static str>,
}

impl Turn {
    /// Call [`Self::wait`] next, and [`Self::end`] last.
    pub(super) fn new(table: HiveTable, change: &ChangeSet, has_lock: bool) -> Self {
        let record = &table.layout.record;
        // Another catalog may have a table of this name in the same folder, and a lock of its own.
        let creation = record.parameter(CREATION_ID).unwrap_or_default();
        let lock_name = format!("{}.{} {creation}", record.database, record.name);
        let journal = table.journal();
        let added = change.added.iter();
        Self {
            intent: Intent {
                overwrites: !change.is_blind_append(),
                lock: has_lock.then_some(lock_name),
                added: added.map(|file| journal.path_of(&file.location)).collect(),
            },
            table,
            journal,
            id: uuid::Uuid::new_v4().to_string(),
            others: Entries::new(),
            renewed: Utc::now(),
            has_ended: false,
            leftovers: Vec::new(),
        }
    }

    /// Waits until no other overwrite is under way, and returns the entries that still hide files.
    pub(super) async fn wait(&mut self) -> Result<Entries> {
        let mut retries = Retries::default();
        loop {
            self.renewed = Utc::now();
            persistently(|| self.journal.begin(&self.id, &self.intent)).await?;
            let others = self.living_others().await?;
            let overwrites =
                |entry: &Entry| matches!(&entry.state, State::Pending(intent) if intent.overwrites);
            let Some((rival, _)) = others.iter().find(|(_, entry)| overwrites(entry)) else {
                return Ok(others);
            };
            if self.intent.overwrites {
                self.journal.end(&self.id).await?;
            }
            let rival = self.journal.file(rival, "pending")?;
            retries.pause().await.map_err(|error| {
                let minutes = LEASE.num_minutes();
                error.with_help(format!(
                    "{rival} shows an overwrite; if its writer was killed, it expires in {minutes} minutes"
                ))
            })?;
        }
    }

    /// Ends the commits of dead writers: back if they had not taken effect, and forward if they had.
    async fn living_others(&self) -> Result<Entries> {
        let mut entries = self.journal.entries().await?;
        let unlisted = "a file that was just written is not listed in its folder";
        let own = entries.remove(&self.id);
        let own = own.ok_or_else(|| Error::new(ErrorKind::Denied, unlisted))?;
        let mut living = Entries::new();
        for (id, entry) in entries {
            let has_expired = own.touched - entry.touched > LEASE;
            let doomed = match &entry.state {
                State::Pending(intent) if has_expired || self.has_lock_of(intent) => {
                    self.unfinished(intent)?
                }
                State::Pending(_) => {
                    living.insert(id, entry);
                    continue;
                }
                State::Committed(old) => self.still_there(old).await?,
                State::Ended => Vec::new(),
            };
            if self.end_other(&id, doomed).await.is_err() {
                // Its entry goes on hiding them, and waiting for it would not help.
                living.insert(id, entry.without_claim());
            }
        }
        Ok(living)
    }

    fn has_lock_of(&self, other: &Intent) -> bool {
        other.lock.is_some() && other.lock == self.intent.lock
    }

    fn unfinished(&self, intent: &Intent) -> Result<Vec<Location>> {
        let location = |path: &String| self.journal.location_of(path);
        let files: Vec<_> = intent.added.iter().map(location).collect::<Result<_>>()?;
        Ok(files.into_iter().filter(is_ours).collect())
    }

    async fn still_there(&self, old: &[OldFile]) -> Result<Vec<Location>> {
        let mut found = Vec::new();
        for old in old {
            let file = self.journal.location_of(&old.path)?;
            let listed = self.table.context.storage().as_file(&file).await?;
            if listed.is_some_and(|listed| self.journal.old_file(&file, &listed) == *old) {
                found.push(file);
            }
        }
        Ok(found)
    }

    /// Whoever can write to the folder can write an entry, so it deletes only in the table's folders.
    async fn end_other(&self, id: &str, mut doomed: Vec<Location>) -> Result<()> {
        let table = &self.table;
        let is_in = |folders: &HashSet<Location>, file: &Location| {
            folders
                .iter()
                .any(|folder| file.relative_to(folder).is_some())
        };
        let mut folders = HashSet::from([table.layout.location.clone()]);
        if !doomed.iter().all(|file| is_in(&folders, file)) {
            for partition in table.partitions(&PartitionFilter::all()).await? {
                folders.insert(table.folder_of(&partition)?);
            }
            doomed.retain(|file| is_in(&folders, file));
        }
        table.context.storage().delete(doomed).await?;
        self.journal.end(id).await?;
        self.journal.tidy(id, &["committed", "alive"]).await;
        Ok(())
    }

    /// Shows other writers that this one lives, for as long as the work takes.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let renewing = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let started = Utc::now();
                if !self.leftovers.contains(&"alive") {
                    self.leftovers.push("alive");
                }
                if self.has_lease()
                    && self.journal.renew(&self.id).await.is_ok()
                    && self.has_lease()
                {
                    self.renewed = started;
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = renewing => never,
        }
    }

    fn has_lease(&self) -> bool {
        Utc::now() - self.renewed < OWN_LEASE
    }

    /// Takes the new files out again. If that fails, the entry stays and hides them.
    pub(super) async fn abort(&self, added: Vec<Location>) {
        if self.table.context.storage().delete(added).await.is_ok() {
            let _ = self.journal.end(&self.id).await;
        }
    }

    /// Makes the commit take effect, unless another writer may have taken this one for dead.
    pub(super) async fn commit(&mut self, old: &[OldFile]) -> Result<()> {
        if !self.has_lease() {
            return Err(Error::conflict("its commit was held up for minutes")
                .with_help("nothing was written; run the statement again"));
        }
        self.has_ended = old.is_empty() && self.journal.end(&self.id).await.is_ok();
        if self.has_ended {
            return Ok(());
        }
        let committed = persistently(|| self.journal.commit(&self.id, old)).await;
        committed.map_err(|error| Error::unknown_outcome(error.summary()))
    }

    pub(super) async fn delete_replaced(&mut self, old: &[OldFile]) -> Result<()> {
        if self.has_ended {
            return Ok(());
        }
        let files = old.iter().map(|old| self.journal.location_of(&old.path));
        let files = files.collect::<Result<Vec<_>>>()?;
        let deleted = persistently(|| self.table.context.storage().delete(files.clone())).await;
        deleted
            .context(|| "the new rows are in, but other engines still see some of the old ones")
            .map_err(|error| error.with_help("Lakelet's next write to the table deletes them"))?;
        if self.journal.end(&self.id).await.is_ok() {
            self.leftovers.push("committed");
        }
        Ok(())
    }

    pub(super) async fn end(self) {
        self.journal.tidy(&self.id, &self.leftovers).await;
    }
}
