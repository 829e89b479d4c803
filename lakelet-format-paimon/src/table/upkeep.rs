//! What OPTIMIZE, VACUUM, RESTORE and `table_changes` ask of a table.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::upkeep::{
    Changes, Inventory, ListedFile, ReferenceChange, Retention, Stamp, Survey, Upkeep,
};
use lakelet_core::format::{TableVersion, writable};
use lakelet_core::metastore::TableLock;
use lakelet_core::scan::DataFile;
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, Transaction};
use lakelet_core::{Error, Result};
use paimon::spec::CommitKind;

use super::references::References;
use super::{PaimonTable, inventory, survey};
use crate::travel::Selector;
use crate::version::{Version, Wanted};
use crate::write::{NextSchema, PaimonTransaction, require_plain_metadata};
use crate::{options, scan};

#[async_trait]
impl Upkeep for PaimonTable {
    async fn inventory(&self) -> Result<Inventory> {
        inventory::of(&self.checked_latest().await?).await
    }

    fn folder(&self) -> Result<Option<Location>> {
        Ok(Some(self.main.root.clone()))
    }

    async fn survey(&self, retention: &Retention, _: &[ListedFile]) -> Result<Survey> {
        survey::of(self, &self.latest_to_change().await?, retention).await
    }

    async fn restoration(
        &self,
        version: &TableVersion,
        staged: &StagedFiles,
    ) -> Result<Box<dyn Transaction>> {
        let (base, wanted) = (
            Version::latest(&self.main).await?,
            self.on_main(version).await?,
        );
        let next = NextSchema::restoring(&base, &wanted.schema)?;
        let mut transaction =
            PaimonTransaction::new(self.context.clone(), Arc::clone(&self.record), base, next)
                .await?;
        transaction.restore(&wanted, staged).await?;
        Ok(Box::new(transaction))
    }

    async fn reference_change(&self, change: &ReferenceChange) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(
            References::begin(self, self.latest_to_change().await?, change).await?,
        ))
    }

    /// Its changelog files are not read: some hold the writer's input rather than the changes that it made.
    async fn changes(&self, first: &TableVersion, last: Option<&TableVersion>) -> Result<Changes> {
        let latest = self.checked_latest().await?;
        let last = match last {
            Some(last) => self.on_main(last).await?,
            None => latest,
        };
        let (first, end) = (self.on_main(first).await?.id(), last.id());
        if first > end {
            return Err(Changes::out_of_order(first, end));
        }
        let mut changes = Changes::new(self.context.clone(), last.schema.columns())?;
        for id in first..=end {
            let snapshot = self.main.snapshot(id).await?;
            let only_moves_rows = matches!(
                snapshot.commit.commit_kind(),
                CommitKind::COMPACT | CommitKind::ANALYZE
            );
            if only_moves_rows && !last.schema.hides_new_files() {
                continue;
            }
            let before = match id - 1 {
                0 => Vec::new(),
                earlier if self.main.snapshot_ids().next() > Some(earlier) => {
                    return Err(Changes::lacks_predecessor(id));
                }
                earlier => {
                    visible_files(&Version::of(
                        &self.main,
                        Arc::clone(&last.schema),
                        self.main.snapshot(earlier).await?,
                    ))
                    .await?
                }
            };
            let stamp = Stamp {
                version: id,
                millis: snapshot.millis(),
            };
            let after =
                visible_files(&Version::of(&self.main, Arc::clone(&last.schema), snapshot)).await?;
            changes.add_compared(stamp, before, after).await?;
        }
        Ok(changes)
    }
}

impl PaimonTable {
    async fn checked_latest(&self) -> Result<Version> {
        let latest = Version::latest(&self.main).await?;
        options::check(&latest.schema.table)?;
        Ok(latest)
    }

    /// For a change that makes no snapshot, and so is safe beside any writer.
    async fn latest_to_change(&self) -> Result<Version> {
        writable::is_risk_accepted(&self.record)?;
        let latest = self.checked_latest().await?;
        require_plain_metadata(&latest.schema)?;
        Ok(latest)
    }

    pub(super) async fn on_main(&self, version: &TableVersion) -> Result<Version> {
        let found = Selector::of_clause(version).find(&self.main).await?;
        if found.branch.name != self.main.name {
            return Err(Error::unsupported(format!(
                "{version} is a branch, whose snapshots are not the table's own"
            )));
        }
        Ok(found)
    }

    pub(super) async fn lock(&self) -> Result<Option<Box<dyn TableLock>>> {
        self.context
            .metastore()
            .lock_table(&self.record.database, &self.record.name)
            .await
    }
}

async fn visible_files(version: &Version) -> Result<Vec<DataFile>> {
    let splits = version.splits(Wanted::Visible(None)).await?;
    Ok(
        scan::files_by_split(version, &Vec::from_iter(splits.iter()))
            .await?
            .concat(),
    )
}
