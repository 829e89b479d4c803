//! `SET lakelet.scan.reader = 'library'`: the whole scan is `paimon-datafusion`'s.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType as ArrowType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use lakelet_core::format::TableContext;
use lakelet_core::{Context, Error, Result};
use paimon::spec::{DataField, DataType};
use paimon_datafusion::PaimonTableProvider;

use super::{blame, casts};
use crate::schema::{Schema, contains, timestamp_precision};
use crate::version::Version;
use crate::{error, options};

#[derive(Debug)]
pub(super) struct LibraryScan {
    context: TableContext,
    version: Arc<Version>,
    inner: PaimonTableProvider,
    /// Without the `_ROW_ID` that the library adds to some tables.
    schema: SchemaRef,
}

impl LibraryScan {
    /// Whether `paimon-datafusion` gives the right rows with no help. If not, the library's reader
    /// is driven by the shared scan instead.
    pub(super) async fn suits(version: &Version) -> Result<bool> {
        let old_schemas = version.branch.all_schemas().await?;
        let schema = &version.schema;
        let is_plain = |field: &DataField| {
            let mut old_forms = old_schemas.iter().filter_map(|old| old.field(field.id()));
            schema.refusal(field).is_none()
                && old_forms.all(|old| casts::is_widening(old.data_type(), field.data_type()))
        };
        // Tables from before Paimon 0.8 do not say which of their files hold deletes.
        let may_hide_deletes = old_schemas.iter().any(|old| old.table.version() < 3)
            && !schema.table.primary_keys().is_empty();
        // From ORC it takes no timestamp of the far future, and leaves a CHAR padded.
        let is_orc = |old: &Arc<Schema>| old.table.core_options().file_format() == "orc";
        let is_delicate = |part: &DataType| {
            timestamp_precision(part).is_some() || matches!(part, DataType::Char(_))
        };
        let has_delicate_part = |field: &DataField| contains(field.data_type(), &is_delicate);
        let may_misread_orc =
            old_schemas.iter().any(is_orc) && schema.table.fields().iter().any(has_delicate_part);
        Ok(version.snapshot.is_some()
            && !may_misread_orc
            && !may_hide_deletes
            && !options::skips_stored_deletes(&schema.table)
            && schema.table.fields().iter().all(is_plain))
    }

    pub(super) fn provider(
        context: &TableContext,
        version: &Arc<Version>,
    ) -> Result<Arc<dyn TableProvider>> {
        let table = version.library_table(&version.schema.table, &version.files, &[])?;
        let inner = PaimonTableProvider::try_new(table).map_err(from_plan)?;
        let columns = Vec::from_iter(0..version.schema.table.fields().len());
        Ok(Arc::new(Self {
            context: context.clone(),
            version: Arc::clone(version),
            schema: Arc::new(inner.schema().project(&columns)?),
            inner,
        }))
    }

    /// The library skips files by bounds that leave out NaN, or that were rounded.
    fn can_prune_by(&self, filter: &Expr) -> bool {
        let is_safe = |name: &str| {
            self.schema.field_with_name(name).is_ok_and(|field| {
                let data_type = field.data_type();
                data_type.is_integer() || data_type.is_string() || data_type == &ArrowType::Date32
            })
        };
        self.context.pruning() && filter.column_refs().iter().all(|used| is_safe(&used.name))
    }
}

#[async_trait]
impl TableProvider for LibraryScan {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if self.can_prune_by(filter) {
                return TableProviderFilterPushDown::Inexact;
            }
            TableProviderFilterPushDown::Unsupported
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let all = Vec::from_iter(0..self.schema.fields().len());
        let projection = projection.unwrap_or(&all);
        let limit = limit.filter(|_| self.context.pruning());
        let plan = async {
            self.version.manifests().await?;
            let plan = self.inner.scan(session, Some(projection), filters, limit);
            plan.await.map_err(from_plan)
        };
        Ok(Arc::new(NamingErrors {
            input: plan.await.context(|| self.context.cannot_read())?,
            context: self.context.clone(),
            version: Arc::clone(&self.version),
        }))
    }
}

fn from_plan(error: DataFusionError) -> Error {
    if let DataFusionError::External(cause) = error.find_root()
        && let Some(cause) = cause.downcast_ref()
    {
        return error::describe(cause);
    }
    error.into()
}

/// Passes the library's rows on, and adds the table and the file to its errors.
#[derive(Debug)]
struct NamingErrors {
    input: Arc<dyn ExecutionPlan>,
    context: TableContext,
    version: Arc<Version>,
}

impl DisplayAs for NamingErrors {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: table={}", self.name(), self.context.name())
    }
}

impl ExecutionPlan for NamingErrors {
    fn name(&self) -> &str {
        "PaimonLibraryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: (children.pop()).ok_or_else(|| Error::internal("a scan has lost its input"))?,
            context: self.context.clone(),
            version: Arc::clone(&self.version),
        }))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> PlanResult<Arc<Statistics>> {
        self.input.partition_statistics(partition)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, task)?.map_err(from_plan);
        let files = self.version.files.clone();
        let context = self.context.clone();
        let batches =
            blame::naming_file(batches, context.storage().clone(), move || files.recent());
        let batches = batches.map(move |batch| Ok(batch.context(|| context.cannot_read())?));
        let stream = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(stream))
    }
}
