//! Fetches the tables that a query names, each once, and nothing else.

use std::collections::HashMap;

use datafusion::common::TableReference;
use datafusion::sql::resolve::resolve_table_references;
use futures::future::try_join_all;
use lakelet_core::{Context, Result};
use lakelet_dialects::planner::Table;

use super::{Query, versions};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::information_schema;
use crate::sql::sources::{Reading, Sources};

/// By the names that the query has for them.
pub(super) async fn fetch(
    query: &Query,
    sources: &Sources<'_>,
    scope: &Scope,
    within: &[String],
) -> Result<HashMap<TableReference, Table>> {
    let mut found = HashMap::new();
    let mut wanted = Vec::new();
    let (mut references, _) = resolve_table_references(&query.statement, true)?;
    references.retain(|reference| query.relations.contains(reference.table()));
    for reference in references {
        if let Some(arguments) = query.names.changes.get(reference.table()) {
            let (table, reading) = versions::changes(arguments, scope)?;
            wanted.push((reference, table, reading));
            continue;
        }
        let as_of = query.names.versions.get(reference.table());
        if let Some(path) = query
            .names
            .paths
            .get(as_of.map_or(reference.table(), |as_of| &as_of.table))
        {
            let version = as_of.map(|as_of| as_of.resolve(scope)).transpose()?;
            found.insert(reference, path.open(version, scope).await?);
            continue;
        }
        if let Some(temporary) = scope
            .temporary
            .get(reference.table())
            .filter(|_| reference.schema().is_none())
        {
            let table = sources
                .temporary(reference.table(), temporary, within)
                .await?;
            found.insert(reference, table);
            continue;
        }
        let mut table = scope.table(&reference.to_vec())?;
        if table.schema.is_information_schema() {
            let only = reference.catalog().map(|_| table.schema.catalog);
            let listing = information_schema::table(&table.name, only, scope)?;
            found.insert(reference, Table::of(listing));
            continue;
        }
        let reading = split_name(&mut table, &reference, query, scope)?;
        wanted.push((reference, table, reading));
    }

    let fetches = (wanted.iter()).map(|(_, table, reading)| sources.table(table, reading, within));
    let tables = try_join_all(fetches.collect::<Vec<_>>()).await?;
    let references = wanted.into_iter().map(|(reference, ..)| reference);
    found.extend(references.zip(tables));
    if query.names.has_path_column {
        found = found
            .into_iter()
            .map(|(name, table)| (name, table.with_paths()))
            .collect();
    }
    Ok(found)
}

/// Takes the version and the `$` suffix off a table's name.
fn split_name(
    table: &mut TableName,
    reference: &TableReference,
    query: &Query,
    scope: &Scope,
) -> Result<Reading> {
    let as_of = query.names.versions.get(reference.table());
    let written = as_of.map_or(reference.table(), |as_of| &as_of.table);
    let (name, suffix) = written.rsplit_once('$').unzip();
    table.name = name.unwrap_or(written).to_owned();
    let version = as_of.map(|as_of| as_of.resolve(scope)).transpose();
    Ok(Reading {
        version: version.context(|| table.cannot_read())?,
        metadata_table: suffix.map(str::to_owned),
        changes: None,
    })
}
