//! SHOW.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use datafusion::arrow::compute::kernels::comparison::ilike;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE, col};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::{Context, Error, ErrorKind, Result, redaction};
use lakelet_dialects::foreign::Listed;

use super::connect::schema_or_catalog;
use super::cursor::Cursor;
use super::sources::refusal_to_write;
use super::upkeep::tables_health;
use super::{functions, refusal, set, show_create};
use crate::catalog::{LISTING_CONCURRENCY, SchemaName, TableName};
use crate::rows::Rows;
use crate::scope::Scope;

/// The pattern after LIKE.
type Like = Option<String>;

/// What SHOW TABLES tells of each.
#[derive(Debug)]
pub(crate) enum Detail {
    Name,
    Extended,
    Health,
}

#[derive(Debug)]
pub(crate) enum Show {
    Catalogs(Like),
    Schemas {
        catalog: Option<String>,
        like: Like,
    },
    Tables {
        schema: Vec<String>,
        like: Like,
        detail: Detail,
    },
    Partitions(Vec<String>),
    CreateTable(Vec<String>),
    Functions(Like),
    Variables(Like),
    Variable(String),
    Notices,
}

impl Show {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("show")?;
        Ok(if cursor.take("catalogs") {
            Self::Catalogs(cursor.text_after("like")?)
        } else if cursor.take_any(&["schemas", "databases"]) {
            let has_catalog = cursor.take_any(&["in", "from"]);
            let catalog = has_catalog.then(|| cursor.name()).transpose()?;
            Self::Schemas {
                catalog: catalog.map(|name| name.to_lowercase()),
                like: cursor.text_after("like")?,
            }
        } else if cursor.take("tables") {
            let detail = if cursor.take("extended") {
                Detail::Extended
            } else if cursor.take("health") {
                Detail::Health
            } else {
                Detail::Name
            };
            let schema = if cursor.take_any(&["in", "from"]) {
                cursor.dotted_name()?
            } else {
                Vec::new()
            };
            Self::Tables {
                schema,
                like: cursor.text_after("like")?,
                detail,
            }
        } else if cursor.take_any(&["notices", "warnings"]) {
            Self::Notices
        } else if cursor.take("functions") {
            Self::Functions(cursor.text_after("like")?)
        } else if cursor.take("partitions") {
            Self::Partitions(cursor.dotted_name()?)
        } else if cursor.take_any(&["create table", "create view"]) {
            Self::CreateTable(cursor.dotted_name()?)
        } else if cursor.take_any(&["variables", "all"]) {
            Self::Variables(cursor.text_after("like")?)
        } else {
            match set::key(cursor)? {
                key if key.contains('.') => Self::Variable(key),
                word => return Err(refusal(&format!("SHOW {}", word.to_uppercase()))),
            }
        })
    }

    pub(super) async fn run(self, scope: Scope) -> Result<Rows> {
        match self {
            Self::Catalogs(like) => {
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
                detail,
            } => {
                let schema = if schema.is_empty() {
                    scope.schema(&[])?
                } else {
                    schema_or_catalog(&scope, &schema).await?
                };
                let names = matching(schema.table_names().await?, like)?;
                match detail {
                    Detail::Name => Rows::of_list(scope, "table_name", names),
                    Detail::Extended => tables_extended(scope, &schema, names).await,
                    Detail::Health => tables_health(scope, &schema, names).await,
                }
            }
            Self::Partitions(name) => partitions(&scope.table(&name)?, scope).await,
            Self::CreateTable(name) => {
                let table = scope.table(&name)?;
                let statement = show_create::statement(&table, table.record().await?, &scope).await;
                Rows::of_list(scope, "create_statement", vec![statement])
            }
            Self::Functions(like) => {
                let mut all = functions::listed(&scope);
                let wanted = matching(
                    all.iter().map(|function| function.name.clone()).collect(),
                    like,
                )?;
                all.retain(|function| wanted.binary_search(&function.name).is_ok());
                let column = |text: fn(&Listed) -> &str| {
                    Arc::new(StringArray::from_iter_values(all.iter().map(text))) as ArrayRef
                };
                Rows::of_columns(
                    scope,
                    [
                        ("name", column(|it| &it.name)),
                        ("kind", column(|it| it.kind)),
                        ("arguments", column(|it| &it.arguments)),
                    ],
                )
            }
            Self::Variables(like) => {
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
    let kept = kept.as_string::<i32>().iter().flatten();
    Ok(kept.map(str::to_owned).collect())
}

fn variables(scope: Scope, keys: Vec<String>) -> Result<Rows> {
    let known = set::variables(&scope);
    let values = keys.iter().map(|key| {
        let value = known.get(key).cloned();
        value.ok_or_else(|| set::unknown_setting(key, &known))
    });
    let values = StringArray::from(values.collect::<Result<Vec<_>>>()?);
    let names: ArrayRef = Arc::new(StringArray::from(keys));
    Rows::of_columns(scope, [("name", names), ("value", Arc::new(values))])
}

async fn partitions(name: &TableName, scope: Scope) -> Result<Rows> {
    let table = name.open(&scope).await?;
    if let Some(registered) = table.registered_partitions()
        && let Some(mut names) = registered.names().await.context(|| name.cannot_read())?
    {
        names.sort_unstable();
        return Rows::of_list(scope, "partition", names);
    }
    let partitions = table.metadata_table("partitions").await;
    let partitions = partitions.context(|| name.cannot_read())?;
    let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(partitions), None)?;
    let plan = plan.project([col("partition")])?;
    let plan = plan.sort_by([col("partition")])?.build()?;
    Ok(Rows::of_plan(scope, plan))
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
    let inspection = |name: &String| inspect(schema.table(name), &scope).boxed();
    let tables = stream::iter(Vec::from_iter(names.iter().map(inspection)));
    let tables: Vec<_> = tables.buffered(LISTING_CONCURRENCY).try_collect().await?;
    let formats = tables.iter().map(|table| table.format);
    let locations = tables.iter().map(|table| table.location.as_deref());
    let readable = tables.iter().map(|table| Some(table.is_readable));
    let writable = tables.iter().map(|table| Some(table.refusal.is_none()));
    let refusals = tables.iter().map(|table| table.refusal.as_ref());
    let reasons = refusals.map(|refusal| refusal.map(Error::summary));
    let columns: [(&str, ArrayRef); 6] = [
        ("table_name", Arc::new(StringArray::from(names))),
        ("format", Arc::new(formats.collect::<StringArray>())),
        ("location", Arc::new(locations.collect::<StringArray>())),
        ("readable", Arc::new(readable.collect::<BooleanArray>())),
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
