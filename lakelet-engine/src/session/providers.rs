//! A session's catalogs as DataFusion's, for a program that has a `SessionContext` of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use lakelet_core::format::Notices;
use lakelet_core::{Context, Result};

use crate::catalog::{Catalog, LISTING_CONCURRENCY, SchemaName};
use crate::scope::Scope;
use crate::session::Session;
use crate::{optimizer, sql};

/// The names of each schema's tables.
type Listing = BTreeMap<String, Vec<String>>;

pub(crate) async fn register(session: &Session, context: &SessionContext) {
    let scope = session.scope();
    let catalogs = scope.catalogs.values();
    let listings = catalogs.map(|catalog| list(catalog, &scope.notices));
    let listings = join_all(Vec::from_iter(listings)).await;
    for (catalog, listing) in scope.catalogs.values().zip(listings) {
        let provider = SessionCatalog {
            session: session.clone(),
            catalog: Arc::clone(catalog),
            listing,
        };
        context.register_catalog(&catalog.name, Arc::new(provider));
    }
}

async fn list(catalog: &Arc<Catalog>, notices: &Notices) -> Listing {
    let or_none = |names: Result<Vec<String>>| {
        (names.inspect_err(|error| notices.push(error.summary()))).unwrap_or_default()
    };
    let with_tables = |name: String| {
        async move {
            let tables = catalog.schema(&name).table_names().await;
            (name, or_none(tables))
        }
        .boxed()
    };
    let schemas = or_none(catalog.schema_names().await).into_iter();
    let schemas = stream::iter(Vec::from_iter(schemas.map(with_tables)));
    let listed = schemas.buffer_unordered(LISTING_CONCURRENCY);
    listed.collect().await
}

#[derive(Debug)]
struct SessionCatalog {
    session: Session,
    catalog: Arc<Catalog>,
    listing: Listing,
}

impl CatalogProvider for SessionCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.listing.keys().cloned().collect()
    }

    /// Any schema may have been made since the listing.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(SessionSchema {
            session: self.session.clone(),
            schema: self.catalog.schema(&name.to_lowercase()),
            listed: self.listing.get(name).cloned().unwrap_or_default(),
        }))
    }
}

#[derive(Debug)]
struct SessionSchema {
    session: Session,
    schema: SchemaName,
    listed: Vec<String>,
}

#[async_trait]
impl SchemaProvider for SessionSchema {
    fn table_names(&self) -> Vec<String> {
        self.listed.clone()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.listed.iter().any(|listed| listed == name)
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        let table = self.schema.table(&name.to_lowercase());
        let scope = self.session.scope();
        let Some(record) = table.find().await? else {
            return Ok(None);
        };
        let is_view = record.kind.is_view();
        let rows = sql::latest_rows(&table, record, &scope).await;
        let rows = rows.and_then(sql::in_lower_case);
        let rows = rows.context(|| table.cannot_read())?;
        if is_view {
            return Ok(Some(SealedView::provider(rows, scope)?));
        }
        Ok(Some(rows))
    }
}

/// A view means what its writer meant only under Lakelet's own rules, so Lakelet runs it.
#[derive(Debug)]
struct SealedView {
    query: DataFrame,
}

impl SealedView {
    fn provider(view: Arc<dyn TableProvider>, scope: Scope) -> Result<Arc<dyn TableProvider>> {
        let plan = LogicalPlanBuilder::scan("view", provider_as_source(view), None)?.build()?;
        let state = scope.datafusion;
        // The types are final only after analysis.
        let plan = (state.analyzer()).execute_and_check(plan, state.config_options(), |_, _| {})?;
        let sealed = Arc::new(Self {
            query: DataFrame::new(state, plan),
        });
        let schema = Arc::clone(sealed.schema());
        Ok(Arc::new(StreamingTable::try_new(schema, vec![sealed])?))
    }
}

impl PartitionStream for SealedView {
    fn schema(&self) -> &SchemaRef {
        self.query.schema().inner()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = optimizer::execute(self.query.clone());
        let stream = batches.try_flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), stream))
    }
}
