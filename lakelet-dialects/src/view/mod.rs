//! Views that Hive, Spark and Trino stored, each in its own dialect.
//!
//! Nothing in a view's text reaches the planner unless this module knows what its writer means by it.
//! `record` finds the text, `grammar` parses it, and `syntax` refuses every clause that is not on its
//! list. The planner then resolves the names, and hands each operator and function back to `meaning`
//! with the types of its arguments. `operators` and `functions` build the expression that gives the
//! writer's answer for those types, or refuse.

mod columns;
mod dialect;
mod functions;
mod grammar;
mod kernel;
mod meaning;
mod operators;
mod record;
mod syntax;
mod trino_types;
mod value;

use std::fmt::Display;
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
use lakelet_core::{Error, Result};

use self::dialect::{Dialect, Rules};
use self::record::Definition;
pub use self::record::query_text;
use crate::planner::{Surroundings, Table, require_at_most};

/// A view that reads another twice doubles the plan, so short texts can stand for huge ones.
const MAX_STEPS: usize = 10_000;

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
        let rules = Rules::new(definition.dialect, record, state)?;
        let mut query = grammar::parse(&definition.text, definition.dialect)?;
        let selects_all = syntax::selects_all(&query.body);
        syntax::translate(&mut query, definition.dialect)?;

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
        let rows = around.plan(&self.query)?;
        require_at_most(MAX_STEPS, &rows.plan)?;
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
    let mut rules = Rules::new(Dialect::Spark, &TableRecord::default(), state)?;
    rules.strict = true;
    let mut query = grammar::parse(&format!("SELECT ({text}\n)"), Dialect::Spark)?;
    syntax::translate(&mut query, Dialect::Spark)?;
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

/// The refusal of a construct that is not known to mean the same here.
pub fn untranslatable(construct: impl Display) -> Error {
    Error::unsupported(format!(
        "it uses {:.200}, which has no exact translation",
        construct.to_string()
    ))
    .with_help("SHOW CREATE TABLE shows its query")
}
