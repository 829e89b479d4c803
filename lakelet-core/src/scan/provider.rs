//! Plans a scan: from a query's filters to groups of files for DataFusion to run.

use std::collections::HashSet;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::addresses::Addresses;
use super::file_rows::cannot_read_column;
use super::paths::{PATH_COLUMN, WithPaths};
use super::selection::{PlannedScan, ScanLog, Selection};
use super::skips::{Extent, Skipped};
use super::source::{Origin, SharedSource};
use super::{DataFile, FilePlanner, ScanRequest, UNREADABLE, ValueFilter, splits, statistics};
use crate::context::TableContext;
use crate::operators::failures::can_fail;
use crate::storage::Location;
use crate::{Context, Error, Result, types};

/// A DataFusion table over the files that a format plans.
#[derive(Clone, Debug)]
pub struct SharedScan {
    context: TableContext,
    pub(super) planner: Arc<dyn FilePlanner>,
    /// The planner's schema as plans use it: with string views, and without metadata.
    pub(super) schema: SchemaRef,
    pub(crate) partition_columns: Vec<usize>,
    log: Option<ScanLog>,
    /// Set for the target of a statement that changes rows. The schema then has hidden columns.
    addresses: Option<Arc<Addresses>>,
}

impl SharedScan {
    /// The table that a planner describes.
    pub fn provider(
        context: TableContext,
        planner: Arc<dyn FilePlanner>,
    ) -> Arc<dyn TableProvider> {
        let declared = planner.schema();
        let fields = declared.fields().iter().map(|field| {
            let field = types::rewrite(field, &mut |field| field.with_metadata(HashMap::new()));
            if field.data_type().is_string() {
                field.with_data_type(DataType::Utf8View)
            } else {
                field
            }
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<Field>>()));
        Arc::new(Self {
            context,
            partition_columns: planner.partition_columns(),
            planner,
            schema,
            log: None,
            addresses: None,
        })
    }

    pub(crate) fn of_list(
        context: TableContext,
        schema: SchemaRef,
        files: Vec<DataFile>,
    ) -> Arc<dyn TableProvider> {
        Self::provider(context, Arc::new(ListedFiles { schema, files }))
    }

    /// Where the files are that may hold rows which meet a condition.
    pub async fn locate(
        &self,
        condition: &Expr,
        session: &dyn Session,
    ) -> Result<HashSet<Location>> {
        let filters = Vec::from_iter(split_conjunction(condition).into_iter().cloned());
        let selection = self.selection(session, &[], &filters)?;
        let files = selection.files(self, &Skipped::default()).await?;
        Ok(files.iter().map(|file| file.location.clone()).collect())
    }

    pub(crate) fn logging_to(&self, log: ScanLog) -> Self {
        Self {
            log: Some(log),
            ..self.clone()
        }
    }

    /// The columns with the metadata that plans leave out.
    pub fn declared_schema(&self) -> SchemaRef {
        let declared = self.planner.schema();
        match &self.addresses {
            Some(addresses) => Arc::new(addresses.extend(&declared)),
            None => declared,
        }
    }

    pub(crate) fn addressed(&self, addresses: &Arc<Addresses>) -> Self {
        Self {
            schema: Arc::new(addresses.extend(&self.schema)),
            addresses: Some(Arc::clone(addresses)),
            ..self.clone()
        }
    }

    /// With the [`PATH_COLUMN`] after its own, unless it has one of that name or its rows are to change.
    pub fn with_paths(&self) -> Option<Self> {
        if self.addresses.is_some() || self.schema.index_of(PATH_COLUMN).is_ok() {
            return None;
        }
        let path = Arc::new(Field::new(PATH_COLUMN, DataType::Utf8View, true));
        Some(Self {
            schema: Arc::new(Schema::new(Vec::from_iter(
                self.schema.fields().iter().cloned().chain([path]),
            ))),
            planner: Arc::new(WithPaths(Arc::clone(&self.planner))),
            ..self.clone()
        })
    }

    /// The same columns, of just these files.
    pub(crate) fn of_files(&self, files: Vec<DataFile>) -> Self {
        let schema = self.planner.schema();
        Self {
            planner: Arc::new(ListedFiles { schema, files }),
            log: None,
            ..self.clone()
        }
    }

    fn selection(
        &self,
        session: &dyn Session,
        projection: &[usize],
        filters: &[Expr],
    ) -> Result<Selection> {
        let filtered = filters.iter().flat_map(Expr::column_refs);
        let filtered = filtered.filter_map(|used| self.schema.index_of(&used.name).ok());
        let columns = BTreeSet::from_iter(filtered.chain(projection.iter().copied()));
        let columns = Vec::from_iter(
            columns
                .range(..self.planner.schema().fields().len())
                .copied(),
        );
        self.check_readable(&columns)?;
        Ok(Selection {
            filters: filters.to_vec(),
            columns,
            partition_filter: ValueFilter::new(
                self.schema.project(&self.partition_columns)?,
                filters,
                session,
            )?,
            predicate: self.predicate(session, filters)?,
        })
    }

    fn predicate<'a>(
        &self,
        session: &dyn Session,
        filters: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        let schema = DFSchema::try_from(self.schema())?;
        let all = conjunction(filters.into_iter().cloned());
        Ok(all
            .map(|all| session.create_physical_expr(all, &schema))
            .transpose()?)
    }

    async fn plan(
        &self,
        session: &dyn Session,
        projection: Vec<usize>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let selection = self.selection(session, &projection, filters)?;
        let columns = selection.columns.clone();
        let own_columns = self.planner.schema().fields().len();
        let partition_schema = self.schema.project(&self.partition_columns)?;
        let skipped = Skipped::default();
        let mut files = selection.files(self, &skipped).await?;
        if let Some(log) = &self.log {
            let scan = PlannedScan {
                selection,
                files: files.clone(),
                schema: Arc::new(Schema::new(&self.schema.fields()[..own_columns])),
            };
            log.lock().push(Arc::new(scan));
        }
        if let Some(addresses) = &self.addresses {
            files = addresses.enrol(files, &self.schema).await?;
        }
        let table = self.context.name();
        let bytes = splits::total_size(&files);
        tracing::debug!(table, files = files.len(), bytes, "planned a scan");
        self.context.progress.add_planned(bytes);
        if files.is_empty() {
            let schema = Arc::new(self.schema.project(&projection)?);
            return Ok(Arc::new(EmptyExec::new(schema)));
        }

        let kept = Extent::of(&files);
        let config = session.config().options();
        if limit.is_none() && config.execution.collect_statistics {
            statistics::sample_footers(&mut files, &self.schema, &columns, self.context.storage())
                .await;
        }
        let is_open = |filter: &&Expr| !ValueFilter::settles(&partition_schema, filter);
        let source = SharedSource::new(
            Origin::of(&self.context),
            self.schema(),
            &projection,
            self.predicate(session, filters.iter().filter(is_open))?,
            Arc::clone(config),
            skipped.metrics(kept, self.context.storage().traffic()),
        );
        // The URL is a formality: each file is read from the store that its own location names.
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_statistics(statistics::of_files(&files, &self.schema, &columns))
            .with_file_groups(splits::file_groups(files, limit, config))
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }

    fn check_readable(&self, columns: &[usize]) -> Result<()> {
        let declared = self.planner.schema();
        for field in columns.iter().map(|column| &declared.fields()[*column]) {
            if let Some(reason) = field.metadata().get(UNREADABLE) {
                let error = Error::unsupported(reason).context(cannot_read_column(field));
                return Err(error.with_help("leave the column out of the query"));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableProvider for SharedScan {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let partition_schema = self.schema.project(&self.partition_columns)?;
        let columns = DFSchema::try_from(self.schema())?;
        let own = self.planner.schema();
        let support = |filter: &&Expr| {
            if !self.context.pruning() || !ValueFilter::settles(&own, filter) {
                TableProviderFilterPushDown::Unsupported
            } else if ValueFilter::settles(&partition_schema, filter) && !can_fail(filter, &columns)
            {
                TableProviderFilterPushDown::Exact
            } else {
                TableProviderFilterPushDown::Inexact
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.schema.fields().len()).collect();
        let projection = projection.cloned().unwrap_or_else(all);
        let plan = self.plan(session, projection, filters, limit).await;
        Ok(plan.context(|| self.context.cannot_read())?)
    }
}

#[derive(Debug)]
struct ListedFiles {
    schema: SchemaRef,
    files: Vec<DataFile>,
}

#[async_trait]
impl FilePlanner for ListedFiles {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    async fn plan(&self, _: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        Ok(self.files.clone())
    }
}
