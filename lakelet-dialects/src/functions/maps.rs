//! Functions of maps.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, MapBuilder, StringBuilder, StructArray,
    make_comparator,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::functions_nested::{extract, map, map_extract};
use datafusion_spark::function::map as spark;

use super::arrays::{pick, positions, with_small_indexes};
use super::call::{Call, Compiled, is_valid};
use super::floats::comparable;
use super::parameters::Parameter::{List, Text};
use super::regexes::compile;
use super::scalar::{Gives, Scalar};

pub(super) fn functions() -> Vec<Scalar> {
    let extract = |name| Scalar::over(map_extract::map_extract_udf()).named(name, &[]);
    vec![
        extract("map_extract").otherwise(values_of_key),
        extract("element_at")
            .on_lists(extract::array_element_udf(), element_of_list)
            .otherwise(values_of_key),
        Scalar::over(map::map_udf()).form(&[List, List], Gives::Original, from_arrays),
        Scalar::over(spark::map_from_arrays()).form(&[List, List], Gives::Original, from_arrays),
        Scalar::over(spark::map_from_entries()).form(&[List], Gives::Original, from_entries),
        Scalar::over(spark::str_to_map()).optional(&[Text; 3], 1, Gives::Original, str_to_map),
    ]
}

/// A list of the key's value, which is empty if the map lacks the key.
fn values_of_key(call: &Call) -> Result<ArrayRef> {
    let maps = call.array(0)?;
    let sought = comparable(&call.array(1)?)?;
    let Some(maps) = maps.as_map_opt() else {
        return call.delegate();
    };
    let order = make_comparator(&comparable(maps.keys())?, &sought, SortOptions::default())?;
    let field = Arc::new(Field::new_list_field(maps.value_type().clone(), true));
    let offsets = maps.offsets().clone();
    let values = ListArray::try_new(field, offsets, Arc::clone(maps.values()), None)?;
    pick(&values, maps.nulls().cloned(), |row| {
        Ok(positions(&values, row).find(|entry| order(*entry as usize, row).is_eq()))
    })
}

fn element_of_list(call: &Call) -> Result<ArrayRef> {
    let lists = call.array(0)?;
    let indexes = call.integers(1)?;
    let is_zero = |(row, index)| index == Some(0) && lists.is_valid(row);
    if indexes.iter().enumerate().any(is_zero) {
        return Err(call.error("counts from 1, and has no element 0"));
    }
    with_small_indexes(call)
}

/// The lists at this position, with only the elements of the rows in which no argument is NULL.
fn compacted(call: &Call, position: usize) -> Result<ListArray> {
    let lists = call.lists(position)?;
    let compacted = pick(&lists, call.nulls(), |row| Ok(positions(&lists, row)))?;
    Ok(compacted.as_list().clone())
}

fn from_arrays(call: &Call) -> Result<ArrayRef> {
    let keys = compacted(call, 0)?;
    let values = compacted(call, 1)?;
    if keys.offsets() != values.offsets() {
        return Err(call.error("takes as many values as keys"));
    }
    assemble(call, &keys, keys.values(), values.values())
}

fn from_entries(call: &Call) -> Result<ArrayRef> {
    let lists = compacted(call, 0)?;
    let entries = lists.values().as_struct_opt();
    match entries.map(|entries| (entries.null_count(), entries.columns())) {
        Some((0, [keys, values])) => assemble(call, &lists, keys, values),
        _ => Err(call.error("takes entries that each have a key and a value")),
    }
}

/// Maps with the lengths and the NULLs of `lists`.
fn assemble(
    call: &Call,
    lists: &ListArray,
    keys: &ArrayRef,
    values: &ArrayRef,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(call.error("takes no NULL key"));
    }
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let bytes = converter.convert_columns(&[comparable(keys)?])?;
    let mut seen = HashSet::new();
    for row in 0..lists.len() {
        seen.clear();
        if let Some(repeated) =
            positions(lists, row).find(|key| !seen.insert(bytes.row(*key as usize)))
        {
            let key = array_value_to_string(keys, repeated as usize)?;
            return Err(call.error(format!("was given the key '{key}' twice")));
        }
    }
    let fields = Fields::from(vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ]);
    let entries = StructArray::try_new(fields, vec![Arc::clone(keys), Arc::clone(values)], None)?;
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let offsets = lists.offsets().clone();
    let maps = MapArray::try_new(entry, offsets, entries, lists.nulls().cloned(), false)?;
    Ok(Arc::new(maps))
}

/// The separators are regular expressions.
fn str_to_map(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let nulls = call.nulls();
    let between = call.has(1).then(|| call.texts(1)).transpose()?;
    let within = call.has(2).then(|| call.texts(2)).transpose()?;
    let mut compiled_between = Compiled::new();
    let mut compiled_within = Compiled::new();
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in 0..call.rows() {
        let is_valid = is_valid(&nulls, row);
        if is_valid {
            let between = compiled_between
                .get(between.as_ref().map_or(",", |all| all.value(row)), compile)?;
            let within =
                compiled_within.get(within.as_ref().map_or(":", |all| all.value(row)), compile)?;
            let mut keys = HashSet::new();
            for entry in between.split(texts.value(row)) {
                let mut parts = within.splitn(entry, 2);
                let key = parts.next().unwrap_or_default();
                if !keys.insert(key) {
                    return Err(call.error(format!("was given the key '{key}' twice")));
                }
                maps.keys().append_value(key);
                maps.values().append_option(parts.next());
            }
        }
        maps.append(is_valid)?;
    }
    Ok(Arc::new(maps.finish()))
}
