//! Plans a version's files for the shared scan.
//!
//! A file that holds finished rows is read `direct`ly. Files that must be combined, by primary key
//! or by row id, become one entry of the file list, whose reader is the library's: see `merged`.

mod blame;
mod casts;
mod direct;
mod library;
mod merge_memory;
mod merged;
mod predicate;
mod recipe;
mod retyped;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use lakelet_core::Result;
use lakelet_core::format::TableContext;
use lakelet_core::scan::{
    BatchStream, DataFile, FilePlanner, ReadRequest, ScanRequest, SharedScan,
};
use paimon::DataSplit;
use paimon::spec::Predicate;

use self::direct::DirectFiles;
use self::library::LibraryScan;
use self::merged::MergedFiles;
pub(crate) use self::recipe::reader_from;
use crate::schema::Schema;
use crate::values;
use crate::version::{Version, Wanted};

/// The schemas that files were written under, by id.
type FileSchemas = BTreeMap<i64, Arc<Schema>>;

/// The rows of `layers`, which all have the columns of `schema`. Each partition comes from the first
/// layer that has it.
pub(crate) async fn provider(
    context: &TableContext,
    schema: &Schema,
    layers: Vec<Arc<Version>>,
) -> Result<Arc<dyn TableProvider>> {
    if let [version] = layers.as_slice()
        && context.library_reader()
        && LibraryScan::suits(version).await?
    {
        return LibraryScan::provider(context, version);
    }
    let planner = Planner {
        columns: schema.columns(),
        partition_columns: schema.partition_columns(),
        layers,
        reads_directly: !context.library_reader(),
    };
    Ok(SharedScan::provider(context.clone(), Arc::new(planner)))
}

/// All the columns of the rows that the files of a split come to, in the order of their keys.
pub(crate) async fn merge(version: &Version, split: &DataSplit) -> Result<BatchStream> {
    let version = Arc::new(version.clone());
    let schemas = Arc::new(schemas_of(&version, &[split]).await?);
    let file = Arc::new(MergedFiles::new(&version, schemas, None).of_split(split)?);
    let opened = file.reader.open(&file, &version.branch.storage).await?;
    let columns = (0..opened.schema().fields().len()).collect();
    opened.read(ReadRequest::new(columns)).await
}

/// For each of some splits of a version, its entries of a scan's file list, from which any column can be read.
pub(crate) async fn files_by_split(
    version: &Version,
    splits: &[&DataSplit],
) -> Result<Vec<Vec<DataFile>>> {
    let planner = Planner {
        columns: version.schema.columns(),
        partition_columns: version.schema.partition_columns(),
        layers: Vec::new(),
        reads_directly: true,
    };
    let columns = Vec::from_iter(0..planner.columns.fields().len());
    planner
        .files_of(&Arc::new(version.clone()), splits, None, &columns)
        .await
}

#[derive(Debug)]
struct Planner {
    columns: SchemaRef,
    partition_columns: Vec<usize>,
    layers: Vec<Arc<Version>>,
    reads_directly: bool,
}

#[async_trait]
impl FilePlanner for Planner {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.columns)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.partition_columns.clone()
    }

    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let mut files = Vec::new();
        let mut taken = HashSet::new();
        for (depth, version) in self.layers.iter().enumerate() {
            let schema = &version.schema.table;
            let on_partitions = predicate::over(schema.partition_keys(), schema, request.filters);
            let on_keys = predicate::over(&schema.trimmed_primary_keys(), schema, request.filters);
            // A partition hides those of later layers even if none of its rows match.
            let is_last = depth + 1 == self.layers.len();
            let conditions = [on_partitions, on_keys.clone().filter(|_| is_last)];
            let predicate = predicate::all(conditions.into_iter().flatten().collect());

            let planned = version.splits(Wanted::Visible(predicate)).await?;
            let skipped = version.files_beside(&planned).await?;
            request.skipped.add_files(skipped);
            let is_new = |split: &&DataSplit| !taken.contains(&partition_of(split));
            let splits: Vec<_> = planned.iter().filter(is_new).collect();
            files.extend(
                self.files_of(version, &splits, on_keys, request.columns)
                    .await?
                    .into_iter()
                    .flatten(),
            );
            if !is_last {
                taken.extend(version.splits(Wanted::All).await?.iter().map(partition_of));
            }
        }
        Ok(files)
    }
}

impl Planner {
    async fn files_of(
        &self,
        version: &Arc<Version>,
        splits: &[&DataSplit],
        on_keys: Option<Predicate>,
        columns: &[usize],
    ) -> Result<Vec<Vec<DataFile>>> {
        let schemas = Arc::new(schemas_of(version, splits).await?);
        let direct = DirectFiles::new(version, &schemas, columns);
        let merged = MergedFiles::new(version, Arc::clone(&schemas), on_keys);
        let partition_fields = version.schema.table.partition_fields();

        let mut files = Vec::with_capacity(splits.len());
        for split in splits {
            let mut parts = if self.reads_directly
                && let Some(parts) = direct.of_split(split)?
            {
                parts
            } else {
                vec![merged.of_split(split)?]
            };
            let values = values::of_row(split.partition(), &partition_fields)?;
            let constants = Vec::from_iter(self.partition_columns.iter().copied().zip(values));
            parts
                .iter_mut()
                .for_each(|file| file.constants.clone_from(&constants));
            files.push(parts);
        }
        Ok(files)
    }
}

async fn schemas_of(version: &Version, splits: &[&DataSplit]) -> Result<FileSchemas> {
    let files = splits.iter().flat_map(|split| split.data_files());
    let ids: BTreeSet<_> = files.map(|file| file.schema_id).collect();
    let mut schemas = FileSchemas::new();
    for id in ids {
        // That of a CREATE OR REPLACE is not yet stored.
        let is_own = id == version.schema.table.id();
        schemas.insert(
            id,
            if is_own {
                Arc::clone(&version.schema)
            } else {
                version.branch.schema(id).await?
            },
        );
    }
    Ok(schemas)
}

pub(crate) fn partition_of(split: &DataSplit) -> Vec<u8> {
    match split.partition().arity() {
        // Writers spell the empty row in more than one way.
        0 => Vec::new(),
        _ => split.partition().data().to_vec(),
    }
}
