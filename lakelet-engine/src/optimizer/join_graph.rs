//! A tree of inner joins, taken apart into its inputs and the conditions between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use lakelet_core::expressions::{as_column, columns_of, with_columns_replaced};

use crate::upstream::Plan;

/// A bit for each input.
pub(super) type InputSet = u64;

/// Columns are numbered through all the inputs, in their order.
#[derive(Default)]
pub(super) struct JoinGraph {
    pub(super) inputs: Vec<Plan>,
    pub(super) columns: Vec<Origin>,
    /// Columns that must all be equal, and so not NULL.
    pub(super) classes: Vec<BTreeSet<usize>>,
    /// The other conditions.
    pub(super) conditions: Vec<Arc<dyn PhysicalExpr>>,
    /// The columns of the whole tree.
    pub(super) output: Vec<usize>,
    joins: u32,
}

pub(super) struct Origin {
    pub(super) input: usize,
    pub(super) position: usize,
    pub(super) field: FieldRef,
}

impl JoinGraph {
    /// `None` unless the plan starts with a join that may change places with others.
    pub(super) fn of(plan: &Plan) -> Result<Option<Self>> {
        if movable_join(plan).is_none() {
            return Ok(None);
        }
        let mut graph = Self::default();
        graph.output = graph.add(plan)?;
        Ok(Some(graph))
    }

    pub(super) fn inputs_of(&self, columns: impl IntoIterator<Item = usize>) -> InputSet {
        let bit = |column: usize| 1 << self.columns[column].input;
        columns.into_iter().fold(0, |set, column| set | bit(column))
    }

    pub(super) fn inputs_tested_by(&self, condition: &Arc<dyn PhysicalExpr>) -> InputSet {
        self.inputs_of(columns_of(condition))
    }

    /// The columns of a class that these inputs have.
    pub(super) fn members(&self, class: &BTreeSet<usize>, inputs: InputSet) -> Vec<usize> {
        let is_among = |column: &usize| self.inputs_of([*column]) & inputs != 0;
        class.iter().copied().filter(is_among).collect()
    }

    /// Gives the numbers of the plan's columns.
    fn add(&mut self, plan: &Plan) -> Result<Vec<usize>> {
        if let Some(join) = movable_join(plan).filter(|_| self.joins + 1 < InputSet::BITS) {
            self.joins += 1;
            return self.add_join(join);
        }
        if let Some((input, picked)) = picks_from_join(plan) {
            let columns = self.add(input)?;
            return Ok(picked.into_iter().map(|column| columns[column]).collect());
        }
        let input = self.inputs.len();
        let first = self.columns.len();
        for (position, field) in plan.schema().fields().iter().cloned().enumerate() {
            self.columns.push(Origin {
                input,
                position,
                field,
            });
        }
        self.inputs.push(Arc::clone(plan));
        Ok((first..self.columns.len()).collect())
    }

    fn add_join(&mut self, join: &HashJoinExec) -> Result<Vec<usize>> {
        let left = self.add(join.left())?;
        let right = self.add(join.right())?;
        let keys = (join.on().iter()).filter_map(|(a, b)| as_column(a).zip(as_column(b)));
        for (a, b) in keys {
            let mut merged = BTreeSet::from([left[a], right[b]]);
            let touched =
                |class: &mut BTreeSet<_>| class.contains(&left[a]) || class.contains(&right[b]);
            merged.extend(self.classes.extract_if(.., touched).flatten());
            self.classes.push(merged);
        }
        if let Some(filter) = join.filter() {
            let renumbered = with_columns_replaced(filter.expression(), |position| {
                let source = filter.column_indices().get(position)?;
                let column = match source.side {
                    JoinSide::Left => left[source.index],
                    _ => right[source.index],
                };
                let name = self.columns[column].field.name();
                Some(Arc::new(Column::new(name, column)))
            });
            let all = renumbered.ok_or_else(|| internal_datafusion_err!("a join lost a column"))?;
            (self.conditions).extend(split_conjunction(&all).into_iter().cloned());
        }
        Ok([left, right].concat())
    }
}

fn movable_join(plan: &Plan) -> Option<&HashJoinExec> {
    plan.downcast_ref::<HashJoinExec>().filter(|join| {
        join.join_type == JoinType::Inner
            && join.null_equality == NullEquality::NullEqualsNothing
            && join.projection.is_none()
            && join.fetch().is_none()
            && (join.on().iter()).all(|(a, b)| as_column(a).and(as_column(b)).is_some())
            && !(join.filter()).is_some_and(|filter| is_volatile(filter.expression()))
    })
}

/// The input of a projection that only picks columns of a movable join, and which it picks.
fn picks_from_join(plan: &Plan) -> Option<(&Plan, Vec<usize>)> {
    let projection = plan.downcast_ref::<ProjectionExec>()?;
    let outputs = projection.expr().iter();
    let picked = outputs.map(|output| as_column(&output.expr));
    let input = projection.input();
    let picked = picked.collect::<Option<_>>()?;
    (movable_join(input).is_some() || picks_from_join(input).is_some()).then_some((input, picked))
}
