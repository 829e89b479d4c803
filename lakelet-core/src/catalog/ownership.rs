//! Where managed tables go, and whose files may be deleted.

use super::TableName;
use crate::format::{TableFormat, detect};
use crate::metastore::{Properties, TableKind, TableRecord};
use crate::session::Scope;
use crate::storage::Location;
use crate::{Error, Result};

/// A metastore gives every schema a location. This parameter says that the user chose it.
pub(crate) const CHOSEN_LOCATION: &str = "lakelet.chosen_location";

/// The folder that Lakelet chose for a table. Some formats and metastores record every table as
/// external, so the table's kind cannot say so.
pub(crate) const OWNED_FOLDER: &str = "lakelet.owned_folder";

/// The folder for a table that is created without a location.
pub(crate) async fn managed_folder(
    table: &TableName,
    format: &dyn TableFormat,
    scope: &Scope,
) -> Result<Location> {
    let schema = table.metastore().get_database(&table.schema.name).await?;
    let chosen = schema.filter(|schema| schema.parameters.contains_key(CHOSEN_LOCATION));
    let parent = match chosen.and_then(|schema| schema.location) {
        Some(folder) => Location::parse(&folder)?,
        None => {
            let warehouse = warehouse(table, scope).ok_or_else(|| {
                Error::config("it has no `location`, and its catalog has no warehouse").with_help(
                    "give a `location`, ATTACH the catalog with WAREHOUSE_LOCATION, \
                     or SET hive.metastore.warehouse.dir",
                )
            })?;
            scope.require_allowed(&table.schema.catalog, &warehouse)?;
            child(&warehouse, &format.schema_folder(&table.schema.name))?
        }
    };
    child(&parent, &table.name)
}

fn warehouse(table: &TableName, scope: &Scope) -> Option<Location> {
    match scope.settings.warehouse() {
        Some(set) => Location::from_user(set).ok(),
        None => table.schema.catalog.warehouse_folder(),
    }
}

fn child(parent: &Location, name: &str) -> Result<Location> {
    match matches!(name, "." | "..") || name.contains(['/', '\\']) {
        true => Err(Error::invalid(format!(
            "`{name}` cannot name a folder in the warehouse"
        ))),
        false => parent.join(name),
    }
}

pub(crate) fn claim(record: &mut TableRecord) {
    let folder = record.storage.location.clone().unwrap_or_default();
    record.parameters.insert(OWNED_FOLDER.into(), folder);
}

/// Properties that are copied from another table must not bring its ownership along.
pub(crate) fn disown(properties: &mut Properties) {
    properties.retain(|key, _| !key.eq_ignore_ascii_case(OWNED_FOLDER));
}

/// The folder that goes when the table is dropped, if any does.
pub(crate) fn owned_folder(record: &TableRecord) -> Option<Location> {
    let folder = Location::parse(record.storage.location.as_deref()?).ok()?;
    let of_files = detect::of_record(record).ok()?.format.location(record)?;
    // A metastore may fill in the host of a location.
    let is_folder = |text: &str| Location::parse(text).is_ok_and(|it| it.path() == folder.path());
    let is_owned =
        record.kind == TableKind::Managed || record.parameter(OWNED_FOLDER).is_some_and(is_folder);
    (is_owned && is_folder(&of_files) && !record.is_link()).then_some(folder)
}

/// Whether a folder is, or holds, one that many tables share.
pub(crate) async fn is_shared(folder: &Location, table: &TableName, scope: &Scope) -> Result<bool> {
    let schema = table.metastore().get_database(&table.schema.name).await?;
    let of_schema = schema.and_then(|schema| Location::parse(&schema.location?).ok());
    let mut shared = warehouse(table, scope).into_iter().chain(of_schema);
    Ok(folder.path().is_root() || shared.any(|it| it.relative_to(folder).is_some()))
}
