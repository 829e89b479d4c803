//! Fetches the tables that a query names, each once, and nothing else.

use std::collections::HashMap;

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
    let scope = sources.scope;
    let mut found = HashMap::new();
    let mut wanted = Vec::new();
    let (mut references, _) = resolve_table_references(&query.statement, true)?;
    references.retain(|reference| query.relations.contains(reference.table()));
    for reference in references {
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

    let fetches = (wanted.iter()).map(|(_, table, reading)| sources.table(table, reading, &[]));
    let tables = try_join_all(fetches.collect::<Vec<_>>()).await?;
    let references = wanted.into_iter().map(|(reference, ..)| reference);
    found.extend(references.zip(tables));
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
    let version = as_of.map(|as_of| version(as_of, scope)).transpose();
    Ok(Reading {
        version: version.context(|| table.cannot_read())?,
        metadata_table: suffix.map(str::to_owned),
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
    let value = surroundings(scope).constant(&as_of.value);
    let value = value.ok().flatten().ok_or_else(bad_value)?;
    let name = value.try_as_str().flatten();
    if as_of.by_time {
        let time = instant(&value, scope.zone()).ok_or_else(bad_value)?;
        return Ok(TableVersion::Time(time));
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
    let kind = Kind::of(&time.data_type());
    let is_time = matches!(kind, Kind::Text | Kind::Date | Kind::Timestamp);
    let time = time.to_array().ok().filter(|_| is_time)?;
    let to = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()));
    let time = Cast { tries: true, zone }.apply(&time, &to).ok()?;
    match ScalarValue::try_from_array(&time, 0).ok()? {
        ScalarValue::TimestampMicrosecond(micros, _) => DateTime::from_timestamp_micros(micros?),
        _ => None,
    }
}
