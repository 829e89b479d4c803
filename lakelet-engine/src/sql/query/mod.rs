//! Queries: Lakelet parses them, fetches their tables, and hands them to the planner.

mod names;
mod parameters;
mod parts;
mod paths;
mod tables;
mod tokens;
mod values;
mod versions;

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::{ExplainFormat, ExplainOption, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{DFParserBuilder, ExplainStatement, Statement};
use datafusion::sql::sqlparser::ast;
use lakelet_core::cancellation::off_thread;
use lakelet_core::{Error, ErrorKind, Result, types};
use lakelet_dialects::foreign::{self, Dialect};
use lakelet_dialects::grammar::MAX_NESTING;
use lakelet_dialects::planner::{Relation, Surroundings};

use self::names::Relations;
pub(super) use self::names::check_names;
pub(crate) use self::names::in_lower_case;
pub(super) use self::tokens::AsOf;
use self::tokens::Names;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::sources::{Sources, Target};
use super::{places, refusal};
use crate::scope::{Scope, Temporary};
use crate::sql::Description;

/// A SELECT, VALUES or the like, or the EXPLAIN of one.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    statement: Box<Statement>,
    names: Names,
    relations: Relations,
    dialect: Option<Dialect>,
}

impl Query {
    /// In Lakelet's own dialect.
    pub(super) fn parse(sql: &str) -> Result<Self> {
        Self::parse_in(sql, None)
    }

    pub(super) fn parse_in(sql: &str, dialect: Option<Dialect>) -> Result<Self> {
        let (statement, names) = Self::parse_statement(sql, dialect)?;
        Self::new(statement, names, dialect)
    }

    /// A query, or all the rows of a table or a path.
    pub(super) fn or_table(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.at_end() {
            return Err(cursor.expected("a table or a query"));
        }
        let is_query = matches!(
            cursor.word_at(0).as_str(),
            "select" | "with" | "values" | "from"
        ) || cursor.kind_at(0) == Some(Kind::Sign('('));
        let start = if is_query { "" } else { "SELECT * FROM " };
        cursor.parse_rest_in_dialect(|rest, dialect| {
            Self::parse_in(&format!("{start}{rest}"), dialect)
                .map_err(|error| error.shifted(-(start.len() as isize)))
        })
    }

    /// The query that ends an INSERT or a CREATE TABLE.
    pub(super) fn rest_of(cursor: &mut Cursor<'_>) -> Result<Self> {
        match cursor.word_at(0).as_str() {
            "select" | "with" | "values" | "from" | "" if !cursor.at_end() => {
                cursor.parse_rest_in_dialect(Self::parse_in)
            }
            _ => Err(cursor.expected("a query")),
        }
    }

    /// Any statement that DataFusion knows, with its names in lower case and its AS OF clauses set aside.
    pub(super) fn parse_statement(
        sql: &str,
        dialect: Option<Dialect>,
    ) -> Result<(Statement, Names)> {
        Self::parse_tokens(sql, dialect).map_err(|error| places::of_parser(error, sql))
    }

    fn parse_tokens(sql: &str, dialect: Option<Dialect>) -> Result<(Statement, Names)> {
        let (tokens, names) = tokens::prepare(sql, dialect)?;
        let grammar = tokens::grammar(dialect);
        let mut statements = DFParserBuilder::new(tokens)
            .with_dialect(grammar.as_ref())
            .with_recursion_limit(MAX_NESTING)
            .build()?
            .parse_statements()?;
        let statement = statements.pop_front().filter(|_| statements.is_empty());
        let missing = || Error::syntax("syntax error: expected one statement");
        Ok((statement.ok_or_else(missing)?, names))
    }

    pub(super) fn new(
        mut statement: Statement,
        mut names: Names,
        dialect: Option<Dialect>,
    ) -> Result<Self> {
        let body = body_of(&mut statement)?;
        let relations = names::relations_of(body, &mut names)?;
        dialect.map_or(Ok(()), |dialect| foreign::translate(body, dialect))?;
        Ok(Self {
            dialect,
            statement: Box::new(statement),
            names,
            relations,
        })
    }

    pub(super) async fn plan(self, scope: &Scope) -> Result<LogicalPlan> {
        self.plan_for(None, scope).await
    }

    /// For a statement that writes to the `target`.
    pub(super) async fn plan_for(
        self,
        target: Option<Target>,
        scope: &Scope,
    ) -> Result<LogicalPlan> {
        self.check_parameters(scope.parameters.as_ref())?;
        self.plan_off_thread(target, scope.clone()).await
    }

    async fn plan_off_thread(self, target: Option<Target>, scope: Scope) -> Result<LogicalPlan> {
        off_thread(async move { self.plan_in(&Sources::sharing(&scope, target)).await }).await
    }

    pub(super) async fn describe(self, scope: &Scope) -> Result<Description> {
        let mut parameters = vec![None; self.names.parameters];
        let plan = match self.plan_off_thread(None, scope.clone()).await {
            // Some expressions can be planned only once their parameters have types.
            Err(error) if !parameters.is_empty() && error.kind() != ErrorKind::NotFound => None,
            planned => Some(planned?),
        };
        let inferred = plan.as_ref().map(LogicalPlan::get_parameter_types);
        let mut inferred = inferred.and_then(Result::ok).unwrap_or_default();
        for (position, wanted) in parameters.iter_mut().enumerate() {
            let found = inferred.remove(&parameters::name_at(position)).flatten();
            let field = found.map(|data_type| Field::new("", data_type, true));
            *wanted = field.map(|field| types::without_views(&field).data_type().clone());
        }
        Ok(Description {
            columns: plan.map(|plan| Arc::clone(plan.schema().inner())),
            parameters,
        })
    }

    async fn plan_in(mut self, sources: &Sources<'_>) -> Result<LogicalPlan> {
        let scope = sources.scope;
        let planned = self.relation(sources, scope, &[]).await?;
        let plan = planned.into_result(&scope.datafusion)?;
        match *self.statement {
            Statement::Explain(explain) => explained(plan, explain, scope),
            _ => Ok(plan),
        }
    }

    /// Its names are looked up in `naming`. `within` holds the views that lead to it.
    pub(super) async fn relation(
        &mut self,
        sources: &Sources<'_>,
        naming: &Scope,
        within: &[String],
    ) -> Result<Relation> {
        let tables = tables::fetch(self, sources, naming, within).await?;
        let language = naming.language(self.dialect);
        let mut around = with_parameters(language.surroundings(&naming.datafusion), naming);
        around.tables = &tables;
        around.spellings = &self.names.spellings;
        around.plan(body_of(&mut self.statement)?)
    }

    /// The query of `sql`, in which the table `given` has the plan's rows, with its columns named `c0`, `c1` and so on.
    pub(super) async fn over(given: LogicalPlan, sql: &str, scope: &Scope) -> Result<LogicalPlan> {
        let columns = given.schema().columns().into_iter().enumerate();
        let columns = Vec::from_iter(
            columns.map(|(position, column)| Expr::Column(column).alias(format!("c{position}"))),
        );
        let rows = ViewTable::new(
            LogicalPlanBuilder::new(given).project(columns)?.build()?,
            None,
        );
        let mut scope = scope.clone();
        scope.parameters = None;
        scope
            .temporary
            .insert("given".into(), Temporary::Rows(Arc::new(rows)));
        Self::parse(sql)?.plan(&scope).await
    }

    pub(super) fn body_mut(&mut self) -> Result<&mut ast::Query> {
        body_of(&mut self.statement)
    }
}

/// With no tables.
pub(super) fn surroundings(scope: &Scope) -> Surroundings<'_> {
    with_parameters(Surroundings::new(&scope.datafusion), scope)
}

fn with_parameters<'a>(mut around: Surroundings<'a>, scope: &'a Scope) -> Surroundings<'a> {
    around.parameters = scope.parameters.as_ref();
    around.named = Some(&scope.named_parameters);
    around
}

/// The query itself, under any EXPLAIN.
fn body_of(statement: &mut Statement) -> Result<&mut ast::Query> {
    let explained = match statement {
        Statement::Explain(explain) => explain.statement.as_mut(),
        other => other,
    };
    match explained {
        Statement::Statement(inner) => match inner.as_mut() {
            ast::Statement::Query(query) => Ok(query),
            other => Err(not_a_query(other)),
        },
        other => Err(not_a_query(other)),
    }
}

fn not_a_query(statement: &impl ToString) -> Error {
    let text = statement.to_string().to_uppercase();
    match text.split(' ').next().unwrap_or_default() {
        word @ ("INSERT" | "CREATE") => refusal(&format!("this EXPLAIN of {word}")),
        word => refusal(word),
    }
}

fn explained(plan: LogicalPlan, explain: ExplainStatement, scope: &Scope) -> Result<LogicalPlan> {
    let format = match (explain.format, explain.analyze || explain.verbose) {
        (Some(_), true) => return Err(refusal("FORMAT beside ANALYZE or VERBOSE")),
        (None, true) => ExplainFormat::Indent,
        (Some(format), false) => format.parse()?,
        (None, false) => scope.datafusion.config_options().explain.format.clone(),
    };
    let options = ExplainOption::default()
        .with_analyze(explain.analyze)
        .with_verbose(explain.verbose);
    Ok(LogicalPlanBuilder::new(plan)
        .explain_option_format(options.with_format(format))?
        .build()?)
}
