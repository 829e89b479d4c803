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
        let name = &cte.alias.name.value;
        let mut start = self.body(start)?;
        let mut next = self.after(&start, cte, step)?;
        if !reads_work_table(&next.plan, Some(name)) {
            return self.combined(SetOperator::Union, quantifier, vec![start, next]);
        }
        if let Some(wider) = self.widened(&start, &next)? {
            next = self.after(&wider, cte, step)?;
            start = wider;
        }

        let mut exprs = Vec::new();
        let pairs = next.columns.into_iter().zip(&start.columns);
        for ((next, first), name) in pairs.zip(names_of(&start.plan)) {
            let value = self.convert(next.value, &first.value.data_type)?;
            exprs.push(named(value.expr, name));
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
        let name = cte.alias.name.value.as_str();
        let fields = rows.plan.schema().fields().iter();
        let fields = fields.map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let work_table = provider_as_source(Arc::new(CteWorkTable::new(name, schema)));
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(name), work_table, None)?.build()?;
        let scanned = scan.schema().iter();
        let picks = Vec::from_iter(scanned.map(|column| named(column.into(), column.1.name())));
        let plan = project(scan, picks)?;
        let columns = rows.columns.clone();
        self.define(cte, Relation { plan, columns })?;
        let next = self.body(step)?;
        self.with_queries.pop();
        if next.columns.len() != rows.columns.len() {
            return Err(uneven(SetOperator::Union));
        }
        Ok(next)
    }

    /// The first rows in types that hold the next rows too, unless theirs do.
    fn widened(&self, start: &Relation, next: &Relation) -> Result<Option<Relation>> {
        let mut columns = start.columns.clone();
        let mut is_wider = false;
        for (first, next) in columns.iter_mut().zip(&next.columns) {
            let both = vec![first.value.clone(), next.value.clone()];
            let wider = match self.unify("UNION", both)?.swap_remove(0).data_type {
                same if same == first.value.data_type => continue,
                // A sum gains a digit with each round.
                DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale),
                other => other,
            };
            first.value = self.convert(first.value.clone(), &wider)?;
            is_wider = true;
        }
        is_wider
            .then(|| Relation::computing(start.plan.clone(), columns))
            .transpose()
    }
}
