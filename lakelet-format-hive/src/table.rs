//! An opened Hive table: its layout, and its partitions.

use std::sync::Arc;

use lakelet_core::format::TableContext;
use lakelet_core::metastore::{PartitionFilter, PartitionRecord, TableRecord, partition_name};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Result};

use crate::layout::Layout;
use crate::{columns, folders, partition_values, spark};

#[derive(Clone, Debug)]
pub(crate) struct HiveTable {
    pub(crate) layout: Arc<Layout>,
    pub(crate) context: TableContext,
}

impl HiveTable {
    pub(crate) async fn open(record: TableRecord, context: TableContext) -> Result<Self> {
        let layout = Layout::of(record, context.storage()).await?;
        layout.decoding(&layout.record.storage, &context)?;
        partition_values::typed(&layout.partition_keys, &[], |_, _| {})?;
        context.storage().store(&layout.location)?;
        Ok(Self {
            layout: Arc::new(layout),
            context,
        })
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        !self.layout.partition_keys.is_empty()
    }

    /// The zone by which the instants in its files are the times in its columns, as in Hive and
    /// Spark. `None` for Spark's own tables, which keep instants.
    pub(crate) fn wall_clock_zone(&self) -> Option<&str> {
        if spark::provider(&self.layout.record).is_some() {
            return None;
        }
        let has_instants = self.layout.columns.iter().any(columns::is_zoned);
        if has_instants {
            return Some("UTC");
        }
        Some(self.context.time_zone())
    }

    /// Hive spells the keys in lower case.
    pub(crate) fn name_of(&self, values: &[String]) -> String {
        let keys = self.layout.partition_keys.iter();
        partition_name(keys.map(|key| key.name().to_lowercase()).zip(values))
    }

    /// The record of a partition that is stored as the table is.
    pub(crate) fn partition_at(&self, values: Vec<String>, folder: &Location) -> PartitionRecord {
        let mut partition = PartitionRecord::default();
        partition.values = values;
        partition.storage = self.layout.record.storage.clone();
        partition.storage.location = Some(folder.to_string());
        partition
    }

    pub(crate) async fn discover_partitions(&self) -> Result<Vec<PartitionRecord>> {
        let keys = &self.layout.partition_keys;
        let found = folders::partitions(&self.context, &self.layout.location, keys).await?;
        let record = |(values, folder)| self.partition_at(values, &folder);
        Ok(found.into_iter().map(record).collect())
    }

    pub(crate) async fn partitions(
        &self,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        if !self.is_partitioned() {
            return Ok(vec![self.partition_at(Vec::new(), &self.layout.location)]);
        }
        let record = &self.layout.record;
        let mut partitions = Vec::new();
        if !self.layout.discovers_partitions {
            partitions = self.context.partitions(record, filter).await?;
        }
        if self.layout.discovers_partitions || record.awaits_partitions() {
            let mut found = self.discover_partitions().await?;
            filter.retain(&mut found, |partition| &partition.values);
            partitions.append(&mut found);
        }
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
        if record.awaits_partitions() {
            // The sort is stable, so a registered partition wins over its folder.
            partitions.dedup_by(|a, b| a.values == b.values);
        }
        Ok(partitions)
    }

    pub(crate) fn folder_of(&self, partition: &PartitionRecord) -> Result<Location> {
        match (partition.storage.location.as_deref()).filter(|location| !location.is_empty()) {
            Some(location) => Location::parse(location),
            None => self.layout.location.join(&self.name_of(&partition.values)),
        }
    }

    pub(crate) fn in_partition<T>(
        &self,
        partition: &PartitionRecord,
        result: Result<T>,
    ) -> Result<T> {
        if !self.is_partitioned() {
            return result;
        }
        result.context(|| format!("cannot read partition {}", self.name_of(&partition.values)))
    }
}
