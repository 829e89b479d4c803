//! CREATE OR REPLACE TABLE: one commit to the table that exists, which so keeps its history.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use futures::FutureExt;
use lakelet_core::format::TableDefinition;
use lakelet_core::metastore::{AWAITS_PARTITIONS, TableRecord};
use lakelet_core::write::{Commit, WriteMode};
use lakelet_core::{Error, ErrorKind, Result};

use super::{CreateTable, named_locations, names_format, record_to_change, rows_for};
use crate::catalog::TableName;
use crate::folders::ownership;
use crate::scope::Scope;
use crate::sql::insert::{read_set_of, report_inserted};
use crate::sql::sources::Target;
use crate::write::transact;

impl CreateTable {
    pub(super) async fn create_or_replace(self, table: &TableName, scope: &Scope) -> Result<()> {
        if table.find().await?.is_some() {
            return self.replace(table, scope).await;
        }
        self.create(table, scope)
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => Error::conflict("another writer has just created it"),
                _ => error,
            })
    }

    async fn replace(self, table: &TableName, scope: &Scope) -> Result<()> {
        let record = record_to_change(table, scope).await?;
        let mut definition = self.definition;
        settle(&mut definition, &record, table, scope)?;
        let opened = table.open_record(record, scope).await?;
        let read = read_set_of(table, scope);
        let target = Target::new(table, Arc::clone(&opened), read.clone());
        let plan = match self.query {
            Some(query) => Some(query.plan_for(Some(target), scope).await?),
            None if self.columns.listed.is_empty() => {
                return Err(
                    Error::invalid("replacing it takes a column list or a query")
                        .with_help("to register another table under its name, drop it first"),
                );
            }
            None => None,
        };
        let has_query = plan.is_some();
        let has_chosen_types = !self.columns.listed.is_empty();
        self.columns.complete(
            &mut definition,
            plan.as_ref().map(|plan| plan.schema().fields()),
        )?;
        let no_rows = EmptyRelation {
            produce_one_row: false,
            schema: Arc::new(DFSchema::try_from(Schema::new(definition.fields()?))?),
        };
        let plan = plan.unwrap_or(LogicalPlan::EmptyRelation(no_rows));
        let names = definition.columns.clone();
        let transaction = opened.replacement(definition).await?;
        let rows = rows_for(transaction.as_ref(), &names, plan, has_chosen_types, scope)?;

        let stage = |staged| {
            let mut insertion = rows.insertion(staged);
            insertion.mode = WriteMode::OverwriteNamed(Vec::new());
            insertion.read = read;
            let table = table.clone();
            let scope = scope.clone();
            async move {
                let commit = Commit::stage(transaction, insertion).await?;
                let finish = async move {
                    commit.run().await?;
                    if has_query {
                        report_inserted(rows.count(), &table, &scope);
                    }
                    Ok(())
                };
                Ok(finish.boxed())
            }
        };
        transact(scope, stage, async {}).await
    }
}

/// The table keeps its format and its folder, whether or not the statement names them.
fn settle(
    definition: &mut TableDefinition,
    record: &TableRecord,
    table: &TableName,
    scope: &Scope,
) -> Result<()> {
    definition.database.clone_from(&record.database);
    definition.name.clone_from(&record.name);
    ownership::disown(&mut definition.properties);
    definition.properties.remove(AWAITS_PARTITIONS);

    let own = scope.plugins().format_of(record)?;
    if !names_format(definition) {
        definition.format = Some(own.name().to_owned());
    }
    let refusal = |what: &str| {
        Error::unsupported(format!("replacing a table cannot change its {what}"))
            .with_help("drop it first")
    };
    if scope.plugins().format_for(definition)?.name() != own.name() {
        return Err(refusal(&format!("format, which is {}", own.name())));
    }
    for location in named_locations(definition, own.format) {
        scope.require_allowed(&table.schema.catalog, &location)?;
    }
    let folder = scope.plugins().folder_of(record);
    if own
        .format
        .chosen_location(definition)?
        .is_some_and(|chosen| Some(chosen) != folder)
    {
        return Err(refusal("location"));
    }
    definition.location = folder;
    Ok(())
}
