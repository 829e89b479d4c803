//! DELETE, UPDATE, MERGE and TRUNCATE. Each is one query, for the addresses of the rows to change and
//! their new values, and then one commit.

pub(super) mod condition;
mod planning;
mod settings;
mod syntax;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;
use futures::FutureExt;
use lakelet_core::cancellation::off_thread;
use lakelet_core::write::{
    Commit, Operation, Removal, Replacement, RowCounts, StagedFiles, WriteMode,
};
use lakelet_core::{Context, Result};

use self::planning::Planned;
use self::syntax::Syntax;
use super::cursor::Cursor;
use super::insert::files_in_partitions;
use super::query::Query;
use super::{Description, counted};
use crate::catalog::TableName;
use crate::optimizer::StaysLocal;
use crate::rows::Rows;
use crate::scope::Scope;
use crate::write::{ChangedRows, insertion, transact, until_it_lands};

const FIRST_WORDS: [&str; 4] = ["delete", "update", "merge", "truncate"];

#[derive(Debug)]
pub(crate) struct Change {
    syntax: Syntax,
    /// Its source and its expressions as a query, which is never run, but names the tables to fetch.
    parts: Query,
    explain: Option<Explain>,
}

#[derive(Clone, Copy, Debug)]
struct Explain {
    analyze: bool,
    verbose: bool,
}

impl Change {
    pub(super) fn starts(cursor: &Cursor<'_>) -> bool {
        let mut words = (0..).map(|ahead| cursor.word_at(ahead)).peekable();
        if words.next_if_eq("explain").is_some() {
            words.next_if_eq("analyze");
            words.next_if_eq("verbose");
        }
        words
            .next()
            .is_some_and(|word| FIRST_WORDS.contains(&word.as_str()))
    }

    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let explain = cursor.take("explain").then(|| Explain {
            analyze: cursor.take("analyze"),
            verbose: cursor.take("verbose"),
        });
        let (syntax, parts) = cursor.parse_rest_in_dialect(|sql, dialect| {
            Query::of_parts(sql, dialect, Syntax::parse, |syntax| {
                let source = syntax.source.clone();
                (
                    source,
                    syntax
                        .expressions()
                        .into_iter()
                        .map(|expr| expr.clone())
                        .collect(),
                )
            })
        })?;
        Ok(Self {
            syntax,
            parts,
            explain,
        })
    }

    pub(super) fn is_explained(&self) -> bool {
        self.explain.is_some()
    }

    pub(super) fn describe(&self) -> Description {
        Description {
            columns: None,
            parameters: vec![None; self.parts.parameter_count()],
        }
    }

    pub(super) async fn run(self, mut scope: Scope) -> Result<Option<Rows>> {
        self.parts.check_parameters(scope.parameters.as_ref())?;
        scope
            .datafusion
            .config_mut()
            .set_extension(Arc::new(StaysLocal));
        let table = scope.table(&Vec::from_iter(
            self.syntax.name.iter().map(|part| part.value.clone()),
        ))?;
        let cannot_change = || format!("cannot change table {table}");
        let change = Arc::new(self);
        let Some(Explain { analyze, verbose }) = change.explain else {
            let run = || Arc::clone(&change).run_once(&table, &scope).boxed();
            return until_it_lands(&scope, run)
                .await
                .context(cannot_change)
                .map(|()| None);
        };
        let planned = change
            .plan_off_thread(&table, &scope)
            .await
            .context(cannot_change)?;
        let plan = LogicalPlanBuilder::new(planned.plan.query).explain(verbose, analyze)?;
        Ok(Some(Rows::of_plan(scope, plan.build()?)))
    }

    async fn plan_off_thread(self: Arc<Self>, table: &TableName, scope: &Scope) -> Result<Planned> {
        let table = table.clone();
        let scope = scope.clone();
        off_thread(async move { self.plan(&table, &scope).await }).await
    }

    async fn run_once(self: Arc<Self>, table: &TableName, scope: &Scope) -> Result<()> {
        let statement = self.syntax.operation;
        let planned = self.plan_off_thread(table, scope).await?;
        let counts_rows = planned.plan.changes.removal != Removal::WholePartitions;
        let rows = ChangedRows::new(planned.plan, scope.clone());
        let stage = |staged: StagedFiles| {
            let mut own = insertion(Arc::new(rows.clone()), staged.clone(), scope);
            own.mode = WriteMode::ChangeRows(planned.operation);
            own.read = planned.read;
            rows.prepare(&mut own);
            let table = table.clone();
            let scope = scope.clone();
            async move {
                let edits = rows.edits(|feed| insertion(feed, staged, &scope));
                let commit = Commit::stage_changes(planned.transaction, own, edits).await?;
                let counts = commit.change().edits.counts;
                let finish = async move {
                    match commit.run().await?.filter(|_| !counts_rows) {
                        Some(emptied) => report_emptied(emptied, &table, &scope),
                        None => report(statement, counts, &table, &scope),
                    }
                    Ok(())
                };
                Ok(finish.boxed())
            }
        };
        transact(scope, stage, async {}).await
    }
}

fn report(statement: Operation, counts: RowCounts, table: &TableName, scope: &Scope) {
    let RowCounts {
        inserted,
        updated,
        deleted,
    } = counts;
    scope.changed.get_or_init(|| inserted + updated + deleted);
    scope.notices.report(match statement {
        Operation::Update => format!("{} updated in {table}", counted(updated, "row")),
        Operation::Merge => {
            format!(
                "{} inserted, {updated} updated and {deleted} deleted in {table}",
                counted(inserted, "row")
            )
        }
        _ => format!("{} deleted from {table}", counted(deleted, "row")),
    });
}

fn report_emptied(emptied: Replacement, table: &TableName, scope: &Scope) {
    scope.changed.get_or_init(|| 0);
    scope.notices.report(format!(
        "{} deleted from {table}",
        files_in_partitions(emptied)
    ));
}
