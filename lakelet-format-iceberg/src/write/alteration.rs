//! ALTER TABLE: a new metadata file, with no new snapshot.

use async_trait::async_trait;
use lakelet_core::format::Alteration;
use lakelet_core::metastore::TableLock;
use lakelet_core::storage::Location;
use lakelet_core::write::{Attempt, ChangeSet, Since, SwapOutcome, Transaction};
use lakelet_core::{Error, Result};

use super::head::{self, Head};
use crate::registration;
use crate::table::IcebergTable;

pub(crate) struct IcebergAlteration {
    base: IcebergTable,
    changes: Vec<Alteration>,
    latest: Option<Head>,
    /// The metadata file of the last attempt.
    attempted: Option<Location>,
}

impl IcebergAlteration {
    pub(crate) fn new(base: IcebergTable, changes: &[Alteration]) -> Result<Self> {
        registration::require_writable(&base.record, &base.metadata_file)?;
        Ok(Self {
            base,
            changes: changes.to_vec(),
            latest: None,
            attempted: None,
        })
    }
}

#[async_trait]
impl Transaction for IcebergAlteration {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        head::lock(&self.base).await
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.latest
            .insert(Head::load(&self.base).await?)
            .since(&self.base)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let mut head = self
            .latest
            .take()
            .ok_or_else(|| Error::internal("no refresh came first"))?;
        head.document
            .succeed(&head.table.metadata, &head.table.metadata_file)?;
        head.document.alter(&self.changes)?;
        let next = head.redefined()?;
        let file = self.attempted.insert(head.next_file(&next)?);
        head.publish(file, Some(&next.metadata), attempt).await
    }

    async fn has_landed(&self) -> Result<bool> {
        let head = Head::load(&self.base).await?;
        let has_landed =
            |file: &Location| head.table.metadata_file == *file || head.document.follows(file);
        Ok(self.attempted.as_ref().is_some_and(has_landed))
    }
}
