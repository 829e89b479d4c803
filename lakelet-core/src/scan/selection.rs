//! Which of a table's files a scan reads.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::deletes::CONCURRENT_LOADS;
use super::skips::{Extent, Skipped};
use super::{DataFile, ScanRequest, SharedScan, ValueFilter, pruning};
use crate::Result;

/// A query's filters, ready to choose among the files of any version.
#[derive(Debug)]
pub(super) struct Selection {
    pub(super) filters: Vec<Expr>,
    /// Those that the query reads or filters on.
    pub(super) columns: Vec<usize>,
    pub(super) partition_filter: ValueFilter,
    /// All the filters as one.
    pub(super) predicate: Option<Arc<dyn PhysicalExpr>>,
}

impl Selection {
    pub(super) async fn files(
        &self,
        table: &SharedScan,
        skipped: &Skipped,
    ) -> Result<Vec<Arc<DataFile>>> {
        let request = ScanRequest {
            filters: &self.filters,
            columns: &self.columns,
            partition_filter: &self.partition_filter,
            skipped,
        };
        let files = table.planner.plan(&request).await?;
        let mut files = Vec::from_iter(files.into_iter().map(Arc::new));
        let planned = Extent::of(&files);
        let columns = &table.partition_columns;
        pruning::by_partition(&mut files, &table.schema, columns, &self.partition_filter)?;
        if let Some(predicate) = &self.predicate {
            pruning::by_bounds(&mut files, &table.schema, Arc::clone(predicate));
        }
        let kept = Extent::of(&files);
        skipped.add_partitions(planned.partitions - kept.partitions);
        skipped.add_files(planned.files - kept.files);
        Ok(files)
    }
}

/// The scans that have been planned of one table.
pub(crate) type ScanLog = Arc<Mutex<Vec<Arc<PlannedScan>>>>;

#[derive(Debug)]
pub(crate) struct PlannedScan {
    pub(super) selection: Selection,
    pub(super) files: Vec<Arc<DataFile>>,
    pub(super) schema: SchemaRef,
}

impl PlannedScan {
    /// Whether the scan would read the same rows from another version of its table.
    pub(crate) async fn is_same_in(&self, table: &SharedScan) -> Result<bool> {
        // Columns go by position, and new ones may have been added at the end.
        if !table.schema.fields().starts_with(self.schema.fields()) {
            return Ok(false);
        }
        let key = |file: &DataFile| (file.location.clone(), file.identity());
        let files = self.selection.files(table, &Skipped::default()).await?;
        let now: HashMap<_, _> = files.iter().map(|file| (key(file), file)).collect();
        let then = self.files.iter();
        let pairs = then.map(|file| Some(has_same_deletes(file, now.get(&key(file))?)));
        match pairs.collect::<Option<Vec<_>>>() {
            Some(checks) if files.len() == self.files.len() => {
                let checks = stream::iter(checks).buffer_unordered(CONCURRENT_LOADS);
                checks.try_all(std::future::ready).await
            }
            _ => Ok(false),
        }
    }
}

async fn has_same_deletes(then: &DataFile, now: &DataFile) -> Result<bool> {
    Ok(then.deleted().await?.is_same_as(&now.deleted().await?))
}
