//! Arrays, maps and structs.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array, make_comparator,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr;
use lakelet_core::types::children;
use lakelet_core::{Error, Result};

use super::{Call, count_type};
use crate::planner;
use crate::view::dialect::Dialect::{Hive, Spark, Trino};
use crate::view::kernel::{integers, kernel};
use crate::view::operators::unify;
use crate::view::value::Kind::{self, Boolean, Date, Integer, Map, Struct, Text};
use crate::view::value::Value;

pub(super) fn translate(call: &Call<'_>) -> Result<Option<Value>> {
    let rules = call.rules;
    let dialect = call.rules.dialect;
    let inner = call
        .args
        .first()
        .map_or(&[][..], |first| children(&first.data_type));
    let inner_type =
        |field: Option<&FieldRef>| field.map_or(DataType::Null, |field| field.data_type().clone());
    let searchable = |kind: &Kind| {
        matches!(kind, Boolean | Integer | Text | Date)
            && Kind::of(&inner_type(inner.first())) == *kind
    };
    let value = match (call.name, call.kinds, dialect) {
        ("array", [_, ..], _) => {
            let elements = unify(rules, "array", call.args)?;
            let element = match elements[0].kind() {
                Text => DataType::Utf8,
                _ => elements[0].data_type.clone(),
            };
            let array = make_array(elements.into_iter().map(|element| element.expr).collect());
            let list = DataType::new_list(element, true);
            Value::new(logical_expr::cast(array, list.clone()), list)
        }
        ("FIELD", [Struct, Text], _)
            if let Some(field) = inner
                .iter()
                .find(|field| Some(&*field.name().to_lowercase()) == call.text(1)) =>
        {
            planner::field(call.args[0].clone(), field.name())?
        }
        ("size", [Kind::Array | Map], Hive | Spark)
        | ("cardinality", [Kind::Array | Map], Spark | Trino) => {
            let of_null = (!rules.strict).then_some(-1);
            let name = rules.name("size");
            kernel(name, count_type(rules), call.args, move |arrays| {
                let (offsets, _) = parts(&arrays[0]);
                let sizes = offsets.lengths().enumerate();
                let sizes = sizes
                    .map(|(row, size)| arrays[0].is_valid(row).then_some(size as i64).or(of_null));
                Ok(Arc::new(sizes.collect::<Int64Array>()))
            })
        }
        ("SUBSCRIPT", [Kind::Array, Integer], _)
        | ("element_at", [Kind::Array, Integer], Spark | Trino) => {
            let indexing = Indexing {
                first: i64::from(dialect == Trino || call.name == "element_at"),
                counts_back: call.name == "element_at",
                must_exist: rules.strict && (dialect, call.name) != (Trino, "element_at"),
            };
            let name = rules.name(&call.name.to_lowercase());
            kernel(name, inner_type(inner.last()), call.args, move |arrays| {
                indexing.pick(arrays)
            })
        }
        ("SUBSCRIPT", [Map, key], _) | ("element_at", [Map, key], Spark | Trino)
            if searchable(key) =>
        {
            let must_exist = (dialect, call.name) == (Trino, "SUBSCRIPT");
            let name = rules.name(&call.name.to_lowercase());
            kernel(name, inner_type(inner.last()), call.args, move |arrays| {
                let found = search(arrays)?;
                let is_missing =
                    |row| found.is_null(row) && arrays.iter().all(|array| array.is_valid(row));
                if must_exist && (0..found.len()).any(is_missing) {
                    return Err(Error::invalid("a key is not in its map"));
                }
                Ok(take(arrays[0].as_map().values(), &found, None)?)
            })
        }
        ("array_contains", [Kind::Array, sought], Hive | Spark)
        | ("contains", [Kind::Array, sought], Trino)
            if searchable(sought) =>
        {
            let name = rules.name("contains");
            kernel(name, DataType::Boolean, call.args, move |arrays| {
                let found = search(arrays)?;
                let (offsets, elements) = parts(&arrays[0]);
                let is_unknown = |row: usize| {
                    arrays.iter().any(|array| array.is_null(row))
                        || (offsets[row]..offsets[row + 1]).any(|at| elements.is_null(at as usize))
                };
                let answer = |row| {
                    let is_found = found.is_valid(row);
                    (is_found || dialect == Hive || !is_unknown(row)).then_some(is_found)
                };
                let answers = (0..found.len()).map(answer);
                Ok(Arc::new(answers.collect::<BooleanArray>()))
            })
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

#[derive(Clone, Copy)]
struct Indexing {
    first: i64,
    /// Whether -1 is the last element.
    counts_back: bool,
    must_exist: bool,
}

impl Indexing {
    fn pick(self, arrays: &[ArrayRef]) -> Result<ArrayRef> {
        let (offsets, elements) = parts(&arrays[0]);
        let indexes = integers(&arrays[1])?;
        let positions = indexes.iter().enumerate().map(|(row, index)| {
            let Some(index) = index.filter(|_| arrays[0].is_valid(row)) else {
                return Ok(None);
            };
            let length = i64::from(offsets[row + 1] - offsets[row]);
            let position = if index < 0 && self.counts_back {
                length + index
            } else {
                index.saturating_sub(self.first)
            };
            if (0..length).contains(&position) {
                Ok(Some(offsets[row] as u32 + position as u32))
            } else if self.must_exist || (index == 0 && self.first == 1) {
                Err(Error::invalid(format!(
                    "an array of {length} has no element {index}"
                )))
            } else {
                Ok(None)
            }
        });
        let positions = positions.collect::<Result<UInt32Array>>()?;
        Ok(take(elements, &positions, None)?)
    }
}

/// Where each row starts among an array's elements, or a map's keys.
fn parts(array: &ArrayRef) -> (&OffsetBuffer<i32>, &ArrayRef) {
    if let Some(map) = array.as_map_opt() {
        return (map.offsets(), map.keys());
    }
    let list = array.as_list::<i32>();
    (list.offsets(), list.values())
}

/// For each row, where the second array's value is among the [`parts`] of the first.
fn search(arrays: &[ArrayRef]) -> Result<UInt32Array> {
    let (offsets, members) = parts(&arrays[0]);
    let common = if members.data_type().is_integer() {
        &DataType::Int64
    } else {
        members.data_type()
    };
    let members = cast(members, common)?;
    let order = make_comparator(&members, &cast(&arrays[1], common)?, SortOptions::default())?;
    let position = |row: usize| {
        let known = arrays.iter().all(|array| array.is_valid(row));
        (offsets[row] as u32..offsets[row + 1] as u32)
            .find(|at| known && order(*at as usize, row).is_eq())
    };
    Ok((0..arrays[0].len()).map(position).collect())
}
