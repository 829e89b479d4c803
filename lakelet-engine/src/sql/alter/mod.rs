//! The forms of ALTER TABLE that change a table's columns, properties, partitioning or name.

mod columns;
mod syntax;
mod writable;

use futures::FutureExt;
use lakelet_core::format::{self, Alteration, ColumnChange};
use lakelet_core::metastore::Properties;
use lakelet_core::{Error, ErrorKind, Result};

use super::create::{check_name, in_stores, record_to_change};
use crate::catalog::TableName;
use crate::folders::placement;
use crate::scope::Scope;
use crate::write::{commit_alone, until_it_lands};

/// How the keys start by which a record says what its table is, where, and whose its files are.
const MARKERS: [&str; 14] = [
    "external",
    "lakelet.allow_moved_paths",
    "lakelet.awaits_partitions",
    "lakelet.creat",
    "lakelet.dropped_columns",
    "lakelet.not_null",
    "lakelet.owned_folder",
    "lakelet.resource_link",
    "metadata_location",
    "paimon_location",
    "spark.sql.sources.",
    "storage_handler",
    "table_type",
    "transactional",
];

#[derive(Debug)]
pub(super) enum Alter {
    Rename(Vec<String>),
    Definition(Vec<Step>),
}

#[derive(Debug)]
pub(super) enum Step {
    Column {
        /// As it was typed.
        path: Vec<String>,
        change: ColumnChange,
        /// Whether it has IF EXISTS or IF NOT EXISTS.
        is_lenient: bool,
    },
    Table(Alteration),
}

impl Step {
    fn column(path: Vec<String>, change: ColumnChange, is_lenient: bool) -> Self {
        Self::Column {
            path,
            change,
            is_lenient,
        }
    }
}

impl Alter {
    pub(super) async fn run(self, table: &TableName, scope: &Scope) -> Result<()> {
        let steps = match self {
            Self::Rename(name) => return rename(table, &name, scope).await,
            Self::Definition(steps) => steps,
        };
        let mut set = Properties::new();
        for step in &steps {
            if let Step::Table(Alteration::Property(key, value)) = step {
                check_key(key, value.is_some())?;
                set.extend(value.clone().map(|value| (key.clone(), value)));
            }
        }
        for location in in_stores(set.values()) {
            scope.require_allowed(&table.schema.catalog, &location)?;
        }
        match format::writable::take(&mut set)? {
            Some(chosen) if steps.len() == 1 => writable::run(table, chosen, scope).await,
            Some(_) => Err(Error::invalid("`writable` must be set by itself")),
            None => until_it_lands(scope, || alter(table, &steps, scope).boxed()).await,
        }
    }
}

fn check_key(key: &str, is_set: bool) -> Result<()> {
    let lower = key.to_lowercase();
    let is_marker =
        |marker: &&str| lower == *marker || (marker.contains('.') && lower.starts_with(marker));
    if MARKERS.iter().any(is_marker) || ["format", "location"].contains(&lower.as_str()) {
        return Err(Error::unsupported(format!(
            "`{key}` cannot be altered, since it says what the table is"
        )));
    }
    if !is_set && [format::writable::OPTION, format::writable::PARAMETER].contains(&lower.as_str())
    {
        return Err(Error::invalid(
            "`writable` can only be set to true or false",
        ));
    }
    Ok(())
}

async fn alter(table: &TableName, steps: &[Step], scope: &Scope) -> Result<()> {
    let scope = &Scope {
        settings: scope.settings.for_changing_rows().into(),
        ..scope.clone()
    };
    let opened = table
        .open_record(record_to_change(table, scope).await?, scope)
        .await?;
    let changes = columns::resolve(steps, opened.provider(None).await?.schema().fields())?;
    if changes.is_empty() {
        return Ok(());
    }
    let transaction = opened.alteration(&changes).await?;
    commit_alone(scope, |_| async { Ok(transaction) }).await
}

/// A name without a schema stays in the table's own.
async fn rename(table: &TableName, name: &[String], scope: &Scope) -> Result<()> {
    let new = match name {
        [name] => table.schema.table(name),
        [schema, name] => table.schema.catalog.schema(schema).table(name),
        whole => scope.table(whole)?,
    };
    if new.schema.catalog.name != table.schema.catalog.name {
        return Err(Error::unsupported("it cannot move to another catalog"));
    }
    check_name(&new)?;
    new.schema.require().await?;
    new.schema.require_writable().await?;
    let record = record_to_change(table, scope).await?;
    if new.find().await?.is_some() {
        return Err(Error::already_exists(format!("table {new} already exists")));
    }
    placement::keep_folder(table, &record, scope).await?;

    let renamed = table
        .metastore()
        .rename_table(&record, &new.schema.name, &new.name);
    let outcome = table.while_locked(renamed).await;
    match outcome {
        Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
            match (table.find().await, new.find().await) {
                (Ok(None), Ok(Some(_))) => Ok(()),
                _ => Err(error.context("it is not known whether it was renamed")),
            }
        }
        outcome => outcome,
    }
}
