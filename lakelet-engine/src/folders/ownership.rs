//! Whose files may be deleted.

use lakelet_core::Result;
use lakelet_core::metastore::{OWNED_FOLDER, Properties, TableKind, TableRecord};
use lakelet_core::storage::Location;

use super::placement::warehouse;
use crate::catalog::TableName;
use crate::scope::Scope;

pub(crate) fn claim(record: &mut TableRecord) {
    let folder = record.storage.location.clone().unwrap_or_default();
    record.parameters.insert(OWNED_FOLDER.into(), folder);
}

/// Properties that are copied from another table must not bring its ownership along.
pub(crate) fn disown(properties: &mut Properties) {
    properties.retain(|key, _| !key.eq_ignore_ascii_case(OWNED_FOLDER));
}

/// The folder that goes when the table is dropped, if any does.
pub(crate) fn owned_folder(record: &TableRecord, scope: &Scope) -> Option<Location> {
    let folder = Location::parse(record.storage.location.as_deref()?).ok()?;
    let plugin = scope.plugins().format_of(record).ok()?;
    let of_files = plugin.format.location(record)?;
    // A metastore may fill in the host of a location.
    let is_folder =
        |text: &str| Location::parse(text).is_ok_and(|other| other.path() == folder.path());
    let is_owned =
        record.kind == TableKind::Managed || record.parameter(OWNED_FOLDER).is_some_and(is_folder);
    (is_owned && is_folder(&of_files) && !record.is_link()).then_some(folder)
}

/// Whether a folder is, or holds, one that many tables share.
pub(crate) async fn is_shared(folder: &Location, table: &TableName, scope: &Scope) -> Result<bool> {
    let schema = table.metastore().get_database(&table.schema.name).await?;
    let of_schema = schema.and_then(|schema| Location::parse(&schema.location?).ok());
    let mut shared = warehouse(table, scope).into_iter().chain(of_schema);
    Ok(folder.path().is_root() || shared.any(|other| other.relative_to(folder).is_some()))
}
