//! CREATE VIEW and DROP VIEW.

use std::collections::HashSet;
use std::sync::Arc;

use lakelet_core::metastore::{SwapOutcome, TableRecord};
use lakelet_core::write::conflict;
use lakelet_core::{Context, Error, ErrorKind, Result};
use lakelet_dialects::foreign::Dialect;
use lakelet_dialects::view::{NewView, record_of};

use super::cursor::Cursor;
use super::lexer::Kind;
use super::query::Query;
use super::schema::unless;
use super::sources::Sources;
use super::temporary;
use crate::catalog::TableName;
use crate::scope::{Scope, SharedScope, Temporary, TemporaryView};

#[derive(Debug)]
pub(crate) struct ViewChange {
    name: Vec<String>,
    /// IF EXISTS, or IF NOT EXISTS.
    is_optional: bool,
    /// Not for DROP.
    definition: Option<Definition>,
}

#[derive(Debug)]
struct Definition {
    replaces: bool,
    is_temporary: bool,
    columns: Vec<(String, Option<String>)>,
    comment: Option<String>,
    text: String,
    dialect: Option<Dialect>,
    query: Query,
}

impl ViewChange {
    pub(super) fn starts(cursor: &Cursor<'_>) -> bool {
        let mut words = (1..5)
            .map(|ahead| cursor.word_at(ahead))
            .skip_while(|word| ["or", "replace", "temporary", "temp"].contains(&word.as_str()));
        ["create", "drop"].contains(&cursor.word_at(0).as_str())
            && words.next().as_deref() == Some("view")
    }

    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.take("drop view") {
            let is_optional = cursor.take("if exists");
            return Ok(Self {
                name: cursor.dotted_name()?,
                is_optional,
                definition: None,
            });
        }
        cursor.expect("create")?;
        let replaces = cursor.take("or replace");
        let is_temporary = cursor.take_any(&["temporary", "temp"]);
        cursor.expect("view")?;
        let is_optional = !replaces && cursor.take("if not exists");
        let name = cursor.dotted_name()?;
        let columns = match cursor.kind_at(0) {
            Some(Kind::Sign('(')) => {
                cursor.list(|cursor| Ok((cursor.name()?, cursor.text_after("comment")?)))?
            }
            _ => Vec::new(),
        };
        let comment = cursor.text_after("comment")?;
        cursor.expect("as")?;
        let (query, text) = cursor.parse_rest_in_dialect(|text, dialect| {
            Ok((Query::parse_in(text, dialect)?, text.to_owned()))
        })?;
        let definition = Definition {
            replaces,
            is_temporary,
            columns,
            comment,
            text,
            dialect: cursor.dialect,
            query,
        };
        Ok(Self {
            name,
            is_optional,
            definition: Some(definition),
        })
    }

    pub(super) async fn run(self, session: &SharedScope, scope: &Scope) -> Result<()> {
        match self.definition {
            None if temporary::drop(&self.name, true, session)? => Ok(()),
            None => {
                let view = scope.table(&self.name)?;
                let dropped = async {
                    view.schema.require_writable().await?;
                    require_view(&view.record().await?)?;
                    view.metastore()
                        .drop_table(&view.schema.name, &view.name)
                        .await
                };
                unless(self.is_optional, ErrorKind::NotFound, dropped.await)
                    .context(|| format!("cannot drop view {view}"))
            }
            Some(definition) if definition.is_temporary => {
                let name = temporary::name_of(&self.name)?;
                let view = Temporary::View(Arc::new(TemporaryView {
                    record: definition.record(None, scope).await?,
                    text: definition.text,
                    dialect: definition.dialect,
                    created_in: (scope.current_catalog.clone(), scope.current_schema.clone()),
                }));
                Sources::new(scope).temporary(name, &view, &[]).await?;
                unless(
                    self.is_optional,
                    ErrorKind::AlreadyExists,
                    temporary::keep(name, view, definition.replaces, session),
                )
            }
            Some(definition) => {
                let view = scope.table(&self.name)?;
                let created = definition.store(&view, scope).await;
                unless(self.is_optional, ErrorKind::AlreadyExists, created)
                    .context(|| format!("cannot create view {view}"))
            }
        }
    }
}

impl Definition {
    async fn record(&self, view: Option<&TableName>, scope: &Scope) -> Result<TableRecord> {
        let plan = self.query.clone().plan(scope).await?;
        let columns = plan.schema().fields();
        if !self.columns.is_empty() && self.columns.len() != columns.len() {
            return Err(Error::invalid(format!(
                "it names {} columns, and its query gives {}",
                self.columns.len(),
                columns.len()
            )));
        }
        let other_catalog = scope
            .current_catalog
            .as_deref()
            .filter(|current| view.is_none_or(|view| view.schema.catalog.name != *current));
        let mut record = record_of(&NewView {
            dialect: self.dialect,
            is_ansi: scope.settings.is_ansi(),
            names_dialect: view.is_some_and(|view| view.metastore().keeper().is_some()),
            text: &self.text,
            columns,
            renamed: &self.columns,
            created_in: (other_catalog, &scope.current_schema),
        })?;
        let mut seen = HashSet::new();
        if let Some(twice) = record
            .storage
            .columns
            .iter()
            .find(|column| !seen.insert(column.name.to_lowercase()))
        {
            return Err(
                Error::invalid(format!("it has two columns `{}`", twice.name))
                    .with_help("rename one with AS"),
            );
        }
        if let Some(comment) = &self.comment {
            record
                .parameters
                .entry("comment".into())
                .or_insert(comment.clone());
        }
        Ok(record)
    }

    async fn store(&self, view: &TableName, scope: &Scope) -> Result<()> {
        view.schema.require_writable().await?;
        view.schema.require().await?;
        let metastore = view.metastore();
        if metastore.only_format().is_some() && metastore.keeper().is_none() {
            return Err(Error::unsupported("its catalog holds no views"));
        }
        // No other session has these.
        let mut scope = scope.clone();
        scope.temporary.clear();
        let mut record = self.record(Some(view), &scope).await?;
        (record.database, record.name) = (view.schema.name.clone(), view.name.clone());
        Sources::new(&scope).view(view, &record, &[]).await?;

        let Some(old) = view.find().await?.filter(|_| self.replaces) else {
            return metastore.create_table(&record).await;
        };
        require_view(&old)?;
        match metastore.replace_table(&old, &record).await? {
            SwapOutcome::Applied => Ok(()),
            SwapOutcome::Unknown(cause) => Err(Error::unknown_outcome(cause.summary())),
            _ => Err(conflict("changed the view")),
        }
    }
}

fn require_view(record: &TableRecord) -> Result<()> {
    if !record.kind.is_view() {
        return Err(Error::invalid("it is a table, not a view"));
    }
    Ok(())
}
