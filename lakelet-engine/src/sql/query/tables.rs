//! Fetches the tables that a query names, each once, and nothing else.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::sql::resolve::resolve_table_references;
use futures::future::try_join_all;
use lakelet_core::format::TableVersion;
use lakelet_core::operators::casts::Cast;
use lakelet_core::types::Kind;
use lakelet_core::{Context, Error, Result};
use lakelet_dialects::planner::Table;

use super::tokens::AsOf;
use super::{Query, surroundings};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::information_schema;
use crate::sql::sources::{Reading, Sources};

/// By the names that the query has for them.
pub(super) async fn fetch(
    query: &Query,
    sources: &Sources<'_>,
) -> Result<HashMap<TableReference, Table>> {
    let (scope, mut found, mut wanted) = (sources.scope, HashMap::new(), Vec::new());
    let (references, _) = resolve_table_references(&query.statement, true)?;
    for reference in references
        .into_iter()
        .filter(|it| query.relations.contains(it.table()))
    {
        let mut table = scope.table(&reference.to_vec())?;
        if table.schema.is_information_schema() {
            let only = reference
                .catalog()
                .map(|_| Arc::clone(&table.schema.catalog));
            found.insert(
                reference,
                Table::of(information_schema::table(&table.name, only, scope)?),
            );
            continue;
        }
        let reading = split_name(&mut table, &reference, query, scope)?;
        wanted.push((reference, table, reading));
    }

    let fetches = (wanted.iter()).map(|(_, table, reading)| sources.table(table, reading, &[]));
    let tables = try_join_all(fetches.collect::<Vec<_>>()).await?;
    found.extend(
        wanted
            .into_iter()
            .map(|(reference, ..)| reference)
            .zip(tables),
    );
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
    let (name, metadata_table) = written
        .rsplit_once('$')
        .map_or((written, None), |(name, suffix)| {
            (name, Some(suffix.to_owned()))
        });
    name.clone_into(&mut table.name);
    let version = as_of
        .map(|as_of| version(as_of, scope))
        .transpose()
        .context(|| table.cannot_read())?;
    Ok(Reading {
        version,
        metadata_table,
    })
}

fn version(as_of: &AsOf, scope: &Scope) -> Result<TableVersion> {
    let bad_value = || {
        let wanted = if as_of.by_time {
            "a time"
        } else {
            "a whole number, or a name in single quotes"
        };
        Error::invalid(format!("AS OF needs {wanted}, not {}", as_of.value))
    };
    let value = surroundings(scope)
        .constant(&as_of.value)
        .ok()
        .flatten()
        .ok_or_else(bad_value)?;
    let name = value.try_as_str().flatten();
    if as_of.by_time {
        return instant(&value, scope.zone())
            .map(TableVersion::Time)
            .ok_or_else(bad_value);
    }
    match (name, value.cast_to(&DataType::Int64)) {
        (Some(name), _) => Ok(TableVersion::Name(name.to_owned())),
        (None, Ok(ScalarValue::Int64(Some(number)))) if value.data_type().is_integer() => {
            Ok(TableVersion::Number(number))
        }
        _ => Err(bad_value()),
    }
}

/// A time with no zone is in the session's.
fn instant(time: &ScalarValue, zone: &str) -> Option<DateTime<Utc>> {
    let is_time = matches!(
        Kind::of(&time.data_type()),
        Kind::Text | Kind::Date | Kind::Timestamp
    );
    let (time, to) = (
        time.to_array().ok().filter(|_| is_time)?,
        DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
    );
    match ScalarValue::try_from_array(&Cast { tries: true, zone }.apply(&time, &to).ok()?, 0)
        .ok()?
    {
        ScalarValue::TimestampMicrosecond(micros, _) => DateTime::from_timestamp_micros(micros?),
        _ => None,
    }
}
