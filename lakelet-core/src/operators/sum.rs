//! The sum of BIGINTs or decimals, which fails where DataFusion's wraps around.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray,
};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::accumulate::NullState;

use crate::Error;
use crate::types::type_name;

/// It takes the place of DataFusion's `sum`, to which it leaves floats and DISTINCT.
pub fn checked_sum() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum(Sum::new())))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum);

/// A type of term.
trait Exact: ArrowPrimitiveType<Native: Into<i128>> + Debug + Send + Sync {
    /// The wrapped sum, and whether it did wrap.
    fn add(a: Self::Native, b: Self::Native) -> (Self::Native, bool);
}

impl Exact for Int64Type {
    fn add(a: i64, b: i64) -> (i64, bool) {
        a.overflowing_add(b)
    }
}

impl Exact for Decimal128Type {
    fn add(a: i128, b: i128) -> (i128, bool) {
        a.overflowing_add(b)
    }
}

fn overflow(result: &DataType) -> DataFusionError {
    let result = type_name(result);
    Error::invalid(format!("overflow: a sum does not fit in {result}")).into()
}

/// A decimal can hold more digits than its type allows.
fn finished<T: Exact>(sums: PrimitiveArray<T>, result: &DataType) -> Result<ArrayRef> {
    let sums: ArrayRef = Arc::new(sums.with_data_type(result.clone()));
    if let DataType::Decimal128(precision, _) = result {
        let decimals = sums.as_primitive::<Decimal128Type>();
        (decimals.validate_decimal_precision(*precision)).map_err(|_| overflow(result))?;
    }
    Ok(sums)
}

impl CheckedSum {
    fn total(&self, call: &AccumulatorArgs) -> Option<Box<dyn Accumulator>> {
        let result = call.return_type().clone();
        let is_exact = matches!(result, DataType::Int64 | DataType::Decimal128(..));
        let total = Total {
            result,
            sum: 0,
            terms: 0,
        };
        (is_exact && !call.is_distinct).then(|| Box::new(total) as _)
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.total(&call)
            .map_or_else(|| self.0.accumulator(call), Ok)
    }

    /// A sum of floats cannot take a term out again: it would keep its NaN, or its rounding.
    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.total(&call) {
            Some(total) => Ok(total),
            None if *call.return_type() == DataType::Float64 && !call.is_distinct => {
                Ok(Box::new(super::sliding::SlidingSum::default()))
            }
            None => self.0.create_sliding_accumulator(call),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match call.return_type() {
            result @ DataType::Int64 => Box::new(Totals::<Int64Type>::new(result)),
            result @ DataType::Decimal128(..) => Box::new(Totals::<Decimal128Type>::new(result)),
            _ => self.0.create_groups_accumulator(call)?,
        })
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Total {
    result: DataType,
    sum: i128,
    terms: usize,
}

impl Total {
    /// The sum of a batch, and the number of its terms.
    fn of(&self, terms: &ArrayRef) -> Result<(i128, usize)> {
        let sum = match terms.as_primitive_opt::<Int64Type>() {
            Some(integers) => sum_of(integers),
            None => sum_of(terms.as_primitive::<Decimal128Type>()),
        };
        let sum = sum.ok_or_else(|| overflow(&self.result))?;
        Ok((sum, terms.len() - terms.null_count()))
    }
}

fn sum_of<T: Exact>(terms: &PrimitiveArray<T>) -> Option<i128> {
    let add = |sum: i128, term: T::Native| sum.checked_add(term.into());
    match terms.nulls() {
        None => terms.values().iter().copied().try_fold(0, add),
        Some(_) => terms.iter().flatten().try_fold(0, add),
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, terms: &[ArrayRef]) -> Result<()> {
        let (sum, count) = self.of(&terms[0])?;
        self.sum = (self.sum.checked_add(sum)).ok_or_else(|| overflow(&self.result))?;
        self.terms += count;
        Ok(())
    }

    fn retract_batch(&mut self, terms: &[ArrayRef]) -> Result<()> {
        let (sum, count) = self.of(&terms[0])?;
        self.sum = (self.sum.checked_sub(sum)).ok_or_else(|| overflow(&self.result))?;
        self.terms -= count;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, sums: &[ArrayRef]) -> Result<()> {
        self.update_batch(sums)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = match self.result {
            _ if self.terms == 0 => return ScalarValue::try_new_null(&self.result),
            DataType::Decimal128(precision, scale) => (self.sum.unsigned_abs()
                < 10_u128.pow(precision.into()))
            .then_some(ScalarValue::Decimal128(Some(self.sum), precision, scale)),
            _ => i64::try_from(self.sum).ok().map(ScalarValue::from),
        };
        sum.ok_or_else(|| overflow(&self.result))
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

struct Totals<T: Exact> {
    result: DataType,
    sums: Vec<T::Native>,
    seen: NullState,
}

impl<T: Exact> Totals<T> {
    fn new(result: &DataType) -> Self {
        Self {
            result: result.clone(),
            sums: Vec::new(),
            seen: NullState::new(),
        }
    }
}

impl<T: Exact> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        terms: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, T::default_value());
        let sums = self.sums.as_mut_slice();
        let mut has_wrapped = false;
        let add = |group: usize, term| {
            let (sum, wraps) = T::add(sums[group], term);
            sums[group] = sum;
            // Not `|=`, which would make each row wait for the one before.
            if wraps {
                has_wrapped = true;
            }
        };
        let terms = terms[0].as_primitive::<T>();
        self.seen
            .accumulate(groups, terms, filter, group_count, add);
        if has_wrapped {
            return Err(overflow(&self.result));
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        sums: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(sums, groups, filter, group_count)
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let sums = groups.take_needed(&mut self.sums).into();
        let sums = PrimitiveArray::<T>::new(sums, self.seen.build(groups));
        finished(sums, &self.result)
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(groups)?])
    }

    fn convert_to_state(
        &self,
        terms: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let terms = terms[0].as_primitive::<T>().clone();
        let terms: ArrayRef = Arc::new(terms.with_data_type(self.result.clone()));
        let Some(filter) = filter else {
            return Ok(vec![terms]);
        };
        let left_out = BooleanArray::from_iter(filter.iter().map(|kept| Some(kept != Some(true))));
        Ok(vec![nullif(&terms, &left_out)?])
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}
