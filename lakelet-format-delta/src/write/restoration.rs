//! RESTORE: the difference between the files of two versions.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::storage::Location;
use lakelet_core::write::{Operation, Transaction};
use lakelet_core::{Error, ErrorKind, Result};

use super::actions::Add;
use super::live_files::{self, Wanted};
use super::{DeltaTransaction, row_ids};
use crate::log::CONCURRENT_READS;
use crate::snapshot::Snapshot;
use crate::uri;

impl DeltaTransaction {
    /// For one that has been given the definition of that version.
    pub(crate) async fn restore(&mut self, wanted: &Arc<Snapshot>) -> Result<()> {
        self.capabilities().require(Operation::Overwrite)?;
        let files_of =
            |version| live_files::of(&self.log, version, Wanted::All, self.context.time_zone());
        let (mut old, mut now) = futures::try_join!(files_of(wanted), files_of(&self.base))?;
        let id = |file: &Add| format!("{} {:?}", file.path, file.deletion_vector);
        let [old_ids, current_ids] =
            [&old, &now].map(|files| HashSet::<_>::from_iter(files.iter().map(id)));
        old.retain(|file| !current_ids.contains(&id(file)));
        now.retain(|file| !old_ids.contains(&id(file)));

        if row_ids::are_given(&self.base)
            && old.iter().any(|file| file.constants.base_row_id.is_none())
        {
            return Err(Error::unsupported(
                "it tracks rows now, and that version's files have no row ids",
            ));
        }
        let root = &self.log.root;
        let mut needed = HashSet::new();
        for file in &old {
            needed.insert(uri::resolve(root, &file.path)?);
            if let Some(vector) = &file.deletion_vector {
                needed.extend(vector.resolve(root)?.file().cloned());
            }
        }
        let looks = Vec::from_iter(needed.iter().map(|file| self.require_present(file)));
        stream::iter(looks)
            .buffer_unordered(CONCURRENT_READS)
            .try_collect::<()>()
            .await?;
        self.removed = now;
        self.restored = Some(old);
        Ok(())
    }

    async fn require_present(&self, file: &Location) -> Result<()> {
        match self.log.storage.head(file).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::not_found(format!(
                "that version needs file {file}, which has been deleted, as by a VACUUM"
            ))),
            found => found.map(drop),
        }
    }
}
