//! Window functions whose offset or count may be NULL, or differ from row to row.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, new_null_array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_window::{lead_lag, nth_value};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::expressions::Literal;

use super::call::convert;

pub(super) fn functions() -> [WindowUDF; 4] {
    [Kind::Lag, Kind::Lead, Kind::NthValue, Kind::Ntile].map(|kind| {
        let signature = Signature::user_defined(Volatility::Immutable);
        WindowUDF::new_from_impl(Window { kind, signature })
    })
}

/// 1 for Lakelet's `lead`, and -1 for its `lag`. Neither is ever run backwards.
pub fn shift_direction(function: &WindowUDF) -> Option<i64> {
    match function.inner().downcast_ref::<Window>()?.kind {
        Kind::Lag => Some(-1),
        Kind::Lead => Some(1),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Lag,
    Lead,
    NthValue,
    Ntile,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Window {
    kind: Kind,
    signature: Signature,
}

impl WindowUDFImpl for Window {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Lag => "lag",
            Kind::Lead => "lead",
            Kind::NthValue => "nth_value",
            Kind::Ntile => "ntile",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let is_count = |given: &DataType| given.is_integer() || given.is_null();
        match (self.kind, given) {
            (Kind::Ntile, [count]) if is_count(count) => Ok(vec![DataType::Int64]),
            (Kind::Ntile, _) => plan_err!("ntile takes an integer"),
            (_, [value, count]) if is_count(count) => Ok(vec![value.clone(), DataType::Int64]),
            (Kind::NthValue, _) => plan_err!("nth_value takes a value and an integer"),
            (_, [_]) => Ok(given.to_vec()),
            (_, [value, count, default]) if is_count(count) => {
                let result = if value.is_null() { default } else { value };
                Ok(vec![result.clone(), DataType::Int64, result.clone()])
            }
            _ => plan_err!(
                "{} takes a value, and may take an integer and a default",
                self.name()
            ),
        }
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        let data_type = match (self.kind, arguments.input_fields()) {
            (Kind::Ntile, _) | (_, []) => DataType::Int64,
            (_, [value, ..]) => value.data_type().clone(),
        };
        Ok(Arc::new(Field::new(arguments.name(), data_type, true)))
    }

    fn partition_evaluator(
        &self,
        arguments: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let exprs = arguments.input_exprs();
        let skips_nulls = arguments.ignore_nulls();
        let literals = exprs
            .iter()
            .skip(1)
            .map(|expr| expr.downcast_ref::<Literal>());
        let constants: Option<Vec<_>> = literals.map(|literal| Some(literal?.value())).collect();
        // DataFusion's own need not hold a whole partition, and are right in the usual case.
        let is_usual = !skips_nulls
            && matches!(
                constants.as_deref(),
                Some([] | [ScalarValue::Int64(Some(1..=0xffff_ffff)), ..])
            );
        match self.kind {
            Kind::Lag if is_usual => lead_lag::lag_udwf().partition_evaluator_factory(arguments),
            Kind::Lead if is_usual => lead_lag::lead_udwf().partition_evaluator_factory(arguments),
            Kind::NthValue if is_usual => {
                nth_value::nth_value_udwf().partition_evaluator_factory(arguments)
            }
            Kind::Lag | Kind::Lead => Ok(Box::new(Shift {
                is_forward: self.kind == Kind::Lead,
                skips_nulls,
            })),
            Kind::NthValue => Ok(Box::new(NthValue {
                skips_nulls,
                row: 0,
                candidates: None,
            })),
            Kind::Ntile => Ok(Box::new(Ntile)),
        }
    }
}

/// The rows that may be picked, in order.
fn candidates(values: &ArrayRef, skips_nulls: bool) -> Vec<usize> {
    match values.logical_nulls().filter(|_| skips_nulls) {
        Some(nulls) => nulls.valid_indices().collect(),
        None => (0..values.len()).collect(),
    }
}

#[derive(Debug)]
struct Shift {
    is_forward: bool,
    skips_nulls: bool,
}

impl PartitionEvaluator for Shift {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        const VALUE: usize = 0;
        const DEFAULT: usize = 1;
        const NULL: usize = 2;
        let values = &arguments[0];
        let nulls = new_null_array(arguments[0].data_type(), rows);
        let offsets = arguments
            .get(1)
            .map(|offsets| convert(offsets, &DataType::Int64));
        let offsets = offsets.transpose()?;
        let offsets = offsets.as_ref().map(AsArray::as_primitive::<Int64Type>);
        let candidates = candidates(values, self.skips_nulls);
        let source = |row: usize| {
            let offset = match offsets {
                Some(offsets) if offsets.is_null(row) => return (NULL, row),
                Some(offsets) => offsets.value(row),
                None => 1,
            };
            let distance = offset.unsigned_abs() as usize;
            let position = if offset == 0 {
                return (VALUE, row);
            } else if (offset > 0) == self.is_forward {
                let next = candidates.partition_point(|other| *other <= row);
                next.checked_add(distance - 1)
            } else {
                let earlier = candidates.partition_point(|other| *other < row);
                earlier.checked_sub(distance)
            };
            let found = position.and_then(|position| candidates.get(position));
            found.map_or((DEFAULT, row), |found| (VALUE, *found))
        };
        let sources: Vec<_> = (0..rows).map(source).collect();
        let defaults = arguments.get(2).unwrap_or(&nulls);
        Ok(interleave(&[values, defaults, &nulls], &sources)?)
    }
}

#[derive(Debug)]
struct NthValue {
    skips_nulls: bool,
    /// DataFusion gives the frames in the order of their rows, and does not say which row it is at.
    row: usize,
    candidates: Option<Vec<usize>>,
}

impl PartitionEvaluator for NthValue {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, arguments: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let values = &arguments[0];
        let counts = arguments[1].as_primitive::<Int64Type>();
        let candidates = self
            .candidates
            .get_or_insert_with(|| candidates(values, self.skips_nulls));
        let count = counts.is_valid(self.row).then(|| counts.value(self.row));
        self.row += 1;
        let found = count.filter(|count| *count > 0).and_then(|count| {
            let first = candidates.partition_point(|row| *row < frame.start);
            let row = candidates[first..].get(count as usize - 1);
            row.filter(|row| frame.contains(row))
        });
        match found {
            Some(row) => ScalarValue::try_from_array(values, *row),
            None => ScalarValue::try_from(values.data_type()),
        }
    }
}

#[derive(Debug)]
struct Ntile;

impl PartitionEvaluator for Ntile {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let counts = convert(&arguments[0], &DataType::Int64)?;
        let tiles = (0_i64..)
            .zip(counts.as_primitive::<Int64Type>())
            .map(|(row, count)| {
                let Some(count) = count else { return Ok(None) };
                if count <= 0 {
                    return exec_err!("ntile takes a positive integer, not {count}");
                }
                // The first tiles each take one of the rows that are left over.
                let size = rows as i64 / count;
                let larger = rows as i64 % count;
                Ok(Some(if row < larger * (size + 1) {
                    row / (size + 1) + 1
                } else {
                    (row - larger) / size + 1
                }))
            });
        Ok(Arc::new(tiles.collect::<Result<Int64Array>>()?))
    }
}
