//! What a name in an expression stands for.

use std::rc::Rc;

use datafusion::common::{Column, SchemaError, TableReference};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{Ident, NamedWindowDefinition};
use lakelet_core::{Error, Result};

use super::expressions::field;
use super::subqueries::{parameter, with_arguments};
use super::{Named, Planner, Value, exprs_of};

#[derive(Clone, Default)]
pub(super) struct Scope {
    columns: Rc<[Named]>,
    /// Items of the select list that hide the columns of their names.
    first: Rc<[Named]>,
    /// Items of the select list for the names that no column has.
    last: Rc<[Named]>,
    pub(super) windows: Rc<[NamedWindowDefinition]>,
}

/// A query, as its subquery sees it.
pub(super) struct Level {
    scope: Scope,
    /// The values of its row that the subquery uses, each as the parameter of that position.
    pub(super) arguments: Vec<Value>,
}

impl Level {
    pub(super) fn new(scope: Scope) -> Self {
        let arguments = Vec::new();
        Self { scope, arguments }
    }
}

/// Hands a value of a query's row to its subquery.
pub(super) fn passed(arguments: &mut Vec<Value>, value: Value) -> Value {
    if value.expr.as_literal().is_some() {
        return value;
    }
    let known = arguments.iter().position(|known| known.expr == value.expr);
    let position = known.unwrap_or(arguments.len());
    let inside = value.by(parameter(position, &value.data_type));
    if known.is_none() {
        arguments.push(value);
    }
    inside
}

impl Scope {
    pub(super) fn of(columns: &[Named]) -> Self {
        Self {
            columns: columns.into(),
            ..Self::default()
        }
    }

    /// With the items of the select list, some of which `come_first`.
    pub(super) fn with_items(&self, items: &[Named], come_first: impl Fn(&Named) -> bool) -> Self {
        Self {
            first: items
                .iter()
                .filter(|item| come_first(item))
                .cloned()
                .collect(),
            last: items.into(),
            ..self.clone()
        }
    }

    /// For the arguments of an aggregate.
    pub(super) fn columns_first(&self) -> Self {
        Self {
            first: Rc::default(),
            ..self.clone()
        }
    }

    /// The column that a name starts with, and the fields that follow it.
    pub(super) fn find<'n>(&self, name: &'n [Ident]) -> Result<Option<(&Named, &'n [Ident])>> {
        for length in (0..name.len().min(4)).rev() {
            let table = table_reference(&name[..length]);
            let wanted = &name[length].value;
            let is_wanted = |column: &&Named| {
                column.name == *wanted
                    && match (&table, &column.table) {
                        (Some(named), own) => {
                            own.as_ref().is_some_and(|own| own.resolved_eq(named))
                        }
                        (None, _) => !column.is_merged,
                    }
            };
            let places = match table {
                Some(_) => &[&self.columns][..],
                None => &[&self.first, &self.columns, &self.last],
            };
            for place in places {
                let mut found = place.iter().filter(is_wanted);
                let Some(column) = found.next() else { continue };
                if found.any(|other| other.value.expr != column.value.expr) {
                    return Err(Error::invalid(format!("column `{wanted}` is ambiguous"))
                        .with_help("put its table's name or alias before it")
                        .about(wanted));
                }
                return Ok(Some((column, &name[length + 1..])));
            }
        }
        Ok(None)
    }

    pub(super) fn missing(&self, name: &[Ident]) -> Error {
        let (table, column) = name.split_at(name.len() - 1);
        let qualified = |column: &Named| Column::new(column.table.clone(), &column.name);
        let error = SchemaError::FieldNotFound {
            field: Box::new(Column::new(table_reference(table), &column[0].value)),
            valid_fields: self.columns.iter().map(qualified).collect(),
        };
        DataFusionError::SchemaError(Box::new(error), Box::new(None)).into()
    }
}

pub(super) fn table_reference<'a>(
    parts: impl IntoIterator<Item = &'a Ident>,
) -> Option<TableReference> {
    match *Vec::from_iter(parts.into_iter().map(|part| part.value.as_str())) {
        [table] => Some(TableReference::bare(table)),
        [schema, table] => Some(TableReference::partial(schema, table)),
        [catalog, schema, table] => Some(TableReference::full(catalog, schema, table)),
        _ => None,
    }
}

impl Planner<'_> {
    /// Of this query, or of the nearest one around it that has the name.
    pub(super) fn column(&mut self, name: &[Ident], scope: &Scope) -> Result<Named> {
        let scopes = self.levels.iter().map(|level| &level.scope).chain([scope]);
        let scopes = Vec::from_iter(scopes.cloned());
        for (depth, within) in scopes.iter().enumerate().rev() {
            let Some((column, fields)) = within.find(name)? else {
                continue;
            };
            let mut column = column.clone();
            for name in fields {
                column = Named::new(self.spelling(name), field(column.value, &name.value)?);
            }
            column.value = self.passed_down(column.value, depth);
            return Ok(column);
        }
        Err(scope.missing(name))
    }

    /// A value of the query at this depth, as the current query sees it.
    pub(super) fn passed_down(&mut self, value: Value, depth: usize) -> Value {
        (self.levels[depth..].iter_mut())
            .fold(value, |value, level| passed(&mut level.arguments, value))
    }

    /// An aggregate of none but an outer query's columns belongs to that query.
    pub(super) fn in_own_query(&mut self, mut aggregate: Value) -> Result<Value> {
        let mut depth = self.levels.len();
        while aggregate.expr.contains_outer() && !aggregate.expr.any_column_refs() {
            depth -= 1;
            let arguments = exprs_of(self.levels[depth].arguments.clone());
            aggregate.expr = with_arguments(aggregate.expr, &arguments)?;
        }
        Ok(self.passed_down(aggregate, depth))
    }
}
