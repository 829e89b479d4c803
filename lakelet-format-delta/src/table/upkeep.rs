//! What OPTIMIZE, VACUUM, RESTORE and `table_changes` ask of a table.

use std::collections::BTreeMap;

use async_trait::async_trait;
use lakelet_core::format::TableVersion;
use lakelet_core::format::upkeep::{
    Changes, Inventory, ListedFile, Partition, Retention, Survey, Upkeep,
};
use lakelet_core::scan::all_files;
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, Transaction};
use lakelet_core::{Result, config};

use super::DeltaTable;
use crate::definition::Definition;
use crate::old_log;
use crate::snapshot::Snapshot;

#[async_trait]
impl Upkeep for DeltaTable {
    async fn inventory(&self) -> Result<Inventory> {
        let planner = self.planner(self.log.latest).await?;
        let mut files = all_files(&planner, &[]).await?;
        files.sort_by_key(|file| file.modified);
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            partitions
                .entry(format!("{:?}", file.constants))
                .or_default()
                .push(file.into());
        }
        let latest = &planner.snapshot;
        let mut inventory = Inventory::default();
        inventory.partitions = partitions
            .into_iter()
            .map(|(id, files)| Partition::new(id, files))
            .collect();
        inventory
            .partition_sources
            .clone_from(&latest.schema.partition_columns);
        inventory.target_size = latest
            .property("delta.targetFileSize")
            .and_then(config::size)
            .map(|size| size as u64);
        let files = self.latest_files().await?;
        inventory.deleted_rows = files
            .list
            .iter()
            .flat_map(|file| &file.deletion_vector)
            .map(|vector| vector.cardinality)
            .sum();
        inventory.versions = Some(self.log.commits.len());
        let retention = Retention::usual();
        let first_kept =
            old_log::first_kept(&self.log, latest, &retention, retention.cutoff(None)?).await;
        inventory.has_old_versions =
            first_kept.is_ok_and(|first| self.log.commits.range(..first).next().is_some());
        Ok(inventory)
    }

    fn folder(&self) -> Result<Option<Location>> {
        Ok(Some(self.log.root.clone()))
    }

    async fn survey(&self, retention: &Retention, _: &[ListedFile]) -> Result<Survey> {
        self.survey_files(retention).await
    }

    async fn restoration(
        &self,
        version: &TableVersion,
        _: &StagedFiles,
    ) -> Result<Box<dyn Transaction>> {
        let wanted = Snapshot::load(&self.log, self.version_number(version).await?).await?;
        let base = Snapshot::latest(&self.log).await?;
        let definition = Definition::restored(&wanted, &base)?;
        let mut transaction = self.begin(base, Some(("RESTORE", definition))).await?;
        transaction.restore(&wanted).await?;
        Ok(transaction)
    }

    async fn changes(&self, first: &TableVersion, last: Option<&TableVersion>) -> Result<Changes> {
        let last = match last {
            Some(last) => self.version_number(last).await?,
            None => self.log.latest,
        };
        self.changes_between(self.version_number(first).await?, last)
            .await
    }
}
