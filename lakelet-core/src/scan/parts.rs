//! Takes a scan apart into plain data, and puts it together again on a worker.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::deletes::CONCURRENT_LOADS;
use super::skips::Extent;
use super::source::{Origin, SharedSource, as_shared_scan};
pub use super::splits::Piece;
use super::{ColumnSource, DataFile, Deleted, DeletedKeys, Skipped, splits};
use crate::storage::{Loan, Location, Storage};
use crate::{Error, Result};

type Plan = Arc<dyn ExecutionPlan>;

/// All that a shared scan needs, but for the session's secrets.
#[derive(Debug)]
pub struct ScanPart {
    /// The table's name, for errors.
    pub table: String,
    /// All of the table's columns.
    pub schema: SchemaRef,
    /// What the scan gives, in terms of those.
    pub projection: ProjectionExprs,
    /// A licence to skip rows.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    /// How many rows each thread gives at most.
    pub limit: Option<usize>,
    /// Whether anything may be skipped.
    pub pruning: bool,
    /// The folders that it may read, if it is a confined client's.
    pub fence: Option<Vec<String>>,
    /// The keys that the table's catalog has lent, if it has.
    pub loan: Option<Arc<Loan>>,
    /// The work of each thread.
    pub groups: Vec<Vec<Piece>>,
}

impl ScanPart {
    /// `None` if the step is no shared scan.
    pub fn of(step: &Plan) -> Option<Self> {
        let (scan, source) = as_shared_scan(step)?;
        Some(Self {
            table: source.origin.name.to_string(),
            schema: Arc::clone(source.schema.table_schema()),
            projection: source.projection.clone(),
            predicate: source.predicate.clone(),
            limit: scan.limit,
            pruning: source.origin.pruning,
            fence: source.origin.storage.fence().map(|fence| fence.folders()),
            loan: source.origin.storage.own_loan(),
            groups: scan.file_groups.iter().map(splits::pieces_in).collect(),
        })
    }

    /// The storage that the scan must read through, on an engine that has this one.
    pub fn storage_within(storage: &Storage, fence: Option<&[String]>) -> Result<Storage> {
        let Some(folders) = fence else {
            return Ok(storage.counting_apart());
        };
        let folders = folders.iter().map(|folder| Location::parse(folder));
        Ok((storage.counting_apart()).fenced(&folders.collect::<Result<Vec<_>>>()?))
    }

    /// The scan, reading through what [`Self::storage_within`] gave.
    pub fn into_plan(self, storage: Storage, config: Arc<ConfigOptions>) -> Plan {
        let files = Extent::of(&distinct_files(self.groups.iter().flatten()));
        let metrics = Skipped::default().metrics(files, storage.traffic());
        let origin = Origin {
            name: self.table.into(),
            storage,
            pruning: self.pruning,
            progress: Arc::default(),
        };
        let mut source =
            SharedSource::new(origin, self.schema, &[], self.predicate, config, metrics);
        source.projection = self.projection;
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file_groups(self.groups.into_iter().map(splits::one_group).collect())
            .with_limit(self.limit);
        DataSourceExec::from_data_source(scan.build())
    }
}

/// The size of the files that a step reads, if it is a shared scan.
pub fn scanned_bytes(step: &Plan) -> Option<u64> {
    let sizes = pieces_of(as_shared_scan(step)?.0).map(|piece| piece.size());
    Some(sizes.fold(0, u64::saturating_add))
}

/// The keys that a step reads with, if it is a shared scan and they are lent.
pub fn loan_of(step: &Plan) -> Option<Arc<Loan>> {
    as_shared_scan(step)?.1.origin.storage.own_loan()
}

/// Scans that together read what a shared scan does, each about as many bytes, on as many threads.
pub fn shares(step: &Plan, count: usize) -> Option<Vec<Plan>> {
    let (scan, source) = as_shared_scan(step)?;
    let files = distinct_files(&Vec::from_iter(pieces_of(scan)));
    let shares = splits::shares(files, count, scan.file_groups.len(), &source.config);
    let with_groups = |groups| {
        let mut scan = scan.clone();
        scan.file_groups = groups;
        DataSourceExec::from_data_source(scan) as Plan
    };
    Some(shares.into_iter().map(with_groups).collect())
}

/// The plan with the deleted rows of all its files in memory, where [`deleted_in`] finds them.
pub async fn with_deletes_loaded(plan: Plan) -> Result<Plan> {
    let mut files = Vec::new();
    plan.apply(|step| {
        if let Some((scan, _)) = as_shared_scan(step) {
            files.extend(distinct_files(&Vec::from_iter(pieces_of(scan))));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let load = |file: &Arc<DataFile>| {
        let deletes = file.deletes.clone()?;
        let file = Arc::clone(file);
        let loaded = async move {
            let mut loaded = DataFile::clone(&file);
            loaded.deletes = Some(Arc::new(deletes.load().await?));
            Ok::<_, Error>((Arc::as_ptr(&file).addr(), Arc::new(loaded)))
        };
        Some(loaded.boxed())
    };
    let loads = stream::iter(Vec::from_iter(files.iter().filter_map(load)));
    let loads = loads.buffer_unordered(CONCURRENT_LOADS);
    let loaded: HashMap<_, _> = loads.try_collect().await?;

    let replaced = plan.transform_up(|step| {
        let Some((scan, _)) = as_shared_scan(&step) else {
            return Ok(Transformed::no(step));
        };
        let mut scan = scan.clone();
        for group in &mut scan.file_groups {
            let mut pieces = splits::pieces_in(group);
            for Piece { file, .. } in &mut pieces {
                if let Some(loaded) = loaded.get(&Arc::as_ptr(file).addr()) {
                    *file = Arc::clone(loaded);
                }
            }
            *group = splits::one_group(pieces);
        }
        let step: Plan = DataSourceExec::from_data_source(scan);
        Ok(Transformed::yes(step))
    });
    Ok(replaced?.data)
}

/// The deleted rows of a file. It is an error if it has some that are not loaded.
pub fn deleted_in(file: &DataFile) -> Result<Option<&Deleted>> {
    let loaded = |deletes| <dyn std::any::Any>::downcast_ref(deletes);
    let not_loaded = || Error::internal(format!("the deletes of {} are not loaded", file.location));
    (file.deletes.as_deref())
        .map(|deletes| loaded(deletes).ok_or_else(not_loaded))
        .transpose()
}

/// What [`DeletedKeys::new`] takes.
#[derive(Debug)]
pub struct KeysPart {
    /// Where the key's columns are in data files.
    pub sources: Vec<ColumnSource>,
    /// The deleted keys.
    pub keys: RecordBatch,
}

impl KeysPart {
    /// Takes a set apart.
    pub fn of(keys: &DeletedKeys) -> Result<Self> {
        Ok(Self {
            sources: keys.sources.clone(),
            keys: keys.to_batch()?,
        })
    }
}

fn pieces_of(scan: &FileScanConfig) -> impl Iterator<Item = Piece> {
    scan.file_groups.iter().flat_map(splits::pieces_in)
}

/// The pieces of a file follow one another.
fn distinct_files<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Vec<Arc<DataFile>> {
    let mut files = Vec::from_iter(pieces.into_iter().map(|piece| Arc::clone(&piece.file)));
    files.dedup_by(|a, b| Arc::ptr_eq(a, b));
    files
}
