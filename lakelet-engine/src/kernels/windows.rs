//! Window functions over a batch of whole partitions. DataFusion starts anew for each partition, and makes a
//! scalar for each row.

use std::cmp::Ordering;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanBufferBuilder,
    Int64Array, PrimitiveArray, RecordBatch, UInt32Array, make_comparator,
};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, cast, is_not_null, partition, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::WindowUDFExpr;
use lakelet_dialects::functions::shift_direction;

use crate::upstream::SKIPPING_NULLS;

/// A moving aggregate takes a pass for each row of its frame.
const WIDEST_FRAME: i64 = 32;

pub(crate) enum WindowKernel {
    Rank(Ranking),
    /// `lead`, or with a negative offset `lag`.
    Shift(i64),
    OfPartition(AggregateFunctionExpr),
    /// From the partition's start to the row, or to its last peer.
    Running {
        name: String,
        with_peers: bool,
    },
    /// Over the rows at these offsets.
    Moving(AggregateFunctionExpr, Range<i64>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ranking {
    RowNumber,
    Rank,
    Dense,
}

fn as_function(call: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
    standard.get_standard_func_expr().as_any().downcast_ref()
}

pub(crate) fn ranking_of(call: &dyn WindowExpr) -> Option<Ranking> {
    match as_function(call)?.fun().name() {
        "row_number" => Some(Ranking::RowNumber),
        "rank" => Some(Ranking::Rank),
        "dense_rank" => Some(Ranking::Dense),
        _ => None,
    }
}

impl WindowKernel {
    pub(crate) fn of(call: &dyn WindowExpr) -> Option<Self> {
        (ranking_of(call).map(Self::Rank))
            .or_else(|| Self::of_shift(call))
            .or_else(|| Self::of_aggregate(call))
    }

    fn of_shift(call: &dyn WindowExpr) -> Option<Self> {
        let function = as_function(call)?;
        // Only that tells whether it has IGNORE NULLS.
        let direction = shift_direction(function.fun()).filter(|_| call.uses_bounded_memory())?;
        match function
            .args()
            .get(1)
            .map(|offset| offset.downcast_ref().map(Literal::value))
        {
            None => Some(Self::Shift(direction)),
            Some(Some(ScalarValue::Int64(Some(offset)))) => {
                let beyond_any_batch = i64::from(u32::MAX);
                let offset = (*offset).clamp(-beyond_any_batch, beyond_any_batch);
                Some(Self::Shift(direction * offset))
            }
            Some(_) => None,
        }
    }

    /// Those that skip NULLs have no FILTER by now.
    fn of_aggregate(call: &dyn WindowExpr) -> Option<Self> {
        let plain = call
            .as_any()
            .downcast_ref()
            .map(PlainAggregateWindowExpr::get_aggregate_expr);
        let function = plain.or(call
            .as_any()
            .downcast_ref()
            .map(SlidingAggregateWindowExpr::get_aggregate_expr))?;
        let name = function.fun().name();
        if !SKIPPING_NULLS.contains(&name)
            || function.is_distinct()
            || !function.groups_accumulator_supported()
            || call.expressions().len() != 1
        {
            return None;
        }
        let frame = call.get_window_frame();
        let is_by_rows = frame.units == WindowFrameUnits::Rows;
        let offset = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => Some(0),
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) => {
                i32::try_from(*rows).ok().map(|rows| -i64::from(rows))
            }
            WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) => {
                i32::try_from(*rows).ok().map(i64::from)
            }
            _ => None,
        };
        match &frame.end_bound {
            end if frame.start_bound.is_unbounded() && end.is_unbounded() => {
                Some(Self::OfPartition(function.clone()))
            }
            WindowFrameBound::CurrentRow if frame.start_bound.is_unbounded() => {
                let is_known = ["count", "max", "min", "sum"].contains(&name);
                is_known.then(|| Self::Running {
                    name: name.into(),
                    with_peers: !is_by_rows,
                })
            }
            end => {
                let offsets = offset(&frame.start_bound)?..offset(end)? + 1;
                let is_narrow = (1..=WIDEST_FRAME).contains(&(offsets.end - offsets.start));
                (is_by_rows && is_narrow).then(|| Self::Moving(function.clone(), offsets))
            }
        }
    }

    /// The partitions cover the batch. `None` leaves it to DataFusion, as to report an overflow.
    pub(crate) fn evaluate(
        &self,
        call: &dyn WindowExpr,
        batch: &RecordBatch,
        partitions: &[Range<usize>],
    ) -> Result<Option<ArrayRef>> {
        let arguments = call.evaluate_args(batch)?;
        let result = call.field()?.data_type().clone();
        let values = match self {
            Self::Rank(Ranking::RowNumber) => {
                let numbers = partitions.iter().flat_map(|rows| 1..rows.len() as i64 + 1);
                Arc::new(Int64Array::from_iter_values(Vec::from_iter(numbers)))
            }
            Self::Rank(ranking) => ranks(*ranking, partitions, &peers(call, batch)?),
            Self::Shift(offset) => {
                let rows = shifted(partitions, *offset);
                let values = take(&arguments[0], &rows, None)?;
                match arguments.get(2) {
                    Some(default) => zip(
                        &is_not_null(&rows)?,
                        &values,
                        &cast(default, values.data_type())?,
                    )?,
                    None => values,
                }
            }
            Self::OfPartition(function) => {
                let numbers = partitions
                    .iter()
                    .enumerate()
                    .flat_map(|(number, rows)| repeat_n(number, rows.len()));
                let numbers = Vec::from_iter(numbers);
                let mut totals = function.create_groups_accumulator()?;
                totals.update_batch(&arguments, &numbers, None, partitions.len())?;
                let numbers =
                    UInt32Array::from_iter_values(numbers.into_iter().map(|number| number as u32));
                take(&totals.evaluate(EmitTo::All)?, &numbers, None)?
            }
            Self::Running { name, with_peers } => {
                let Some(totals) = running(name, &arguments[0], &result, partitions)? else {
                    return Ok(None);
                };
                if !with_peers {
                    return Ok(Some(totals));
                }
                let last_peers = peers(call, batch)?
                    .into_iter()
                    .flat_map(|rows| repeat_n(rows.end as u32 - 1, rows.len()));
                take(
                    &totals,
                    &UInt32Array::from(Vec::from_iter(last_peers)),
                    None,
                )?
            }
            Self::Moving(function, offsets) => {
                let each_row = Vec::from_iter(0..batch.num_rows());
                let mut totals = function.create_groups_accumulator()?;
                for offset in offsets.clone() {
                    let terms = take(&arguments[0], &shifted(partitions, offset), None)?;
                    totals.update_batch(&[terms], &each_row, None, each_row.len())?;
                }
                totals.evaluate(EmitTo::All)?
            }
        };
        Ok(Some(cast(&values, &result)?))
    }
}

/// The runs of rows that tie within a partition.
fn peers(call: &dyn WindowExpr, batch: &RecordBatch) -> Result<Vec<Range<usize>>> {
    let keys = call
        .partition_by()
        .iter()
        .chain(call.order_by().iter().map(|sort| &sort.expr));
    let keys = evaluate_expressions_to_arrays(keys, batch)?;
    if keys.is_empty() {
        return Ok(Vec::from_iter(Some(0..batch.num_rows())));
    }
    Ok(partition(&keys)?.ranges())
}

fn ranks(ranking: Ranking, partitions: &[Range<usize>], peers: &[Range<usize>]) -> ArrayRef {
    let (mut ranks, mut peers) = (Vec::new(), peers.iter().peekable());
    for rows in partitions {
        let mut dense = 0;
        while let Some(tied) = peers.next_if(|tied| tied.start < rows.end) {
            dense += 1;
            let rank = if ranking == Ranking::Dense {
                dense
            } else {
                tied.start - rows.start + 1
            };
            ranks.resize(tied.end, rank as i64);
        }
    }
    Arc::new(Int64Array::from(ranks))
}

/// For each row the one at an offset, or NULL if that is outside its partition.
fn shifted(partitions: &[Range<usize>], offset: i64) -> UInt32Array {
    let count = partitions.last().map_or(0, |rows| rows.end);
    let mut is_inside = BooleanBufferBuilder::new(count);
    is_inside.append_n(count, true);
    for rows in partitions {
        let reach = (offset.unsigned_abs() as usize).min(rows.len());
        let edge = if offset < 0 {
            rows.start..rows.start + reach
        } else {
            rows.end - reach..rows.end
        };
        edge.for_each(|row| is_inside.set_bit(row, false));
    }
    let others = (0..count as i64).map(|row| (row + offset).clamp(0, count as i64 - 1) as u32);
    UInt32Array::new(
        Vec::from_iter(others).into(),
        Some(is_inside.finish().into()),
    )
}

fn running(
    name: &str,
    values: &ArrayRef,
    result: &DataType,
    partitions: &[Range<usize>],
) -> Result<Option<ArrayRef>> {
    let nulls = values.logical_nulls();
    let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    Ok(match (name, values.data_type()) {
        ("count", _) => {
            let counts = scan(partitions, |count, row| {
                Some(count.unwrap_or(0) + i64::from(is_valid(row)))
            });
            Some(Arc::new(Int64Array::from(counts)))
        }
        ("sum", DataType::Int64) => {
            sums::<Int64Type>(values, partitions).map(|sums| Arc::new(sums) as _)
        }
        ("sum", DataType::Float64) => {
            sums::<Float64Type>(values, partitions).map(|sums| Arc::new(sums) as _)
        }
        ("sum", DataType::Decimal128(..)) => {
            let sums = sums::<Decimal128Type>(values, partitions)
                .map(|sums| sums.with_data_type(result.clone()));
            sums.filter(|sums| sums.validate_decimal_precision(sums.precision()).is_ok())
                .map(|sums| Arc::new(sums) as _)
        }
        ("min" | "max", given) if given == result && !given.is_floating() && !given.is_nested() => {
            let compare = make_comparator(values, values, SortOptions::default())?;
            let better = if name == "min" {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let best = scan(partitions, |best: Option<u32>, row| {
                let wins =
                    is_valid(row) && best.is_none_or(|best| compare(row, best as usize) == better);
                if wins { Some(row as u32) } else { best }
            });
            Some(take(values, &UInt32Array::from(best), None)?)
        }
        _ => None,
    })
}

/// `None` if a sum overflows.
fn sums<T: ArrowPrimitiveType>(
    terms: &ArrayRef,
    partitions: &[Range<usize>],
) -> Option<PrimitiveArray<T>> {
    let terms = terms.as_primitive::<T>();
    let mut fits = true;
    let sums = scan(partitions, |sum: Option<T::Native>, row| {
        if terms.is_null(row) {
            return sum;
        }
        let sum = sum.unwrap_or_default().add_checked(terms.value(row)).ok();
        fits &= sum.is_some();
        sum
    });
    fits.then(|| sums.into_iter().collect())
}

/// The state after each row. It is `None` at the start of each partition.
fn scan<T: Copy>(
    partitions: &[Range<usize>],
    mut next: impl FnMut(Option<T>, usize) -> Option<T>,
) -> Vec<Option<T>> {
    let mut states = Vec::new();
    for rows in partitions {
        let mut state = None;
        states.extend(rows.clone().map(|row| {
            state = next(state, row);
            state
        }));
    }
    states
}
