//! Typed expressions, as the rules of views name them.

use super::untranslatable;
use crate::Error;
pub(super) use crate::operators::calendar::TIMESTAMP;
pub(super) use crate::planner::Value;
pub(super) use crate::types::{Kind, type_name};

/// The refusal of an operator or a function for these types of arguments.
pub(super) fn no_rule(name: &str, arguments: &[Value]) -> Error {
    let types = Vec::from_iter(arguments.iter().map(|value| type_name(&value.data_type)));
    untranslatable(format!("{name}({})", types.join(", ")))
}
