//! A query of WITH RECURSIVE that reads itself.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::TableReference;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::{Cte, SetExpr, SetOperator, SetQuantifier};
use lakelet_core::Result;

use super::sets::uneven;
use super::steps::{named, names_of, project};
use super::subqueries::reads_work_table;
use super::{Planner, Relation, refusal};
use crate::once::Once;

impl Planner<'_> {
    pub(super) fn recursion(
        &mut self,
        cte: &Cte,
        start: &SetExpr,
        quantifier: SetQuantifier,
        step: &SetExpr,
    ) -> Result<Relation> {
        let (name, mut start) = (&cte.alias.name.value, self.body(start)?);
        let mut next = self.after(&start, cte, step)?;
        if !reads_work_table(&next.plan, Some(name)) {
            return self.combined(SetOperator::Union, quantifier, vec![start, next]);
        }
        if let Some(wider) = self.widened(&start, &next)? {
            (next, start) = (self.after(&wider, cte, step)?, wider);
        }

        let mut exprs = Vec::new();
        for ((next, first), name) in next
            .columns
            .into_iter()
            .zip(&start.columns)
            .zip(names_of(&start.plan))
        {
            exprs.push(named(
                self.convert(next.value, &first.value.data_type)?.expr,
                name,
            ));
        }
        let is_distinct = match quantifier {
            SetQuantifier::All => false,
            SetQuantifier::Distinct | SetQuantifier::None => true,
            _ => return Err(refusal("BY NAME in a recursive query")),
        };
        let plan = LogicalPlanBuilder::new(start.plan).to_recursive_query(
            name.clone(),
            project(next.plan, exprs)?,
            is_distinct,
        )?;
        Ok(Relation {
            plan: Once::over(plan.build()?),
            columns: start.columns,
        })
    }

    /// The rows that follow from some like these.
    fn after(&mut self, rows: &Relation, cte: &Cte, step: &SetExpr) -> Result<Relation> {
        let (name, fields) = (
            cte.alias.name.value.as_str(),
            rows.plan.schema().fields().iter(),
        );
        let fields =
            Vec::from_iter(fields.map(|it| Field::new(it.name(), it.data_type().clone(), true)));
        let work_table = provider_as_source(Arc::new(CteWorkTable::new(
            name,
            Arc::new(Schema::new(fields)),
        )));
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(name), work_table, None)?.build()?;
        let picks = scan
            .schema()
            .iter()
            .map(|it| named(it.into(), it.1.name()))
            .collect();
        self.define(
            cte,
            Relation {
                plan: project(scan, picks)?,
                columns: rows.columns.clone(),
            },
        )?;
        let next = self.body(step)?;
        self.with_queries.pop();
        match next.columns.len() == rows.columns.len() {
            true => Ok(next),
            false => Err(uneven(SetOperator::Union)),
        }
    }

    /// The first rows in types that hold the next rows too, unless theirs do.
    fn widened(&self, start: &Relation, next: &Relation) -> Result<Option<Relation>> {
        let (mut columns, mut is_wider) = (start.columns.clone(), false);
        for (first, next) in columns.iter_mut().zip(&next.columns) {
            let wider = match self
                .unify("UNION", vec![first.value.clone(), next.value.clone()])?
                .swap_remove(0)
                .data_type
            {
                same if same == first.value.data_type => continue,
                // A sum gains a digit with each round.
                DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale),
                other => other,
            };
            (first.value, is_wider) = (self.convert(first.value.clone(), &wider)?, true);
        }
        is_wider
            .then(|| Relation::computing(start.plan.clone(), columns))
            .transpose()
    }
}
