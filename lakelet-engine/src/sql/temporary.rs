//! Tables and views that last for one session. Their names have no schema, and come before those of stored tables.

use std::sync::Arc;

use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::TryStreamExt;
use lakelet_core::{Context, Error, ErrorKind, Result};

use super::cursor::Cursor;
use super::query::{Query, check_names};
use super::schema::unless;
use crate::rows::Rows;
use crate::scope::{Scope, SharedScope, Temporary};

#[derive(Debug)]
pub(crate) struct CreateTemporary {
    name: Vec<String>,
    replaces: bool,
    if_not_exists: bool,
    query: Query,
}

impl CreateTemporary {
    /// `None` if the statement is another.
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Option<Self>> {
        let replaces = cursor.take_any(&[
            "create or replace temporary table",
            "create or replace temp table",
        ]);
        if !replaces && !cursor.take_any(&["create temporary table", "create temp table"]) {
            return Ok(None);
        }
        let if_not_exists = !replaces && cursor.take("if not exists");
        let name = cursor.dotted_name()?;
        cursor
            .expect("as")
            .map_err(|error| error.with_help("a temporary table holds the rows of one query"))?;
        Ok(Some(Self {
            name,
            replaces,
            if_not_exists,
            query: Query::rest_of(cursor)?,
        }))
    }

    /// Its rows count against the memory limit for as long as it lasts.
    pub(super) async fn run(self, session: &SharedScope, scope: Scope) -> Result<()> {
        let name = name_of(&self.name)?;
        let memory = MemoryConsumer::new(format!("the temporary table {name}"))
            .register(&scope.engine.runtime().memory_pool);
        let plan = self.query.plan(&scope).await?;
        let rows = Rows::of_plan(scope, plan);
        let mut schema = rows.schema();
        check_names(&schema)?;
        let (mut stream, mut batches) = (rows.stream().await?, Vec::new());
        while let Some(batch) = stream.try_next().await? {
            memory
                .try_grow(batch.get_array_memory_size())
                .context(|| format!("cannot create the temporary table {name}"))?;
            schema = batch.schema();
            batches.push(batch);
        }
        let table = Temporary::Held(
            Arc::new(MemTable::try_new(schema, vec![batches])?),
            Arc::new(memory),
        );
        unless(
            self.if_not_exists,
            ErrorKind::AlreadyExists,
            keep(name, table, self.replaces, session),
        )
    }
}

pub(super) fn name_of(parts: &[String]) -> Result<&str> {
    match parts {
        [name] => Ok(name),
        _ => Err(Error::invalid(
            "the name of a temporary table or view has no schema",
        )),
    }
}

pub(super) fn keep(
    name: &str,
    temporary: Temporary,
    replaces: bool,
    session: &SharedScope,
) -> Result<()> {
    session.update(|scope| {
        if !replaces && scope.temporary.contains_key(name) {
            return Err(Error::already_exists(format!(
                "the temporary {name} already exists"
            )));
        }
        scope.temporary.insert(name.to_owned(), temporary);
        Ok(())
    })
}

/// False if the name is not that of a temporary one.
pub(super) fn drop(parts: &[String], is_view: bool, session: &SharedScope) -> Result<bool> {
    let [name] = parts else { return Ok(false) };
    session.update(|scope| match scope.temporary.get(name) {
        Some(found) if matches!(found, Temporary::View(_)) != is_view => {
            let kind = if is_view { "table" } else { "view" };
            Err(Error::invalid(format!("{name} is a temporary {kind}"))
                .with_help(format!("use DROP {}", kind.to_uppercase())))
        }
        _ => Ok(scope.temporary.remove(name).is_some()),
    })
}
