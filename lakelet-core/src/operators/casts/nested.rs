//! Casts of arrays, maps and structs, part by part.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};

use super::Cast;
use crate::Result;
use crate::arrays::{list_of, map_of, masked, struct_of};
use crate::types::children;

pub(super) fn cast(cast: Cast<'_>, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    map_parts(values, to, &|part, field| {
        cast.apply(part, field.data_type())
    })
}

type Change<'a> = dyn Fn(&ArrayRef, &FieldRef) -> Result<ArrayRef> + 'a;

/// Makes values of a nested type from others of its kind, by changing each part to fit its field.
pub fn map_parts(values: &ArrayRef, to: &DataType, change: &Change<'_>) -> Result<ArrayRef> {
    let parts = children(to);
    Ok(match to {
        DataType::Struct(fields) => Arc::new(record(values.as_struct(), fields, change)?),
        DataType::Map(entry, is_sorted) => {
            let (offsets, used) = rebased(values.as_map().offsets());
            let entries = values.as_map().entries().slice(used.start, used.len());
            let entries = record(&entries, &parts.into(), change)?;
            map_of(entry, *is_sorted, &offsets, entries, values.nulls())?
        }
        _ => {
            let given = children(values.data_type()).first().unwrap_or(&parts[0]);
            let lists = arrow_cast(values, &DataType::List(Arc::clone(given)))?;
            let lists = lists.as_list::<i32>();
            let (offsets, used) = rebased(lists.offsets());
            let items = change(&lists.values().slice(used.start, used.len()), &parts[0])?;
            arrow_cast(&list_of(&parts[0], &offsets, items, values.nulls())?, to)?
        }
    })
}

fn record(given: &StructArray, fields: &Fields, change: &Change<'_>) -> Result<StructArray> {
    // What lies under a NULL is no value, and must not fail.
    let column = |(position, field)| change(&masked(given, position)?, field);
    let positions = pairing(given.fields(), fields).into_iter();
    let columns = positions.zip(fields).map(column).collect::<Result<_>>()?;
    struct_of(fields, columns, given.nulls(), given.len())
}

/// Which given field fills each wanted one: by name if all the names are there, else by position.
pub fn pairing(given: &[FieldRef], wanted: &[FieldRef]) -> Vec<usize> {
    let position = |field: &FieldRef| {
        let name = field.name().to_lowercase();
        let has_name = |other: &FieldRef| other.name().to_lowercase() == name;
        given.iter().position(has_name)
    };
    let by_name: Option<Vec<_>> = wanted.iter().map(position).collect();
    by_name.unwrap_or_else(|| (0..wanted.len()).collect())
}

/// The offsets of a slice as if it stood alone, and the items that it uses.
fn rebased(offsets: &OffsetBuffer<i32>) -> (OffsetBuffer<i32>, Range<usize>) {
    let used = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
    (OffsetBuffer::from_lengths(offsets.lengths()), used)
}
