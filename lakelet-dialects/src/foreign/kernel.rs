//! Functions made on the spot, where DataFusion has none with the engine's meaning.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::lit;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakelet_core::Result;

use super::datum::{Datum, array_from, datums_of};
use super::value::Value;
use crate::repeated_texts::once_for_each_text;

type Body = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

/// A call of `body` on arrays of one length. Its result is cast to `result`.
///
/// The optimizer takes calls with the same name, result and arguments for one. So the name must hold
/// all else that the body depends on.
pub(super) fn kernel<'a>(
    name: impl Into<String>,
    result: DataType,
    arguments: impl IntoIterator<Item = &'a Value>,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    with_volatility(Volatility::Immutable, name.into(), result, arguments, body)
}

pub(super) fn with_volatility<'a>(
    volatility: Volatility,
    name: String,
    result: DataType,
    arguments: impl IntoIterator<Item = &'a Value>,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    let function = ScalarUDF::new_from_impl(Kernel {
        name,
        result: result.clone(),
        signature: Signature::variadic_any(volatility),
        body: Box::new(body),
    });
    let mut arguments = Vec::from_iter(arguments.into_iter().map(|value| value.expr.clone()));
    // The body learns the number of rows from its first array.
    if arguments.is_empty() {
        arguments.push(lit(true));
    }
    Value::new(function.call(arguments), result)
}

/// A function of each value, NULLs too, that is slow but takes any type.
pub(super) fn map_datums(
    name: impl Into<String>,
    value: &Value,
    result: DataType,
    body: impl Fn(&Datum) -> Result<Datum> + Send + Sync + 'static,
) -> Value {
    kernel(name, result.clone(), [value], move |arrays| {
        array_from(
            &datums_of(&arrays[0])?
                .iter()
                .map(&body)
                .collect::<Result<Vec<_>>>()?,
            &result,
        )
    })
}

/// A function from one string to another.
pub(super) fn map_text(
    name: impl Into<String>,
    text: &Value,
    body: impl Fn(&str) -> Result<Option<String>> + Send + Sync + 'static,
) -> Value {
    kernel(name, DataType::Utf8, [text], move |arrays| {
        let texts = texts(&arrays[0])?;
        let results = texts.iter().map(|text| text.map_or(Ok(None), &body));
        Ok(Arc::new(results.collect::<Result<StringArray>>()?))
    })
}

/// A function from one double to another.
pub(super) fn map_double(
    name: impl Into<String>,
    number: &Value,
    body: impl Fn(f64) -> Option<f64> + Send + Sync + 'static,
) -> Value {
    kernel(name, DataType::Float64, [number], move |arrays| {
        let results: Float64Array = doubles(&arrays[0])?.unary_opt(&body);
        Ok(Arc::new(results))
    })
}

pub(super) fn texts(array: &ArrayRef) -> Result<StringArray> {
    Ok(cast(array, &DataType::Utf8)?.as_string().clone())
}

pub(super) fn doubles(array: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(array, &DataType::Float64)?.as_primitive().clone())
}

struct Kernel {
    name: String,
    result: DataType,
    signature: Signature,
    body: Box<Body>,
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let run = |call: ScalarFunctionArgs| {
            let arguments = call.args.into_iter();
            let arrays = arguments.map(|argument| argument.into_array(call.number_rows));
            let result = (self.body)(&arrays.collect::<Result<Vec<_>, _>>()?)?;
            ColumnarValue::Array(result).cast_to(&self.result, None)
        };
        match self.signature.volatility {
            Volatility::Volatile => run(call),
            _ => once_for_each_text(call, run),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.result) == (&other.name, &other.result)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
