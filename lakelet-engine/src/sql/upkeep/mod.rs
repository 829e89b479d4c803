//! The statements that look after tables, each built once on what a format's `Upkeep` tells.

mod convert;
mod health;
mod history;
mod optimize;
mod report;
mod syntax;
mod vacuum;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use lakelet_core::format::Table;
use lakelet_core::format::upkeep::Upkeep;
use lakelet_core::{Context, Error, ErrorKind, Result};

pub(super) use self::convert::convert;
pub(super) use self::health::tables_health;
pub(super) use self::history::{NamedVersion, Restore};
use self::optimize::Optimize;
use self::report::{Counts, Report};
use self::vacuum::Vacuum;
use super::connect::schema_or_catalog;
use super::create::record_to_change;
use crate::catalog::TableName;
use crate::folders::neighbours::Neighbours;
use crate::optimizer::StaysLocal;
use crate::rows::Rows;
use crate::scope::Scope;

/// OPTIMIZE or VACUUM.
#[derive(Debug)]
pub(crate) struct Chore {
    name: Vec<String>,
    is_of_schema: bool,
    work: Work,
}

#[derive(Debug)]
enum Work {
    Optimize(Box<Optimize>),
    Vacuum(Vacuum),
}

impl Chore {
    pub(super) fn columns(&self) -> Result<SchemaRef> {
        self.report().schema()
    }

    fn report(&self) -> Report {
        let headings = match self.work {
            Work::Optimize(_) => optimize::HEADINGS,
            Work::Vacuum(_) => vacuum::HEADINGS,
        };
        Report::new(headings, self.is_of_schema)
    }

    pub(super) async fn run(self, scope: Scope) -> Result<Rows> {
        let mut scope = for_upkeep(&scope);
        scope
            .datafusion
            .config_mut()
            .set_extension(Arc::new(StaysLocal));
        let neighbours = Neighbours::default();
        let mut report = self.report();
        if !self.is_of_schema {
            let table = scope.table(&self.name)?;
            report.add(
                &table.name,
                Ok(self.run_on(&table, &neighbours, &scope).await?),
            );
            return report.into_rows(scope);
        }

        let schema = schema_or_catalog(&scope, &self.name).await?;
        schema.require_writable().await?;
        for name in schema.table_names().await? {
            let table = schema.table(&name);
            let outcome = match table.find().await {
                Ok(Some(record)) if !record.kind.is_view() => {
                    self.run_on(&table, &neighbours, &scope).await
                }
                Ok(_) => continue,
                Err(error) => Err(error),
            };
            if let Some(error) = outcome
                .as_ref()
                .err()
                .filter(|error| error.kind() != ErrorKind::Unsupported)
            {
                scope.notices.push(error.summary());
            }
            report.add(&name, outcome);
        }
        report.into_rows(scope)
    }

    async fn run_on(
        &self,
        table: &TableName,
        neighbours: &Neighbours,
        scope: &Scope,
    ) -> Result<Counts> {
        match &self.work {
            Work::Optimize(optimize) => optimize
                .run(table, scope)
                .await
                .context(|| format!("cannot optimize table {table}")),
            Work::Vacuum(vacuum) => vacuum
                .run(table, neighbours, scope)
                .await
                .context(|| format!("cannot vacuum table {table}")),
        }
    }
}

/// Under which a table is its latest version, through the shared scan.
fn for_upkeep(scope: &Scope) -> Scope {
    Scope {
        settings: scope.settings.for_changing_rows().into(),
        ..scope.clone()
    }
}

async fn open_to_change(table: &TableName, scope: &Scope) -> Result<Arc<dyn Table>> {
    table.schema.require_writable().await?;
    table
        .open_record(record_to_change(table, scope).await?, scope)
        .await
}

pub(super) fn upkeep_of(table: &dyn Table) -> Result<&dyn Upkeep> {
    table
        .upkeep()
        .ok_or_else(|| Error::unsupported("its format has no upkeep"))
}
