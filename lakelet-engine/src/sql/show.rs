//! SHOW.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use datafusion::arrow::compute::kernels::comparison::ilike;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE, col};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::{Context, Error, ErrorKind, Result, redaction};

use super::connect::schema_or_catalog;
use super::cursor::Cursor;
use super::sources::refusal_to_write;
use super::{refusal, set, show_create};
use crate::catalog::{LISTING_CONCURRENCY, SchemaName, TableName};
use crate::rows::Rows;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) enum Show {
    Catalogs {
        like: Option<String>,
    },
    Schemas {
        catalog: Option<String>,
        like: Option<String>,
    },
    Tables {
        schema: Vec<String>,
        like: Option<String>,
        extended: bool,
    },
    Partitions(Vec<String>),
    CreateTable(Vec<String>),
    Variables {
        like: Option<String>,
    },
    Variable(String),
    Notices,
}

impl Show {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("show")?;
        Ok(if cursor.take("catalogs") {
            Self::Catalogs {
                like: cursor.text_after("like")?,
            }
        } else if cursor.take_any(&["schemas", "databases"]) {
            let catalog = cursor
                .take_any(&["in", "from"])
                .then(|| cursor.name())
                .transpose()?;
            Self::Schemas {
                catalog: catalog.map(|name| name.to_lowercase()),
                like: cursor.text_after("like")?,
            }
        } else if cursor.take("tables") {
            let extended = cursor.take("extended");
            let schema = if cursor.take_any(&["in", "from"]) {
                cursor.dotted_name()?
            } else {
                Vec::new()
            };
            Self::Tables {
                schema,
                like: cursor.text_after("like")?,
                extended,
            }
        } else if cursor.take_any(&["notices", "warnings"]) {
            Self::Notices
        } else if cursor.take("partitions") {
            Self::Partitions(cursor.dotted_name()?)
        } else if cursor.take_any(&["create table", "create view"]) {
            Self::CreateTable(cursor.dotted_name()?)
        } else if cursor.take_any(&["variables", "all"]) {
            Self::Variables {
                like: cursor.text_after("like")?,
            }
        } else {
            match set::key(cursor)? {
                key if key.contains('.') => Self::Variable(key),
                word => return Err(refusal(&format!("SHOW {}", word.to_uppercase()))),
            }
        })
    }

    pub(super) async fn run(self, scope: Scope) -> Result<Rows> {
        match self {
            Self::Catalogs { like } => {
                let names = matching(scope.catalogs.keys().cloned().collect(), like)?;
                Rows::of_list(scope, "catalog_name", names)
            }
            Self::Schemas { catalog, like } => {
                let names = scope.catalog(catalog.as_deref())?.schema_names().await?;
                Rows::of_list(scope, "schema_name", matching(names, like)?)
            }
            Self::Tables {
                schema,
                like,
                extended,
            } => {
                let schema = if schema.is_empty() {
                    scope.schema(&[])?
                } else {
                    schema_or_catalog(&scope, &schema).await?
                };
                let names = matching(schema.table_names().await?, like)?;
                if extended {
                    tables_extended(scope, &schema, names).await
                } else {
                    Rows::of_list(scope, "table_name", names)
                }
            }
            Self::Partitions(name) => partitions(&scope.table(&name)?, scope).await,
            Self::CreateTable(name) => {
                let table = scope.table(&name)?;
                let statement = show_create::statement(&table, table.record().await?, &scope).await;
                Rows::of_list(scope, "create_statement", vec![statement])
            }
            Self::Variables { like } => {
                let keys = matching(set::variables(&scope).into_keys().collect(), like)?;
                variables(scope, keys)
            }
            Self::Variable(key) => variables(scope, vec![key]),
            Self::Notices => {
                let notices = scope.last_notices.to_vec();
                Rows::of_list(scope, "notice", notices)
            }
        }
    }
}

/// `%` and `_` are SQL's wildcards, and `*` is Hive's.
fn matching(names: Vec<String>, pattern: Option<String>) -> Result<Vec<String>> {
    let Some(pattern) = pattern else {
        return Ok(names);
    };
    let names = StringArray::from(names);
    let matches = ilike(&names, &StringArray::new_scalar(pattern.replace('*', "%")))?;
    let kept = datafusion::arrow::compute::filter(&names, &matches)?;
    Ok(kept
        .as_string::<i32>()
        .iter()
        .flatten()
        .map(str::to_owned)
        .collect())
}

fn variables(scope: Scope, keys: Vec<String>) -> Result<Rows> {
    let known = set::variables(&scope);
    let values = keys.iter().map(|key| {
        known
            .get(key)
            .cloned()
            .ok_or_else(|| set::unknown_setting(key, &known))
    });
    let values = StringArray::from(values.collect::<Result<Vec<_>>>()?);
    Rows::of_columns(
        scope,
        [
            ("name", Arc::new(StringArray::from(keys)) as ArrayRef),
            ("value", Arc::new(values)),
        ],
    )
}

async fn partitions(name: &TableName, scope: Scope) -> Result<Rows> {
    let table = name.open(&scope).await?;
    if let Some(registered) = table.registered_partitions()
        && let Some(mut names) = registered.names().await.context(|| name.cannot_read())?
    {
        names.sort_unstable();
        return Rows::of_list(scope, "partition", names);
    }
    let partitions = table
        .metadata_table("partitions")
        .await
        .context(|| name.cannot_read())?;
    let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(partitions), None)?;
    Ok(Rows::of_plan(
        scope,
        plan.project([col("partition")])?
            .sort_by([col("partition")])?
            .build()?,
    ))
}

#[derive(Default)]
struct Inspection {
    format: Option<&'static str>,
    location: Option<String>,
    is_readable: bool,
    /// Why it cannot be read, or else why it cannot be written.
    refusal: Option<Error>,
}

async fn tables_extended(scope: Scope, schema: &SchemaName, names: Vec<String>) -> Result<Rows> {
    let inspections: Vec<_> = names
        .iter()
        .map(|name| inspect(schema.table(name), &scope).boxed())
        .collect();
    let tables: Vec<_> = stream::iter(inspections)
        .buffered(LISTING_CONCURRENCY)
        .try_collect()
        .await?;
    let reasons = tables
        .iter()
        .map(|table| table.refusal.as_ref().map(Error::summary));
    let writable = tables.iter().map(|table| Some(table.refusal.is_none()));
    let columns: [(&str, ArrayRef); 6] = [
        ("table_name", Arc::new(StringArray::from(names))),
        (
            "format",
            Arc::new(
                tables
                    .iter()
                    .map(|table| table.format)
                    .collect::<StringArray>(),
            ),
        ),
        (
            "location",
            Arc::new(
                tables
                    .iter()
                    .map(|table| table.location.as_deref())
                    .collect::<StringArray>(),
            ),
        ),
        (
            "readable",
            Arc::new(
                tables
                    .iter()
                    .map(|table| Some(table.is_readable))
                    .collect::<BooleanArray>(),
            ),
        ),
        ("writable", Arc::new(writable.collect::<BooleanArray>())),
        ("reason", Arc::new(reasons.collect::<StringArray>())),
    ];
    Rows::of_columns(scope, columns)
}

/// Fails only if the metastore does: a table that cannot be read is a row like any other.
async fn inspect(table: TableName, scope: &Scope) -> Result<Inspection> {
    let record = match table.record().await {
        Ok(record) => record,
        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
        Err(error) => {
            return Ok(Inspection {
                refusal: Some(error),
                ..Inspection::default()
            });
        }
    };
    let plugin = scope.plugins().format_of(&record).ok();
    let location = plugin.and_then(|plugin| plugin.format.location(&record));
    let format = if record.kind.is_view() {
        Some("view")
    } else {
        plugin.map(|plugin| plugin.name())
    };
    let outcome = refusal_to_write(&table, record, scope).await;
    Ok(Inspection {
        format,
        location: location.map(|location| redaction::text(&location).into_owned()),
        is_readable: outcome.is_ok(),
        refusal: outcome.unwrap_or_else(Some),
    })
}
