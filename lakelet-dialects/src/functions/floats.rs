//! Functions that compare values, for which -0 equals 0, and every NaN is one value above the rest.
//!
//! Arrow compares the bits of floats, and a NaN that arithmetic makes may have its sign set.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::functions_nested::{
    array_has, except, min_max, position, remove, replace, set_ops,
};
use datafusion::logical_expr::ColumnarValue;

use super::call::{Call, map_argument};
use super::scalar::Scalar;

pub(super) fn functions() -> Vec<Scalar> {
    let under_all_names = [
        array_has::array_has_udf(),
        except::array_except_udf(),
        min_max::array_max_udf(),
        min_max::array_min_udf(),
        position::array_position_udf(),
        position::array_positions_udf(),
        remove::array_remove_all_udf(),
        remove::array_remove_n_udf(),
        replace::array_replace_udf(),
        replace::array_replace_all_udf(),
        replace::array_replace_n_udf(),
        set_ops::array_union_udf(),
    ];
    let function = |original| Scalar::over(original).otherwise(compare);
    under_all_names.map(function).into()
}

/// What the original function gives for comparable arguments.
pub(super) fn compare(call: &Call) -> Result<ArrayRef> {
    call.delegate_with(comparable_arguments(call)?)
}

pub(super) fn comparable_arguments(call: &Call) -> Result<Vec<ColumnarValue>> {
    let convert = |argument: &ColumnarValue| {
        if !has_floats(&argument.data_type()) {
            return Ok(argument.clone());
        }
        map_argument(argument, comparable)
    };
    call.arguments().iter().map(convert).collect()
}

/// The same values, with the same bits for floats that are equal.
pub(super) fn comparable(array: &ArrayRef) -> Result<ArrayRef> {
    // Adding zero turns -0 into 0.
    Ok(match array.data_type() {
        DataType::Float32 => {
            let canonical = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            let floats = array.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(canonical))
        }
        DataType::Float64 => {
            let canonical = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
            let doubles = array.as_primitive::<Float64Type>();
            Arc::new(doubles.unary::<_, Float64Type>(canonical))
        }
        nested if has_floats(nested) => {
            let data = array.to_data();
            let children = data.child_data().iter();
            let children =
                children.map(|child| Ok(comparable(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Float32 | DataType::Float64 => true,
        DataType::List(inner)
        | DataType::LargeList(inner)
        | DataType::FixedSizeList(inner, _)
        | DataType::Map(inner, _) => has_floats(inner.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        _ => false,
    }
}
