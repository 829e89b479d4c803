//! A new metadata file with no new snapshot.

use std::collections::HashSet;

use async_trait::async_trait;
use lakelet_core::Result;
use lakelet_core::format::Alteration;
use lakelet_core::format::upkeep::{ReferenceChange, Retention};
use lakelet_core::metastore::TableLock;
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Attempt, ChangeSet, Since, StagedFiles, SwapOutcome, Transaction, conflict,
};

use super::head::{Head, Succession};
use super::request;
use crate::expiry::Expiry;
use crate::table::IcebergTable;

pub(crate) enum Edit {
    Alter(Vec<Alteration>),
    /// Makes this snapshot the current one.
    Restore(i64),
    /// With the snapshot of one that is made.
    Name(ReferenceChange, Option<i64>),
    /// Takes these snapshots out, as far as the retention still allows.
    Expire(HashSet<i64>, Retention),
}

pub(crate) struct IcebergAlteration {
    versions: Succession,
    edit: Edit,
    /// The metadata file of the last attempt.
    attempted: Option<Location>,
    /// What a catalog that names that file itself was asked for, if it has not answered.
    unanswered: Option<Head>,
}

impl IcebergAlteration {
    pub(crate) fn begin(base: &IcebergTable, edit: Edit) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(Self {
            versions: Succession::of(base.clone())?,
            edit,
            attempted: None,
            unanswered: None,
        }))
    }
}

#[async_trait]
impl Transaction for IcebergAlteration {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        self.versions.lock().await
    }

    async fn refresh(&mut self) -> Result<Since> {
        self.versions.refresh().await
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let mut head = self.versions.begin_attempt()?;
        let (metadata, document) = (&head.table.metadata, &mut head.document);
        let find = |id: i64| {
            metadata
                .snapshot(id)
                .map_err(|_| conflict("expired the version"))
        };
        document.last_updated_ms = document.next_time();
        match &self.edit {
            Edit::Alter(changes) => document.alter(changes)?,
            Edit::Restore(id) => document.restore(find(*id)?, metadata)?,
            Edit::Name(change, id) => {
                change
                    .check(metadata.reference_kind(&change.name))
                    .map_err(|_| conflict("made or dropped it"))?;
                document.name(change, id.map(find).transpose()?, metadata)?;
            }
            Edit::Expire(ids, retention) => {
                document.expire(&(ids & &Expiry::of(metadata, retention)?.snapshots))?
            }
        }
        let next = head.redefined()?;
        let file = self.attempted.insert(head.next_file(&next)?);
        let may_redefine = matches!(self.edit, Edit::Alter(_) | Edit::Restore(_));
        let outcome = head
            .publish(file, may_redefine.then_some(&next.metadata), attempt)
            .await?;
        if head.table.has_keeper() && matches!(outcome, SwapOutcome::Unknown(_)) {
            head.table = next;
            self.unanswered = Some(head);
        }
        Ok(outcome)
    }

    async fn has_landed(&self) -> Result<bool> {
        let head = Head::load(&self.versions.base).await?;
        if let Some(wanted) = &self.unanswered {
            let (now, then) = (&head.table.metadata, &wanted.table.metadata);
            let mut expired = wanted.document.snapshots.removed.iter();
            // A rival's schema may have got the same id.
            return Ok(now.current_schema()? == then.current_schema()?
                && expired.all(|id| now.snapshot(*id).is_err())
                && request::has_effects(&head.document, &wanted.document));
        }
        let has_landed =
            |file: &Location| head.table.metadata_file == *file || head.document.follows(file);
        Ok(self.attempted.as_ref().is_some_and(has_landed))
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        self.versions.finish(outcome).await
    }
}
