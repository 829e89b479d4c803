//! INSERT INTO and INSERT OVERWRITE.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::FutureExt;
use lakelet_core::context::Notices;
use lakelet_core::format::Table;
use lakelet_core::write::{Commit, ReadSet, Replacement, Transaction, WriteMode};
use lakelet_core::{Context, Error, Result};

use super::counted;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::query::Query;
use super::sources::{Target, transaction_on};
use super::table::partition_value;
use crate::catalog::TableName;
use crate::rows::Rows;
use crate::scope::Scope;
use crate::sql::Description;
use crate::write::{Assignment, AssignmentCast, Given, QueryRows, transact, until_it_lands};

#[derive(Clone, Debug)]
pub(crate) struct Insert {
    name: Vec<String>,
    overwrites: bool,
    pub(super) is_explained: bool,
    /// Each key of the PARTITION clause, with its value or NULL if the clause gives one.
    partition: Vec<(String, Option<Option<String>>)>,
    targets: Targets,
    query: Query,
}

/// The columns that the query fills.
#[derive(Clone, Debug)]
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
        let is_explained = cursor.take("explain");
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
            is_explained,
            partition,
            targets,
            query: Query::rest_of(cursor)?,
        })
    }

    pub(crate) fn takes_many_rows(mut self) -> bool {
        !self.is_explained && self.query.is_one_row_of_values()
    }

    pub(super) async fn run(self, scope: Scope) -> Result<()> {
        let table = scope.table(&self.name)?;
        let written = self.write(&table, scope).await;
        written.context(|| format!("cannot write table {table}"))
    }

    /// The plan of its rows, if the table can be written.
    pub(super) async fn explain(self, scope: Scope) -> Result<Rows> {
        let table = scope.table(&self.name)?;
        open(&table, &scope)
            .await
            .context(|| format!("cannot write table {table}"))?;
        let plan = LogicalPlanBuilder::new(self.query.plan(&scope).await?).explain(false, false)?;
        Ok(Rows::of_plan(scope, plan.build()?))
    }

    pub(super) async fn describe(mut self, scope: &Scope) -> Result<Description> {
        let table = scope.table(&self.name)?;
        let columns = async {
            let record = table.record().await?;
            let opened = table.open_record(record.clone(), scope).await?;
            let transaction = transaction_on(&table, &record, opened.as_ref()).await?;
            let schema = transaction.schema();
            let constants = self.constants(transaction.as_ref(), &AssignmentCast::new(scope))?;
            let targets = self.targets.among(&schema, &constants)?;
            Ok::<_, Error>(schema.project(&targets.unwrap_or_default())?)
        };
        let columns = (columns.await).context(|| format!("cannot write table {table}"))?;
        Ok(Description {
            columns: None,
            parameters: self.query.types_in_values(columns.fields()),
        })
    }

    async fn write(self, table: &TableName, scope: Scope) -> Result<()> {
        let (opened, transaction) = open(table, &scope).await?;
        if self.overwrites || !transaction.appends_conflict() {
            return self.write_on(table, opened, transaction, scope).await;
        }
        let run = || {
            let again = async {
                let (opened, transaction) = open(table, &scope).await?;
                self.clone()
                    .write_on(table, opened, transaction, scope.clone())
                    .await
            };
            again.boxed()
        };
        until_it_lands(&scope, run).await
    }

    async fn write_on(
        self,
        table: &TableName,
        opened: Arc<dyn Table>,
        transaction: Box<dyn Transaction>,
        mut scope: Scope,
    ) -> Result<()> {
        let schema = transaction.schema();
        let cast = AssignmentCast::new(&scope);
        let constants = self.constants(transaction.as_ref(), &cast)?;
        let mode = if !self.overwrites {
            WriteMode::Append
        } else if constants.is_empty() || constants.len() < self.partition.len() {
            WriteMode::OverwriteWritten
        } else {
            WriteMode::OverwriteNamed(constants.clone())
        };

        let known = self.targets.among(&schema, &constants)?;
        let mut query = self.query;
        query.read_bound_rows(&mut scope)?;
        if let Some(targets) = &known {
            query.cast_values(schema.project(targets)?.fields(), &cast, &mut scope)?;
        }
        let read = read_set_of(table, &scope);
        let target = Target::new(table, opened, read.clone());
        let plan = query.plan_for(Some(target), &scope).await?;
        let given = plan.schema().fields();
        let names = Vec::from_iter(given.iter().map(|field| field.name().clone()));
        let targets = known.map_or_else(|| positions(&schema, &names, &constants), Ok)?;
        let mut values = Assignment::in_order(given, &targets, schema.fields().len())?;
        for (column, value) in &constants {
            values[*column] = Given::Constant(value.clone());
        }
        let assignment = Assignment::new(transaction.as_ref(), values, given, cast, &scope)?;
        let rows = QueryRows::new(scope.clone(), plan, assignment);
        let stage = |staged| {
            let mut insertion = rows.insertion(staged);
            insertion.mode = mode;
            insertion.named = constants;
            insertion.read = read;
            let table = table.clone();
            let scope = scope.clone();
            async move {
                let commit = Commit::stage(transaction, insertion).await?;
                let finish = async move {
                    if let Some(replacement) = commit.run().await? {
                        let replaced = files_in_partitions(replacement);
                        scope
                            .notices
                            .report(format!("{replaced} replaced in {table}"));
                    }
                    report_inserted(rows.count(), &table, &scope);
                    Ok(())
                };
                Ok(finish.boxed())
            }
        };
        transact(&scope, stage, async {}).await
    }

    /// The values that the PARTITION clause gives, each with its column's position.
    fn constants(
        &self,
        transaction: &dyn Transaction,
        cast: &AssignmentCast,
    ) -> Result<Vec<(usize, ScalarValue)>> {
        let schema = transaction.schema();
        let partition_columns = transaction.partition_columns();
        let keys = Vec::from_iter(self.partition.iter().map(|(key, _)| key.clone()));
        let mut constants = Vec::new();
        for ((key, value), column) in self.partition.iter().zip(positions(&schema, &keys, &[])?) {
            if !partition_columns.contains(&column) {
                return Err(Error::invalid(format!("`{key}` is not a partition column")));
            }
            if let Some(text) = value {
                let text = ScalarValue::Utf8(text.clone()).to_array()?;
                let typed = cast.column(&text, schema.field(column))?;
                constants.push((column, ScalarValue::try_from_array(&typed, 0)?));
            }
        }
        Ok(constants)
    }
}

/// Before the query is planned: an overwrite must not start from a later version than it reads.
async fn open(table: &TableName, scope: &Scope) -> Result<(Arc<dyn Table>, Box<dyn Transaction>)> {
    table.schema.catalog.writable()?;
    let record = super::create::record_to_change(table, scope).await?;
    let opened = table.open_record(record.clone(), scope).await?;
    let transaction = transaction_on(table, &record, opened.as_ref()).await?;
    Ok((opened, transaction))
}

pub(super) fn read_set_of(table: &TableName, scope: &Scope) -> ReadSet {
    let table = table.clone();
    // The user has had the notices of reading it once.
    let scope = Scope {
        notices: Notices::default(),
        ..scope.clone()
    };
    ReadSet::new(move || {
        let table = table.clone();
        let scope = scope.clone();
        async move { table.open(&scope).await?.provider(None).await }.boxed()
    })
}

/// Such as `2 partitions and 3 files`.
pub(super) fn files_in_partitions(replacement: Replacement) -> String {
    let files = counted(replacement.files as u64, "file");
    match replacement.partitions {
        Some(partitions) => format!("{} and {files}", counted(partitions as u64, "partition")),
        None => files,
    }
}

pub(super) fn report_inserted(rows: u64, table: &TableName, scope: &Scope) {
    scope.changed.get_or_init(|| rows);
    let rows = counted(rows, "row");
    scope
        .notices
        .report(format!("{rows} inserted into {table}"));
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
    let found = names().position(|column| column.to_lowercase() == lower);
    let missing = || Error::invalid(format!("it has no column `{name}`"));
    found.ok_or_else(|| missing().suggesting(name, names()))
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
