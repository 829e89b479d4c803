//! Opens the tables and views of one statement, each once, however many views lead to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use lakelet_core::format::{Table, TableVersion};
use lakelet_core::metastore::{TableRecord, VIEW_CATALOG, VIEW_SCHEMA};
use lakelet_core::write::{ReadSet, Transaction};
use lakelet_core::{Context, Error, ErrorKind, Result};
use lakelet_dialects::planner;
use lakelet_dialects::view::{self, View};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::query::{Query, check_names};
use super::table_changes;
use super::upkeep::upkeep_of;
use super::view_names;
use crate::catalog::{TableName, refuse_link};
use crate::scope::{Scope, Temporary};

const MAX_VIEW_DEPTH: usize = 32;

/// A view counts once for each path that leads to it.
const MAX_VIEWS: usize = 1_000;

pub(super) struct Sources<'a> {
    pub(super) scope: &'a Scope,
    target: Option<Target>,
    opened: Mutex<HashMap<String, Arc<OnceCell<Source>>>>,
    views: AtomicUsize,
}

/// The table that the statement writes, which is open already.
pub(super) struct Target {
    name: String,
    table: Arc<dyn Table>,
    read: ReadSet,
}

impl Target {
    pub(super) fn new(name: &TableName, table: Arc<dyn Table>, read: ReadSet) -> Self {
        let name = name.to_string();
        Self { name, table, read }
    }
}

#[derive(Clone)]
enum Source {
    Table(Arc<dyn Table>),
    View(Arc<TableRecord>),
}

/// What a query wants of a table. The default is its latest rows.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) version: Option<TableVersion>,
    pub(super) metadata_table: Option<String>,
    /// The first and the last version of `table_changes`.
    pub(super) changes: Option<(TableVersion, Option<TableVersion>)>,
}

/// The columns of a table or a view, if it can be read. The errors do not name it.
pub(crate) async fn columns_of(
    table: &TableName,
    record: TableRecord,
    scope: &Scope,
) -> Result<SchemaRef> {
    let scope = scope.for_describing();
    Ok(latest_rows(table, record, &scope).await?.schema())
}

/// Of a table or a view, with the columns as it spells them. The errors do not name it.
pub(crate) async fn latest_rows(
    table: &TableName,
    record: TableRecord,
    scope: &Scope,
) -> Result<Arc<dyn TableProvider>> {
    let sources = Sources::new(scope);
    let source = sources.open(table, record).await?;
    let latest = Reading::default();
    Ok(sources.read(table, source, &latest, &[]).await?.provider)
}

/// Fails if the table or view cannot be read, and otherwise gives why it cannot be written, if so.
pub(super) async fn refusal_to_write(
    table: &TableName,
    record: TableRecord,
    scope: &Scope,
) -> Result<Option<Error>> {
    let scope = scope.for_describing();
    let sources = Sources::new(&scope);
    let source = sources.open(table, record.clone()).await?;
    (sources.read(table, source.clone(), &Reading::default(), &[])).await?;
    Ok(match source {
        Source::Table(opened) => transaction_on(table, &record, opened.as_ref()).await.err(),
        Source::View(_) => Some(Error::invalid("it is a view, not a table")),
    })
}

pub(super) async fn transaction_on(
    table: &TableName,
    record: &TableRecord,
    opened: &dyn Table,
) -> Result<Box<dyn Transaction>> {
    table.schema.require_writable().await?;
    refuse_link(record)?;
    opened.transaction().await
}

impl<'a> Sources<'a> {
    pub(super) fn new(scope: &'a Scope) -> Self {
        Self {
            scope,
            target: None,
            opened: Mutex::default(),
            views: AtomicUsize::new(0),
        }
    }

    /// A statement that writes a table must read the version that it writes on.
    pub(super) fn sharing(scope: &'a Scope, target: Option<Target>) -> Self {
        Self {
            target,
            ..Self::new(scope)
        }
    }

    fn target_named(&self, name: &TableName) -> Option<&Target> {
        let target = self.target.as_ref();
        target.filter(|target| target.name == name.to_string())
    }

    /// `within` holds the views that lead to it, outermost first.
    pub(super) fn table<'b>(
        &'b self,
        table: &'b TableName,
        reading: &'b Reading,
        within: &'b [String],
    ) -> BoxFuture<'b, Result<planner::Table>> {
        let cell = Arc::clone(self.opened.lock().entry(table.to_string()).or_default());
        async move {
            let open = || async {
                if let Some(target) = self.target_named(table) {
                    return Ok(Source::Table(Arc::clone(&target.table)));
                }
                let opened = self.open(table, table.record().await?).await;
                opened.context(|| table.cannot_read())
            };
            let source = cell.get_or_try_init(open).await?;
            let read = self.read(table, source.clone(), reading, within).await;
            read.and_then(|read| check_names(&read.provider.schema()).map(|()| read))
                .context(|| match source {
                    Source::Table(_) => table.cannot_read(),
                    Source::View(_) => format!("cannot read view {table}"),
                })
        }
        .boxed()
    }

    async fn open(&self, table: &TableName, record: TableRecord) -> Result<Source> {
        if record.kind.is_view() {
            return Ok(Source::View(Arc::new(record)));
        }
        Ok(Source::Table(table.open_record(record, self.scope).await?))
    }

    async fn read(
        &self,
        name: &TableName,
        source: Source,
        reading: &Reading,
        within: &[String],
    ) -> Result<planner::Table> {
        let provider = match (source, &reading.version, &reading.metadata_table) {
            (Source::Table(table), ..) if let Some((first, last)) = &reading.changes => {
                table_changes::provider(
                    upkeep_of(table.as_ref())?
                        .changes(first, last.as_ref())
                        .await?,
                )
            }
            (Source::Table(table), None, None) if let Some(target) = self.target_named(name) => {
                Ok(target.read.watching(table.provider(None).await?))
            }
            (Source::Table(table), version, None) => table.provider(version.as_ref()).await,
            (Source::Table(table), None, Some(name)) => metadata_table(table.as_ref(), name).await,
            (Source::Table(_), Some(_), Some(_)) => Err(Error::unsupported(
                "AS OF is not supported on a metadata table",
            )),
            (Source::View(record), None, None) if reading.changes.is_none() => {
                return self.view(name, &record, within).await;
            }
            (Source::View(_), ..) => Err(Error::unsupported(
                "a view has no versions and no metadata tables",
            )),
        };
        provider.map(planner::Table::of)
    }

    pub(super) fn temporary<'b>(
        &'b self,
        name: &'b str,
        temporary: &'b Temporary,
        within: &'b [String],
    ) -> BoxFuture<'b, Result<planner::Table>> {
        async move {
            match temporary {
                Temporary::Rows(rows) | Temporary::Held(rows, _) => {
                    check_names(&rows.schema()).map(|()| planner::Table::of(Arc::clone(rows)))
                }
                Temporary::View(view) => {
                    let mut naming = self.scope.clone();
                    (naming.current_catalog, naming.current_schema) = view.created_in.clone();
                    let query = Query::parse_in(&view.text, view.dialect)?;
                    self.declared(query, &view.record, naming, &self.path_to(name, within)?)
                        .await
                }
            }
        }
        .map(move |read| read.context(|| format!("cannot read the temporary {name}")))
        .boxed()
    }

    async fn declared(
        &self,
        mut query: Query,
        record: &TableRecord,
        mut naming: Scope,
        path: &[String],
    ) -> Result<planner::Table> {
        naming.parameters = None;
        naming.named_parameters.clear();
        let rows = query.relation(self, &naming, path).await?;
        view::declare(rows, record, query.body_mut()?, &naming.datafusion)
    }

    /// The views that lead to this one, with itself.
    fn path_to(&self, name: &str, within: &[String]) -> Result<Vec<String>> {
        let path = [within, &[name.to_string()]].concat();
        if let Some(start) = within.iter().position(|outer| Some(outer) == path.last()) {
            let cycle = path[start..].join(" -> ");
            return Err(Error::invalid(format!("it reads itself: {cycle}")));
        }
        let too_many = |message| Err(Error::new(ErrorKind::LimitExceeded, message));
        if path.len() > MAX_VIEW_DEPTH {
            return too_many(format!("views nest more than {MAX_VIEW_DEPTH} deep"));
        }
        if self.views.fetch_add(1, Ordering::Relaxed) >= MAX_VIEWS {
            return too_many(format!("the statement reads more than {MAX_VIEWS} views"));
        }

        Ok(path)
    }

    pub(super) async fn view(
        &self,
        name: &TableName,
        record: &TableRecord,
        within: &[String],
    ) -> Result<planner::Table> {
        let path = self.path_to(&name.to_string(), within)?;
        if let Some(text) = view::own_query(record) {
            let mut naming = self.scope.clone();
            naming.temporary.clear();
            naming.current_catalog = Some(
                record
                    .parameter(VIEW_CATALOG)
                    .unwrap_or(&name.schema.catalog.name)
                    .to_owned(),
            );
            naming.current_schema = record
                .parameter(VIEW_SCHEMA)
                .unwrap_or(&name.schema.name)
                .to_owned();
            return self
                .declared(Query::parse(&text)?, record, naming, &path)
                .await;
        }
        let view = View::parse(record, &self.scope.datafusion)?;
        let resolve = |reference| view_names::resolve(reference, name, &view, self.scope);
        let names = view.sources.iter().map(resolve);
        let names = names.collect::<Result<Vec<_>>>()?;
        let latest = Reading::default();
        let tables = names.iter().map(|table| self.table(table, &latest, &path));
        let tables = try_join_all(tables.collect::<Vec<_>>()).await?;
        view.plan(tables, &self.scope.datafusion)
    }
}

async fn metadata_table(table: &dyn Table, name: &str) -> Result<Arc<dyn TableProvider>> {
    let known = table.metadata_table_names();
    if !known.contains(&name) {
        let error = Error::not_found(format!("it has no metadata table `${name}`"));
        return Err(error.with_help(format!("it has: ${}", known.join(", $"))));
    }
    table.metadata_table(name).await
}
