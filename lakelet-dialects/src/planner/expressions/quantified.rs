//! Subqueries as values, and IN, ANY and ALL.
//!
//! Where the subquery does not depend on the row, the test is made of simpler ones that need not
//! pair each of its rows with each outer row.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit, when};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Query};
use lakelet_core::{Error, Result};

use super::Clauses;
use super::aggregates::extreme;
use super::comparison::comparison_of;
use crate::conditions::{all, any, negated_if};
use crate::planner::scope::Level;
use crate::planner::select::Block;
use crate::planner::select_list::element_of;
use crate::planner::subqueries::Subquery;
use crate::planner::{Named, Planner, Relation, Scope, Value, refusal};

impl Planner<'_> {
    /// With the values of its columns.
    pub(super) fn subquery(
        &mut self,
        query: &Query,
        scope: &Scope,
    ) -> Result<(Subquery, Vec<Value>)> {
        self.inside(scope, |planner| planner.query(query))
    }

    fn inside(
        &mut self,
        scope: &Scope,
        plan: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<(Subquery, Vec<Value>)> {
        self.levels.push(Level::new(scope.clone()));
        let rows = plan(self)?;
        let arguments = self
            .levels
            .pop()
            .map(|level| level.arguments)
            .unwrap_or_default();
        let values = rows.columns.into_iter().map(|column| column.value);
        Ok((Subquery::new(rows.plan, arguments)?, values.collect()))
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query, scope: &Scope) -> Result<Value> {
        let (subquery, columns) = self.subquery(query, scope)?;
        match columns.as_slice() {
            [column] => subquery.only_value(column),
            _ => Err(Error::invalid(format!(
                "a subquery that is used as a value has {} columns",
                columns.len()
            ))),
        }
    }

    /// ALL holds where the opposite holds for none.
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        sign: &BinaryOperator,
        right: &ast::Expr,
        is_all: bool,
        scope: &Scope,
    ) -> Result<Expr> {
        let mut operator = comparison_of(sign).filter(|sign| *sign != Operator::IsNotDistinctFrom);
        if is_all {
            operator = operator.and_then(|operator| operator.negate());
        }
        let operator = operator.ok_or_else(|| refusal(format!("{sign} with ANY or ALL")))?;
        let holds = match right {
            ast::Expr::Subquery(query) => self.any_row(left, operator, query, scope)?,
            array => self.any_element(left, operator, array, scope)?,
        };
        Ok(negated_if(is_all, holds))
    }

    pub(super) fn any_row(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        query: &Query,
        scope: &Scope,
    ) -> Result<Expr> {
        let (subquery, columns) = self.subquery(query, scope)?;
        let tested = match left {
            ast::Expr::Tuple(row) if columns.len() > 1 => self.exprs(row, scope)?,
            value => vec![self.expr(value, scope)?],
        };
        if tested.len() != columns.len() {
            let values = tested.len();
            let columns = columns.len();
            return Err(Error::invalid(format!(
                "a subquery of {columns} columns is compared with a row of {values}"
            )));
        }
        self.holds_for_any(tested, operator, subquery, columns)
    }

    fn any_element(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        array: &ast::Expr,
        scope: &Scope,
    ) -> Result<Expr> {
        let tested = self.expr(left, scope)?;
        let array = self.expr(array, scope)?;
        let is_present = array.expr.clone().is_not_null();
        let (subquery, columns) = self.inside(scope, |planner| {
            let element = element_of(planner.passed_down(array, planner.levels.len() - 1))?;
            let items = vec![Named::new("element", element)];
            planner.select_over(Relation::one_row(), items, Block::default())
        })?;
        let holds = self.holds_for_any(vec![tested], operator, subquery, columns)?;
        Ok(when(is_present, holds).end()?)
    }

    /// True if some row passes. Otherwise NULL if one might, were its NULLs known.
    fn holds_for_any(
        &self,
        tested: Vec<Value>,
        operator: Operator,
        mut subquery: Subquery,
        columns: Vec<Value>,
    ) -> Result<Expr> {
        let mut pairs = Vec::new();
        for (value, column) in tested.into_iter().zip(columns) {
            let mut keys = self.members("the comparison with a subquery", vec![value, column])?;
            pairs.push((keys.remove(0), keys.remove(0)));
        }
        if pairs.len() > 1 && !matches!(operator, Operator::Eq | Operator::NotEq) {
            return Err(refusal(format!(
                "{operator} between a row and a subquery's rows"
            )));
        }
        if subquery.is_correlated() {
            let tests = Vec::from_iter(pairs.into_iter().map(|(value, column)| {
                binary_expr(subquery.pass(value).expr, operator, column.expr)
            }));
            let test = match operator {
                Operator::Eq => all(tests),
                _ => any(tests),
            };
            return subquery.any_passes(test.unwrap_or_default());
        }
        let mut subquery = subquery.repeatable();
        let (passes, might_pass) = match pairs.as_slice() {
            [(value, column)] => (
                passes(value, operator, &subquery, column)?,
                meets_null(value, &subquery, column)?,
            ),
            _ => {
                let pass =
                    |(value, column): (Value, Value)| (subquery.pass(value).expr, column.expr);
                let inside = Vec::from_iter(pairs.into_iter().map(pass));
                of_rows(&inside, operator, &subquery)?
            }
        };
        Ok(passes.or(might_pass.and(lit(ScalarValue::Boolean(None)))))
    }
}

fn passes(value: &Value, operator: Operator, subquery: &Subquery, column: &Value) -> Result<Expr> {
    if operator == Operator::Eq {
        let mut subquery = subquery.clone();
        let test = subquery.pass(value.clone()).expr.eq(column.expr.clone());
        return subquery.filtered(test)?.exists();
    }
    // The least or the greatest value passes if any does.
    let ends = match operator {
        Operator::Lt | Operator::LtEq => vec![max_udaf()],
        Operator::Gt | Operator::GtEq => vec![min_udaf()],
        _ => vec![min_udaf(), max_udaf()],
    };
    let tests = ends.into_iter().map(|end| {
        let end = extreme(end, column.clone(), &Clauses::default());
        let end = subquery.clone().total(end)?;
        Ok(binary_expr(value.expr.clone(), operator, end.expr).is_true())
    });
    Ok(any(tests.collect::<Result<Vec<_>>>()?).unwrap_or_default())
}

/// Whether the subquery has a NULL, or has any row where the value is NULL.
fn meets_null(value: &Value, subquery: &Subquery, column: &Value) -> Result<Expr> {
    let rows = count(lit(1_i64));
    let present = count(column.expr.clone());
    let doubt = when(rows.clone().eq(lit(0_i64)), lit(0_i64))
        .when(rows.eq(present), lit(1_i64))
        .otherwise(lit(2_i64))?;
    let doubt = subquery.clone().total(Value::new(doubt, DataType::Int64))?;
    let has_value = cast(value.expr.clone().is_not_null(), DataType::Int64);
    Ok(doubt.expr.gt(has_value))
}

/// The same two tests, for several columns. Each pair is over the subquery's rows.
fn of_rows(
    pairs: &[(Expr, Expr)],
    operator: Operator,
    subquery: &Subquery,
) -> Result<(Expr, Expr)> {
    let equalities = pairs
        .iter()
        .cloned()
        .map(|(value, column)| value.eq(column));
    let is_equal = all(equalities).unwrap_or_default();
    let exists = |test| subquery.clone().filtered(test)?.exists();
    // Apart, each can drop most rows of one side before they are paired.
    let is_unknown =
        |nulls: Option<Expr>| exists(nulls.unwrap_or_default().and(is_equal.clone().is_null()));
    let of_values = is_unknown(any(pairs.iter().map(|pair| pair.0.clone().is_null())))?;
    let of_columns = is_unknown(any(pairs.iter().map(|pair| pair.1.clone().is_null())))?;
    let passes = exists(negated_if(operator != Operator::Eq, is_equal.clone()))?;
    Ok((passes, of_values.or(of_columns)))
}
