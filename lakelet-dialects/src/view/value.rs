//! Typed expressions, as the rules of views name them.

use lakelet_core::Error;
pub(super) use lakelet_core::operators::calendar::TIMESTAMP;
pub(super) use lakelet_core::types::{Kind, type_name};

use super::untranslatable;
pub(super) use crate::planner::Value;

/// The refusal of an operator or a function for these types of arguments.
pub(super) fn no_rule(name: &str, arguments: &[Value]) -> Error {
    let types = Vec::from_iter(arguments.iter().map(|value| type_name(&value.data_type)));
    untranslatable(format!("{name}({})", types.join(", ")))
}
