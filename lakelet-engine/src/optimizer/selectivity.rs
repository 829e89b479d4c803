//! Guesses the share of rows that pass a filter. Values are taken to be spread evenly.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use lakelet_core::expressions::as_column;

use super::estimate::{Values, number};

/// Of a condition that nothing is known about.
pub(super) const UNKNOWN: f64 = 0.3;
/// Of a test for one value or pattern, where the column has no bounds.
const ONE_VALUE: f64 = 0.1;
const MOST_IN_LIST: f64 = 0.8;

type Condition = Arc<dyn PhysicalExpr>;

pub(super) fn selectivity(predicate: &Condition, columns: &[Values]) -> f64 {
    // The two ends of a range are not independent, so they are put together first.
    let mut ranges = BTreeMap::new();
    let mut share = 1.0;
    for condition in split_conjunction(predicate) {
        match as_range(condition, columns) {
            Some((column, from, to)) => {
                let range = ranges.entry(column).or_insert((0.0_f64, 1.0_f64));
                *range = (range.0.max(from), range.1.min(to));
            }
            None => share *= of_one(condition, columns),
        }
    }
    let of_range = |(column, (from, to)): (usize, (f64, f64))| {
        (to - from).max(1.0 / columns[column].distinct) * columns[column].present
    };
    share * ranges.into_iter().map(of_range).product::<f64>()
}

/// A column, and the part of its range, from 0 to 1, that a comparison with a constant passes.
fn as_range(condition: &Condition, columns: &[Values]) -> Option<(usize, f64, f64)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let column = as_column(comparison.left())?;
    let (least, greatest) = columns.get(column)?.range?;
    let limit = number(comparison.right().downcast_ref::<Literal>()?.value())?;
    let place = |value: f64| (value - least) / (greatest - least + 1.0).max(1.0);
    match comparison.op() {
        Operator::Lt => Some((column, 0.0, place(limit))),
        Operator::LtEq => Some((column, 0.0, place(limit + 1.0))),
        Operator::Gt => Some((column, place(limit + 1.0), 1.0)),
        Operator::GtEq => Some((column, place(limit), 1.0)),
        _ => None,
    }
}

fn of_one(condition: &Condition, columns: &[Values]) -> f64 {
    let unless = |is_negated: bool, share: f64| if is_negated { 1.0 - share } else { share };
    if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        let left = binary.left();
        let right = binary.right();
        match binary.op() {
            Operator::Or => {
                1.0 - (1.0 - selectivity(left, columns)) * (1.0 - selectivity(right, columns))
            }
            Operator::Eq | Operator::IsNotDistinctFrom => one_value(left, columns),
            Operator::NotEq | Operator::IsDistinctFrom => 1.0 - one_value(left, columns).min(0.5),
            _ => UNKNOWN,
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let share = list.list().len() as f64 * one_value(list.expr(), columns);
        unless(list.negated(), share.min(MOST_IN_LIST))
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        unless(like.negated(), ONE_VALUE)
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        (1.0 - selectivity(not.arg(), columns)).max(ONE_VALUE)
    } else if condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>() {
        unless(condition.is::<IsNotNullExpr>(), ONE_VALUE)
    } else {
        UNKNOWN
    }
}

fn one_value(tested: &Condition, columns: &[Values]) -> f64 {
    let tested = (tested.downcast_ref::<CastExpr>()).map_or(tested, CastExpr::expr);
    match as_column(tested).and_then(|column| columns.get(column)) {
        Some(values) if values.range.is_some() => 1.0 / values.distinct,
        Some(values) => ONE_VALUE.max(1.0 / values.distinct),
        None => ONE_VALUE,
    }
}
