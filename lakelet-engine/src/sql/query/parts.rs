//! For a statement that is no query, but has tables and expressions as one does.

use std::collections::HashMap;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr, TableWithJoins, VisitMut};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use lakelet_core::Result;
use lakelet_dialects::foreign::{self, Dialect, Language};
use lakelet_dialects::grammar::MAX_NESTING;
use lakelet_dialects::planner::{Surroundings, Table};

use super::{Query, names, tables, tokens, with_parameters};
use crate::scope::Scope;
use crate::sql::places;
use crate::sql::sources::Sources;

impl Query {
    /// Parses such a statement, and also makes a query of copies of its `parts`.
    pub(in crate::sql) fn of_parts<T: VisitMut>(
        sql: &str,
        dialect: Option<Dialect>,
        parse: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
        parts: impl FnOnce(&mut T) -> (Vec<TableWithJoins>, Vec<Expr>),
    ) -> Result<(T, Self)> {
        let (tokens, mut names) =
            tokens::prepare(sql, dialect).map_err(|error| places::of_parser(error, sql))?;
        let grammar = tokens::grammar(dialect);
        let mut parser = Parser::new(grammar.as_ref())
            .with_recursion_limit(MAX_NESTING)
            .with_tokens_with_locations(tokens);
        let mut statement = parse(&mut parser).map_err(|error| places::of_parser(error, sql))?;

        let mut query = Self::parse("SELECT 1")?;
        query.relations = names::relations_of(&mut statement, &mut names)?;
        dialect.map_or(Ok(()), |dialect| {
            foreign::translate(&mut statement, dialect)
        })?;
        query.names = names;
        if let SetExpr::Select(select) = query.body_mut()?.body.as_mut() {
            let (from, values) = parts(&mut statement);
            select.from = from;
            select.projection = values.into_iter().map(SelectItem::UnnamedExpr).collect();
        }
        Ok((statement, query))
    }

    pub(in crate::sql) fn parameter_count(&self) -> usize {
        self.names.parameters
    }

    pub(in crate::sql) fn names_tables(&self) -> bool {
        !self.relations.is_empty()
    }

    pub(in crate::sql) async fn tables(
        &self,
        sources: &Sources<'_>,
    ) -> Result<HashMap<TableReference, Table>> {
        tables::fetch(self, sources, sources.scope, &[]).await
    }

    pub(in crate::sql) fn surroundings<'a>(
        &'a self,
        tables: &'a HashMap<TableReference, Table>,
        language: &'a Language,
        scope: &'a Scope,
    ) -> Surroundings<'a> {
        let mut around = with_parameters(language.surroundings(&scope.datafusion), scope);
        around.tables = tables;
        around.spellings = &self.names.spellings;
        around
    }
}
