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

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;

use self::dialect::Rules;
use self::record::Definition;
pub(crate) use self::record::query_text;
use crate::catalog::TableName;
use crate::metastore::TableRecord;
use crate::planner::{Surroundings, Table};
use crate::session::Scope;
use crate::{Error, ErrorKind, Result};

/// A view that reads another twice doubles the plan, so short texts can stand for huge ones.
const MAX_STEPS: usize = 10_000;

/// What engines call a catalog that is the metastore itself.
const OWN_CATALOG_NAMES: [&str; 7] = [
    "awsdatacatalog",
    "delta",
    "delta_lake",
    "hive",
    "hive_metastore",
    "iceberg",
    "spark_catalog",
];

/// A view whose text has parsed, and holds only known clauses.
pub(super) struct View {
    definition: Definition,
    rules: Rules,
    query: Box<ast::Query>,
    /// Whether `*` chooses the result's columns, which may then have moved since it was created.
    selects_all: bool,
    /// The tables and views that it reads, by the names that it has for them.
    pub(super) sources: Vec<(TableReference, TableName)>,
}

impl View {
    pub(super) fn parse(name: &TableName, record: &TableRecord, scope: &Scope) -> Result<Self> {
        let definition = Definition::of(record)?;
        let rules = Rules::new(definition.dialect, record, scope)?;
        let mut query = grammar::parse(&definition.text, definition.dialect)?;
        let selects_all = syntax::selects_all(&query.body);
        syntax::translate(&mut query, definition.dialect)?;

        let statement = Statement::Statement(Box::new(ast::Statement::Query(query.clone())));
        let (references, _) = resolve_table_references(&statement, true)?;
        let sources = references.into_iter().map(|reference| {
            let table = resolve(&reference, name, &definition, scope)?;
            Ok((reference, table))
        });
        Ok(Self {
            sources: sources.collect::<Result<_>>()?,
            definition,
            rules,
            query,
            selects_all,
        })
    }

    /// The view's rows under its declared columns, given each of its [`Self::sources`].
    pub(super) fn plan(self, tables: Vec<Table>, scope: &Scope) -> Result<Table> {
        let tables = self
            .sources
            .into_iter()
            .map(|(name, _)| name)
            .zip(tables)
            .collect();
        let around = Surroundings {
            tables: &tables,
            dialect: Some(&self.rules),
            ..Surroundings::new(&scope.datafusion)
        };
        let rows = around.plan(&self.query)?;
        check_size(&rows.plan)?;
        columns::declare(rows, &self.definition, self.selects_all, &scope.datafusion)
    }
}

fn check_size(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    plan.apply_with_subqueries(|_| {
        steps += 1;
        Ok(if steps > MAX_STEPS {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    match steps > MAX_STEPS {
        true => Err(Error::new(
            ErrorKind::LimitExceeded,
            format!("its plan has more than {MAX_STEPS} steps"),
        )),
        false => Ok(()),
    }
}

/// Names are the view's own, whatever the session's current schema is.
fn resolve(
    reference: &TableReference,
    view: &TableName,
    definition: &Definition,
    scope: &Scope,
) -> Result<TableName> {
    let schema = reference.schema().or(definition.schema.as_deref());
    let is_own = |catalog: &str| {
        let was_created_in_it = definition.catalog.as_deref() == Some(catalog)
            && definition.schema.as_ref() == Some(&view.schema.name);
        was_created_in_it || OWN_CATALOG_NAMES.contains(&catalog)
    };
    let catalog = match reference.catalog().or(definition.catalog.as_deref()) {
        Some(other) if !is_own(other) => scope.catalogs.get(other).ok_or_else(|| {
            Error::not_found(format!(
                "it reads {reference} from catalog {other}, which is not attached"
            ))
            .with_help(format!("ATTACH that catalog AS {other}"))
        })?,
        _ => &view.schema.catalog,
    };
    let schema = catalog.schema(schema.unwrap_or(&view.schema.name));
    if schema.is_information_schema() || reference.table().contains('$') {
        return Err(untranslatable(format!("the metadata table {reference}")));
    }
    Ok(schema.table(reference.table()))
}

/// The refusal of a construct that is not known to mean the same here.
fn untranslatable(construct: impl Display) -> Error {
    Error::unsupported(format!(
        "it uses {:.200}, which has no exact translation",
        construct.to_string()
    ))
    .with_help("SHOW CREATE TABLE shows its query")
}
