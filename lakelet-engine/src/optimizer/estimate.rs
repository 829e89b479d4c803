//! Guesses how many rows each step of a plan gives, from the row counts and bounds of its tables.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{ColumnStatistics, JoinType, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use lakelet_core::expressions::{as_column, columns_of};

use super::join_order::filtered;
use super::selectivity::{self, selectivity};
use crate::upstream::Plan;

/// For a source that tells nothing.
const UNKNOWN_ROWS: f64 = 10_000.0;
/// For text and nested values.
const BYTES_PER_VALUE: usize = 40;
/// What aggregating a row costs, beside reading one.
const GROUPING_WORK: f64 = 4.0;
/// The least share of its rows that an anti join is taken to keep.
const LEAST_UNMATCHED: f64 = 0.1;

#[derive(Clone, Debug)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    /// Were there no filters. If a table's key is unique, it has this many values.
    pub(super) unfiltered_rows: f64,
    /// In rows read. A filter on a join's keys saves its share of this.
    pub(super) work: f64,
    pub(super) columns: Vec<Values>,
}

/// What a column may hold, before any filter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Values {
    /// At most.
    pub(super) distinct: f64,
    pub(super) range: Option<(f64, f64)>,
    /// The share of rows that are not NULL.
    pub(super) present: f64,
}

impl Values {
    fn up_to(distinct: f64) -> Self {
        Self {
            distinct: distinct.max(1.0),
            range: None,
            present: 1.0,
        }
    }

    fn of_table(statistics: &ColumnStatistics, rows: f64) -> Self {
        let least = statistics.min_value.get_value().and_then(number);
        let range = least.zip(statistics.max_value.get_value().and_then(number));
        let spread = range.map_or(rows, |(least, greatest)| greatest - least + 1.0);
        let nulls = statistics
            .null_count
            .get_value()
            .map_or(0.0, |nulls| *nulls as f64);
        Self {
            range,
            present: (1.0 - nulls / rows.max(1.0)).clamp(0.001, 1.0),
            ..Self::up_to(spread.min(rows))
        }
    }
}

/// In the smallest unit of its type, so that neighbouring values differ by 1.
pub(super) fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Decimal128(units, ..) => units.map(|units| units as f64),
        _ if value.data_type().is_integer() || value.data_type().is_temporal() => {
            match value.cast_to(&DataType::Int64).ok()? {
                ScalarValue::Int64(number) => number.map(|number| number as f64),
                _ => None,
            }
        }
        _ => None,
    }
}

pub(super) fn bytes_per_row(schema: &Schema) -> f64 {
    let types = schema.fields().iter().map(|field| field.data_type());
    let bytes = types.map(|data_type| data_type.primitive_width().unwrap_or(BYTES_PER_VALUE));
    bytes.sum::<usize>() as f64
}

/// How many different keys two inputs are joined on: each pair of rows matches once in so many.
///
/// The input of the smaller table is taken to hold the unique keys that the other refers to.
pub(super) fn key_count(left: &Estimate, right: &Estimate, keys: &[(Values, Values)]) -> f64 {
    let product = |of: fn(&(Values, Values)) -> f64| keys.iter().map(of).product::<f64>();
    let (unique, its_keys) = if left.unfiltered_rows <= right.unfiltered_rows {
        (left, product(|(left, _)| left.distinct))
    } else {
        (right, product(|(_, right)| right.distinct))
    };
    let in_both = product(|(left, right)| left.distinct.min(right.distinct));
    (in_both.min(unique.unfiltered_rows))
        .max(its_keys.min(unique.rows))
        .max(1.0)
}

impl Estimate {
    /// Of one step, given those of its inputs.
    pub(super) fn of(step: &Plan, inputs: &[Self]) -> Self {
        let width = step.schema().fields().len();
        let mut estimate = match inputs {
            [] => Self::of_source(step),
            _ if step.is::<UnionExec>() => Self::of_union(inputs),
            [input] if let Some(filter) = step.downcast_ref::<FilterExec>() => {
                let mut passing = input.clone().projected(filter.projection().as_deref());
                let share = selectivity(filter.predicate(), &input.columns);
                passing.rows *= share;
                // A scan decodes its other columns only for the rows that pass.
                if filter.input().children().is_empty() {
                    passing.work = filtered(input.work, share);
                }
                passing
            }
            [input] if let Some(projection) = step.downcast_ref::<ProjectionExec>() => {
                let outputs = projection.expr().iter();
                let columns = outputs.map(|output| input.values(&output.expr)).collect();
                Self {
                    columns,
                    ..input.clone()
                }
            }
            [input] if let Some(aggregate) = step.downcast_ref() => input.grouped(aggregate),
            [left, right] if let Some(join) = step.downcast_ref::<HashJoinExec>() => {
                let matches = left.matches(right, join);
                Self::of_join(left, right, join.join_type, matches)
                    .projected(join.projection.as_deref())
            }
            [left, right] if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>() => {
                let matches = left.rows * right.rows * selectivity::UNKNOWN;
                Self::of_join(left, right, *join.join_type(), matches)
                    .projected(join.projection().as_deref())
            }
            [left, right] if step.is::<CrossJoinExec>() => {
                Self::of_join(left, right, JoinType::Inner, left.rows * right.rows)
            }
            [first, ..] => first.clone(),
        };
        if let Some(limit) = step.fetch() {
            estimate.rows = estimate.rows.min(limit as f64);
        }
        estimate.rows = estimate.rows.max(1.0);
        (estimate.columns).resize(width, Values::up_to(estimate.unfiltered_rows));
        estimate
    }

    /// How many pairs of rows meet the join's condition.
    pub(super) fn matches(&self, right: &Self, join: &HashJoinExec) -> f64 {
        let keys =
            (join.on().iter()).map(|(ours, theirs)| (self.values(ours), right.values(theirs)));
        let passing = (join.filter()).map_or(1.0, |filter| selectivity(filter.expression(), &[]));
        self.rows * right.rows * passing / key_count(self, right, &Vec::from_iter(keys))
    }

    fn of_source(step: &Plan) -> Self {
        let statistics = step.partition_statistics(None).ok();
        let known =
            (statistics.as_ref()).and_then(|table| Some(*table.num_rows.get_value()? as f64));
        let rows = known.unwrap_or(UNKNOWN_ROWS);
        let columns = statistics.iter().flat_map(|table| &table.column_statistics);
        let columns = columns.map(|column| Values::of_table(column, rows));
        Self {
            rows,
            unfiltered_rows: rows,
            work: rows,
            columns: columns.collect(),
        }
    }

    fn of_union(inputs: &[Self]) -> Self {
        let sum = |of: fn(&Self) -> f64| inputs.iter().map(of).sum();
        let widest = |column: usize| {
            let values = inputs.iter().filter_map(|input| input.columns.get(column));
            Values::up_to(values.map(|values| values.distinct).fold(1.0, f64::max))
        };
        Self {
            rows: sum(|input| input.rows),
            unfiltered_rows: sum(|input| input.unfiltered_rows),
            work: sum(|input| input.work),
            columns: (0..inputs[0].columns.len()).map(widest).collect(),
        }
    }

    fn of_join(left: &Self, right: &Self, kind: JoinType, matches: f64) -> Self {
        let unmatched = |side: &Self| (side.rows - matches).max(side.rows * LEAST_UNMATCHED);
        let (rows, only) = match kind {
            JoinType::Inner => (matches, None),
            JoinType::Left => (matches.max(left.rows), None),
            JoinType::Right => (matches.max(right.rows), None),
            JoinType::Full => (matches.max(left.rows).max(right.rows), None),
            JoinType::LeftSemi => (matches.min(left.rows), Some(left)),
            JoinType::RightSemi => (matches.min(right.rows), Some(right)),
            JoinType::LeftAnti => (unmatched(left), Some(left)),
            JoinType::RightAnti => (unmatched(right), Some(right)),
            JoinType::LeftMark => (left.rows, Some(left)),
            JoinType::RightMark => (right.rows, Some(right)),
        };
        let both = Self {
            rows,
            unfiltered_rows: left.unfiltered_rows.max(right.unfiltered_rows),
            work: left.work + right.work + rows,
            columns: [left.columns.as_slice(), &right.columns].concat(),
        };
        match only {
            Some(side) => Self {
                rows,
                work: both.work,
                ..side.clone()
            },
            None => both,
        }
    }

    fn grouped(&self, aggregate: &AggregateExec) -> Self {
        let groups = aggregate.group_expr();
        let keys = Vec::from_iter(groups.expr().iter().map(|(key, _)| self.values(key)));
        if aggregate.mode().input_mode() == AggregateInputMode::Partial {
            return Self {
                columns: keys,
                ..self.clone()
            };
        }
        // Nobody groups by a key that has as many values as there are rows.
        let combinations = keys.iter().map(|key| key.distinct).product::<f64>();
        let groups_of = |rows: f64| combinations.min(rows / 2.0).max(1.0);
        Self {
            rows: groups_of(self.rows),
            unfiltered_rows: groups_of(self.unfiltered_rows),
            work: self.work + self.rows * GROUPING_WORK,
            columns: keys,
        }
    }

    pub(super) fn projected(mut self, columns: Option<&[usize]>) -> Self {
        if let Some(columns) = columns {
            let unknown = Values::up_to(self.unfiltered_rows);
            let values = |column: &usize| *self.columns.get(*column).unwrap_or(&unknown);
            self.columns = columns.iter().map(values).collect();
        }
        self
    }

    fn values(&self, expr: &Arc<dyn PhysicalExpr>) -> Values {
        if let Some(column) = as_column(expr) {
            return self.columns[column];
        }
        let columns = columns_of(expr).into_iter();
        let inputs = columns.map(|column| self.columns[column].distinct);
        Values::up_to(inputs.product::<f64>().min(self.unfiltered_rows))
    }
}
