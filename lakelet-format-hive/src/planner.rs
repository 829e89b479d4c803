//! From a query's filters to the files of the partitions that pass them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::PartitionFilter;
use lakelet_core::scan::{DataFile, FilePlanner, ScanRequest};

use crate::listing::IfMissing;
use crate::partition_values;
use crate::table::HiveTable;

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
        if folders.is_empty() {
            self.notice_unregistered().await;
        }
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

        let wall_clock_zone = self.wall_clock_zone().map(Arc::from);
        let mut files = Vec::new();
        for (position, folder) in folders.iter().enumerate() {
            let decoding = self.in_partition(
                &folder.record,
                self.layout.decoding(&folder.record.storage, &self.context),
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
                file.e_tag.clone_from(&listed.e_tag);
                file.heeds_writer_marks = true;
                file.wall_clock_zone.clone_from(&wall_clock_zone);
                file.constants.clone_from(&constants);
                file
            }));
        }
        Ok(files)
    }
}
