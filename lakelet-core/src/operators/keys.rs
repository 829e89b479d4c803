//! Stand-ins for values whose bits compare otherwise than the values do.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, LargeListArray, UInt64Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
};
use datafusion::arrow::row::{RowConverter, Rows, SortField};

use super::calendar::{INTERVAL, length_of};
use super::{Operands, Operator};
use crate::Result;
use crate::arrays::{struct_of, unary};
use crate::types::children;

/// A value that is equal to, below or above another's just when SQL says that its operand is.
///
/// -0 is 0, and there is one NaN, above all numbers. An interval is its length. A nested value is
/// bytes, in which a NULL part equals NULL and comes last, and a map's entries are in order.
pub static COMPARABLE: Operator =
    Operator::infallible("Comparable", |types| comparable_type(&types[0]), comparable);

/// Bytes that are equal just when all the operands are the same, NULL included. Never NULL.
pub static IDENTITY: Operator =
    Operator::infallible("Identity", |_| DataType::Binary, identity).called_on_null();

/// A double as an integer of the same order. DataFusion's `min` and `max` lose NaN and infinities.
pub static ORDERED_BITS: Operator =
    Operator::infallible("OrderedBits", |_| DataType::Int64, ordered_bits);

/// Undoes [`ORDERED_BITS`].
pub static FROM_ORDERED_BITS: Operator =
    Operator::infallible("FromOrderedBits", |_| DataType::Float64, from_ordered_bits);

/// What [`COMPARABLE`] gives for a type.
pub fn comparable_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Interval(_) => DataType::Decimal128(38, 0),
        _ if data_type.is_nested() => DataType::Binary,
        _ => data_type.clone(),
    }
}

/// Whether Arrow can group these values, and two of them are equal just when their bits are.
pub fn groups_by_bits(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Map(..) | DataType::Interval(_))
        && !data_type.is_floating()
        && (children(data_type).iter()).all(|part| groups_by_bits(part.data_type()))
}

fn one_nan(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number }
}

/// Negative doubles grow with their bits' size. This is its own inverse.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

fn ordered_bits(operands: &Operands<'_>) -> Result<ArrayRef> {
    let ordered = |x: f64| flipped(one_nan(x).to_bits() as i64);
    Ok(unary::<Float64Type, Int64Type>(
        &operands.array(0)?,
        ordered,
    ))
}

fn from_ordered_bits(operands: &Operands<'_>) -> Result<ArrayRef> {
    let double = |bits| f64::from_bits(flipped(bits) as u64);
    Ok(unary::<Int64Type, Float64Type>(&operands.array(0)?, double))
}

fn comparable(operands: &Operands<'_>) -> Result<ArrayRef> {
    let values = operands.array(0)?;
    let plain = sortable(&values, true)?;
    if !values.data_type().is_nested() {
        return Ok(plain);
    }
    let (offsets, bytes, _) = rows(&[plain])?.try_into_binary()?.into_parts();
    let keys = BinaryArray::try_new(offsets, bytes, values.nulls().cloned())?;
    Ok(Arc::new(keys))
}

fn identity(operands: &Operands<'_>) -> Result<ArrayRef> {
    let column = |position| sortable(&operands.array(position)?, false);
    let columns: Result<Vec<_>> = (0..operands.values.len()).map(column).collect();
    Ok(Arc::new(rows(&columns?)?.try_into_binary()?))
}

fn rows(columns: &[ArrayRef]) -> Result<Rows> {
    let nulls_last = SortOptions::default().nulls_last();
    let field =
        |array: &ArrayRef| SortField::new_with_options(array.data_type().clone(), nulls_last);
    Ok(RowConverter::new(columns.iter().map(field).collect())?.convert_columns(columns)?)
}

/// With lists in place of maps, which Arrow's rows cannot hold. If `by_value`, equal values become
/// the same.
fn sortable(values: &ArrayRef, by_value: bool) -> Result<ArrayRef> {
    let nullable = |array: &ArrayRef| Arc::new(Field::new("", array.data_type().clone(), true));
    let list = |lengths: Vec<usize>, items: ArrayRef| -> Result<ArrayRef> {
        let offsets = OffsetBuffer::from_lengths(lengths);
        let lists =
            LargeListArray::try_new(nullable(&items), offsets, items, values.nulls().cloned())?;
        Ok(Arc::new(lists))
    };
    Ok(match values.data_type() {
        data_type if groups_by_bits(data_type) => Arc::clone(values),
        DataType::Float32 if by_value => {
            let canonical = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            unary::<Float32Type, Float32Type>(values, canonical)
        }
        DataType::Float64 if by_value => {
            unary::<Float64Type, Float64Type>(values, |x| one_nan(x) + 0.0)
        }
        DataType::Interval(_) if by_value => {
            let intervals = cast(values, &INTERVAL)?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
            let lengths = intervals.unary::<_, Decimal128Type>(length_of);
            Arc::new(lengths.with_data_type(comparable_type(&INTERVAL)))
        }
        DataType::Struct(_) => {
            let parts = values.as_struct().columns().iter();
            let parts = parts.map(|part| sortable(part, by_value));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let fields = Vec::from_iter(parts.iter().map(nullable));
            Arc::new(struct_of(&fields, parts, values.nulls(), values.len())?)
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            let entries = sortable(&(Arc::new(maps.entries().clone()) as ArrayRef), by_value)?;
            let mut order = Vec::new();
            let sorted = rows(&[Arc::clone(&entries)])?;
            for ends in maps.offsets().windows(2) {
                let start = order.len();
                order.extend(ends[0] as u64..ends[1] as u64);
                if by_value {
                    order[start..].sort_by_key(|entry| sorted.row(*entry as usize));
                }
            }
            let entries = take(&entries, &UInt64Array::from(order), None)?;
            list(maps.offsets().lengths().collect(), entries)?
        }
        data_type if let [item] = children(data_type) => {
            let lists = cast(values, &DataType::LargeList(Arc::clone(item)))?;
            let lists = lists.as_list::<i64>();
            let offsets = lists.offsets();
            let used = offsets[offsets.len() - 1] - offsets[0];
            let items = lists.values().slice(offsets[0] as usize, used as usize);
            list(offsets.lengths().collect(), sortable(&items, by_value)?)?
        }
        _ => Arc::clone(values),
    })
}
