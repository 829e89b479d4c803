//! Typed expressions, as the rules of the dialects name them.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use lakelet_core::Error;
pub(super) use lakelet_core::operators::calendar::{INTERVAL, TIMESTAMP};
pub(super) use lakelet_core::types::{Kind, children, map_type, type_name};

use super::untranslatable;
pub(super) use crate::planner::Value;

/// Trino's JSON is text, in a type that no table has.
pub(super) const JSON: DataType = DataType::LargeUtf8;

/// The type of a Spark timestamp that is known to be an instant.
pub(super) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub(super) fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

pub(super) fn struct_of<N: Into<String>>(
    fields: impl IntoIterator<Item = (N, DataType)>,
) -> DataType {
    DataType::Struct(
        fields
            .into_iter()
            .map(|(name, data_type)| Field::new(name, data_type, true))
            .collect(),
    )
}

/// The type of an array's elements, of a map's keys or values, or of a struct's field.
pub(super) fn part_type(whole: &DataType, position: usize) -> DataType {
    children(whole)
        .get(position)
        .map_or(DataType::Null, |part| part.data_type().clone())
}

/// The refusal of an operator or a function for these types of arguments.
pub(super) fn no_rule(name: &str, arguments: &[Value]) -> Error {
    let types = Vec::from_iter(arguments.iter().map(|value| type_name(&value.data_type)));
    untranslatable(format!("{name}({})", types.join(", ")))
}
