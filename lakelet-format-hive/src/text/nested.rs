//! Arrays, maps and structs in text, where each level of nesting has its own separator.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, is_not_null};
use datafusion::arrow::datatypes::Field;
use lakelet_core::{Error, Result};

use super::columns::{TextColumn, at_level};
use super::dialect::Dialect;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    List,
    Map,
    Struct,
}

pub(super) struct Nested {
    shape: Shape,
    /// The element, the key and the value, or the fields.
    children: Vec<(Arc<Field>, Box<dyn TextColumn>)>,
    dialect: Arc<Dialect>,
    level: usize,
    /// Of each list or map.
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Nested {
    pub(super) fn column(
        shape: Shape,
        fields: &[Arc<Field>],
        dialect: &Arc<Dialect>,
        level: usize,
    ) -> Result<Box<dyn TextColumn>> {
        // A map takes one separator between its entries, and another between key and value.
        let inner_level = level + if matches!(shape, Shape::Map) { 2 } else { 1 };
        if !dialect.has_level(inner_level - 1) {
            return Err(Error::unsupported(
                "a column nests deeper than text files have separators for",
            ));
        }
        let child = |field: &Arc<Field>| {
            Ok((
                Arc::clone(field),
                at_level(field.data_type(), dialect, inner_level)?,
            ))
        };
        let children = fields.iter().map(child).collect::<Result<_>>()?;
        let (dialect, nulls) = (Arc::clone(dialect), NullBufferBuilder::new(0));
        Ok(Box::new(Self {
            shape,
            children,
            dialect,
            level,
            lengths: Vec::new(),
            nulls,
        }))
    }
}

impl TextColumn for Nested {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let Self {
            children,
            dialect,
            level,
            ..
        } = self;
        let mut parsed = true;
        let mut append =
            |child: usize, text| parsed &= children[child].1.append(dialect.unless_null(text));
        // An empty list or map has no items, rather than one that is empty.
        let items = text
            .filter(|text| !text.is_empty())
            .into_iter()
            .flat_map(|text| dialect.split(text, *level));
        match self.shape {
            Shape::List => self
                .lengths
                .push(items.map(|item| append(0, Some(item))).count()),
            Shape::Map => {
                // Hive drops NULL keys, and keeps the first of equal ones.
                let mut keys = HashSet::new();
                for mut entry in items.map(|item| dialect.split(item, *level + 1)) {
                    if let Some(key) = dialect
                        .unless_null(entry.next())
                        .filter(|key| keys.insert(*key))
                    {
                        append(0, Some(key));
                        append(1, entry.rest());
                    }
                }
                self.lengths.push(keys.len());
            }
            Shape::Struct => {
                let mut fields = text
                    .into_iter()
                    .flat_map(|text| dialect.split(text, *level));
                for (_, child) in children.iter_mut() {
                    parsed &= child.append(dialect.unless_null(fields.next()));
                }
            }
        }
        self.nulls.append(text.is_some());
        parsed
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let arrays = self
            .children
            .iter_mut()
            .map(|(_, child)| child.finish())
            .collect::<Result<Vec<_>>>()?;
        let decoded = |((field, _), array): (&(Arc<Field>, _), &ArrayRef)| {
            field
                .as_ref()
                .clone()
                .with_data_type(array.data_type().clone())
        };
        let fields: Vec<_> = self.children.iter().zip(&arrays).map(decoded).collect();
        let (lengths, nulls) = (std::mem::take(&mut self.lengths), self.nulls.finish());
        Ok(match self.shape {
            Shape::Struct => Arc::new(StructArray::try_new(fields.into(), arrays, nulls)?),
            Shape::List => {
                let (element, offsets) = (
                    Arc::new(fields[0].clone()),
                    OffsetBuffer::from_lengths(lengths),
                );
                Arc::new(ListArray::try_new(
                    element,
                    offsets,
                    Arc::clone(&arrays[0]),
                    nulls,
                )?)
            }
            Shape::Map => {
                let (lengths, arrays) = without_null_keys(lengths, arrays)?;
                let entry = Arc::new(Field::new_struct("key_value", fields.clone(), false));
                let entries = StructArray::try_new(fields.into(), arrays, None)?;
                Arc::new(MapArray::try_new(
                    entry,
                    OffsetBuffer::from_lengths(lengths),
                    entries,
                    nulls,
                    false,
                )?)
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
    lengths
        .iter_mut()
        .for_each(|length| *length = verdicts.by_ref().take(*length).filter(|kept| *kept).count());
    Ok((
        lengths,
        entries
            .iter()
            .map(|array| filter(array, &has_key))
            .collect::<Result<_, _>>()?,
    ))
}
