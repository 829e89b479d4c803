//! What OPTIMIZE, VACUUM, RESTORE and `table_changes` ask of a table.

mod changes;
mod forks;
mod inventory;
mod survey;

use async_trait::async_trait;
use iceberg::spec::MAIN_BRANCH;
use lakelet_core::format::TableVersion;
use lakelet_core::format::upkeep::{
    Changes, Inventory, ListedFile, ReferenceAction, ReferenceChange, Retention, Survey, Upkeep,
};
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, Transaction};
use lakelet_core::{Error, Result};

use crate::table::IcebergTable;
use crate::write::{Edit, IcebergAlteration};

#[async_trait]
impl Upkeep for IcebergTable {
    async fn inventory(&self) -> Result<Inventory> {
        inventory::of(self).await
    }

    fn folder(&self) -> Result<Option<Location>> {
        survey::require_own_files(self)?;
        self.root().map(Some)
    }

    async fn survey(&self, retention: &Retention, listing: &[ListedFile]) -> Result<Survey> {
        survey::of(self, retention, listing).await
    }

    async fn restoration(
        &self,
        version: &TableVersion,
        _: &StagedFiles,
    ) -> Result<Box<dyn Transaction>> {
        IcebergAlteration::begin(
            self,
            Edit::Restore(self.metadata.snapshot_at(version)?.snapshot_id),
        )
    }

    async fn reference_change(&self, change: &ReferenceChange) -> Result<Box<dyn Transaction>> {
        if change.name == MAIN_BRANCH {
            return Err(Error::invalid("the branch 'main' is the table itself"));
        }
        change.check(self.metadata.reference_kind(&change.name))?;
        let snapshot = match &change.action {
            ReferenceAction::Create(Some(version)) => Some(self.metadata.snapshot_at(version)?),
            ReferenceAction::Create(None) => Some(
                self.metadata
                    .current_snapshot()?
                    .ok_or_else(|| change.nothing_to_name())?,
            ),
            ReferenceAction::Drop => None,
        };
        IcebergAlteration::begin(
            self,
            Edit::Name(
                change.clone(),
                snapshot.map(|snapshot| snapshot.snapshot_id),
            ),
        )
    }

    async fn changes(&self, first: &TableVersion, last: Option<&TableVersion>) -> Result<Changes> {
        changes::between(self, first, last).await
    }
}
