//! An opened Hive table: its partitions, and the files in them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use lakelet_core::format::{Table, TableContext, TableVersion, metadata_tables};
use lakelet_core::metastore::{
    NULL_PARTITION, PartitionFilter, PartitionRecord, TableRecord, partition_name,
};
use lakelet_core::scan::{DataFile, FilePlanner, ScanRequest, SharedScan};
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
    location: Location,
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

    async fn discover_partitions(&self) -> Result<Vec<PartitionRecord>> {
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
    async fn projected_folders(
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

    fn in_partition<T>(&self, partition: &PartitionRecord, result: Result<T>) -> Result<T> {
        match self.is_partitioned() {
            true => result
                .context(|| format!("cannot read partition {}", self.name_of(&partition.values))),
            false => result,
        }
    }

    fn require_registered_partitions(&self) -> Result<()> {
        match (self.is_partitioned(), self.layout.discovers_partitions) {
            (false, _) => Err(Error::invalid("it is not partitioned")),
            (true, true) => Err(Error::unsupported(
                "its partitions are found from its folders, not registered",
            )),
            (true, false) if self.layout.projection.is_some() => Err(Error::unsupported(
                "its partitions are projected, not registered",
            )),
            (true, false) => Ok(()),
        }
    }
}

#[async_trait]
impl FilePlanner for HiveTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.layout.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        (self.layout.data_column_count()..self.layout.schema.fields().len()).collect()
    }

    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let (keys, conditions) = (
            self.layout.partition_keys.clone(),
            request.partition_filter.clone(),
        );
        let skipped = request.skipped.clone();
        // On an error all stay: the shared scan applies the filter again, and reports it.
        let filter = PartitionFilter::new(move |partitions| {
            let columns = partition_values::typed(&keys, partitions, |_, _| {});
            let verdicts = columns
                .and_then(|columns| conditions.matches(partitions.len(), &columns))
                .unwrap_or_default();
            let failing = partitions
                .iter()
                .zip(&verdicts)
                .filter(|(_, passes)| !**passes);
            failing.for_each(|(values, _)| skipped.add_partition(values));
            verdicts
        })
        .implying(&self.layout.partition_keys, request.filters);
        let mut folders = match &self.layout.projection {
            Some(projection) => self.projected_folders(projection, Some(request)).await?,
            None => self.folders(&filter, IfMissing::Fail).await?,
        };
        folders.retain(|folder| !folder.files.is_empty());

        let notices = self.context.notices();
        let texts: Vec<_> = folders
            .iter()
            .map(|folder| folder.record.values.as_slice())
            .collect();
        let values =
            partition_values::typed(&self.layout.partition_keys, &texts, |key, partition| {
                let topic = format!(
                    "partitions whose `{}` is read as NULL for not being {}",
                    key.name(),
                    key.data_type()
                );
                notices.tally(topic, 1, &folders[partition].location.to_string());
            })?;

        let mut files = Vec::new();
        for (position, folder) in folders.iter().enumerate() {
            let decoding = self.in_partition(
                &folder.record,
                self.layout.decoding(&folder.record.storage, notices),
            )?;
            let constants = values
                .iter()
                .map(|column| ScalarValue::try_from_array(column, position));
            let constants: Vec<_> = self
                .partition_columns()
                .into_iter()
                .zip(constants.collect::<Result<Vec<_>, _>>()?)
                .collect();
            files.extend(folder.files.iter().map(|(location, listed)| {
                let mut file = DataFile::new(
                    location.clone(),
                    listed.size,
                    Arc::clone(&decoding.reader),
                    Arc::clone(&decoding.mapping),
                );
                file.modified = Some(listed.last_modified);
                file.heeds_writer_marks = true;
                file.constants.clone_from(&constants);
                file
            }));
        }
        Ok(files)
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
        if self.require_registered_partitions().is_err() {
            return Ok(None);
        }
        let partitions = self
            .context
            .metastore()
            .list_partitions(&self.layout.record)
            .await?;
        Ok(Some(
            partitions
                .iter()
                .map(|values| self.name_of(values))
                .collect(),
        ))
    }

    async fn repair_partitions(&self) -> Result<usize> {
        self.require_registered_partitions()?;
        let metastore = self.context.metastore();
        let mut known: HashSet<_> = metastore
            .list_partitions(&self.layout.record)
            .await?
            .into_iter()
            .collect();
        let mut found = self.discover_partitions().await?;
        found.retain(|partition| !known.contains(&partition.values));
        if let Some(twin) = found
            .iter()
            .find(|partition| !known.insert(partition.values.clone()))
        {
            return Err(Error::invalid(format!(
                "two folders spell partition {}",
                self.name_of(&twin.values)
            )));
        }
        metastore
            .add_partitions(&self.layout.record, &found)
            .await?;
        Ok(found.len())
    }

    async fn find_partitions(
        &self,
        given: &[(String, Option<String>)],
    ) -> Result<Vec<Vec<String>>> {
        self.require_registered_partitions()?;
        let registered = self
            .context
            .metastore()
            .list_partitions(&self.layout.record);
        partition_values::matching(&self.layout.partition_keys, registered.await?, given)
    }

    async fn add_partition(
        &self,
        given: &[(String, Option<String>)],
        location: Option<Location>,
    ) -> Result<bool> {
        self.require_registered_partitions()?;
        let keys = &self.layout.partition_keys;
        let values = keys.iter().map(|key| {
            let (_, value) = given
                .iter()
                .find(|(name, _)| *name == key.name().to_lowercase())?;
            Some(
                value
                    .clone()
                    .filter(|value| !value.is_empty())
                    .unwrap_or_else(|| NULL_PARTITION.into()),
            )
        });
        let values = values
            .collect::<Option<Vec<_>>>()
            .filter(|_| given.len() == keys.len())
            .ok_or_else(|| {
                let names: Vec<_> = keys.iter().map(|key| key.name().as_str()).collect();
                Error::invalid(format!(
                    "a partition needs one value for each of: {}",
                    names.join(", ")
                ))
            })?;
        let mut mistyped = None;
        partition_values::typed(keys, &[&values], |key, _| mistyped = Some(Arc::clone(key)))?;
        if let Some(key) = mistyped {
            return Err(Error::invalid(format!(
                "the value of `{}` is not {}",
                key.name(),
                key.data_type()
            )));
        }

        let metastore = self.context.metastore();
        if metastore
            .list_partitions(&self.layout.record)
            .await?
            .contains(&values)
        {
            return Ok(false);
        }
        let folder = match location {
            Some(chosen) => chosen,
            None => {
                let usual = self.layout.location.join(&self.name_of(&values))?;
                self.context.storage().create_folder(&usual).await?;
                usual
            }
        };
        metastore
            .add_partitions(&self.layout.record, &[self.partition_at(values, &folder)])
            .await?;
        Ok(true)
    }
}
