//! An opened Hive table: its partitions, and the files in them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use lakelet_core::format::{Table, TableContext, TableVersion, metadata_tables};
use lakelet_core::metastore::{PartitionFilter, PartitionRecord, TableRecord, partition_name};
use lakelet_core::scan::{ScanRequest, SharedScan};
use lakelet_core::storage::Location;
use lakelet_core::write::TableWriter;
use lakelet_core::{Context, Error, ErrorKind, Result};
use object_store::ObjectMeta;

use crate::layout::Layout;
use crate::projection::Projection;
use crate::write::HiveWriter;
use crate::{folders, partition_values, symlinks};

#[derive(Clone, Debug)]
pub(crate) struct HiveTable {
    pub(crate) layout: Arc<Layout>,
    pub(crate) context: TableContext,
}

/// A partition, or the whole of a table that has none.
pub(crate) struct Folder {
    pub(crate) record: PartitionRecord,
    pub(crate) location: Location,
    pub(crate) files: Vec<(Location, ObjectMeta)>,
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
    pub(crate) async fn open(record: TableRecord, context: TableContext) -> Result<Self> {
        let layout = Layout::of(record, context.storage()).await?;
        layout.decoding(&layout.record.storage, context.notices())?;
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
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
        Ok(partitions)
    }

    pub(crate) async fn folders(
        &self,
        filter: &PartitionFilter,
        if_missing: IfMissing,
    ) -> Result<Vec<Folder>> {
        let listings = self
            .partitions(filter)
            .await?
            .into_iter()
            .map(|record| self.list(record, if_missing).boxed());
        stream::iter(listings.collect::<Vec<_>>())
            .buffered(folders::CONCURRENCY)
            .try_collect()
            .await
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
        stream::iter(projection.partitions(&self.layout.location, request)?)
            .map(list)
            .buffered(folders::CONCURRENCY)
            .try_filter(|folder| future::ready(!folder.files.is_empty()))
            .try_collect()
            .await
    }

    pub(crate) fn folder_of(&self, partition: &PartitionRecord) -> Result<Location> {
        match (partition.storage.location.as_deref()).filter(|location| !location.is_empty()) {
            Some(location) => Location::parse(location),
            None => self.layout.location.join(&self.name_of(&partition.values)),
        }
    }

    pub(crate) async fn list(
        &self,
        record: PartitionRecord,
        if_missing: IfMissing,
    ) -> Result<Folder> {
        let location = self.folder_of(&record)?;
        let files = match folders::visible_files(self.context.storage(), &location).await {
            Err(error) if error.kind() == ErrorKind::NotFound && if_missing == IfMissing::Empty => {
                Vec::new()
            }
            listed => self.in_partition(&record, listed)?,
        };
        let files = (files.into_iter())
            .map(|file| (location.with_path(file.location.clone()), file))
            .collect();
        let files = match symlinks::are_used(&record.storage) {
            true => self.in_partition(
                &record,
                symlinks::targets(self.context.storage(), files).await,
            )?,
            false => files,
        };
        Ok(Folder {
            record,
            location,
            files,
        })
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

    async fn writer(&self) -> Result<Box<dyn TableWriter>> {
        Ok(Box::new(HiveWriter::new(self.clone())?))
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

    async fn partition_names(&self) -> Result<Option<Vec<String>>> {
        self.registered_names().await
    }

    async fn repair_partitions(&self) -> Result<usize> {
        self.register_missing().await
    }

    async fn find_partitions(
        &self,
        given: &[(String, Option<String>)],
    ) -> Result<Vec<Vec<String>>> {
        self.registered_matching(given).await
    }

    async fn add_partition(
        &self,
        given: &[(String, Option<String>)],
        location: Option<Location>,
    ) -> Result<bool> {
        self.register(given, location).await
    }
}
