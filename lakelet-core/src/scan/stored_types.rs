//! The nested Arrow types that the readers of ORC and Avro give.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields, UnionMode};

pub(super) fn map_of_fields(key: &Field, value: &Field) -> DataType {
    let entry = vec![key.clone().with_nullable(false), value.clone()];
    DataType::Map(
        Arc::new(Field::new_struct("key_value", entry, false)),
        false,
    )
}

/// No table has such a type, so it only serves to say what a column is in the error for reading it.
pub(super) fn union_type(variants: &Fields) -> DataType {
    let variants = (0..=i8::MAX).zip(variants.iter().cloned());
    DataType::Union(variants.collect(), UnionMode::Sparse)
}
