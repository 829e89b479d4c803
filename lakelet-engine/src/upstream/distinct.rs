//! Finds the values of DISTINCT aggregates by grouping, which spills. DataFusion would keep a set for
//! each group, and one of text takes 44 KiB even when it is empty.
//!
//! Its own rule does this for one DISTINCT beside sums and extremes. But it makes a sum of sums,
//! and of decimals that has more digits.
//!
//! ```text
//! Aggregate count(DISTINCT b) BY a  =>  Aggregate count(b) BY a
//!   Scan                                  Aggregate BY a, b
//!                                           Scan
//!
//! Aggregate count(DISTINCT b), avg(c) BY a  =>  Aggregate count(b), the avg of the set (a) BY a
//!   Scan                                          Aggregate avg(c) BY GROUPING SETS ((a, b), (a))
//!                                                   Scan
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{max, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, GroupingSet, LogicalPlan, cast, ident, lit, when,
};
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::SKIPPING_NULLS;
use super::rule::Rewritten;
use super::steps::{all_columns, projected};

/// DataFusion numbers a grouping set with a bit for each key.
const MOST_KEYS: usize = 56;

pub(super) fn group_for_distinct(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let LogicalPlan::Aggregate(step) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let is_distinct = |call: &Expr| as_call(call).is_some_and(|call| call.params.distinct);
    if !step.aggr_expr.iter().any(is_distinct) {
        return Ok(Transformed::no(plan));
    }
    let grouped = SingleDistinctToGroupBy::new().rewrite(plan.clone(), config)?;
    if grouped.transformed && has_same_types(&grouped.data, &plan) {
        return Ok(grouped);
    }
    let in_sets = in_grouping_sets(step)?.filter(|new| has_same_types(new, &plan));
    Ok(in_sets.map_or(Transformed::no(plan), Transformed::yes))
}

fn has_same_types(new: &LogicalPlan, old: &LogicalPlan) -> bool {
    let mut columns = new.schema().fields().iter().zip(old.schema().fields());
    columns.all(|(new, old)| new.data_type() == old.data_type())
}

fn as_call(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => as_call(&alias.expr),
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    }
}

/// `None` unless each call suits. Those that are not DISTINCT are computed for every set, in vain.
fn in_grouping_sets(step: &Aggregate) -> Result<Option<LogicalPlan>> {
    let input = step.input.schema();
    let is_flat = |expr: &Expr| {
        (expr.get_type(input)).is_ok_and(|data_type| !data_type.is_nested() && !data_type.is_null())
    };
    let suits = |call: &&AggregateFunction| {
        SKIPPING_NULLS.contains(&call.func.name())
            && call.params.order_by.is_empty()
            && matches!(call.params.args.as_slice(), [argument] if is_flat(argument))
    };
    let calls = step
        .aggr_expr
        .iter()
        .map(|call| as_call(call).filter(suits));
    let Some(calls) = calls.collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let distinct = calls.iter().filter(|call| call.params.distinct).count();
    if matches!(step.group_expr.as_slice(), [Expr::GroupingSet(_)])
        || step.group_expr.len() + distinct > MOST_KEYS
    {
        return Ok(None);
    }

    let mut values = Vec::new();
    let mut plain = Vec::new();
    let mut results = Vec::new();
    for call in calls {
        if !call.params.distinct {
            results.push(Outcome::Plain(plain.len()));
            plain.push(Expr::AggregateFunction(call.clone()).alias(plain_name(plain.len())));
            continue;
        }
        let mut call = call.clone();
        let mut value = call.params.args.remove(0);
        if let Some(filter) = call.params.filter.take() {
            value = when(*filter, value).end()?;
        }
        let known = (values.iter()).position(|known| *known == value && !value.is_volatile());
        call.params.args = vec![ident(value_name(known.unwrap_or(values.len())))];
        call.params.distinct = false;
        values.extend(known.is_none().then_some(value));
        results.push(Outcome::OfValues(call));
    }

    let key_names = Vec::from_iter((0..step.group_expr.len()).map(|at| format!("GroupKey{at}")));
    let keys = Vec::from_iter(key_names.iter().map(ident));
    let with_value = |at| [&keys[..], &[ident(value_name(at))]].concat();
    let mut sets = Vec::from_iter((0..values.len()).map(with_value));
    sets.extend((!plain.is_empty()).then(|| keys.clone()));
    let groups = match sets.len() {
        1 => sets.remove(0),
        _ => vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))],
    };
    let without_values = lit((1_u64 << values.len()) - 1);

    let computed_keys = (step.group_expr.iter().zip(&key_names))
        .map(|(key, name)| key.clone().unalias().alias(name));
    let computed_values =
        (values.into_iter().enumerate()).map(|(at, value)| value.alias(value_name(at)));
    let columns = all_columns(input)
        .chain(computed_keys)
        .chain(computed_values);
    let rows = projected(Arc::clone(&step.input), columns)?;
    let sets = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows), groups, plain)?);

    let set_number = cast(ident(Aggregate::INTERNAL_GROUPING_ID), DataType::UInt64);
    let is_plain_set = set_number.eq(without_values);
    let mut totals = Vec::new();
    for (position, result) in results.into_iter().enumerate() {
        let total = match result {
            Outcome::OfValues(call) => Expr::AggregateFunction(call),
            Outcome::Plain(at) => {
                let only = when(is_plain_set.clone(), ident(plain_name(at))).end()?;
                // DataFusion's `max` loses a NaN.
                let is_float = only.get_type(sets.schema())?.is_floating();
                if is_float { sum(only) } else { max(only) }
            }
        };
        totals.push(total.alias(format!("Total{position}")));
    }
    let totals = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(sets), keys, totals)?);
    let named = (totals
        .schema()
        .columns()
        .into_iter()
        .zip(step.schema.iter()))
    .map(|(new, (table, old))| Expr::Column(new).alias_qualified(table.cloned(), old.name()));
    let named = Vec::from_iter(named);
    projected(totals, named.into_iter()).map(Some)
}

/// Where the result of a call comes from.
enum Outcome {
    /// The call by this number, in the set that has no values.
    Plain(usize),
    OfValues(AggregateFunction),
}

fn plain_name(position: usize) -> String {
    format!("PlainTotal{position}")
}

fn value_name(position: usize) -> String {
    format!("DistinctValue{position}")
}
