//! The query behind a DELETE, UPDATE or MERGE: for each row to change, which clause takes it, and
//! the values that this clause needs.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{self, Ident, JoinConstraint, TableAlias, TableWithJoins};
use lakelet_core::{Context, Error, Result};

use super::grouping::forbid_aggregates;
use super::scope::table_reference;
use super::steps::{contains, extend, filter, named, only_where};
use super::{Named, Planner, Relation, Scope, Surroundings, Table, Value, refuse_if, subqueries};
use crate::conditions::case_of;

/// A statement that changes rows, as a MERGE.
pub struct Change<'a> {
    /// Its last column is never NULL.
    pub target: Table,
    /// As the statement has it.
    pub name: &'a [Ident],
    /// What the statement calls it instead.
    pub alias: Option<&'a TableAlias>,
    /// With none, each row of the target counts as matched.
    pub source: &'a [TableWithJoins],
    /// That of ON or WHERE.
    pub condition: Option<&'a ast::Expr>,
    /// The first that a row meets takes it.
    pub clauses: Vec<ChangeClause<'a>>,
    /// The target's columns that the result must have, by position.
    pub kept: &'a [usize],
}

/// One WHEN of a MERGE.
pub struct ChangeClause<'a> {
    /// The rows that it is for.
    pub pairing: Pairing,
    /// What they must meet besides.
    pub condition: Option<&'a ast::Expr>,
    /// They are computed only for its rows.
    pub values: Vec<Operand<'a>>,
}

/// Which sides of the join a row has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// WHEN MATCHED.
    Both,
    /// WHEN NOT MATCHED.
    SourceOnly,
    /// WHEN NOT MATCHED BY SOURCE.
    TargetOnly,
}

/// A value that a clause assigns.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// As the statement has it.
    Written(&'a ast::Expr),
    /// The source's column of this name, for a `*`.
    OfSource(&'a str),
}

/// Its first column has the number of each row's clause, as an `Int32`. The kept columns follow.
pub struct ChangeQuery {
    /// The rows.
    pub plan: LogicalPlan,
    /// For each value of each clause, its column.
    pub values: Vec<Vec<usize>>,
}

impl Surroundings<'_> {
    /// The rows that a statement changes.
    pub fn plan_change(self, change: &Change<'_>) -> Result<ChangeQuery> {
        let (rows, values) = self.planner().change(change)?;
        let plan = self.checked(rows)?.into_result(self.state)?;
        Ok(ChangeQuery { plan, values })
    }

    /// An expression over the columns of one row.
    pub(crate) fn of_row(self, expr: &ast::Expr, row: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
        let mut planner = self.planner();
        let columns = row.fields().iter().map(|field| {
            Named::new(
                field.name(),
                Value::new(ident(field.name()), field.data_type().clone()),
            )
        });
        let expr = planner
            .expr(expr, &Scope::of(&Vec::from_iter(columns)))?
            .expr;
        forbid_aggregates(&expr, "it")?;
        refuse_if(contains(&expr, subqueries::is_call), "a subquery")?;
        Ok(self
            .state
            .create_physical_expr(expr, &DFSchema::try_from(row.clone())?)?)
    }
}

/// The target and the source, joined.
struct Pairs {
    plan: LogicalPlan,
    target: Vec<Named>,
    source: Vec<Named>,
    /// Only the kinds of row that the join gives, each with the test for it.
    kinds: Vec<(Pairing, Expr)>,
}

impl Pairs {
    /// A clause sees only the sides that its rows have.
    fn scope(&self, pairing: Pairing) -> Scope {
        match pairing {
            Pairing::Both => Scope::of(&[&self.target[..], &self.source].concat()),
            Pairing::SourceOnly => Scope::of(&self.source),
            Pairing::TargetOnly => Scope::of(&self.target),
        }
    }
}

impl Planner<'_> {
    fn change(&mut self, change: &Change<'_>) -> Result<(Relation, Vec<Vec<usize>>)> {
        let pairs = self.pairs(change)?;
        let mut plan = pairs.plan.clone();
        let mut number = self.clause_number(change, &pairs)?;
        let takes_all = number.as_literal().is_some_and(|number| !number.is_null());
        if !takes_all {
            let name = self.names.fresh("clause");
            plan = subqueries::attach(plan, [&mut number], &mut self.names)?;
            plan = extend(plan, [named(number, &name)])?;
            number = ident(name);
            plan = filter(plan, Some(number.clone().is_not_null()))?;
        }

        let mut columns = vec![Value::new(number.clone(), DataType::Int32)];
        columns.extend(
            change
                .kept
                .iter()
                .map(|column| pairs.target[*column].value.clone()),
        );
        let mut places = Vec::new();
        for (own_number, clause) in (0_i32..).zip(&change.clauses) {
            let is_own = (change.clauses.len() > 1).then(|| number.clone().eq(lit(own_number)));
            let scope = pairs.scope(clause.pairing);
            let mut of_clause = Vec::new();
            for operand in &clause.values {
                let mut value = self.operand(*operand, &scope, &pairs)?;
                value.expr = only_where(is_own.as_ref(), value.expr);
                let known = columns
                    .iter()
                    .position(|known| *known == value && !value.expr.is_volatile());
                of_clause.push(known.unwrap_or(columns.len()));
                columns.extend(known.is_none().then_some(value));
            }
            places.push(of_clause);
        }
        let exprs = columns.iter_mut().map(|column| &mut column.expr);
        let plan = subqueries::attach(plan, exprs, &mut self.names)?;
        let named = |(position, value)| Named::new(format!("value_{position}"), value);
        let columns = columns.into_iter().enumerate().map(named).collect();
        Ok((Relation::computing(plan, columns)?, places))
    }

    fn pairs(&mut self, change: &Change<'_>) -> Result<Pairs> {
        let name = table_reference(change.name)
            .ok_or_else(|| Error::invalid("its name has too many parts"))?;
        let target = self.aliased(self.scan(&change.target, name)?, change.alias)?;
        let width = target.columns.len();
        let has = |pairing| {
            change
                .clauses
                .iter()
                .any(|clause| clause.pairing == pairing)
        };
        let kind = match (has(Pairing::TargetOnly), has(Pairing::SourceOnly)) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };

        let mut rows = target;
        if !change.source.is_empty() {
            let mut source = self.from(change.source)?;
            if has(Pairing::TargetOnly) {
                let name = self.names.fresh("in_source");
                source.plan = extend(source.plan, [named(lit(true), &name)])?;
                source
                    .columns
                    .push(Named::new("", Value::boolean(ident(name))));
            }
            let on = change.condition.filter(|_| kind != JoinType::Inner);
            let on = on.cloned().map_or(JoinConstraint::None, JoinConstraint::On);
            rows = self.pair(rows, kind, source, Vec::new(), &on)?;
        }
        if let Some(condition) = change.condition.filter(|_| kind == JoinType::Inner) {
            rows = self.filtered(rows, condition)?;
        }

        let mut source = rows.columns.split_off(width);
        let mut kinds = Vec::new();
        if let Some(mark) = source.pop_if(|_| has(Pairing::TargetOnly)) {
            kinds.push((Pairing::TargetOnly, mark.value.expr.is_null()));
        }
        if has(Pairing::SourceOnly) {
            kinds.push((
                Pairing::SourceOnly,
                rows.columns[width - 1].value.expr.clone().is_null(),
            ));
        }
        Ok(Pairs {
            plan: rows.plan,
            target: rows.columns,
            source,
            kinds,
        })
    }

    /// NULL for a row that no clause takes. A condition is tested only on its own kind of row.
    fn clause_number(&mut self, change: &Change<'_>, pairs: &Pairs) -> Result<Expr> {
        let mut among = |pairing| {
            let mut tests = Vec::new();
            let mut numbers = Vec::new();
            let clauses = (0_i32..).zip(&change.clauses);
            for (number, clause) in clauses.filter(|(_, clause)| clause.pairing == pairing) {
                numbers.push(lit(number));
                let Some(condition) = clause.condition else {
                    break;
                };
                let test = self.condition(condition, &pairs.scope(pairing))?;
                forbid_aggregates(&test, "WHEN")?;
                tests.push(test);
            }
            numbers.resize(tests.len() + 1, lit(ScalarValue::Int32(None)));
            Ok(first_of(tests, numbers))
        };
        let pairings = pairs.kinds.iter().map(|(pairing, _)| *pairing);
        let numbers = pairings
            .chain([Pairing::Both])
            .map(&mut among)
            .collect::<Result<_>>()?;
        Ok(first_of(
            pairs.kinds.iter().map(|(_, test)| test.clone()).collect(),
            numbers,
        ))
    }

    fn operand(&mut self, operand: Operand<'_>, scope: &Scope, pairs: &Pairs) -> Result<Value> {
        let value = match operand {
            Operand::Written(expr) => self.expr(expr, scope)?,
            Operand::OfSource(name) => {
                let column = ast::Expr::Identifier(Ident::with_quote('"', name.to_lowercase()));
                let value = self.expr(&column, &Scope::of(&pairs.source));
                value.context(|| format!("`*` needs the source to have column `{name}`"))?
            }
        };
        forbid_aggregates(&value.expr, "a value to assign")?;
        Ok(value)
    }
}

/// There is one more result than there are tests.
fn first_of(tests: Vec<Expr>, mut results: Vec<Expr>) -> Expr {
    if tests.is_empty() {
        return results.swap_remove(0);
    }
    case_of(None, tests, results)
}
