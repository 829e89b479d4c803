//! Views that Hive, Spark and Trino stored, each in its own dialect.
//! `record` finds the text and its dialect, [`crate::foreign`] gives it its meaning, and `columns` gives the result its
//! declared names and types.

mod columns;
mod record;
mod writing;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::SelectItem;
use lakelet_core::metastore::TableRecord;
use lakelet_core::{Error, ErrorKind, Result};

use self::record::Definition;
pub use self::record::{OWN_DIALECT, given_names, own_query, query_text};
pub use self::writing::{NewView, record_of};
use crate::foreign::{self, Dialect, Rules};
use crate::planner::{Relation, Surroundings, Table};

/// A view whose text has parsed, and holds only known clauses.
pub struct View {
    definition: Definition,
    rules: Rules,
    query: Box<ast::Query>,
    /// Whether `*` chooses the result's columns, which may then have moved since it was created.
    selects_all: bool,
    /// The tables and views that it reads, by the names that it has for them.
    pub sources: Vec<TableReference>,
}

impl View {
    /// Fails for a text that does not parse, or has a clause with no exact translation.
    pub fn parse(record: &TableRecord, state: &SessionState) -> Result<Self> {
        let definition = Definition::of(record)?;
        let dialect = definition
            .dialect
            .ok_or_else(|| Error::internal("it is in Lakelet's own dialect"))?;
        let rules = Rules::of_view(dialect, record, state).map_err(with_way_out)?;
        let mut query = foreign::parse(&definition.text, dialect).map_err(with_way_out)?;
        let selects_all = foreign::selects_all(&query.body);
        foreign::translate(&mut query, dialect).map_err(with_way_out)?;
        let statement = Statement::Statement(Box::new(ast::Statement::Query(query.clone())));
        let (sources, _) = resolve_table_references(&statement, true)?;
        Ok(Self {
            sources,
            definition,
            rules,
            query,
            selects_all,
        })
    }

    /// The catalog and the schema that were current when it was created, if its writer recorded them.
    pub fn created_in(&self) -> (Option<&str>, Option<&str>) {
        let definition = &self.definition;
        (definition.catalog.as_deref(), definition.schema.as_deref())
    }

    /// The view's rows under its declared columns, given each of its [`Self::sources`].
    pub fn plan(self, tables: Vec<Table>, state: &SessionState) -> Result<Table> {
        let tables = self.sources.into_iter().zip(tables).collect();
        let around = Surroundings {
            tables: &tables,
            dialect: Some(&self.rules),
            ..Surroundings::new(state)
        };
        let rows = around.plan(&self.query).map_err(with_way_out)?;
        columns::declare(rows, &self.definition, self.selects_all, state)
    }
}

/// An expression in Spark's SQL over the columns of one row, such as a table's constraint.
/// A value that is not valid fails it, and never becomes NULL.
pub fn spark_expression(
    text: &str,
    row: &Schema,
    state: &SessionState,
) -> Result<Arc<dyn PhysicalExpr>> {
    let rules = Rules::of_session(Dialect::Spark, state);
    let mut query = foreign::parse(&format!("SELECT ({text}\n)"), Dialect::Spark)?;
    foreign::translate(&mut query, Dialect::Spark)?;
    let select = query
        .body
        .as_select()
        .filter(|select| select.from.is_empty() && select.selection.is_none());
    let Some([SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }]) =
        select.map(|select| select.projection.as_slice())
    else {
        return Err(Error::syntax("it is not one expression"));
    };
    let around = Surroundings {
        dialect: Some(&rules),
        ..Surroundings::new(state)
    };
    around.of_row(expr, row)
}

/// The rows of a view in Lakelet's own dialect, under its declared columns.
pub fn declare(
    rows: Relation,
    record: &TableRecord,
    query: &ast::Query,
    state: &SessionState,
) -> Result<Table> {
    columns::declare(
        rows,
        &Definition::of(record)?,
        foreign::selects_all(&query.body),
        state,
    )
}

fn with_way_out(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Unsupported => error.with_help("SHOW CREATE TABLE shows its query"),
        _ => error,
    }
}
