//! UNION, INTERSECT, EXCEPT and VALUES.

use std::iter::zip;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::least;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_nested::range::range_udf;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier, Values};
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::grouping::forbid_aggregates;
use super::steps::{contains, extend, filter, named, one_row, project, union};
use super::{Named, Planner, Relation, Scope, Value, refuse_if, subqueries};

pub(super) fn uneven(operator: SetOperator) -> Error {
    Error::invalid(format!(
        "the sides of {operator} have different numbers of columns"
    ))
}

impl Planner<'_> {
    /// A chain of them leans left, and may be too long to recurse on.
    pub(super) fn set_operations(&mut self, mut body: &SetExpr) -> Result<Relation> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = body
        {
            steps.push((*op, *set_quantifier, right));
            body = left;
        }
        steps.reverse();
        let mut rows = self.body(body)?;
        for run in steps.chunk_by(|a, b| a.0 == SetOperator::Union && (a.0, a.1) == (b.0, b.1)) {
            let mut sides = vec![rows];
            for (_, _, side) in run {
                sides.push(self.body(side)?);
            }
            rows = self.combined(run[0].0, run[0].1, sides)?;
        }
        Ok(rows)
    }

    /// Only a union may have more than two sides.
    pub(super) fn combined(
        &mut self,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut sides: Vec<Relation>,
    ) -> Result<Relation> {
        use SetQuantifier::*;
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            let is_union = operator == SetOperator::Union;
            refuse_if(!is_union, "BY NAME in INTERSECT or EXCEPT")?;
            line_up_by_name(&mut sides)?;
        }
        let keeps_all = matches!(quantifier, All | AllByName);
        let (inputs, mut columns) = self.with_common_types(operator, sides)?;
        let plan = match (operator, keeps_all) {
            (SetOperator::Union, true) => union(inputs)?,
            (SetOperator::Union, false) => {
                self.distinct(union(inputs)?, &mut columns, std::iter::empty())?
            }
            _ => self.counted(inputs, &mut columns, operator, keeps_all)?,
        };
        Relation::computing(plan, columns)
    }

    /// All sides get the names of the first.
    fn with_common_types(
        &self,
        operator: SetOperator,
        sides: Vec<Relation>,
    ) -> Result<(Vec<LogicalPlan>, Vec<Named>)> {
        let mut columns = sides[0].columns.clone();
        if sides.iter().any(|side| side.columns.len() != columns.len()) {
            return Err(uneven(operator));
        }
        let mut exprs = vec![Vec::new(); sides.len()];
        for (position, column) in columns.iter_mut().enumerate() {
            let mut values = Vec::from_iter(
                sides
                    .iter()
                    .map(|side| side.columns[position].value.clone()),
            );
            let is_padded = values.iter().any(|value| value.is_padded);
            // Numbers beside text become text here, where elsewhere the text is read as numbers.
            let text = values.iter().find(|value| value.kind() == Kind::Text);
            if self.around.dialect.is_none()
                && let Some(text) = text.map(|text| text.data_type.clone())
            {
                for number in values.iter_mut().filter(|value| value.kind().is_number()) {
                    *number = self.convert(number.clone(), &text)?;
                }
            }
            let name = format!("Column{}", position + 1);
            let values = self.unify(&operator.to_string(), values)?;
            for (side, value) in exprs.iter_mut().zip(values) {
                column.value = value.by(ident(&name));
                column.value.is_padded = is_padded;
                side.push(named(value.expr, &name));
            }
            column.table = None;
        }
        let inputs = zip(sides, exprs).map(|(side, exprs)| project(side.plan, exprs));
        Ok((inputs.collect::<Result<_>>()?, columns))
    }

    /// INTERSECT or EXCEPT, by counting how often each side has each row.
    fn counted(
        &mut self,
        sides: Vec<LogicalPlan>,
        columns: &mut [Named],
        operator: SetOperator,
        keeps_all: bool,
    ) -> Result<LogicalPlan> {
        const MARKS: [&str; 2] = ["InLeft", "InRight"];
        let marked = sides.into_iter().zip(MARKS).map(|(side, own)| {
            let flag = |mark| lit(ScalarValue::Boolean((mark == own).then_some(true))).alias(mark);
            extend(side, MARKS.map(flag))
        });
        let both = union(marked.collect::<Result<_>>()?)?;
        let mut counts = MARKS.map(|mark| count(ident(mark)));
        let plan = self.distinct(both, columns, counts.iter_mut())?;
        let [left, right] = counts;
        let copies = match (operator, keeps_all) {
            (SetOperator::Intersect, _) => least(vec![left, right]),
            (_, true) => left - right,
            (_, false) => return filter(plan, Some(right.eq(lit(0_i64)))),
        };
        let plan = filter(plan, Some(copies.clone().gt(lit(0_i64))))?;
        if !keeps_all {
            return Ok(plan);
        }
        let mut each_copy = Expr::Unnest(Unnest::new(range_udf().call(vec![copies])));
        self.unnest(plan, &mut [&mut each_copy])
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Relation> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        if width == 0 || values.rows.iter().any(|row| row.content.len() != width) {
            return Err(Error::invalid(
                "the rows of VALUES must all have the same number of values",
            ));
        }
        let mut rows = vec![Vec::new(); values.rows.len()];
        let mut columns = Vec::new();
        let scope = Scope::default();
        for position in 0..width {
            let cells = values.rows.iter().map(|row| &row.content[position]);
            let cells = cells.map(|cell| self.expr(cell, &scope));
            let cells = cells.collect::<Result<_>>()?;
            let name = format!("column{}", position + 1);
            let mut data_type = DataType::Null;
            for (row, cell) in rows.iter_mut().zip(self.unify("VALUES", cells)?) {
                forbid_aggregates(&cell.expr, "VALUES")?;
                data_type = cell.data_type;
                row.push(cell.expr);
            }
            let label = match self.around.dialect {
                Some(dialect) => dialect.column_of_values(position),
                None => name.clone(),
            };
            columns.push(Named::new(label, Value::new(ident(name), data_type)));
        }
        let needs_rows = |cell: &Expr| cell.contains_outer() || contains(cell, subqueries::is_call);
        if !rows.iter().flatten().any(needs_rows) {
            return Relation::computing(LogicalPlanBuilder::values(rows)?.build()?, columns);
        }
        let rows = rows.into_iter().map(|mut row| {
            let plan = subqueries::attach(one_row(), &mut row, &mut self.names)?;
            let cells = zip(row, 1..).map(|(cell, number)| cell.alias(format!("column{number}")));
            project(plan, cells.collect())
        });
        Relation::computing(union(rows.collect::<Result<_>>()?)?, columns)
    }
}

/// Gives every side the columns that any has, in the order in which they first come.
fn line_up_by_name(sides: &mut [Relation]) -> Result<()> {
    let mut all = Vec::<Named>::new();
    for side in sides.iter() {
        for (position, column) in side.columns.iter().enumerate() {
            let is_namesake = |other: &Named| other.name == column.name;
            if side.columns[..position].iter().any(is_namesake) {
                return Err(Error::invalid(format!(
                    "a side of UNION BY NAME has two columns `{}`",
                    column.label
                )));
            }
            if !all.iter().any(is_namesake) {
                all.push(Named::new(&column.label, Value::null()));
            }
        }
    }
    for side in sides {
        let own = |wanted: &Named| {
            let found = side.columns.iter().find(|own| own.name == wanted.name);
            found.unwrap_or(wanted).clone()
        };
        side.columns = all.iter().map(own).collect();
    }
    Ok(())
}
