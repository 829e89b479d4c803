//! Exact percentiles, which lie between the two nearest values.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Float32Type, Float64Type, i256,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;

use super::floats::comparable;

pub(super) fn functions() -> [AggregateUDF; 3] {
    ["median", "percentile_cont", "quantile_cont"].map(|name| {
        let signature = Signature::user_defined(Volatility::Immutable);
        AggregateUDF::new_from_impl(Percentile { name, signature })
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile {
    name: &'static str,
    signature: Signature,
}

impl Percentile {
    fn is_median(&self) -> bool {
        self.name == "median"
    }

    /// How far along the values in ascending order the result lies.
    fn fraction(&self, arguments: &AccumulatorArgs) -> Result<f64> {
        if self.is_median() {
            return Ok(0.5);
        }
        let order = arguments.order_bys.first();
        let is_descending = order.is_some_and(|order| order.options.descending);
        let literal = arguments.exprs[1].downcast_ref::<Literal>();
        match literal.map(Literal::value) {
            Some(&ScalarValue::Float64(Some(part @ 0.0..=1.0))) => {
                Ok(if is_descending { 1.0 - part } else { part })
            }
            _ => plan_err!("{} takes a constant from 0 to 1", self.name),
        }
    }
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let count = if self.is_median() { 1 } else { 2 };
        let is_number = |given: &DataType| given.is_numeric() || given.is_null();
        if given.len() != count || !given.iter().all(is_number) {
            let wanted = if self.is_median() {
                "a number"
            } else {
                "a number and a fraction"
            };
            return plan_err!("{} takes {wanted}", self.name);
        }
        let mut types = vec![DataType::Float64; count];
        match given[0] {
            DataType::Decimal128(..) if self.name == "percentile_cont" => {}
            DataType::Decimal128(..) | DataType::Float32 => types[0] = given[0].clone(),
            _ => {}
        }
        Ok(types)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let list = DataType::new_list(arguments.return_type().clone(), true);
        let name = format!("{}[values]", arguments.name);
        Ok(vec![Arc::new(Field::new(name, list, true))])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let data_type = arguments.return_type().clone();
        let fraction = self.fraction(&arguments)?;
        Ok(match data_type {
            DataType::Decimal128(..) => {
                Values::<Decimal128Type>::boxed(data_type, fraction, between_decimals)
            }
            DataType::Float32 => {
                Values::<Float32Type>::boxed(data_type, fraction, |low, high, part| {
                    between_floats(low.into(), high.into(), part) as f32
                })
            }
            _ => Values::<Float64Type>::boxed(data_type, fraction, between_floats),
        })
    }

    fn supports_within_group_clause(&self) -> bool {
        !self.is_median()
    }
}

/// Weighing the ends cannot overflow, as their difference could.
fn between_floats(low: f64, high: f64, part: f64) -> f64 {
    if low == high {
        low
    } else {
        low * (1.0 - part) + high * part
    }
}

/// Rounds down to the decimal's scale.
fn between_decimals(low: i128, high: i128, part: f64) -> i128 {
    const STEPS: i128 = 1_000_000_000_000;
    let steps = i256::from_i128((part * STEPS as f64).round() as i128);
    let low = i256::from_i128(low);
    let high = i256::from_i128(high);
    (low + (high - low) * steps / i256::from_i128(STEPS)).as_i128()
}

type Between<N> = fn(N, N, f64) -> N;

#[derive(Debug)]
struct Values<T: ArrowPrimitiveType> {
    values: Vec<T::Native>,
    data_type: DataType,
    fraction: f64,
    between: Between<T::Native>,
}

impl<T: ArrowPrimitiveType + Debug> Values<T> {
    fn boxed(
        data_type: DataType,
        fraction: f64,
        between: Between<T::Native>,
    ) -> Box<dyn Accumulator> {
        Box::new(Self {
            values: Vec::new(),
            data_type,
            fraction,
            between,
        })
    }
}

impl<T: ArrowPrimitiveType + Debug> Accumulator for Values<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values
            .extend(comparable(&values[0])?.as_primitive::<T>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut lists = states[0].as_list::<i32>().iter().flatten();
        lists.try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = PrimitiveArray::<T>::new(std::mem::take(&mut self.values).into(), None);
        let values = Arc::new(values.with_data_type(self.data_type.clone()));
        let list = SingleRowListArrayBuilder::new(values).build_list_scalar();
        Ok(vec![list])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = self.values.len().checked_sub(1).map(|last| {
            let position = self.fraction * last as f64;
            let order = |one: &T::Native, other: &T::Native| one.compare(*other);
            let (_, low, above) = self.values.select_nth_unstable_by(position as usize, order);
            match above.iter().copied().min_by(order) {
                Some(high) if position.fract() > 0.0 => {
                    (self.between)(*low, high, position.fract())
                }
                _ => *low,
            }
        });
        ScalarValue::new_primitive::<T>(result, &self.data_type)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<T::Native>()
    }
}
