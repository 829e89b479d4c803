//! The setting `writable`, by which a user accepts a write that other writers could undo.

use crate::metastore::{Properties, TableRecord};
use crate::{Error, Result};

/// Its key in a statement.
pub const OPTION: &str = "writable";

/// Its key in a table's record.
pub const PARAMETER: &str = "lakelet.writable";

/// What a record says, if anything.
pub fn of(record: &TableRecord) -> Option<bool> {
    let value = record.parameter(PARAMETER)?;
    Some(value.eq_ignore_ascii_case("true"))
}

/// Whether a write may go ahead whoever else writes the table. Fails if the record forbids writes.
pub fn is_risk_accepted(record: &TableRecord) -> Result<bool> {
    match of(record) {
        Some(false) => Err(refusal(record, "it has `writable = false`")),
        chosen => Ok(chosen.is_some()),
    }
}

/// Takes the setting out of a statement's properties, under either key.
pub fn take(properties: &mut Properties) -> Result<Option<bool>> {
    let is_setting = |key: &String, _: &mut String| {
        key.eq_ignore_ascii_case(OPTION) || key.eq_ignore_ascii_case(PARAMETER)
    };
    let Some((_, value)) = properties.extract_if(.., is_setting).last() else {
        return Ok(None);
    };
    let flag = value.to_lowercase().parse().map(Some);
    flag.map_err(|_| Error::invalid(format!("`{OPTION}` takes true or false, not '{value}'")))
}

/// Puts the setting in a record, if there is one.
pub fn set(record: &mut TableRecord, chosen: Option<bool>) {
    let parameter = chosen.map(|flag| (PARAMETER.to_owned(), flag.to_string()));
    record.parameters.extend(parameter);
}

/// The error for a write that needs the setting. The cause names the other writer.
pub fn refusal(record: &TableRecord, cause: impl std::fmt::Display) -> Error {
    let TableRecord { database, name, .. } = record;
    Error::unsupported(cause).with_help(format!(
        "if nothing else commits to it meanwhile, give it `writable = true`: \
         ALTER TABLE {database}.{name} SET TBLPROPERTIES (writable = true), or as an option of a catalog of type paimon"
    ))
}
