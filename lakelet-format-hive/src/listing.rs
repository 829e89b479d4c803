//! Lists the files that hold a table's rows.

use chrono::{TimeDelta, Utc};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use lakelet_core::metastore::{PartitionFilter, PartitionRecord};
use lakelet_core::scan::ScanRequest;
use lakelet_core::storage::Location;
use lakelet_core::{ErrorKind, Result};
use object_store::ObjectMeta;

use crate::folders::{self, is_hidden};
use crate::journal::{self, Entries, Journal};
use crate::projection::Projection;
use crate::table::HiveTable;
use crate::{other_formats, symlinks};

/// At listing, while commits take effect meanwhile.
const ATTEMPTS: usize = 3;

/// A commit whose files are all older than this began before the listing did, even by a poor clock.
const RECENT: TimeDelta = TimeDelta::days(1);

/// A partition, or the whole of a table that has none.
pub(crate) struct Folder {
    pub(crate) record: PartitionRecord,
    pub(crate) location: Location,
    pub(crate) files: Vec<(Location, ObjectMeta)>,
    has_journal: bool,
}

/// What to make of a partition whose folder is gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Fail,
    /// For projected partitions and for writes; and for the metadata tables, where a user looks for
    /// what is wrong.
    Empty,
}

impl HiveTable {
    pub(crate) fn journal(&self) -> Journal {
        Journal::of(self.context.storage(), &self.layout.location)
    }

    /// With all of the files of each of Lakelet's commits, or none of them.
    pub(crate) async fn folders(
        &self,
        filter: &PartitionFilter,
        if_missing: IfMissing,
    ) -> Result<Vec<Folder>> {
        let mut partitions = self.partitions(filter).await?;
        let is_near = partitions.iter().any(|found| self.is_in_own_store(found));
        let (mut before, mut folders) = futures::try_join!(
            self.probe_own_folder(is_near),
            self.list_all(partitions, if_missing)
        )?;
        let may_be_torn = |folder: &Folder| {
            let mut ours = folder.files.iter().filter(|(file, _)| is_ours(file));
            let is_recent = |listed: &ObjectMeta| Utc::now() - listed.last_modified < RECENT;
            folder.has_journal
                || (self.is_partitioned() && ours.any(|(_, listed)| !is_near || is_recent(listed)))
        };
        if before.is_empty() && !folders.iter().any(may_be_torn) {
            return Ok(folders);
        }
        let mut after = self.journal().entries().await?;
        // The listing itself saw an entry, which may have ended since.
        let mut is_sure = !folders.iter().any(|folder| folder.has_journal);
        for _ in 1..ATTEMPTS {
            if is_sure && journal::is_undecided_since(&before, &after) {
                break;
            }
            partitions = self.partitions(filter).await?;
            folders = self.list_all(partitions, if_missing).await?;
            before = std::mem::replace(&mut after, self.journal().entries().await?);
            is_sure = true;
        }
        Ok(self.without_hidden(folders, &after))
    }

    /// The folder of a table without partitions is listed whole, and needs no probe.
    async fn probe_own_folder(&self, is_near: bool) -> Result<Entries> {
        if !self.is_partitioned() || !is_near {
            return Ok(Entries::new());
        }
        let journal = self.journal();
        Ok(futures::try_join!(journal.entries(), self.refuse_logs())?.0)
    }

    pub(crate) async fn refuse_logs(&self) -> Result<()> {
        other_formats::refuse_logs(self.context.storage(), &self.layout.location).await
    }

    /// The table's own store may be long gone, if its partitions have moved to another.
    fn is_in_own_store(&self, partition: &PartitionRecord) -> bool {
        let root = &self.layout.location;
        (self.folder_of(partition))
            .is_ok_and(|folder| folder.with_path(root.path().clone()) == *root)
    }

    pub(crate) fn without_hidden(
        &self,
        mut folders: Vec<Folder>,
        entries: &Entries,
    ) -> Vec<Folder> {
        let journal = self.journal();
        let is_hidden = journal.hides(entries);
        if !entries.is_empty() {
            for folder in &mut folders {
                (folder.files).retain(|(file, listed)| !is_hidden(file, listed));
            }
        }
        folders
    }

    /// The projected partitions that have files.
    pub(crate) async fn projected_folders(
        &self,
        projection: &Projection,
        request: Option<&ScanRequest<'_>>,
    ) -> Result<Vec<Folder>> {
        let list = |(values, folder)| {
            (self.list(self.partition_at(values, &folder), IfMissing::Empty)).boxed()
        };
        let listings = stream::iter(projection.partitions(&self.layout.location, request)?)
            .map(list)
            .buffered(folders::CONCURRENCY)
            .try_filter(|folder| future::ready(!folder.files.is_empty()))
            .try_collect();
        Ok(futures::try_join!(listings, self.refuse_logs())?.0)
    }

    /// Whatever the journal says.
    pub(crate) async fn list_all(
        &self,
        partitions: Vec<PartitionRecord>,
        if_missing: IfMissing,
    ) -> Result<Vec<Folder>> {
        let list = |record| self.list(record, if_missing).boxed();
        let listings = stream::iter(Vec::from_iter(partitions.into_iter().map(list)));
        listings.buffered(folders::CONCURRENCY).try_collect().await
    }

    async fn list(&self, record: PartitionRecord, if_missing: IfMissing) -> Result<Folder> {
        let location = self.folder_of(&record)?;
        let mut listing = match self.context.storage().list(&location).await {
            Err(error) if error.kind() == ErrorKind::NotFound && if_missing == IfMissing::Empty => {
                Vec::new()
            }
            listing => self.in_partition(&record, listing)?,
        };
        let log = location.join(other_formats::DELTA_LOG)?;
        let is_in_log = |listed: &ObjectMeta| listed.location.prefix_matches(log.path());
        if listing.iter().any(is_in_log)
            && other_formats::is_half_converted(self.context.storage(), &location).await?
        {
            listing.retain(|listed| !is_in_log(listed));
        }
        let mut folder = Folder {
            record,
            location,
            files: Vec::new(),
            has_journal: false,
        };
        for listed in listing {
            let added = folder.add(listed, self.layout.reads_subfolders());
            self.in_partition(&folder.record, added)?;
        }
        if symlinks::are_used(&folder.record.storage) {
            let targets = symlinks::targets(self.context.storage(), folder.files).await;
            folder.files = self.in_partition(&folder.record, targets)?;
        }
        Ok(folder)
    }
}

impl Folder {
    fn add(&mut self, listed: ObjectMeta, reads_subfolders: bool) -> Result<()> {
        let file = self.location.with_path(listed.location.clone());
        let relative = file.relative_to(&self.location).unwrap_or_default();
        if let Some((subfolder, _)) = relative.split_once('/') {
            other_formats::refuse_file(&self.location, relative, reads_subfolders)?;
            self.has_journal |= subfolder == journal::FOLDER;
            if !reads_subfolders {
                return Ok(());
            }
        }
        if listed.size > 0 && !relative.split('/').any(is_hidden) {
            self.files.push((file, listed));
        }
        Ok(())
    }
}

/// Whether it is named as Lakelet names its files.
pub(crate) fn is_ours(file: &Location) -> bool {
    let stem = file.file_name().split('.').next().unwrap_or_default();
    (stem.strip_prefix("data_")).is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}
