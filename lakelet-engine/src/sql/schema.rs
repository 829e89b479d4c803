//! CREATE SCHEMA and DROP SCHEMA.

use lakelet_core::metastore::DatabaseRecord;
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, ErrorKind, Result};

use super::create::properties;
use super::cursor::Cursor;
use super::drop;
use crate::catalog::{Catalog, SchemaName};
use crate::folders::placement::CHOSEN_LOCATION;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) enum SchemaChange {
    Create {
        name: Vec<String>,
        record: DatabaseRecord,
        if_not_exists: bool,
    },
    Drop {
        name: Vec<String>,
        if_exists: bool,
        cascade: bool,
    },
}

impl SchemaChange {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.take_any(&["drop schema", "drop database"]) {
            let if_exists = cursor.take("if exists");
            let name = cursor.dotted_name()?;
            let cascade = !cursor.take("restrict") && cursor.take("cascade");
            return Ok(Self::Drop {
                name,
                if_exists,
                cascade,
            });
        }
        cursor.take_any(&["create schema", "create database"]);
        let if_not_exists = cursor.take("if not exists");
        let name = cursor.dotted_name()?;
        let mut record = DatabaseRecord::default();
        record.comment = cursor.text_after("comment")?;
        let mut location = cursor.text_after("location")?;
        if cursor.take_any(&["with dbproperties", "with"]) {
            record.parameters = properties(cursor)?;
            location = location.or_else(|| record.parameters.remove("location"));
        }
        record.parameters.remove(CHOSEN_LOCATION);
        if let Some(location) = location {
            record.location = Some(Location::from_user(&location)?.to_string());
            let parameters = &mut record.parameters;
            parameters.insert(CHOSEN_LOCATION.into(), "true".into());
        }
        Ok(Self::Create {
            name,
            record,
            if_not_exists,
        })
    }

    pub(super) async fn run(self, scope: &Scope) -> Result<()> {
        match self {
            Self::Create {
                name,
                mut record,
                if_not_exists,
            } => {
                let schema = scope.schema(&name)?;
                let created = async {
                    if schema.is_information_schema() {
                        return Err(Error::already_exists("every catalog has it"));
                    }
                    if let Some(location) = &record.location {
                        scope.require_allowed(&schema.catalog, &Location::parse(location)?)?;
                    }
                    record.name.clone_from(&schema.name);
                    schema.catalog.writable()?.create_database(&record).await
                };
                unless(if_not_exists, ErrorKind::AlreadyExists, created.await)
                    .context(|| format!("cannot create schema {schema}"))
            }
            Self::Drop {
                name,
                if_exists,
                cascade,
            } => {
                let schema = scope.schema(&name)?;
                let dropped = async {
                    let metastore = schema.catalog.writable()?;
                    if cascade {
                        drop_tables(&schema, scope).await?;
                    } else if metastore.may_hide_tables(&schema.name).await? {
                        return Err(Error::invalid(
                            "it may have tables that you are not allowed to see, which would go too",
                        )
                        .with_help("add CASCADE to drop it with all of its tables"));
                    }
                    metastore.drop_database(&schema.name).await
                };
                unless(if_exists, ErrorKind::NotFound, dropped.await)
                    .context(|| format!("cannot drop schema {schema}"))
            }
        }
    }
}

async fn drop_tables(schema: &SchemaName, scope: &Scope) -> Result<()> {
    // A metastore would refuse only after the tables had gone.
    if schema.name == Catalog::DEFAULT_SCHEMA || schema.is_information_schema() {
        return Err(Error::invalid("every catalog keeps it"));
    }
    schema.require_writable().await?;
    for name in schema.table_names().await? {
        let table = schema.table(&name);
        if let Some(record) = table.find().await? {
            let dropped = drop::table(&table, &record, false, scope).await;
            unless(true, ErrorKind::NotFound, dropped)
                .context(|| format!("cannot drop table {table}"))?;
        }
    }
    Ok(())
}

/// Forgives one kind of error, for IF EXISTS and IF NOT EXISTS.
pub(super) fn unless(forgiven: bool, kind: ErrorKind, result: Result<()>) -> Result<()> {
    match result {
        Err(error) if forgiven && error.kind() == kind => Ok(()),
        other => other,
    }
}
