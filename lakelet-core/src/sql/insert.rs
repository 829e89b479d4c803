//! INSERT INTO and INSERT OVERWRITE.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use futures::FutureExt;

use super::cursor::Cursor;
use super::lexer::Kind;
use super::query::Query;
use super::sources::{Sources, writer_of};
use super::table::partition_value;
use crate::catalog::TableName;
use crate::hosting::Description;
use crate::session::Scope;
use crate::write::{Assignment, Commit, Fit, Insertion, TableWriter, WriteMode, transact};
use crate::{Context, Error, Result};

#[derive(Debug)]
pub(crate) struct Insert {
    name: Vec<String>,
    overwrites: bool,
    /// Each key of the PARTITION clause, with its value or NULL if the clause gives one.
    partition: Vec<(String, Option<Option<String>>)>,
    targets: Targets,
    query: Query,
}

/// The columns that the query fills.
#[derive(Debug)]
enum Targets {
    All,
    Listed(Vec<String>),
    ByName,
}

impl Targets {
    /// The column that each of the query's goes to, unless its own names say so.
    fn among(
        &self,
        schema: &Schema,
        constants: &[(usize, ScalarValue)],
    ) -> Result<Option<Vec<usize>>> {
        let is_open = |column: &usize| constants.iter().all(|(fixed, _)| fixed != column);
        Ok(match self {
            Self::All => Some((0..schema.fields().len()).filter(is_open).collect()),
            Self::Listed(names) => Some(positions(schema, names, constants)?),
            Self::ByName => None,
        })
    }
}

impl Insert {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let overwrites = cursor.take_any(&["insert overwrite into", "insert overwrite"]);
        if !overwrites {
            cursor.expect("insert")?;
            cursor.expect("into")?;
        }
        cursor.take("table");
        let name = cursor.dotted_name()?;
        let mut partition = partition_clause(cursor)?;
        let is_list = cursor.kind_at(0) == Some(Kind::Sign('('))
            && matches!(cursor.kind_at(2), Some(Kind::Sign(',' | ')')));
        let targets = if is_list {
            Targets::Listed(cursor.list(Cursor::name)?)
        } else if cursor.take("by name") {
            Targets::ByName
        } else {
            Targets::All
        };
        partition.extend(partition_clause(cursor)?);
        Ok(Self {
            name,
            overwrites,
            partition,
            targets,
            query: Query::rest_of(cursor)?,
        })
    }

    pub(super) async fn run(self, scope: Scope) -> Result<()> {
        let table = scope.table(&self.name)?;
        let written = self.write(&table, scope).await;
        written.context(|| format!("cannot write table {table}"))
    }

    pub(super) async fn describe(mut self, scope: &Scope) -> Result<Description> {
        let table = scope.table(&self.name)?;
        let columns = async {
            let record = table.record().await?;
            let opened = table.open_record(record.clone(), scope).await?;
            let writer = writer_of(&table, &record, opened.as_ref()).await?;
            let (schema, constants) = (
                writer.schema(),
                self.constants(writer.as_ref(), &Fit::new(scope))?,
            );
            let targets = self.targets.among(&schema, &constants)?;
            Ok::<_, Error>(schema.project(&targets.unwrap_or_default())?)
        };
        let columns = columns
            .await
            .context(|| format!("cannot write table {table}"))?;
        Ok(Description {
            columns: None,
            parameters: self.query.types_in_values(columns.fields()),
        })
    }

    async fn write(self, table: &TableName, mut scope: Scope) -> Result<()> {
        table.schema.catalog.writable()?;
        // Before the query is planned: an overwrite must not start from a later version than it reads.
        let record = super::create::record_to_change(table, &scope).await?;
        let opened = table.open_record(record.clone(), &scope).await?;
        let writer = writer_of(table, &record, opened.as_ref()).await?;
        let (schema, fit) = (writer.schema(), Fit::new(&scope));
        let constants = self.constants(writer.as_ref(), &fit)?;
        let mode = match self.overwrites {
            false => WriteMode::Append,
            true if constants.is_empty() || constants.len() < self.partition.len() => {
                WriteMode::OverwriteWritten
            }
            true => WriteMode::OverwriteNamed(constants.clone()),
        };

        let known = self.targets.among(&schema, &constants)?;
        let mut query = self.query;
        query.read_bound_rows(&mut scope)?;
        if let Some(targets) = &known {
            query.fit_values(schema.project(targets)?.fields(), &fit, &mut scope)?;
        }
        let sources = Sources::sharing(&scope, table, opened);
        let plan = query.plan_from(&sources).await?;
        let given = plan.schema().fields();
        let names = Vec::from_iter(given.iter().map(|field| field.name().clone()));
        let targets = known.map_or_else(|| positions(&schema, &names, &constants), Ok)?;
        let mut fixed = constants.clone();
        for column in (0..schema.fields().len()).filter(|column| !targets.contains(column)) {
            if constants.iter().all(|(named, _)| *named != column) {
                fixed.push((column, writer.default_of(column)?));
            }
        }
        let assignment = Assignment::new(Arc::clone(&schema), given, &targets, &fixed, fit)?;

        let reads_table = sources.has_read(table);
        let stage = |draft| {
            let mut insertion = Insertion::new(scope.clone(), plan, assignment, draft);
            insertion.mode = mode;
            insertion.reads_table = reads_table;
            insertion.fills_new_table = false;
            insertion.named = constants;
            stage(writer, insertion, table.clone(), scope.clone())
        };
        transact(&scope, stage, async {}).await
    }

    /// The values that the PARTITION clause gives, each with its column's position.
    fn constants(&self, writer: &dyn TableWriter, fit: &Fit) -> Result<Vec<(usize, ScalarValue)>> {
        let (schema, partition_columns) = (writer.schema(), writer.partition_columns());
        let keys = Vec::from_iter(self.partition.iter().map(|(key, _)| key.clone()));
        let mut constants = Vec::new();
        for ((key, value), column) in self.partition.iter().zip(positions(&schema, &keys, &[])?) {
            if !partition_columns.contains(&column) {
                return Err(Error::invalid(format!("`{key}` is not a partition column")));
            }
            if let Some(text) = value {
                let text = ScalarValue::Utf8(text.clone()).to_array()?;
                let typed = fit.column(&text, schema.field(column))?;
                constants.push((column, ScalarValue::try_from_array(&typed, 0)?));
            }
        }
        Ok(constants)
    }
}

async fn stage(
    writer: Box<dyn TableWriter>,
    insertion: Insertion,
    table: TableName,
    scope: Scope,
) -> Result<Commit> {
    let commit = writer.stage(&insertion).await?;
    let rows = insertion.row_count();
    Ok(commit
        .map(move |outcome| outcome.map(|()| scope.report_inserted(rows, &table)))
        .boxed())
}

fn partition_clause(cursor: &mut Cursor<'_>) -> Result<Vec<(String, Option<Option<String>>)>> {
    if !cursor.take("partition") {
        return Ok(Vec::new());
    }
    cursor.list(|cursor| {
        let key = cursor.name()?;
        let value = cursor.take_sign('=').then(|| partition_value(cursor));
        Ok((key, value.transpose()?))
    })
}

pub(super) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name());
    let lower = name.to_lowercase();
    names()
        .position(|it| it.to_lowercase() == lower)
        .ok_or_else(|| {
            Error::invalid(format!("it has no column `{name}`")).suggesting(name, names())
        })
}

/// None of them may be named twice, or be among the constants.
fn positions(
    schema: &Schema,
    names: &[String],
    constants: &[(usize, ScalarValue)],
) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for name in names {
        let column = position(schema, name)?;
        if found.contains(&column) || constants.iter().any(|(fixed, _)| *fixed == column) {
            return Err(Error::invalid(format!("column `{name}` is given twice")));
        }
        found.push(column);
    }
    Ok(found)
}
