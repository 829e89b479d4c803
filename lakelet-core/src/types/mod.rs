//! Between Hive's type names and Arrow's types.

mod declared;
mod hive;
mod kind;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};

pub use self::declared::{TextLimit, declared_type, is_field_name};
pub use self::hive::{declared_field, hive_type_name, parse_hive_type};
pub use self::kind::{Kind, type_name};

/// How deep arrays, maps and structs may nest.
pub const MAX_TYPE_DEPTH: usize = 100;

/// A map type, with the field names that Parquet uses.
pub fn map_type(key: DataType, value: DataType) -> DataType {
    let key = Field::new("key", key, false);
    map_of(key, Field::new("value", value, true))
}

/// A map type with these fields for its keys and values.
pub fn map_of(key: Field, value: Field) -> DataType {
    let entry = vec![key.with_nullable(false), value];
    let entry = Field::new_struct("key_value", entry, false);
    DataType::Map(Arc::new(entry), false)
}

/// The type that users see. String views are an optimisation inside plans.
pub fn without_views(field: &Field) -> Field {
    rewrite(field, &mut |field| match field.data_type() {
        DataType::Utf8View => field.with_data_type(DataType::Utf8),
        DataType::BinaryView => field.with_data_type(DataType::Binary),
        _ => field,
    })
}

/// Changes a field and every field in it, in order, the inner ones first.
pub fn rewrite(field: &Field, change: &mut dyn FnMut(Field) -> Field) -> Field {
    let mut inner = |field: &FieldRef| Arc::new(rewrite(field, change));
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(inner(element)),
        DataType::LargeList(element) => DataType::LargeList(inner(element)),
        DataType::FixedSizeList(element, length) => {
            DataType::FixedSizeList(inner(element), *length)
        }
        DataType::Map(entry, sorted) => DataType::Map(inner(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    };
    change(field.clone().with_data_type(data_type))
}

/// The fields of a struct, the element of a list, or the key and value of a map.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => std::slice::from_ref(element),
        DataType::Map(entry, _) => children(entry.data_type()),
        _ => &[],
    }
}
