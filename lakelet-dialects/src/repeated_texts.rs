//! Lets a slow function of one text column run once for each of a batch's texts, however often that occurs.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use foldhash::{HashMap, HashMapExt};

/// After so many rows the search is given up, unless one in `ROWS_PER_REPEAT` was a repeat.
const TRIAL_ROWS: usize = 512;
const ROWS_PER_REPEAT: usize = 8;
/// A larger result is left to the function, which has limits of its own.
const MOST_RESULT_BYTES: usize = 1 << 26;

/// What `function` gives for the call. It must treat each row alone, and equal rows alike.
pub(crate) fn once_for_each_text(
    call: ScalarFunctionArgs,
    function: impl Fn(ScalarFunctionArgs) -> Result<ColumnarValue>,
) -> Result<ColumnarValue> {
    let Some((position, texts)) = only_column(&call) else {
        return function(call);
    };
    let Some((firsts, numbers)) = numbered(cast(texts, &DataType::Utf8View)?.as_string_view())
    else {
        return function(call);
    };
    let mut fewer = call.clone();
    fewer.args[position] = take(texts, &firsts, None)?.into();
    fewer.number_rows = firsts.len();
    let results = function(fewer)?.into_array(firsts.len())?;
    if let Some(texts) = results.as_string_opt::<i32>() {
        let length = |number: &u32| texts.value_length(*number as usize) as usize;
        if numbers.values().iter().map(length).sum::<usize>() > MOST_RESULT_BYTES {
            return function(call);
        }
    }
    Ok(take(&results, &numbers, None)?.into())
}

/// The one argument that is not a constant, if it is text and the result is flat.
fn only_column(call: &ScalarFunctionArgs) -> Option<(usize, &ArrayRef)> {
    let gives = call.return_type();
    let is_flat = gives.is_primitive() || matches!(gives, DataType::Boolean | DataType::Utf8);
    let mut columns = (call.args.iter().enumerate()).filter_map(|(position, value)| match value {
        ColumnarValue::Array(array) => Some((position, array)),
        ColumnarValue::Scalar(_) => None,
    });
    let first = columns.next()?;
    (is_flat && first.1.data_type().is_string() && columns.next().is_none()).then_some(first)
}

/// The first row of each text, and for each row the number of its text. `None` if few repeat.
fn numbered(texts: &StringViewArray) -> Option<(UInt32Array, UInt32Array)> {
    let mut known = HashMap::with_capacity(texts.len());
    let (mut firsts, mut numbers) = (Vec::new(), Vec::with_capacity(texts.len()));
    for (row, text) in texts.iter().enumerate() {
        if row == TRIAL_ROWS && (row - firsts.len()) * ROWS_PER_REPEAT < row {
            return None;
        }
        numbers.push(*known.entry(text).or_insert_with(|| {
            firsts.push(row as u32);
            firsts.len() as u32 - 1
        }));
    }
    (firsts.len() < texts.len()).then(|| (firsts.into(), numbers.into()))
}
