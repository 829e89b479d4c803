//! Lists the data files of a snapshot that a query may need.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use lakelet_core::scan::{ColumnBounds, DataFile, FilePlanner, ScanRequest};
use lakelet_core::{Error, Result};

use crate::deletes::DeleteIndex;
use crate::file_size;
use crate::literal::{Literal, ticks_per_day};
use crate::manifest::{self, ListedFile, ManifestFile};
use crate::metadata::Snapshot;
use crate::partition::PartitionFilter;
use crate::partition_spec::PartitionSpec;
use crate::schema::Columns;
use crate::table::IcebergTable;

#[derive(Debug)]
pub(crate) struct SnapshotPlanner {
    pub(crate) table: IcebergTable,
    /// `None` if nothing was ever written.
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) columns: Columns,
}

#[async_trait]
impl FilePlanner for SnapshotPlanner {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.columns.arrow)
    }

    fn partition_columns(&self) -> Vec<usize> {
        let specs = &self.table.metadata.partition_specs;
        let is_in_every_spec = |id| specs.iter().all(|spec| spec.identity_of(id).is_some());
        (self.columns.fields.iter())
            .filter(|field| is_in_every_spec(field.id))
            .filter_map(|field| self.columns.position(field.id))
            .collect()
    }

    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let table = &self.table;
        let Some(snapshot) = &self.snapshot else {
            return Ok(Vec::new());
        };
        let filters: HashMap<_, _> = (table.metadata.partition_specs.iter())
            .map(|spec| {
                let filter = PartitionFilter::new(request.filters, &self.columns, spec);
                (spec.spec_id, filter)
            })
            .collect();
        let may_matter = |manifest: &&ManifestFile| {
            let filter = manifest.spec_id.and_then(|id| filters.get(&id));
            filter.is_none_or(|filter| filter.passes_some_of(&manifest.partitions))
        };
        let manifests = manifest::manifests_of(table, snapshot).await?;
        let (kept, skipped): (Vec<_>, Vec<_>) = manifests.iter().partition(may_matter);
        let (of_deletes, of_data): (Vec<_>, _) =
            kept.into_iter().partition(|listed| listed.holds_deletes);
        let skipped = skipped.iter().filter(|manifest| !manifest.holds_deletes);
        for counts in skipped.filter_map(|manifest| manifest.counts) {
            request.skipped.add_files(counts.live() as usize);
        }

        let deletes = DeleteIndex::load(table, of_deletes).await?;
        let mut files = Vec::new();
        let mut manifests = manifest::load_all(table, of_data);
        while let Some(manifest) = manifests.try_next().await? {
            let constants = self.identity_columns(table.metadata.spec(manifest.spec_id)?);
            let filter = &filters[&manifest.spec_id];
            for listed in manifest.files() {
                if !filter.passes(&listed.partition) {
                    request.skipped.add_files(1);
                    let partition = (manifest.spec_id, &listed.partition);
                    request.skipped.add_partition(partition);
                    continue;
                }
                files.push(self.data_file(listed, &constants, request.columns, &deletes)?);
            }
        }
        Ok(files)
    }
}

impl SnapshotPlanner {
    /// Every data file of some manifests, with the deletes among them and without bounds.
    pub(crate) async fn files_in(
        &self,
        manifests: Vec<&ManifestFile>,
    ) -> Result<Vec<(ListedFile, DataFile)>> {
        let (of_deletes, of_data): (Vec<_>, _) = manifests
            .into_iter()
            .partition(|listed| listed.holds_deletes);
        let deletes = DeleteIndex::load(&self.table, of_deletes).await?;
        let mut files = Vec::new();
        let mut manifests = manifest::load_all(&self.table, of_data);
        while let Some(manifest) = manifests.try_next().await? {
            let constants = self.identity_columns(self.table.metadata.spec(manifest.spec_id)?);
            for listed in manifest.files() {
                files.push((
                    listed.clone(),
                    self.data_file(listed, &constants, &[], &deletes)?,
                ));
            }
        }
        Ok(files)
    }

    fn data_file(
        &self,
        listed: ListedFile,
        identity_columns: &[(usize, usize)],
        bounded: &[usize],
        deletes: &Arc<DeleteIndex>,
    ) -> Result<DataFile> {
        let mut file = file_size::data_file(&self.table, &listed, &self.columns.mapping)?;
        file.constants = self.constants(&listed, identity_columns)?;
        file.bounds = bounded
            .iter()
            .filter_map(|&column| Some((column, self.bounds(&listed, column)?)))
            .collect();
        file.first_row_id = listed.first_row_id;
        file.row_version = listed.first_row_id.map(|_| listed.sequence_number);
        file.deletes = deletes.of(listed);
        Ok(file)
    }

    /// The position of each column that a spec partitions by, and of its value in a partition.
    fn identity_columns(&self, spec: &PartitionSpec) -> Vec<(usize, usize)> {
        let positions = |id| {
            let value = spec.identity_of(id)?;
            Some((self.columns.position(id)?, value))
        };
        let fields = self.columns.fields.iter();
        fields.filter_map(|field| positions(field.id)).collect()
    }

    /// The files of a migrated Hive table do not store these columns at all.
    fn constants(
        &self,
        file: &ListedFile,
        identity_columns: &[(usize, usize)],
    ) -> Result<Vec<(usize, ScalarValue)>> {
        let constant = |&(column, value): &(usize, usize)| {
            let value = match &file.partition[value] {
                Some(value) => value.to_scalar(self.columns.data_type(column)),
                None => Some(ScalarValue::Null),
            };
            value.map(|value| (column, value)).ok_or_else(|| {
                Error::corrupt(format!(
                    "the partition of file {} has a value that does not fit column `{}`",
                    file.path, self.columns.fields[column].name
                ))
            })
        };
        identity_columns.iter().map(constant).collect()
    }

    fn bounds(&self, file: &ListedFile, column: usize) -> Option<ColumnBounds> {
        let data_type = self.columns.data_type(column);
        if data_type.is_nested() {
            return None;
        }
        // ORC's statistics are in milliseconds, and some writers copy them as they are.
        let slack = match data_type {
            DataType::Timestamp(unit, _) if &*file.format == "ORC" => {
                ticks_per_day(*unit) / 86_400_000
            }
            _ => 0,
        };
        let bound = |bytes: Option<&[u8]>, slack: i128| {
            match Literal::from_bound(bytes?, data_type)? {
                Literal::Integer(value) => Literal::Integer(value + slack),
                other => other,
            }
            .to_scalar(data_type)
        };
        let known = file.statistics(self.columns.fields[column].id);
        let min = bound(known.lower, -slack);
        let max = bound(known.upper, slack);
        Some(ColumnBounds::new(min, max, known.nulls))
    }
}
