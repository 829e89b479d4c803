//! Arrays, maps and structs in delimited text, where each level of nesting has its own separator.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};

use super::Dialect;
use crate::text::columns::{TextColumn, scalar_column};
use crate::text::nesting::{Nesting, Shape};

/// `level` is that of the separator between the value's items, if it has any.
pub(super) fn column(
    data_type: &DataType,
    dialect: &Arc<Dialect>,
    level: usize,
) -> Result<Box<dyn TextColumn>> {
    let Some(nesting) = Nesting::of(data_type) else {
        return Ok(scalar_column(data_type, &dialect.spelling));
    };
    // A map takes one separator between its entries, and another between key and value.
    let inner_level = level + if nesting.shape == Shape::Map { 2 } else { 1 };
    if inner_level > dialect.separators.len() {
        return Err(Error::unsupported(
            "a column nests deeper than text files have separators for",
        ));
    }
    let children = (nesting.children.iter())
        .map(|child| column(child.data_type(), dialect, inner_level))
        .collect::<Result<_>>()?;
    Ok(Box::new(Nested {
        nesting,
        children,
        dialect: Arc::clone(dialect),
        level,
    }))
}

struct Nested {
    nesting: Nesting,
    children: Vec<Box<dyn TextColumn>>,
    dialect: Arc<Dialect>,
    level: usize,
}

impl TextColumn for Nested {
    fn append(&mut self, text: Option<&[u8]>) -> bool {
        let children = &mut self.children;
        let dialect = &self.dialect;
        let level = self.level;
        let child_count = children.len();
        let mut parsed = true;
        let mut append =
            |child: usize, text| parsed &= children[child].append(dialect.unless_null(text));
        // An empty list or map has no items, rather than one that is empty.
        let mut items = text
            .filter(|text| !text.is_empty() || self.nesting.shape == Shape::Struct)
            .into_iter()
            .flat_map(|text| dialect.split(text, level));
        let count = match self.nesting.shape {
            Shape::List => items.map(|item| append(0, Some(item))).count(),
            Shape::Map => {
                // Hive drops NULL keys, and keeps the first of equal ones.
                let mut keys = HashSet::new();
                for mut entry in items.map(|item| dialect.split(item, level + 1)) {
                    let key = dialect.unless_null(entry.next());
                    if key.is_some_and(|key| keys.insert(key)) {
                        append(0, key);
                        append(1, entry.rest());
                    }
                }
                keys.len()
            }
            Shape::Struct => {
                (0..child_count).for_each(|child| append(child, items.next()));
                1
            }
        };
        self.nesting.close(count, text.is_some());
        parsed
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let arrays = self.children.iter_mut().map(|child| child.finish());
        self.nesting.finish(arrays.collect::<Result<_>>()?)
    }
}
