//! The names of a query's tables, and of a table's columns in a DataFusion context.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};
use datafusion::sql::sqlparser::ast::{
    Ident, Query, Statement, TableAlias, TableFactor, VisitMut, VisitorMut,
};
use lakelet_core::{Error, Result};

use super::tokens::{Names, misplaced_as_of};
use crate::sql::refusal;

const CHANGES: &str = "table_changes";

/// The last parts of the names in a query's FROM clauses that are not table functions.
pub(super) type Relations = HashSet<String>;

/// Also gives each table that is read AS OF a version its own name as an alias, and makes a table
/// of each `table_changes`.
pub(super) fn relations_of(query: &mut impl VisitMut, names: &mut Names) -> Result<Relations> {
    let mut walk = Walk {
        names,
        relations: Relations::new(),
    };
    if let ControlFlow::Break(error) = query.visit(&mut walk) {
        return Err(error);
    }
    let mut stand_ins = walk.names.versions.keys();
    if !stand_ins.all(|stand_in| walk.relations.contains(stand_in)) {
        return Err(misplaced_as_of());
    }
    Ok(walk.relations)
}

struct Walk<'a> {
    names: &'a mut Names,
    relations: Relations,
}

impl VisitorMut for Walk<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(refusal("a statement that writes, inside a query,"))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut versions = self.names.versions.values();
            if versions.any(|as_of| as_of.table == cte.alias.name.value) {
                return ControlFlow::Break(refusal("AS OF on a name that WITH defines"));
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table {
            name, alias, args, ..
        } = factor
            && name.to_string() == CHANGES
            && let Some(call) = args.take()
        {
            let plain = |argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            };
            let stand_in = format!("{CHANGES}@@{}", self.names.changes.len());
            *name = Ident::new(&stand_in).into();
            alias.get_or_insert(alias_of(CHANGES));
            let arguments: Option<_> = call.args.into_iter().map(plain).collect();
            self.names
                .changes
                .insert(stand_in, arguments.unwrap_or_default());
        }
        if let TableFactor::Table { name, args, .. } = factor
            && let Some(call) = args
            && let Some(stand_in) = self.names.stand_in_for_call(&name.to_string(), &call.args)
        {
            (*name, *args) = (Ident::new(stand_in).into(), None);
        }
        if let TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } = factor
            && let Some(last) = name.0.last().and_then(|part| part.as_ident())
        {
            self.relations.insert(last.value.clone());
            let as_of = self
                .names
                .versions
                .get(&last.value)
                .map(|as_of| as_of.table.clone());
            let path = self.names.paths.get(as_of.as_ref().unwrap_or(&last.value));
            if let Some(own_name) = path.map(super::paths::Written::name).or(as_of) {
                alias.get_or_insert(alias_of(&own_name));
            }
        }
        ControlFlow::Continue(())
    }
}

fn alias_of(name: &str) -> TableAlias {
    TableAlias {
        explicit: true,
        name: Ident::new(name),
        columns: Vec::new(),
        at: None,
    }
}

/// Fails if two columns differ only in case, since no query could tell them apart.
pub(in crate::sql) fn check_names(table: &Schema) -> Result<()> {
    let mut seen = HashSet::new();
    let mut names = table.fields().iter().map(|field| field.name());
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::unsupported(format!(
            "it has several columns named `{name}`, when case is ignored"
        ))),
        None => Ok(()),
    }
}

/// The table, with its column names in lower case.
pub(crate) fn in_lower_case(table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let schema = table.schema();
    check_names(&schema)?;
    let names = || schema.fields().iter().map(|field| field.name());
    let is_lower = |name: &String| *name == name.to_lowercase();
    if names().all(is_lower) {
        return Ok(table);
    }
    let scan = LogicalPlanBuilder::scan("as stored", provider_as_source(table), None)?;
    // An alias for a name that stays the same would clash with the column, once DataFusion moves a
    // struct's field access into this projection.
    let plan = scan.project(names().map(|name| {
        if is_lower(name) {
            ident(name)
        } else {
            ident(name).alias(name.to_lowercase())
        }
    }))?;
    Ok(Arc::new(ViewTable::new(plan.build()?, None)))
}
