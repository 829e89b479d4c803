//! Chooses the row groups and the pages that a read needs.

use std::ops::Range;
use std::sync::Arc;

use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::datasource::physical_plan::parquet::{
    PagePruningAccessPlanFilter, ParquetAccessPlan, RowGroupAccess, RowGroupAccessPlanFilter,
};
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::PruningPredicate;

use super::{ParquetFile, bloom};
use crate::scan::{ReadRequest, pruning};
use crate::{Error, Result};

/// What to read of one row group.
#[derive(Debug)]
pub(super) struct WantedRows {
    pub(super) group: usize,
    /// The position in the file of its first row.
    pub(super) first_row: u64,
    pub(super) count: u32,
    /// The rows of the pages that may match, where not all may.
    pub(super) pages: Option<RowSelection>,
}

impl WantedRows {
    /// False if it has none of these positions in its file, which ascend.
    fn keep_only(&mut self, positions: &[u64]) -> bool {
        let from = |row| positions.partition_point(|position| *position < row);
        let own = &positions[from(self.first_row)..from(self.first_row + u64::from(self.count))];
        let rows = own
            .iter()
            .map(|position| (position - self.first_row) as usize);
        self.pages = Some(RowSelection::from_consecutive_ranges(
            rows.map(|row| row..row + 1),
            self.count as usize,
        ));
        !own.is_empty()
    }

    pub(super) fn runs(&self) -> Vec<Range<u32>> {
        let Some(selection) = &self.pages else {
            return Vec::from_iter((self.count > 0).then_some(0..self.count));
        };
        let mut runs = Vec::new();
        let mut start = 0_usize;
        for selector in selection.iter() {
            let end = (start.saturating_add(selector.row_count)).min(self.count as usize);
            if !selector.skip && start < end {
                runs.push(start as u32..end as u32);
            }
            start = end;
        }
        runs
    }
}

/// The metadata to read them by, and the row groups that start in the request's range and may match.
pub(super) async fn wanted_rows(
    file: &ParquetFile,
    request: &ReadRequest,
) -> Result<(Arc<ParquetMetaData>, Vec<WantedRows>)> {
    let mut metadata = Arc::clone(&file.footer.metadata);
    let mut wanted = in_range(&metadata, request)?;
    if let Some(positions) = &file.bytes.file.only_rows {
        wanted.retain_mut(|rows| rows.keep_only(positions));
        let has_index = |rows: &WantedRows| {
            metadata
                .row_group(rows.group)
                .columns()
                .iter()
                .any(|chunk| chunk.offset_index_offset().is_some())
        };
        if request.config.execution.parquet.enable_page_index && wanted.iter().any(has_index) {
            metadata = file
                .bytes
                .cached(0, file.footer.load_page_index(file.object.clone()))
                .await?;
        }
        return Ok((metadata, wanted));
    }
    let Some((predicate, groups)) = by_bounds(file, request, wanted.iter().map(|rows| rows.group))
    else {
        return Ok((metadata, wanted));
    };
    let options = &request.config.execution.parquet;
    let schema = &file.footer.schema;
    let descriptor = metadata.file_metadata().schema_descr_ptr();
    let metrics = metrics_of(file, request);
    let is_mixed = (groups.row_group_indexes()).any(|group| !groups.is_fully_matched()[group]);
    let mut plan = groups.build();

    if options.bloom_filter_on_read {
        for group in bloom::ruled_out(file, &predicate, plan.row_group_indexes()).await? {
            metrics.row_groups_pruned_bloom_filter.add_pruned(1);
            plan.skip(group);
        }
    }
    if options.enable_page_index && is_mixed && has_page_bounds(file, &predicate, &plan) {
        let pages = PagePruningAccessPlanFilter::new(&predicate, Arc::clone(schema));
        if pages.filter_number() > 0 {
            let load = file.footer.load_page_index(file.object.clone());
            metadata = file.bytes.cached(0, load).await?;
            plan = pages.prune_plan_with_page_index(plan, schema, &descriptor, &metadata, &metrics);
        }
    }

    wanted.retain_mut(|rows| match &plan.inner()[rows.group] {
        RowGroupAccess::Skip => false,
        RowGroupAccess::Scan => true,
        RowGroupAccess::Selection(selection) => {
            rows.pages = (selection.skipped_row_count() > 0).then(|| selection.clone());
            selection.selects_any()
        }
    });
    Ok((metadata, wanted))
}

fn metrics_of(file: &ParquetFile, request: &ReadRequest) -> ParquetFileMetrics {
    ParquetFileMetrics::new(
        request.partition,
        file.bytes.file.location.path().as_ref(),
        &request.metrics,
    )
}

/// What bounds can tell of the predicate, and those of these row groups that may match it.
pub(super) fn by_bounds(
    file: &ParquetFile,
    request: &ReadRequest,
    groups: impl Iterator<Item = usize>,
) -> Option<(Arc<dyn PhysicalExpr>, RowGroupAccessPlanFilter)> {
    let (metadata, schema) = (&file.footer.metadata, &file.footer.schema);
    let predicate = pruning::on_bounds(request.predicate.as_ref()?, schema)?;
    let mut plan = ParquetAccessPlan::new_none(metadata.num_row_groups());
    groups.for_each(|group| plan.scan(group));
    let mut kept = RowGroupAccessPlanFilter::new(plan);
    if request.config.execution.parquet.pruning
        && let Ok(by_bounds) = PruningPredicate::try_new(Arc::clone(&predicate), schema.clone())
    {
        let descriptor = metadata.file_metadata().schema_descr();
        kept.prune_by_statistics(
            schema,
            descriptor,
            metadata.row_groups(),
            &by_bounds,
            &metrics_of(file, request),
        );
    }
    Some((predicate, kept))
}

fn in_range(metadata: &ParquetMetaData, request: &ReadRequest) -> Result<Vec<WantedRows>> {
    let mut wanted = Vec::new();
    let mut first_row = 0;
    for (group, stored) in metadata.row_groups().iter().enumerate() {
        let count = u32::try_from(stored.num_rows())
            .map_err(|_| Error::corrupt("a row group's row count is negative or over 4 billion"))?;
        let start = (stored.columns().first()).map_or(0, |column| column.data_page_offset().max(0));
        if count > 0 && request.range.contains(&(start as u64)) {
            wanted.push(WantedRows {
                group,
                first_row,
                count,
                pages: None,
            });
        }
        first_row += u64::from(count);
    }
    Ok(wanted)
}

fn has_page_bounds(
    file: &ParquetFile,
    predicate: &Arc<dyn PhysicalExpr>,
    plan: &ParquetAccessPlan,
) -> bool {
    let Some(group) = plan.row_group_index_iter().next() else {
        return false;
    };
    let chunks = file.footer.metadata.row_group(group).columns();
    (collect_columns(predicate).iter())
        .flat_map(|column| file.footer.leaves(column.index()))
        .any(|leaf| chunks[leaf].column_index_offset().is_some())
}
