//! The names in a session's catalogs, for tools that browse them. Names ignore case.

use datafusion::arrow::datatypes::{Fields, Schema};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::{ErrorKind, Result, types};

use crate::catalog::{LISTING_CONCURRENCY, TableName};
use crate::scope::Scope;
use crate::session::Session;
use crate::sql::columns_of;

/// A table or a view.
#[derive(Debug)]
pub struct Listed {
    /// Its own name.
    pub name: String,
    /// Whether it is a view.
    pub is_view: bool,
    /// None unless they were asked for, and it can be read.
    pub columns: Schema,
}

/// In order.
pub fn catalogs(session: &Session) -> Vec<String> {
    session.scope().catalogs.into_keys().collect()
}

/// In order.
pub async fn schemas(session: &Session, catalog: &str) -> Result<Vec<String>> {
    let catalog = session.scope().catalog(Some(&catalog.to_lowercase()))?;
    catalog.schema_names().await
}

/// The wanted tables of a schema. Only their records are fetched, unless their columns are asked for.
pub async fn tables(
    session: &Session,
    [catalog, schema]: [&str; 2],
    is_wanted: impl Fn(&str) -> bool,
    with_columns: bool,
) -> Result<Vec<Listed>> {
    let scope = session.scope();
    let schema = scope.schema(&[catalog, schema].map(str::to_lowercase))?;
    let mut names = schema.table_names().await?;
    names.retain(|name| is_wanted(name));
    let listing = |name: &String| listed(schema.table(name), &scope, with_columns).boxed();
    let tables = stream::iter(Vec::from_iter(names.iter().map(listing)));
    let tables: Vec<_> = tables.buffered(LISTING_CONCURRENCY).try_collect().await?;
    Ok(tables.into_iter().flatten().collect())
}

/// The columns of a table's primary key, of which most have none.
pub async fn primary_key(session: &Session, name: [&str; 3]) -> Result<Vec<String>> {
    let scope = session.scope().for_describing();
    let table = scope.table(&name.map(str::to_lowercase))?;
    let record = table.record().await?;
    if record.kind.is_view() {
        return Ok(Vec::new());
    }
    match table.open_record(record, &scope).await?.definition().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
        definition => Ok(definition?.primary_key),
    }
}

async fn listed(table: TableName, scope: &Scope, with_columns: bool) -> Result<Option<Listed>> {
    let record = match table.find().await {
        Ok(Some(record)) => record,
        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
        // One bad table does not break the listing of the others.
        Ok(None) | Err(_) => return Ok(None),
    };
    let is_view = record.kind.is_view();
    let mut columns = None;
    if with_columns {
        columns = columns_of(&table, record, scope).await.ok();
    }
    let fields = columns.iter().flat_map(|columns| columns.fields());
    Ok(Some(Listed {
        name: table.name,
        is_view,
        columns: Schema::new(Fields::from_iter(
            fields.map(|field| types::without_views(field)),
        )),
    }))
}
