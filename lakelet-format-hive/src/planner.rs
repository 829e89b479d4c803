//! From a query's filters to the files of the partitions that pass them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::PartitionFilter;
use lakelet_core::scan::{DataFile, FilePlanner, ScanRequest};

use crate::layout::Decoding;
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
        let keys = self.layout.partition_keys.clone();
        let conditions = request.partition_filter.clone();
        let skipped = request.skipped.clone();
        // On an error all stay: the shared scan applies the filter again, and reports it.
        let filter = PartitionFilter::new(move |partitions| {
            let columns = partition_values::typed(&keys, partitions, |_, _| {});
            let verdicts = columns
                .and_then(|columns| conditions.matches(partitions.len(), &columns))
                .unwrap_or_default();
            for (values, passes) in partitions.iter().zip(&verdicts) {
                if !passes {
                    skipped.add_partition(values);
                }
            }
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
        let texts = Vec::from_iter(folders.iter().map(|folder| &folder.record.values[..]));
        let keys = &self.layout.partition_keys;
        let values = partition_values::typed(keys, &texts, |key, partition| {
            let name = key.name();
            let wanted = key.data_type();
            let topic = format!("partitions whose `{name}` is read as NULL for not being {wanted}");
            notices.tally(topic, 1, &folders[partition].location.to_string());
        })?;

        let wall_clock_zone = self.wall_clock_zone().map(Arc::from);
        let mut files = Vec::new();
        for (position, folder) in folders.iter().enumerate() {
            let decoding = self.layout.decoding(&folder.record.storage, &self.context);
            let decoding = self.in_partition(&folder.record, decoding)?;
            let mut constants = Vec::new();
            for (column, values) in self.partition_columns().into_iter().zip(&values) {
                constants.push((column, ScalarValue::try_from_array(values, position)?));
            }
            files.extend(folder.files.iter().map(|(location, listed)| {
                let Decoding { reader, mapping } = decoding.clone();
                let mut file = DataFile::new(location.clone(), listed.size, reader, mapping);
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
