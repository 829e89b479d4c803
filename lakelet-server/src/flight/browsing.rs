//! The calls with which tools list catalogs, schemas, tables and keys.

use std::sync::Arc;

use arrow_flight::error::FlightError;
use arrow_flight::sql::{Command, CommandGetPrimaryKeys, CommandGetTables};
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::compute::like;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lakelet_core::{Error, ErrorKind, Result};
use lakelet_engine::{Session, browse};

use super::{results, server_info, unsupported};
use crate::status::Reply;

const TABLE: &str = "TABLE";
const VIEW: &str = "VIEW";

pub(super) fn schema(command: &Command) -> Reply<SchemaRef> {
    Ok(match command.clone() {
        Command::CommandGetCatalogs(asked) => asked.into_builder().schema(),
        Command::CommandGetDbSchemas(asked) => asked.into_builder().schema(),
        Command::CommandGetTables(asked) => asked.into_builder().schema(),
        Command::CommandGetTableTypes(asked) => asked.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => server_info::FACTS.schema(),
        Command::CommandGetXdbcTypeInfo(_) => server_info::TYPES.schema(),
        Command::CommandGetPrimaryKeys(_) => primary_key_schema(),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => foreign_key_schema(),
        other => return Err(unsupported(other.type_url())),
    })
}

/// For a command that has a [`schema`]. The builders apply its filters again, and sort.
pub(super) async fn rows(command: Command, session: &Session) -> Result<RecordBatch> {
    let batch: Result<_, FlightError> = match command {
        Command::CommandGetCatalogs(asked) => {
            let mut rows = asked.into_builder();
            for name in browse::catalogs(session) {
                rows.append(name);
            }
            rows.build()
        }
        Command::CommandGetDbSchemas(asked) => {
            let found = schemas(session, &asked.catalog, &asked.db_schema_filter_pattern).await?;
            let mut rows = asked.into_builder();
            for [catalog, schema] in found {
                rows.append(catalog, schema);
            }
            rows.build()
        }
        Command::CommandGetTables(asked) => return tables(asked, session).await,
        Command::CommandGetTableTypes(asked) => {
            let mut rows = asked.into_builder();
            [TABLE, VIEW].into_iter().for_each(|kind| rows.append(kind));
            rows.build()
        }
        Command::CommandGetSqlInfo(asked) => asked.into_builder(&server_info::FACTS).build(),
        Command::CommandGetXdbcTypeInfo(asked) => asked.into_builder(&server_info::TYPES).build(),
        Command::CommandGetPrimaryKeys(asked) => return primary_key(asked, session).await,
        // No format has foreign keys.
        _ => Ok(RecordBatch::new_empty(foreign_key_schema())),
    };
    batch.map_err(Error::invalid)
}

/// Each with its catalog. A catalog that is down is left out, unless it is the one asked for.
async fn schemas(
    session: &Session,
    only: &Option<String>,
    pattern: &Option<String>,
) -> Result<Vec<[String; 2]>> {
    let mut catalogs = browse::catalogs(session);
    catalogs.retain(|catalog| only.as_ref().is_none_or(|only| only == catalog));
    let mut found = Vec::new();
    for catalog in &catalogs {
        let is_named = catalogs.len() == 1 || session.current_schema().0.as_ref() == Some(catalog);
        let schemas = match browse::schemas(session, catalog).await {
            Err(error) if error.kind() == ErrorKind::Unavailable && !is_named => continue,
            schemas => schemas?.into_iter(),
        };
        let wanted = schemas.filter(|schema| matches(schema, pattern));
        found.extend(wanted.map(|schema| [catalog.clone(), schema]));
    }
    Ok(found)
}

async fn tables(asked: CommandGetTables, session: &Session) -> Result<RecordBatch> {
    let mut rows = asked.clone().into_builder();
    let found = schemas(session, &asked.catalog, &asked.db_schema_filter_pattern).await?;
    for [catalog, schema] in &found {
        let is_wanted = |name: &str| matches(name, &asked.table_name_filter_pattern);
        let tables = browse::tables(session, [catalog, schema], is_wanted, asked.include_schema);
        for table in tables.await? {
            let kind = if table.is_view { VIEW } else { TABLE };
            let columns = results::described(&table.columns);
            (rows.append(catalog, schema, &table.name, kind, &columns)).map_err(Error::invalid)?;
        }
    }
    rows.build().map_err(Error::invalid)
}

fn matches(name: &str, pattern: &Option<String>) -> bool {
    pattern.as_ref().is_none_or(|pattern| {
        let name = StringArray::new_scalar(name);
        like(&name, &StringArray::new_scalar(pattern)).is_ok_and(|matches| matches.value(0))
    })
}

async fn primary_key(asked: CommandGetPrimaryKeys, session: &Session) -> Result<RecordBatch> {
    let (catalog, schema) = session.current_schema();
    let catalog = asked.catalog.or(catalog).unwrap_or_default();
    let schema = asked.db_schema.unwrap_or(schema);
    let name = [&catalog, &schema, &asked.table].map(String::as_str);
    let key = browse::primary_key(session, name).await?;

    let repeated = |text| Arc::new(StringArray::from(vec![text; key.len()])) as ArrayRef;
    let mut columns = Vec::from(name.map(repeated));
    columns.extend([
        Arc::new(StringArray::from_iter_values(&key)) as ArrayRef,
        new_null_array(&DataType::Utf8, key.len()),
        Arc::new(Int32Array::from_iter_values(1..key.len() as i32 + 1)),
    ]);
    Ok(RecordBatch::try_new(primary_key_schema(), columns)?)
}

fn primary_key_schema() -> SchemaRef {
    let rest = [
        Field::new("key_name", DataType::Utf8, true),
        Field::new("key_sequence", DataType::Int32, false),
    ];
    Arc::new(Schema::new([&column_name("")[..], &rest].concat()))
}

fn foreign_key_schema() -> SchemaRef {
    let rest = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    let fields = [&column_name("pk_")[..], &column_name("fk_"), &rest];
    Arc::new(Schema::new(fields.concat()))
}

fn column_name(prefix: &str) -> [Field; 4] {
    [
        ("catalog", true),
        ("db_schema", true),
        ("table", false),
        ("column", false),
    ]
    .map(|(part, nullable)| Field::new(format!("{prefix}{part}_name"), DataType::Utf8, nullable))
}
