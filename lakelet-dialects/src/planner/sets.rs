//! UNION, INTERSECT, EXCEPT and VALUES.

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
use super::{Named, Planner, Relation, Scope, Value, refuse_any, subqueries};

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
            refuse_any([(
                operator != SetOperator::Union,
                "BY NAME in INTERSECT or EXCEPT",
            )])?;
            line_up_by_name(&mut sides)?;
        }
        let keeps_all = matches!(quantifier, All | AllByName);
        let (inputs, mut columns) = self.with_common_types(operator, sides)?;
        let plan = match (operator, keeps_all) {
            (SetOperator::Union, true) => union(inputs)?,
            (SetOperator::Union, false) => {
                self.distinct(union(inputs)?, &mut columns, std::iter::empty())?
            }
            _ => self.counted(
                inputs,
                &mut columns,
                operator == SetOperator::Intersect,
                keeps_all,
            )?,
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
            let mut values =
                Vec::from_iter(sides.iter().map(|it| it.columns[position].value.clone()));
            let is_padded = values.iter().any(|it| it.is_padded);
            // Numbers beside text become text here, where elsewhere the text is read as numbers.
            let text = values
                .iter()
                .find(|it| it.kind() == Kind::Text && self.around.dialect.is_none());
            if let Some(text) = text.map(|it| it.data_type.clone()) {
                for number in values.iter_mut().filter(|it| it.kind().is_number()) {
                    *number = self.convert(number.clone(), &text)?;
                }
            }
            let name = format!("Column{}", position + 1);
            for (side, value) in exprs
                .iter_mut()
                .zip(self.unify(&operator.to_string(), values)?)
            {
                column.value = Value {
                    is_padded,
                    ..value.by(ident(&name))
                };
                side.push(named(value.expr, &name));
            }
            column.table = None;
        }
        let inputs = sides
            .into_iter()
            .zip(exprs)
            .map(|(side, exprs)| project(side.plan, exprs));
        Ok((inputs.collect::<Result<_>>()?, columns))
    }

    /// INTERSECT or EXCEPT, by counting how often each side has each row.
    fn counted(
        &mut self,
        sides: Vec<LogicalPlan>,
        columns: &mut [Named],
        intersects: bool,
        keeps_all: bool,
    ) -> Result<LogicalPlan> {
        const MARKS: [&str; 2] = ["InLeft", "InRight"];
        let marked = sides.into_iter().zip(MARKS).map(|(side, own)| {
            extend(
                side,
                MARKS.map(|mark| {
                    lit(ScalarValue::Boolean((mark == own).then_some(true))).alias(mark)
                }),
            )
        });
        let both = union(marked.collect::<Result<_>>()?)?;
        let mut counts = MARKS.map(|mark| count(ident(mark)));
        let plan = self.distinct(both, columns, counts.iter_mut())?;
        let [left, right] = counts;
        let copies = match (intersects, keeps_all) {
            (true, _) => least(vec![left, right]),
            (false, true) => left - right,
            (false, false) => return filter(plan, Some(right.eq(lit(0_i64)))),
        };
        let plan = filter(plan, Some(copies.clone().gt(lit(0_i64))))?;
        match keeps_all {
            true => self.unnest(
                plan,
                &mut [&mut Expr::Unnest(Unnest::new(
                    range_udf().call(vec![copies]),
                ))],
            ),
            false => Ok(plan),
        }
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Relation> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        if width == 0 || values.rows.iter().any(|row| row.content.len() != width) {
            return Err(Error::invalid(
                "the rows of VALUES must all have the same number of values",
            ));
        }
        let (mut rows, mut columns, scope) = (
            vec![Vec::new(); values.rows.len()],
            Vec::new(),
            Scope::default(),
        );
        for position in 0..width {
            let cells = values
                .rows
                .iter()
                .map(|row| self.expr(&row.content[position], &scope));
            let cells = cells.collect::<Result<_>>()?;
            let name = format!("column{}", position + 1);
            let mut data_type = DataType::Null;
            for (row, cell) in rows.iter_mut().zip(self.unify("VALUES", cells)?) {
                forbid_aggregates(&cell.expr, "VALUES")?;
                data_type = cell.data_type;
                row.push(cell.expr);
            }
            let label = if self.around.dialect.is_some() {
                format!("col{}", position + 1)
            } else {
                name.clone()
            };
            columns.push(Named::new(label, Value::new(ident(name), data_type)));
        }
        let needs_rows = |cell: &Expr| cell.contains_outer() || contains(cell, subqueries::is_call);
        if !rows.iter().flatten().any(needs_rows) {
            return Relation::computing(LogicalPlanBuilder::values(rows)?.build()?, columns);
        }
        let rows = rows.into_iter().map(|mut row| {
            let plan = subqueries::attach(one_row(), &mut row, &mut self.names)?;
            project(
                plan,
                row.into_iter()
                    .zip(1..)
                    .map(|(cell, n)| cell.alias(format!("column{n}")))
                    .collect(),
            )
        });
        Relation::computing(union(rows.collect::<Result<_>>()?)?, columns)
    }
}

/// Gives every side the columns that any has, in the order in which they first come.
fn line_up_by_name(sides: &mut [Relation]) -> Result<()> {
    let mut all = Vec::<Named>::new();
    for side in sides.iter() {
        for (position, column) in side.columns.iter().enumerate() {
            if side.columns[..position]
                .iter()
                .any(|it| it.name == column.name)
            {
                return Err(Error::invalid(format!(
                    "a side of UNION BY NAME has two columns `{}`",
                    column.label
                )));
            }
            if all.iter().all(|it| it.name != column.name) {
                all.push(Named::new(&column.label, Value::null()));
            }
        }
    }
    for side in sides {
        let own = |wanted: &Named| {
            side.columns
                .iter()
                .find(|it| it.name == wanted.name)
                .unwrap_or(wanted)
                .clone()
        };
        side.columns = all.iter().map(own).collect();
    }
    Ok(())
}
