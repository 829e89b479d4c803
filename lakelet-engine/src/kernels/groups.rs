//! Numbers the distinct keys of rows, from 0, in the order in which they first come.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::packed::Packed;
use super::texts::Texts;

/// Gives the keys with some numbers, as columns.
pub(super) type Keys = Box<dyn Fn(Range<usize>) -> Result<Vec<ArrayRef>> + Send>;

pub(crate) struct Groups(Kind);

enum Kind {
    OneText(Box<Texts>, DataType),
    Packed(Packed),
    /// DataFusion's, for rarer types.
    Other(Box<dyn GroupValues>),
}

impl Groups {
    /// For at least one column.
    pub(crate) fn new(types: &[DataType]) -> Result<Self> {
        Ok(Self(match types {
            [only] if only.is_string() => Kind::OneText(Box::default(), only.clone()),
            _ if let Some(packed) = Packed::new(types) => Kind::Packed(packed),
            _ => {
                let fields = types
                    .iter()
                    .map(|data_type| Field::new("", data_type.clone(), true));
                let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
                Kind::Other(new_group_values(schema, &GroupOrdering::None)?)
            }
        }))
    }

    /// The number of each row.
    pub(crate) fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut numbers = Vec::new();
        match &mut self.0 {
            Kind::OneText(texts, _) => {
                let mut narrow = Vec::new();
                texts.number(
                    cast(&keys[0], &DataType::Utf8View)?.as_string_view(),
                    &mut narrow,
                );
                numbers.extend(narrow.into_iter().map(|number| number as usize));
            }
            Kind::Packed(packed) => packed.number(keys, &mut numbers)?,
            Kind::Other(values) => values.intern(keys, &mut numbers)?,
        }
        Ok(numbers)
    }

    pub(crate) fn count(&self) -> usize {
        match &self.0 {
            Kind::OneText(texts, _) => texts.len(),
            Kind::Packed(packed) => packed.len(),
            Kind::Other(values) => values.len(),
        }
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            Kind::OneText(texts, _) => texts.size(),
            Kind::Packed(packed) => packed.size(),
            Kind::Other(values) => values.size(),
        }
    }

    pub(super) fn finish(self) -> Result<Keys> {
        Ok(match self.0 {
            Kind::OneText(texts, data_type) => {
                let all: ArrayRef = Arc::new(texts.finish());
                Box::new(move |rows| {
                    Ok(vec![cast(&all.slice(rows.start, rows.len()), &data_type)?])
                })
            }
            Kind::Packed(packed) => Box::new(packed.finish()),
            Kind::Other(mut values) => {
                let all = values.emit(EmitTo::All)?;
                Box::new(move |rows| {
                    Ok(all
                        .iter()
                        .map(|keys| keys.slice(rows.start, rows.len()))
                        .collect())
                })
            }
        })
    }
}
