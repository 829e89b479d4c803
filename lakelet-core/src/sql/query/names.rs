//! Inside a plan every name is in lower case, and strings may be views. Results show neither.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, cast, ident};

use super::lineage::{Step, expression, lineage};
use super::tokens::Names;
use crate::{Error, Result, types};

/// The qualifier of columns that are spelt as their table or view stores them.
const STORED: &str = "as stored";

/// A view's plan as a table, whose names no alias inside it respells.
pub(in crate::sql) fn as_stored(view: LogicalPlan) -> Result<Arc<dyn TableProvider>> {
    let plan = LogicalPlanBuilder::new(view).alias(TableReference::bare(STORED))?;
    Ok(Arc::new(ViewTable::new(plan.build()?, None)))
}

/// The table, with its column names in lower case.
pub(crate) fn in_lower_case(table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let schema = table.schema();
    let names = || schema.fields().iter().map(|field| field.name());
    let mut seen = HashSet::new();
    if let Some(name) = names().find(|name| !seen.insert(name.to_lowercase())) {
        return Err(Error::unsupported(format!(
            "it has several columns named `{name}`, when case is ignored"
        )));
    }
    if names().all(|name| seen.contains(name)) {
        return Ok(table);
    }
    let scan = LogicalPlanBuilder::scan(
        TableReference::bare(STORED),
        provider_as_source(table),
        None,
    )?;
    // An alias for a name that stays the same would clash with the column, once the optimizer moves
    // a struct's field access into this projection.
    let plan = scan.project(names().map(|name| match seen.contains(name) {
        true => ident(name),
        false => ident(name).alias(name.to_lowercase()),
    }))?;
    Ok(Arc::new(ViewTable::new(plan.build()?, None)))
}

/// Gives the result's columns their stored or typed spelling, and the types that users see.
pub(super) fn present(
    plan: LogicalPlan,
    names: &Names,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let spellings: Vec<_> = (0..plan.schema().fields().len())
        .map(|index| spelling((&plan, index), names).cloned())
        .collect();
    // The types are final only after analysis.
    let plan = state
        .analyzer()
        .execute_and_check(plan, state.config().options(), |_, _| {})?;
    let mut changed = false;
    let columns = plan
        .schema()
        .iter()
        .zip(&spellings)
        .map(|((qualifier, field), spelling)| {
            let column = Expr::Column(Column::from((qualifier, field)));
            let shown = types::without_views(field);
            let name = spelling.as_ref().unwrap_or(field.name());
            if shown == **field && name == field.name() {
                return column;
            }
            changed = true;
            let value = if shown == **field {
                column
            } else {
                cast(column, shown.data_type().clone())
            };
            value.alias_qualified(qualifier.cloned(), name)
        });
    let columns: Vec<_> = columns.collect();
    Ok(if changed {
        LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?)
    } else {
        plan
    })
}

/// As the nearest alias was typed, or as its table stores the name.
fn spelling<'a>(column: Step<'a>, names: &'a Names) -> Option<&'a String> {
    let is_view = |plan: &LogicalPlan| matches!(plan, LogicalPlan::SubqueryAlias(view) if view.alias.table() == STORED);
    let mut outside_views = lineage(column).take_while(|(plan, _)| !is_view(plan));
    let alias = outside_views.find_map(|step| match expression(step)? {
        Expr::Alias(alias) => Some(alias),
        _ => None,
    })?;
    let is_stored = |column: &&Column| {
        column
            .relation
            .as_ref()
            .is_some_and(|table| table.table() == STORED)
    };
    match alias.expr.try_as_col().filter(is_stored) {
        Some(stored) => Some(&stored.name),
        None => names.spellings.get(&alias.name),
    }
}
