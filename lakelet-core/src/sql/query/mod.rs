//! Queries: DataFusion plans them, after Lakelet has fetched their tables.

mod clauses;
mod final_order;
mod in_lists;
mod in_subqueries;
mod length;
mod lineage;
mod mixed_numbers;
mod names;
mod padding;
mod parameters;
mod rewriting;
mod spark_functions;
mod struct_fields;
mod tables;
mod tokens;
mod total_subqueries;
mod using;
mod values;

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::Analyzer;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;

use self::clauses::Relations;
pub(super) use self::in_subqueries::keeps_nulls;
pub(super) use self::length::check_length;
pub(super) use self::names::as_stored;
pub(crate) use self::names::in_lower_case;
pub(super) use self::padding::padded_operand;
pub(super) use self::struct_fields::AnyCaseFields;
use self::tokens::Names;
use super::cursor::Cursor;
use super::sources::Sources;
use super::{places, refusal};
use crate::hosting::Description;
use crate::session::Scope;
use crate::{Error, ErrorKind, Result, types};

/// How deep brackets and subqueries may nest, as sqlparser counts.
pub(super) const MAX_NESTING: usize = 256;

/// A SELECT, VALUES or the like, or the EXPLAIN of one.
#[derive(Debug)]
pub(crate) struct Query {
    statement: Box<Statement>,
    names: Names,
    relations: Relations,
}

impl Query {
    pub(super) fn parse(sql: &str) -> Result<Self> {
        let (statement, names) = Self::parse_statement(sql)?;
        Self::new(statement, names)
    }

    /// The query that ends an INSERT or a CREATE TABLE.
    pub(super) fn rest_of(cursor: &mut Cursor<'_>) -> Result<Self> {
        match cursor.word_at(0).as_str() {
            "select" | "with" | "values" | "from" | "" if !cursor.at_end() => {
                cursor.parse_rest(Self::parse)
            }
            _ => Err(cursor.expected("a query")),
        }
    }

    /// Any statement that DataFusion knows, with its names in lower case and its AS OF clauses set aside.
    pub(super) fn parse_statement(sql: &str) -> Result<(Statement, Names)> {
        Self::parse_tokens(sql).map_err(|error| places::of_parser(error, sql))
    }

    fn parse_tokens(sql: &str) -> Result<(Statement, Names)> {
        let (tokens, names) = tokens::prepare(sql)?;
        let mut statements = DFParserBuilder::new(tokens)
            .with_recursion_limit(MAX_NESTING)
            .build()?
            .parse_statements()?;
        let statement = statements.pop_front().filter(|_| statements.is_empty());
        Ok((
            statement.ok_or_else(|| Error::syntax("syntax error: expected one statement"))?,
            names,
        ))
    }

    pub(super) fn new(mut statement: Statement, names: Names) -> Result<Self> {
        let relations = clauses::check(body_of(&mut statement)?, &names)?;
        Ok(Self {
            statement: Box::new(statement),
            names,
            relations,
        })
    }

    pub(super) async fn plan(self, scope: &Scope) -> Result<LogicalPlan> {
        self.plan_from(&Sources::new(scope)).await
    }

    pub(super) async fn plan_from(mut self, sources: &Sources<'_>) -> Result<LogicalPlan> {
        let mut state = sources.scope.datafusion.clone();
        self.bind(sources.scope.parameters.as_ref(), &mut state)?;
        self.plan_in(state, sources).await
    }

    pub(super) async fn describe(self, scope: &Scope) -> Result<Description> {
        let mut parameters = vec![None; self.names.parameters];
        let (state, sources) = (scope.datafusion.clone(), Sources::new(scope));
        let plan = match self.plan_in(state, &sources).await {
            // Some expressions can be planned only once their parameters have types.
            Err(error) if !parameters.is_empty() && error.kind() != ErrorKind::NotFound => None,
            planned => Some(planned?),
        };
        let inferred = plan.as_ref().and_then(|it| it.get_parameter_types().ok());
        for (position, wanted) in parameters.iter_mut().enumerate() {
            let found =
                (inferred.as_ref()).and_then(|it| it.get(&parameters::name_at(position))?.clone());
            *wanted = found.map(|it| {
                types::without_views(&Field::new("", it, true))
                    .data_type()
                    .clone()
            });
        }
        Ok(Description {
            columns: plan.map(|plan| Arc::clone(plan.schema().inner())),
            parameters,
        })
    }

    async fn plan_in(self, state: SessionState, sources: &Sources<'_>) -> Result<LogicalPlan> {
        let state = tables::fetch(&self, state, sources).await?;
        match state.statement_to_plan(*self.statement).await? {
            plan @ (LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) => Ok(plan),
            plan => names::present(plan, &self.names, &state),
        }
    }

    fn body_mut(&mut self) -> Result<&mut ast::Query> {
        body_of(&mut self.statement)
    }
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
        word @ ("INSERT" | "CREATE") => refusal(&format!("EXPLAIN of {word}")),
        word => refusal(word),
    }
}

/// Adds the rules in which Lakelet's SQL differs from DataFusion's.
pub(crate) fn add_dialect_rules(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    spark_functions::add(&mut builder);
    builder
        .expr_planners()
        .get_or_insert_default()
        .insert(0, Arc::new(AnyCaseFields));
    let physical = &mut builder.physical_optimizers().get_or_insert_default().rules;
    physical.insert(0, Arc::new(final_order::KeepFinalOrder));
    physical.push(Arc::new(final_order::KeepSortedTogether));
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(mixed_numbers::FloatsBeforeDecimals));
    rules.insert(0, Arc::new(padding::IgnorePadding));
    rules.insert(0, Arc::new(in_subqueries::ThreeValuedIn));
    rules.insert(0, Arc::new(total_subqueries::TotalsHaveOneRow));
    rules.push(Arc::new(in_lists::KeepListsApart));
    builder.with_analyzer_rules(rules)
}
