//! Set operations, VALUES and UNNEST.
//!
//! DataFusion settles the types of a union after planning, and by its own rules. Here the expressions
//! above it need them at once.

use datafusion::common::{Column, DFSchema, TableReference, UnnestOptions};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{
    JoinOperator, Query, SetExpr, SetOperator, SetQuantifier, TableFactor, TableWithJoins, Values,
};

use super::dialect::Rules;
use super::operators::unify;
use super::untranslatable;
use super::value::{Kind, Value, no_rule};
use crate::types::children;
use crate::{Error, Result};

/// The column that is unnested, before it gets its alias.
const ELEMENT: &str = "unnested element";

#[derive(Debug)]
pub(super) struct Relations(pub(super) Rules);

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> PlanResult<RelationPlanning> {
        let (plan, alias) = match relation {
            TableFactor::Derived {
                subquery, alias, ..
            } if matches!(
                *subquery.body,
                SetExpr::SetOperation { .. } | SetExpr::Values(_)
            ) =>
            {
                (self.body(*subquery.body, context)?, alias)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } if (table_with_joins.joins.last())
                .is_some_and(|join| matches!(join.relation, TableFactor::UNNEST { .. })) =>
            {
                (self.unnest(*table_with_joins, context)?, alias)
            }
            TableFactor::UNNEST { .. } => {
                return Err(untranslatable("UNNEST with no table before it").into());
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let planned = PlannedRelation::new(plan, alias);
        Ok(RelationPlanning::Planned(Box::new(planned)))
    }
}

impl Relations {
    /// A chain of set operations leans left, and may be too long to recurse on.
    fn body(
        &self,
        mut body: SetExpr,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = body
        {
            steps.push((op, set_quantifier, right));
            body = *left;
        }
        let mut plan = match body {
            SetExpr::Values(values) => self.values(values, context)?,
            select => context.plan(as_table(select))?,
        };
        for (op, quantifier, right) in steps.into_iter().rev() {
            plan = self.combine(plan, op, quantifier, context.plan(as_table(*right))?)?;
        }
        Ok(plan)
    }

    fn combine(
        &self,
        left: LogicalPlan,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let (left, right) = self.with_common_types(left, right)?;
        let alias = |plan, name: &str| LogicalPlanBuilder::new(plan).alias(name)?.build();
        Ok(match (op, quantifier) {
            (SetOperator::Union, SetQuantifier::All) => {
                LogicalPlanBuilder::new(left).union(right)?.build()?
            }
            (SetOperator::Union, _) => LogicalPlanBuilder::new(left)
                .union_distinct(right)?
                .build()?,
            (SetOperator::Intersect, _) => {
                LogicalPlanBuilder::intersect(alias(left, "left")?, alias(right, "right")?, false)?
            }
            (SetOperator::Except | SetOperator::Minus, _) => {
                LogicalPlanBuilder::except(alias(left, "left")?, alias(right, "right")?, false)?
            }
        })
    }

    /// Both sides get the names of the left one.
    fn with_common_types(
        &self,
        left: LogicalPlan,
        right: LogicalPlan,
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        let (ours, theirs) = (columns(&left), columns(&right));
        if ours.len() != theirs.len() {
            return Err(Error::invalid(
                "the sides of a set operation have different numbers of columns",
            ));
        }
        let mut sides = [Vec::new(), Vec::new()];
        for ((one, other), field) in ours.into_iter().zip(theirs).zip(left.schema().fields()) {
            let unified = unify(self.0, "UNION", &[one, other])?;
            for (side, value) in sides.iter_mut().zip(unified) {
                side.push(named(value.expr, field.name()));
            }
        }
        let [ours, theirs] = sides;
        Ok((projected(left, ours)?, projected(right, theirs)?))
    }

    fn values(
        &self,
        values: Values,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let no_columns = DFSchema::empty();
        let mut rows = vec![Vec::new(); values.rows.len()];
        let mut columns = vec![Vec::new(); values.rows.first().map_or(0, |row| row.content.len())];
        for row in values.rows {
            if row.content.len() != columns.len() {
                return Err(Error::invalid("the rows of VALUES differ in length"));
            }
            for (column, cell) in columns.iter_mut().zip(row.content) {
                column.push(Value::of(
                    context.sql_to_expr(cell, &no_columns)?,
                    &no_columns,
                )?);
            }
        }
        for column in &columns {
            for (row, value) in rows.iter_mut().zip(unify(self.0, "VALUES", column)?) {
                row.push(value.expr);
            }
        }
        let names =
            (1..=columns.len()).map(|n| ident(format!("column{n}")).alias(format!("col{n}")));
        Ok(LogicalPlanBuilder::values(rows)?.project(names)?.build()?)
    }

    /// The last join is with an UNNEST.
    fn unnest(
        &self,
        mut tables: TableWithJoins,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let last = tables
            .joins
            .pop()
            .map(|join| (join.join_operator, join.relation));
        let (array, table, column) = match &last {
            Some((
                JoinOperator::CrossJoin(_),
                TableFactor::UNNEST {
                    array_exprs,
                    alias: Some(alias),
                    ..
                },
            )) if let ([array], [column]) = (&array_exprs[..], &alias.columns[..]) => (
                array.clone(),
                alias.name.value.clone(),
                column.name.value.clone(),
            ),
            _ => {
                return Err(untranslatable(
                    "UNNEST or explode other than of one array into one named column",
                ));
            }
        };
        let input = context.plan(TableFactor::NestedJoin {
            table_with_joins: Box::new(tables),
            alias: None,
        })?;
        let array = Value::of(context.sql_to_expr(array, input.schema())?, input.schema())?;
        // Trino spreads the fields of a struct over columns.
        let spreads = (children(&array.data_type).iter())
            .any(|element| self.0.is_trino() && Kind::of(element.data_type()) == Kind::Struct);
        if array.kind() != Kind::Array || spreads {
            return Err(no_rule("UNNEST", &[array]));
        }
        let kept: Vec<_> = columns(&input)
            .into_iter()
            .map(|value| value.expr)
            .collect();
        let element = ident(ELEMENT).alias_qualified(Some(TableReference::bare(table)), column);
        Ok(LogicalPlanBuilder::new(input)
            .project(kept.iter().cloned().chain([array.expr.alias(ELEMENT)]))?
            .unnest_column_with_options(
                Column::from_name(ELEMENT),
                UnnestOptions::new().with_preserve_nulls(false),
            )?
            .project(kept.into_iter().chain([element]))?
            .build()?)
    }
}

pub(super) fn columns(plan: &LogicalPlan) -> Vec<Value> {
    let columns = plan.schema().iter();
    columns
        .map(|(table, field)| Value::new(Expr::from((table, field)), field.data_type().clone()))
        .collect()
}

/// An alias for a name that stays the same would clash with the column, once the optimizer moves a
/// struct's field access into the projection.
pub(super) fn named(expr: Expr, name: &str) -> Expr {
    match expr.try_as_col() {
        Some(column) if column.name == name => expr,
        _ => expr.alias(name),
    }
}

/// Adds no step if the expressions are just the plan's columns, so that a long union stays flat.
pub(super) fn projected(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if columns(&plan).iter().map(|value| &value.expr).eq(&exprs) {
        return Ok(plan);
    }
    Ok(LogicalPlanBuilder::new(plan).project(exprs)?.build()?)
}

fn as_table(body: SetExpr) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        alias: None,
        sample: None,
        subquery: Box::new(Query {
            body: Box::new(body),
            with: None,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks: Vec::new(),
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators: Vec::new(),
        }),
    }
}
