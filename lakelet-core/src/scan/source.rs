//! Runs a scan: the node that DataFusion pushes projections and filters into, and asks for rows.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::projection::{ProjectionExprs, Projector};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_dynamic_physical_expr, is_volatile};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use futures::{FutureExt, StreamExt, future, stream};
use object_store::ObjectStore;

use super::read_ahead::{Batches, Window};
use super::splits::{Bundle, Piece};
use super::{DataFile, InKeys, ReadRequest, file_rows, pruning};
use crate::Context;
use crate::context::{Progress, TableContext};
use crate::expressions::with_columns_replaced;
use crate::storage::Storage;

/// What a running scan needs of its table's context.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) name: Arc<str>,
    pub(super) storage: Storage,
    pub(super) pruning: bool,
    pub(super) progress: Arc<Progress>,
}

impl Origin {
    pub(super) fn of(context: &TableContext) -> Self {
        Self {
            name: Arc::clone(&context.name),
            storage: context.storage.clone(),
            pruning: context.pruning(),
            progress: Arc::clone(&context.progress),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct SharedSource {
    pub(super) origin: Origin,
    pub(super) schema: TableSchema,
    pub(super) projection: ProjectionExprs,
    /// Only a licence to skip: the filter that it came from stays in the plan.
    pub(super) predicate: Option<Arc<dyn PhysicalExpr>>,
    pub(super) config: Arc<ConfigOptions>,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedSource {
    pub(super) fn new(
        origin: Origin,
        schema: SchemaRef,
        projection: &[usize],
        predicate: Option<Arc<dyn PhysicalExpr>>,
        config: Arc<ConfigOptions>,
        metrics: ExecutionPlanMetricsSet,
    ) -> Self {
        Self {
            origin,
            projection: ProjectionExprs::from_indices(projection, &schema),
            schema: schema.into(),
            predicate,
            batch_size: config.execution.batch_size,
            config,
            metrics,
        }
    }

    fn with_conditions(&self, conditions: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        let mut all: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
        let both = self.predicate.iter().chain(&conditions);
        for condition in both.flat_map(split_conjunction) {
            if !is_volatile(condition) && !all.contains(condition) {
                all.push(Arc::clone(condition));
            }
        }
        Self {
            predicate: conjunction_opt(all),
            ..self.clone()
        }
    }
}

pub(super) fn as_shared_scan(
    plan: &Arc<dyn ExecutionPlan>,
) -> Option<(&FileScanConfig, &SharedSource)> {
    plan.downcast_ref::<DataSourceExec>()?
        .downcast_to_file_source()
}

/// If the plan is a shared scan, one that may skip the rows of its output that fail these conditions.
pub fn with_conditions(
    plan: &Arc<dyn ExecutionPlan>,
    conditions: &[Arc<dyn PhysicalExpr>],
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some((scan, source)) =
        as_shared_scan(plan).filter(|(scan, source)| scan.limit.is_none() && source.origin.pruning)
    else {
        return Ok(None);
    };
    let outputs = Vec::from_iter(source.projection.expr_iter());
    let on_table = |expr| with_columns_replaced(expr, |column| outputs.get(column).cloned());
    let mut scan = scan.clone();
    let conditions = conditions.iter().filter_map(on_table).collect();
    scan.file_source = Arc::new(source.with_conditions(conditions));
    Ok(Some(DataSourceExec::from_data_source(scan)))
}

impl FileSource for SharedSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let table = Arc::clone(self.schema.table_schema());
        let columns = self.projection.column_indices();
        let read_schema = table.project(&columns)?;
        let reassigned = |expr| reassign_expr_columns(expr, &read_schema);
        let projection = self.projection.clone().try_map_exprs(reassigned)?;
        let reader = PieceReader {
            origin: self.origin.clone(),
            table,
            projector: projection.make_projector(&read_schema)?,
            skipped: MetricBuilder::new(&self.metrics)
                .counter("pieces_skipped_by_dynamic_filter", partition),
            request: ReadRequest {
                columns,
                range: 0..u64::MAX,
                predicate: self.predicate.clone(),
                deleted: None,
                with_positions: false,
                batch_size: self.batch_size,
                stops_early: scan.limit.is_some(),
                config: Arc::clone(&self.config),
                metrics: self.metrics.clone(),
                partition,
            },
        };
        let memory = self.origin.storage.memory().clone();
        let window = Window::new(scan.file_groups.len(), scan.limit.is_some(), memory);
        Ok(Arc::new(Opener {
            reader: Arc::new(reader),
            window: Arc::new(window),
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_size,
            ..self.clone()
        })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "shared_scan"
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after) = match format {
            DisplayFormatType::TreeRender => ("", "\n"),
            _ => (", ", ""),
        };
        write!(f, "{before}table={}{after}", self.origin.name)?;
        self.predicate
            .iter()
            .try_for_each(|predicate| write!(f, "{before}predicate={predicate}{after}"))
    }

    /// The files were cut at planning, where it is known which of them can be.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let answers = vec![PushedDown::No; filters.len()];
        let not_applied = FilterPushdownPropagation::with_parent_pushdown_result(answers);
        if filters.is_empty() || !self.origin.pruning {
            return Ok(not_applied);
        }
        Ok(not_applied.with_updated_node(Arc::new(self.with_conditions(filters)) as _))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(Some(Arc::new(Self {
            projection: self.projection.try_merge(projection)?,
            ..self.clone()
        })))
    }
}

struct Opener {
    reader: Arc<PieceReader>,
    window: Arc<Window>,
}

impl FileOpener for Opener {
    fn open(&self, entry: PartitionedFile) -> Result<FileOpenFuture> {
        let bundle = entry
            .extension::<Arc<Bundle>>()
            .ok_or_else(|| internal_datafusion_err!("a scan lost its file list"))?;
        let batches = match bundle.0.as_slice() {
            [only] => Arc::clone(&self.reader).rows(only),
            pieces => {
                let when_polled = |piece: &Piece| {
                    let size = piece.size();
                    let piece = piece.clone();
                    let reader = Arc::clone(&self.reader);
                    let batches = stream::once(async move { reader.rows(&piece) });
                    (size, batches.flatten().boxed())
                };
                let schema = Arc::clone(self.reader.projector.output_schema());
                Arc::clone(&self.window).read(schema, pieces.iter().map(when_polled).collect())
            }
        };
        Ok(future::ok(batches).boxed())
    }
}

struct PieceReader {
    origin: Origin,
    table: SchemaRef,
    /// For a whole file, in terms of the table.
    request: ReadRequest,
    projector: Projector,
    skipped: Count,
}

impl PieceReader {
    fn rows(self: Arc<Self>, Piece { file, range }: &Piece) -> Batches {
        let progress = Arc::clone(&self.origin.progress);
        let size = range.end - range.start;
        let ending = stream::poll_fn(move |_| {
            progress.add_scanned(size);
            Poll::Ready(None)
        });
        if !self.may_match(file) {
            self.skipped.add(1);
            return ending.boxed();
        }
        // The last piece has no end, so that no offset in a damaged footer can leave rows out of all.
        let is_last = range.end == file.size;
        let end = if is_last { u64::MAX } else { range.end };
        let request = ReadRequest {
            range: range.start..end,
            ..self.request.clone()
        };
        let storage = self.origin.storage.clone();
        let batches = file_rows::rows(storage, Arc::clone(file), Arc::clone(&self.table), request);
        let project = move |batch: crate::Result<_>| {
            let batch = batch.context(|| format!("cannot read table {}", self.origin.name))?;
            self.projector.project_batch(&batch)
        };
        batches.map(project).chain(ending).boxed()
    }

    /// A join or a top-k may have narrowed the predicate since planning.
    fn may_match(&self, file: &Arc<DataFile>) -> bool {
        let Some(predicate) = self.request.predicate.as_ref() else {
            return true;
        };
        if pruning::lacks_join_key(file, &self.table, predicate) {
            return false;
        }
        let mut files = vec![Arc::clone(file)];
        let narrows = |part| is_dynamic_physical_expr(part) || part.is::<InKeys>();
        if split_conjunction(predicate).into_iter().any(narrows) {
            pruning::by_bounds(&mut files, &self.table, Arc::clone(predicate));
        }
        !files.is_empty()
    }
}
