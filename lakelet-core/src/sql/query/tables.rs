//! Fetches the tables that a query names, each once, and nothing else.

use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::{
    CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    TableProvider,
};
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use futures::future::try_join_all;

use super::Query;
use super::tokens::AsOf;
use crate::catalog::{TableName, information_schema};
use crate::format::TableVersion;
use crate::sql::sources::{Reading, Sources};
use crate::{Context, Error, Result};

/// A state whose catalogs hold just what the query names.
pub(super) async fn fetch(
    query: &Query,
    mut state: SessionState,
    sources: &Sources<'_>,
) -> Result<SessionState> {
    let scope = sources.scope;
    let defaults = &mut state.config_mut().options_mut().catalog;
    defaults.default_catalog = scope.current_catalog.clone().unwrap_or_default();
    defaults.default_schema.clone_from(&scope.current_schema);

    let catalogs = MemoryCatalogProviderList::new();
    let mut tables = Vec::new();
    let references = state.resolve_table_references(&query.statement)?;
    for reference in references
        .iter()
        .filter(|reference| query.relations.contains(reference.table()))
    {
        let mut table = scope.table(&reference.to_vec())?;
        if table.schema.is_information_schema() {
            let only = reference
                .catalog()
                .map(|_| Arc::clone(&table.schema.catalog));
            register(
                &catalogs,
                &table,
                &table.name,
                information_schema::table(&table.name, only, scope)?,
            )?;
            continue;
        }
        let reading = split_name(&mut table, reference, query, &state)?;
        tables.push((reference.table(), table, reading));
    }

    let fetches = (tables.iter()).map(|(_, table, reading)| sources.provider(table, reading, &[]));
    let providers = try_join_all(fetches.collect::<Vec<_>>()).await?;
    for ((name, table, _), provider) in tables.iter().zip(providers) {
        register(&catalogs, table, name, provider)?;
    }
    state.register_catalog_list(Arc::new(catalogs));
    Ok(state)
}

/// Takes the version and the `$` suffix off a table's name.
fn split_name(
    table: &mut TableName,
    reference: &TableReference,
    query: &Query,
    state: &SessionState,
) -> Result<Reading> {
    let as_of = query.names.versions.get(reference.table());
    let written = as_of.map_or(reference.table(), |as_of| &as_of.table);
    let (name, metadata_table) = written
        .rsplit_once('$')
        .map_or((written, None), |(name, suffix)| {
            (name, Some(suffix.to_owned()))
        });
    name.clone_into(&mut table.name);
    let version = as_of
        .map(|as_of| version(as_of, state))
        .transpose()
        .context(|| table.cannot_read())?;
    Ok(Reading {
        version,
        metadata_table,
    })
}

fn version(as_of: &AsOf, state: &SessionState) -> Result<TableVersion> {
    let bad_value = || {
        let wanted = if as_of.by_time {
            "a time"
        } else {
            "a whole number, or a name in single quotes"
        };
        Error::invalid(format!("AS OF needs {wanted}, not {}", as_of.value))
    };
    let value = constant(as_of, state).ok_or_else(bad_value)?;
    let name = value.try_as_str().flatten();
    if as_of.by_time {
        // A time with no zone is in the session's.
        let zone = state
            .config()
            .options()
            .execution
            .time_zone
            .as_deref()
            .unwrap_or("UTC");
        let instant = (name.is_some() || value.data_type().is_temporal()).then(|| {
            let local = match value.data_type() {
                DataType::Date32 => {
                    value.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, None))?
                }
                _ => value.clone(),
            };
            local.cast_to(&DataType::Timestamp(
                TimeUnit::Microsecond,
                Some(zone.into()),
            ))
        });
        return match instant {
            Some(Ok(ScalarValue::TimestampMicrosecond(Some(micros), _))) => {
                DateTime::from_timestamp_micros(micros)
                    .map(TableVersion::Time)
                    .ok_or_else(bad_value)
            }
            _ => Err(bad_value()),
        };
    }
    match (name, value.cast_to(&DataType::Int64)) {
        (Some(name), _) => Ok(TableVersion::Name(name.to_owned())),
        (None, Ok(ScalarValue::Int64(Some(number)))) if value.data_type().is_integer() => {
            Ok(TableVersion::Number(number))
        }
        _ => Err(bad_value()),
    }
}

fn constant(as_of: &AsOf, state: &SessionState) -> Option<ScalarValue> {
    let no_columns = DFSchema::empty();
    let expr = ExprWithAlias {
        expr: as_of.value.clone(),
        alias: None,
    };
    let expr = state
        .create_logical_expr_from_sql_expr(expr, &no_columns)
        .ok()?;
    let context = SimplifyContext::builder()
        .with_config_options(Arc::clone(state.config().options()))
        .with_query_execution_start_time(state.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    match simplifier
        .simplify(simplifier.coerce(expr, &no_columns).ok()?)
        .ok()?
    {
        Expr::Literal(value, _) => Some(value),
        _ => None,
    }
}

fn register(
    catalogs: &MemoryCatalogProviderList,
    table: &TableName,
    name: &str,
    provider: Arc<dyn TableProvider>,
) -> Result<()> {
    let catalog = catalogs
        .catalog(&table.schema.catalog.name)
        .unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
    let schema = catalog
        .schema(&table.schema.name)
        .unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
    if !schema.table_exist(name) {
        schema.register_table(name.to_owned(), provider)?;
    }
    catalog.register_schema(&table.schema.name, schema)?;
    catalogs.register_catalog(table.schema.catalog.name.clone(), catalog);
    Ok(())
}
