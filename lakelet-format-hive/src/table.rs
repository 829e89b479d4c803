//! An opened Hive table: its partitions, and the files in them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use lakelet_core::format::{
    RegisteredPartitions, Table, TableContext, TableVersion, metadata_tables,
};
use lakelet_core::metastore::{PartitionFilter, PartitionRecord, TableRecord, partition_name};
use lakelet_core::scan::SharedScan;
use lakelet_core::storage::Location;
use lakelet_core::write::Transaction;
use lakelet_core::{Context, Error, Result};

use crate::layout::Layout;
use crate::listing::IfMissing;
use crate::write::HiveTransaction;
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
        Some(if has_instants {
            "UTC"
        } else {
            self.context.time_zone()
        })
    }

    /// Hive spells the keys in lower case.
    pub(crate) fn name_of(&self, values: &[String]) -> String {
        partition_name(
            self.layout
                .partition_keys
                .iter()
                .map(|key| key.name().to_lowercase())
                .zip(values),
        )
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
        let found = folders::partitions(
            &self.context,
            &self.layout.location,
            &self.layout.partition_keys,
        )
        .await?;
        Ok(found
            .into_iter()
            .map(|(values, folder)| self.partition_at(values, &folder))
            .collect())
    }

    pub(crate) async fn partitions(
        &self,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        if !self.is_partitioned() {
            return Ok(vec![self.partition_at(Vec::new(), &self.layout.location)]);
        }
        let mut partitions = if self.layout.discovers_partitions {
            let mut found = self.discover_partitions().await?;
            filter.retain(&mut found, |partition| &partition.values);
            found
        } else {
            self.context.partitions(&self.layout.record, filter).await?
        };
        if self.layout.record.awaits_partitions() {
            let mut found = self.discover_partitions().await?;
            filter.retain(&mut found, |partition| &partition.values);
            partitions.append(&mut found);
            // The sort is stable, so a registered partition wins over its folder.
            partitions.sort_by(|a, b| a.values.cmp(&b.values));
            partitions.dedup_by(|a, b| a.values == b.values);
        }
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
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
        match self.is_partitioned() {
            true => result
                .context(|| format!("cannot read partition {}", self.name_of(&partition.values))),
            false => result,
        }
    }
}

#[async_trait]
impl Table for HiveTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        match version {
            None => Ok(SharedScan::provider(
                self.context.clone(),
                Arc::new(self.clone()),
            )),
            Some(_) => Err(Error::unsupported(
                "AS OF is not supported on a Hive table, which keeps no versions",
            )),
        }
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(HiveTransaction::new(self.clone())?))
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files", "partitions"]
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let folders = match &self.layout.projection {
            _ if name == "partitions" && !self.is_partitioned() => Vec::new(),
            Some(projection) => self.projected_folders(projection, None).await?,
            None if self.is_partitioned() => {
                self.folders(&PartitionFilter::all(), IfMissing::Empty)
                    .await?
            }
            None => {
                self.folders(&PartitionFilter::all(), IfMissing::Fail)
                    .await?
            }
        };
        if name == "partitions" {
            let sizes = folders.iter().map(|folder| {
                (
                    self.name_of(&folder.record.values),
                    folder.files.iter().map(|(_, file)| file.size),
                )
            });
            return metadata_tables::partitions(sizes);
        }
        let files = (folders.iter().flat_map(|folder| &folder.files))
            .map(|(location, file)| (location.to_string(), file.size));
        metadata_tables::data_files(files, Vec::new())
    }

    fn registered_partitions(&self) -> Option<&dyn RegisteredPartitions> {
        Some(self)
    }
}
