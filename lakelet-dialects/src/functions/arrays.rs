//! Functions of arrays.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StringArray, UInt32Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType::{self, Int32, Int64, Utf8};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_nested::{
    array_has, array_normalize, arrays_zip, concat, cosine_distance, extract, inner_product,
    remove, repeat, resize, set_ops, sort,
};
use datafusion::logical_expr::ColumnarValue;

use super::call::{Call, convert, delegate, is_valid, map_argument, null_for_null};
use super::floats::{comparable_arguments, compare};
use super::parameters::Parameter::{Integer, List, Map, PrintedList, Text, Vector};
use super::scalar::{Gives, Scalar};

pub(super) fn functions() -> Vec<Scalar> {
    let named = |original, name| Scalar::over(original).named(name, &[]);
    let of_vectors = |original, parameters: &[_]| {
        Scalar::over(original).form(parameters, Gives::Original, delegate)
    };
    let join_aliases = ["list_to_string", "array_join", "list_join"];
    vec![
        cardinality("cardinality", Int64),
        cardinality("size", Int32),
        Scalar::over(concat::array_concat_udf()).otherwise(concat),
        Scalar::over(extract::array_element_udf()).otherwise(with_small_indexes),
        Scalar::over(extract::array_slice_udf()).otherwise(with_small_indexes),
        Scalar::new("slice", &[]).form(&[List, Integer, Integer], Gives::Argument(0), slice),
        Scalar::over(extract::array_any_value_udf()).otherwise(any_value),
        Scalar::over(array_has::array_has_all_udf()).otherwise(has_ignoring_nulls),
        Scalar::over(array_has::array_has_any_udf())
            .named("array_has_any", &["list_has_any"])
            .otherwise(has_ignoring_nulls),
        named(array_has::array_has_any_udf(), "arrays_overlap").otherwise(overlap),
        named(remove::array_remove_all_udf(), "array_remove").otherwise(compare),
        named(remove::array_remove_udf(), "list_remove").otherwise(compare),
        named(set_ops::array_distinct_udf(), "array_distinct").otherwise(compare),
        named(set_ops::array_distinct_udf(), "list_distinct").otherwise(compare_and_drop_nulls),
        named(set_ops::array_intersect_udf(), "array_intersect").otherwise(compare),
        named(set_ops::array_intersect_udf(), "list_intersect").otherwise(compare_and_drop_nulls),
        named(arrays_zip::arrays_zip_udf(), "arrays_zip").otherwise(null_for_null),
        named(arrays_zip::arrays_zip_udf(), "list_zip").otherwise(delegate),
        of_vectors(array_normalize::array_normalize_udf(), &[Vector]),
        of_vectors(cosine_distance::cosine_distance_udf(), &[Vector; 2]),
        of_vectors(inner_product::inner_product_udf(), &[Vector; 2]),
        Scalar::over(sort::array_sort_udf()).otherwise(sort),
        Scalar::over(repeat::array_repeat_udf()).otherwise(repeat),
        Scalar::over(resize::array_resize_udf()).otherwise(resize),
        Scalar::new("array_to_string", &join_aliases).optional(
            &[PrintedList, Text, Text],
            2,
            Utf8,
            join,
        ),
    ]
}

/// Only the outermost array counts.
fn cardinality(name: &str, result: DataType) -> Scalar {
    let count = |call: &Call| {
        let array = call.array(0)?;
        let offsets = match array.as_map_opt() {
            Some(maps) => maps.offsets().clone(),
            None => call.lists(0)?.offsets().clone(),
        };
        call.each_row::<Int64Array, _>(|row| Ok(i64::from(offsets[row + 1] - offsets[row])))
    };
    Scalar::new(name, &[])
        .form(&[List], result.clone(), count)
        .form(&[Map], result, count)
}

/// A NULL counts as an empty array.
fn concat(call: &Call) -> Result<ArrayRef> {
    let joined = call.delegate()?;
    let Some(lists) = joined.as_list_opt().filter(|lists| lists.null_count() > 0) else {
        return Ok(joined);
    };
    pick(lists, None, |row| Ok(positions(lists, row)))
}

/// Where the elements of one list are among those of all. A NULL list has none.
pub(super) fn positions(lists: &ListArray, row: usize) -> Range<u32> {
    let offsets = lists.offsets();
    if lists.is_valid(row) {
        offsets[row] as u32..offsets[row + 1] as u32
    } else {
        0..0
    }
}

/// Lists of the elements at the positions that `chosen` gives for each row that is not NULL.
pub(super) fn pick<P: IntoIterator<Item = u32>>(
    lists: &ListArray,
    nulls: Option<NullBuffer>,
    chosen: impl Fn(usize) -> Result<P>,
) -> Result<ArrayRef> {
    let mut taken = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..lists.len() {
        let before = taken.len();
        if is_valid(&nulls, row) {
            taken.extend(chosen(row)?);
        }
        lengths.push(taken.len() - before);
    }
    let (field, _, elements, _) = lists.clone().into_parts();
    let elements = take(&elements, &UInt32Array::from(taken), None)?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    let picked = ListArray::try_new(field, offsets, elements, nulls)?;
    Ok(Arc::new(picked))
}

/// The positions in one list of the elements that are not NULL.
pub(super) fn known_elements(lists: &ListArray) -> impl Fn(usize) -> Vec<u32> {
    let nulls = lists.values().logical_nulls();
    move |row| {
        let is_known = |position: &u32| is_valid(&nulls, *position as usize);
        positions(lists, row).filter(is_known).collect()
    }
}

fn without_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_list_opt() {
        Some(lists) if lists.values().logical_null_count() > 0 => {
            let known = known_elements(lists);
            pick(lists, lists.nulls().cloned(), |row| Ok(known(row)))
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// DataFusion fails on an index that does not fit 32 bits, though it is only past the end.
pub(super) fn with_small_indexes(call: &Call) -> Result<ArrayRef> {
    const LIMIT: i64 = 1 << 30;
    let mut arguments = call.arguments().to_vec();
    for (position, argument) in arguments.iter_mut().enumerate().skip(1) {
        let clamp = |index: i64| index.clamp(-LIMIT, LIMIT);
        let indexes: Int64Array = call.integers(position)?.unary(clamp);
        *argument = ColumnarValue::Array(Arc::new(indexes));
    }
    call.delegate_with(arguments)
}

fn slice(call: &Call) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let starts = call.integers(1)?;
    let lengths = call.integers(2)?;
    pick(&lists, call.nulls(), |row| {
        let all = positions(&lists, row);
        let skipped = match starts.value(row) {
            0 => return Err(call.error("counts from 1, and cannot start at 0")),
            start @ 1.. => start - 1,
            start => start + all.len() as i64,
        };
        let length = usize::try_from(lengths.value(row))
            .map_err(|_| call.error("takes no negative length"))?;
        let skipped = usize::try_from(skipped).unwrap_or(usize::MAX);
        Ok(all.skip(skipped).take(length))
    })
}

fn any_value(call: &Call) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let known = known_elements(&lists);
    let firsts = (0..call.rows()).map(|row| known(row).first().copied());
    Ok(take(lists.values(), &UInt32Array::from_iter(firsts), None)?)
}

fn has_ignoring_nulls(call: &Call) -> Result<ArrayRef> {
    let mut arguments = comparable_arguments(call)?;
    arguments[1] = map_argument(&arguments[1], without_nulls)?;
    call.with_nulls(call.delegate_with(arguments)?)
}

/// Unknown if nothing is shared but a NULL might be.
fn overlap(call: &Call) -> Result<ArrayRef> {
    let found = has_ignoring_nulls(call)?;
    let left = call.lists(0)?;
    let right = call.lists(1)?;
    let is_unknown = |row| {
        let left = left.value(row);
        let right = right.value(row);
        let has_null = left.logical_null_count() + right.logical_null_count() > 0;
        has_null && !left.is_empty() && !right.is_empty()
    };
    let found = convert(&found, &DataType::Boolean)?;
    let answers = found.as_boolean().iter().enumerate();
    let answers = answers.map(|(row, found)| found.filter(|found| *found || !is_unknown(row)));
    Ok(Arc::new(answers.collect::<BooleanArray>()))
}

fn compare_and_drop_nulls(call: &Call) -> Result<ArrayRef> {
    without_nulls(&compare(call)?)
}

/// NULLs come last unless the third argument says otherwise.
fn sort(call: &Call) -> Result<ArrayRef> {
    if (1..call.arguments().len()).any(|position| call.constant(position).is_none()) {
        return Err(call.error("takes its order as constant text"));
    }
    let mut arguments = comparable_arguments(call)?;
    let defaults = ["ASC", "NULLS LAST"].into_iter().skip(arguments.len() - 1);
    arguments.extend(defaults.map(|word| ScalarValue::from(word).into()));
    call.delegate_with(arguments)
}

/// About how many bytes each value of an array takes.
fn value_size(array: &ArrayRef) -> Result<usize> {
    let bytes = array.to_data().get_slice_memory_size()?;
    Ok((bytes / array.len().max(1)).max(size_of::<i64>()))
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    let size = value_size(&call.array(0)?)?;
    call.check_size(&call.integers(1)?, |_| size)?;
    call.delegate()
}

fn resize(call: &Call) -> Result<ArrayRef> {
    let lengths = call.integers(1)?;
    if lengths.iter().flatten().any(|length| length < 0) {
        return Err(call.error("takes no negative length"));
    }
    let filler = if call.has(2) {
        call.array(2)?
    } else {
        Arc::clone(call.lists(0)?.values())
    };
    let size = value_size(&filler)?;
    call.check_size(&lengths, |_| size)?;
    call.delegate()
}

/// A NULL element is left out, unless a third argument stands for it.
fn join(call: &Call) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let separators = call.texts(1)?;
    let stand_ins = call.has(2).then(|| call.texts(2)).transpose()?;
    let mut bytes = 0;
    call.each_row::<StringArray, _>(|row| {
        let elements = lists.value(row);
        let separator = separators.value(row);
        let stand_in = stand_ins.as_ref().map(|stand_ins| stand_ins.value(row));
        let elements = elements.as_string::<i32>().iter();
        let parts = Vec::from_iter(elements.filter_map(|element| element.or(stand_in)));
        for part in &parts {
            bytes += (part.len() + separator.len()) as u128;
        }
        call.check_bytes(bytes)?;
        Ok(parts.join(separator))
    })
}
