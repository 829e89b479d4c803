//! Puts arrays, maps and structs together from the values in them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use lakelet_core::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    List,
    Map,
    Struct,
}

pub(super) struct Nesting {
    pub(super) shape: Shape,
    /// The element, the key and the value, or the fields.
    pub(super) children: Fields,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Nesting {
    /// `None` for a type that is not nested.
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        let (shape, children) = match data_type {
            DataType::List(element) => (Shape::List, vec![Arc::clone(element)].into()),
            DataType::Struct(fields) => (Shape::Struct, fields.clone()),
            DataType::Map(entry, _) => (Shape::Map, Self::of(entry.data_type())?.children),
            _ => return None,
        };
        Some(Self {
            shape,
            children,
            lengths: Vec::new(),
            nulls: NullBufferBuilder::new(0),
        })
    }

    /// Ends a value, whose `items` have been added to the children. Even a NULL struct has one.
    pub(super) fn close(&mut self, items: usize, is_present: bool) {
        self.lengths.push(items);
        self.nulls.append(is_present);
    }

    /// Takes the values so far, given the arrays of the children.
    pub(super) fn finish(&mut self, arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
        let fields: Fields = (self.children.iter().zip(&arrays))
            .map(|(field, array)| Field::clone(field).with_data_type(array.data_type().clone()))
            .collect();
        let lengths = std::mem::take(&mut self.lengths);
        let nulls = self.nulls.finish();
        Ok(match self.shape {
            Shape::Struct => Arc::new(StructArray::try_new(fields, arrays, nulls)?),
            Shape::List => {
                let offsets = OffsetBuffer::from_lengths(lengths);
                let element = Arc::clone(&fields[0]);
                let values = Arc::clone(&arrays[0]);
                Arc::new(ListArray::try_new(element, offsets, values, nulls)?)
            }
            Shape::Map => {
                let (lengths, arrays) = without_null_keys(lengths, arrays)?;
                let entry = Arc::new(Field::new_struct("key_value", fields.clone(), false));
                let entries = StructArray::try_new(fields, arrays, None)?;
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?)
            }
        })
    }
}

/// Drops the entries whose key did not parse.
fn without_null_keys(
    mut lengths: Vec<usize>,
    entries: Vec<ArrayRef>,
) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
    if entries[0].null_count() == 0 {
        return Ok((lengths, entries));
    }
    let has_key = is_not_null(&entries[0])?;
    let mut verdicts = has_key.values().iter();
    for length in &mut lengths {
        *length = verdicts.by_ref().take(*length).filter(|kept| *kept).count();
    }
    let kept = entries.iter().map(|array| filter(array, &has_key));
    Ok((lengths, kept.collect::<Result<_, _>>()?))
}
