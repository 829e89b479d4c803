//! The arguments of one call of a scalar function, on one batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, PrimitiveArray,
    StringViewArray, new_empty_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options, nullif};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Field};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::calendar::Clock;
use super::scalar::Body;

/// The most that a function may make for one batch from a count that the user gives.
const MAX_BYTES: u128 = 1 << 30;

pub(super) struct Call<'a> {
    pub(super) name: &'a str,
    original: Option<&'a ScalarUDF>,
    inner: ScalarFunctionArgs,
}

impl<'a> Call<'a> {
    /// A call whose arguments are all constants has one row, and gives a constant.
    pub(super) fn run(
        name: &'a str,
        original: Option<&'a ScalarUDF>,
        mut inner: ScalarFunctionArgs,
        body: &dyn Body,
    ) -> Result<ColumnarValue> {
        let column = inner.args.iter().find_map(|argument| match argument {
            ColumnarValue::Array(array) => Some(array.len()),
            ColumnarValue::Scalar(_) => None,
        });
        if column == Some(0) {
            return Ok(new_empty_array(inner.return_type()).into());
        }
        inner.number_rows = column.unwrap_or(1);
        let call = Self {
            name,
            original,
            inner,
        };
        let result = convert(&body(&call)?, call.result_type())?;
        Ok(match column {
            Some(_) => result.into(),
            None => ScalarValue::try_from_array(&result, 0)?.into(),
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.inner.number_rows
    }

    pub(super) fn arguments(&self) -> &[ColumnarValue] {
        &self.inner.args
    }

    pub(super) fn has(&self, position: usize) -> bool {
        position < self.inner.args.len()
    }

    pub(super) fn data_type(&self, position: usize) -> DataType {
        self.inner.args[position].data_type()
    }

    pub(super) fn result_type(&self) -> &DataType {
        self.inner.return_type()
    }

    pub(super) fn session_clock(&self) -> Result<Clock> {
        Clock::in_zone(self.inner.config_options.execution.time_zone.as_deref())
    }

    pub(super) fn constant(&self, position: usize) -> Option<&ScalarValue> {
        match self.inner.args.get(position)? {
            ColumnarValue::Scalar(value) => Some(value),
            ColumnarValue::Array(_) => None,
        }
    }

    pub(super) fn constant_text(&self, position: usize) -> Option<&str> {
        self.constant(position)?.try_as_str()?
    }

    pub(super) fn array(&self, position: usize) -> Result<ArrayRef> {
        self.inner.args[position].to_array(self.rows())
    }

    /// The argument must already have this type.
    pub(super) fn values<T: ArrowPrimitiveType>(
        &self,
        position: usize,
    ) -> Result<PrimitiveArray<T>> {
        let array = self.array(position)?;
        let values = array.as_primitive_opt().cloned();
        values.ok_or_else(|| self.error(format!("cannot take {}", array.data_type())))
    }

    /// Also gives the numbers that stand for dates, times and timestamps.
    pub(super) fn integers(&self, position: usize) -> Result<Int64Array> {
        let integers = convert(&self.array(position)?, &DataType::Int64)?;
        Ok(integers.as_primitive().clone())
    }

    pub(super) fn doubles(&self, position: usize) -> Result<Float64Array> {
        let doubles = convert(&self.array(position)?, &DataType::Float64)?;
        Ok(doubles.as_primitive().clone())
    }

    pub(super) fn texts(&self, position: usize) -> Result<StringViewArray> {
        let texts = self.inner.args[position].cast_to(&DataType::Utf8View, None)?;
        Ok(texts.into_array(self.rows())?.as_string_view().clone())
    }

    pub(super) fn lists(&self, position: usize) -> Result<ListArray> {
        let array = self.array(position)?;
        let element = match array.data_type() {
            DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _) => Arc::clone(element),
            other => Arc::new(Field::new_list_field(other.clone(), true)),
        };
        Ok(convert(&array, &DataType::List(element))?.as_list().clone())
    }

    /// Marks the rows in which any argument is NULL.
    pub(super) fn nulls(&self) -> Option<NullBuffer> {
        let of_each = self.inner.args.iter().map(|argument| match argument {
            ColumnarValue::Array(array) => array.logical_nulls(),
            ColumnarValue::Scalar(value) => {
                value.is_null().then(|| NullBuffer::new_null(self.rows()))
            }
        });
        of_each.fold(None, |all, nulls| {
            NullBuffer::union(all.as_ref(), nulls.as_ref())
        })
    }

    /// An array of what `body` gives for each row, with NULL where any argument is NULL.
    pub(super) fn each_row<A, T>(
        &self,
        mut body: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let nulls = self.nulls();
        let mut results = Vec::with_capacity(self.rows());
        for row in 0..self.rows() {
            results.push(is_valid(&nulls, row).then(|| body(row)).transpose()?);
        }
        Ok(Arc::new(A::from_iter(results)))
    }

    /// The result, with NULL where any argument is NULL.
    pub(super) fn with_nulls(&self, result: ArrayRef) -> Result<ArrayRef> {
        match self.nulls() {
            Some(nulls) => Ok(nullif(&result, &BooleanArray::from(!nulls.inner()))?),
            None => Ok(result),
        }
    }

    /// What the original function gives.
    pub(super) fn delegate(&self) -> Result<ArrayRef> {
        self.delegate_with(self.inner.args.clone())
    }

    pub(super) fn delegate_with(&self, args: Vec<ColumnarValue>) -> Result<ArrayRef> {
        let Some(original) = self.original else {
            return Err(self.error("has no such form"));
        };
        let field = |value: &ColumnarValue| Arc::new(Field::new("", value.data_type(), true));
        let result = original.inner().invoke_with_args(ScalarFunctionArgs {
            arg_fields: args.iter().map(field).collect(),
            args,
            number_rows: self.rows(),
            return_field: Arc::clone(&self.inner.return_field),
            config_options: Arc::clone(&self.inner.config_options),
        })?;
        result.into_array(self.rows())
    }

    /// Fails if making `counts` things of `size` bytes each would take too much memory.
    pub(super) fn check_size(
        &self,
        counts: &Int64Array,
        size: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let bytes = counts.iter().enumerate().map(|(row, count)| {
            u128::try_from(count.unwrap_or(0)).unwrap_or(0) * size(row) as u128
        });
        self.check_bytes(bytes.fold(0, u128::saturating_add))
    }

    pub(super) fn check_bytes(&self, bytes: u128) -> Result<()> {
        if bytes > MAX_BYTES {
            return exec_err!("the result of {} is too large", self.name);
        }
        Ok(())
    }

    /// The message follows the function's name.
    pub(super) fn error(&self, message: impl AsRef<str>) -> DataFusionError {
        exec_datafusion_err!("{} {}", self.name, message.as_ref())
    }

    pub(super) fn overflow(&self) -> DataFusionError {
        let result = self.result_type();
        exec_datafusion_err!(
            "overflow: the result of {} does not fit {result}",
            self.name
        )
    }
}

/// The body of a form that only needs other types than its original does.
pub(super) fn delegate(call: &Call) -> Result<ArrayRef> {
    call.delegate()
}

/// What the original function gives, but NULL where any argument is.
pub(super) fn null_for_null(call: &Call) -> Result<ArrayRef> {
    call.with_nulls(call.delegate()?)
}

/// The body of a form whose work is done by the conversion of its argument.
pub(super) fn first_argument(call: &Call) -> Result<ArrayRef> {
    call.array(0)
}

pub(super) fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

/// A constant stays one.
pub(super) fn map_argument(
    argument: &ColumnarValue,
    change: fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let changed = change(&argument.to_array(1)?)?;
    Ok(match argument {
        ColumnarValue::Array(_) => changed.into(),
        ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&changed, 0)?.into(),
    })
}

/// A cast that fails rather than give NULL.
pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &options)?)
}

/// What is made from a text such as a pattern, so that it is not made again for each row.
pub(super) struct Compiled<'a, T>(HashMap<&'a str, T>);

impl<'a, T> Compiled<'a, T> {
    /// A column may hold another pattern in each row, and a compiled one can be large.
    const MAX_KEPT: usize = 64;

    pub(super) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(super) fn get(
        &mut self,
        text: &'a str,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<&T> {
        if self.0.len() > Self::MAX_KEPT {
            self.0.clear();
        }
        Ok(match self.0.entry(text) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(compile(text)?),
        })
    }
}
