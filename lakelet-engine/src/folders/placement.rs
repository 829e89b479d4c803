//! Where a table goes that is created without a location.

use lakelet_core::format::TableFormat;
use lakelet_core::metastore::{DatabaseRecord, TableRecord};
use lakelet_core::storage::{Location, Service, Storage};
use lakelet_core::{Error, ErrorKind, Result};
use object_store::path::Path;

use crate::catalog::{Catalog, SchemaName, TableName};
use crate::scope::Scope;

/// A Hive Metastore gives every schema a location. This parameter says that the user chose it, even
/// if it is the one that the metastore would have given.
pub(crate) const CHOSEN_LOCATION: &str = "lakelet.chosen_location";

/// In the folder of a table that was renamed, and so has not given the folder up with the name.
pub(super) const RENAMED: &str = ".lakelet-renamed";

/// Its usual folder, unless a renamed table has that.
pub(crate) async fn managed_folder(
    table: &TableName,
    format: &dyn TableFormat,
    scope: &Scope,
) -> Result<Location> {
    let usual = usual_folder(table, format, scope).await?;
    scope.admit(&table.schema.catalog, Some(&usual));
    if if_visible(scope.storage.head(&usual.join(RENAMED)?).await.map(Some))?.is_none() {
        return Ok(usual);
    }
    usual.join(&format!(
        "../{}-{}",
        table.name,
        uuid::Uuid::new_v4().simple()
    ))
}

/// For a table that is about to be renamed: a new one of its old name is to get another folder.
pub(crate) async fn keep_folder(
    table: &TableName,
    record: &TableRecord,
    scope: &Scope,
) -> Result<()> {
    let folder = super::ownership::owned_folder(record, scope);
    let Some(folder) = folder.filter(|folder| folder.file_name() == table.name) else {
        return Ok(());
    };
    scope.admit(&table.schema.catalog, Some(&folder));
    scope
        .storage
        .put(&folder.join(RENAMED)?, Default::default())
        .await
}

/// Under the location that anyone chose for its schema, or else in the warehouse.
async fn usual_folder(
    table: &TableName,
    format: &dyn TableFormat,
    scope: &Scope,
) -> Result<Location> {
    let schema = &table.schema;
    let (record, own_warehouses) = futures::try_join!(
        table.metastore().get_database(&schema.name),
        table.metastore().own_warehouses(),
    )?;
    let own_warehouses = Vec::from_iter(own_warehouses.iter().flat_map(|at| Location::parse(at)));
    if let Some(chosen) = chosen_location(&record.unwrap_or_default(), &own_warehouses)? {
        return child(&chosen, &table.name);
    }

    let warehouse = warehouse(table, scope).ok_or_else(|| {
        Error::config("it has no `location`, and its catalog has no warehouse").with_help(
            "give a `location`, ATTACH the catalog with WAREHOUSE_LOCATION, \
             or SET hive.metastore.warehouse.dir",
        )
    })?;
    scope.require_allowed(&schema.catalog, &warehouse)?;
    let usual = child(&warehouse, &format.schema_folder(&schema.name))?;
    let as_in_hive = hive_folder(&warehouse, &schema.name)?;
    // Hive keeps its table `default.sales` in `<warehouse>/sales`.
    let is_taken = usual == as_in_hive
        || (own_warehouses.iter()).any(|own| is_same_folder(own, &warehouse))
        || is_left_to_default_schema(&usual, &warehouse, schema, scope).await?
        || looks_like_a_table(&usual, &scope.storage).await?;
    child(if is_taken { &as_in_hive } else { &usual }, &table.name)
}

pub(super) fn warehouse(table: &TableName, scope: &Scope) -> Option<Location> {
    match scope.settings.warehouse() {
        Some(set) => Location::from_user(set).ok(),
        None => table.schema.catalog.warehouse_folder(),
    }
}

/// The schema's location, unless the metastore made it up.
fn chosen_location(
    schema: &DatabaseRecord,
    own_warehouses: &[Location],
) -> Result<Option<Location>> {
    let Some(location) = schema.location.as_deref() else {
        return Ok(None);
    };
    let location = Location::parse(location)?;
    let is_given_by = |warehouse: &Location| {
        if schema.name == Catalog::DEFAULT_SCHEMA {
            return is_same_folder(warehouse, &location);
        }
        hive_folder(warehouse, &schema.name).is_ok_and(|given| is_same_folder(&given, &location))
    };
    let is_chosen =
        schema.parameters.contains_key(CHOSEN_LOCATION) || !own_warehouses.iter().any(is_given_by);
    Ok(is_chosen.then_some(location))
}

/// Whether the table of `default` that is named like the schema has the folder, or would get it.
async fn is_left_to_default_schema(
    folder: &Location,
    warehouse: &Location,
    schema: &SchemaName,
    scope: &Scope,
) -> Result<bool> {
    let metastore = &schema.catalog.metastore;
    let (default, namesake) = futures::join!(
        metastore.get_database(Catalog::DEFAULT_SCHEMA),
        metastore.get_table(Catalog::DEFAULT_SCHEMA, &schema.name),
    );
    let of_default = if_visible(default)?.and_then(|default| default.location);
    let of_default = of_default.and_then(|location| Location::parse(&location).ok());
    let of_namesake = if_visible(namesake)?.and_then(|table| scope.plugins().folder_of(&table));
    Ok(of_default.is_some_and(|at| is_same_folder(&at, warehouse))
        || of_namesake.is_some_and(|at| is_same_folder(&at, folder)))
}

/// A table of any name, and in any catalog, may have the folder. A schema's holds only the folders of
/// its tables, so files show that: in the folder itself, in partitions or as a format's metadata.
async fn looks_like_a_table(folder: &Location, storage: &Storage) -> Result<bool> {
    let list = async |folder: &Location| {
        let listing = storage.list_top(folder).await;
        if_visible(listing.map(|listing| Some((listing.objects, listing.common_prefixes))))
            .map(Option::unwrap_or_default)
    };
    let name = |path: &Path| path.filename().unwrap_or_default().to_owned();
    let (files, subfolders) = list(folder).await?;
    let subfolders = Vec::from_iter(subfolders.iter().map(name));
    let has_data =
        (files.iter()).any(|file| file.size > 0 && !name(&file.location).starts_with(['_', '.']));
    if has_data || (subfolders.iter()).any(|name| name.contains('=') || name == "_delta_log") {
        return Ok(true);
    }
    // These could also be tables of those names.
    for (subfolder, sign) in [("metadata", ".metadata.json"), ("schema", "schema-0")] {
        if subfolders.iter().any(|name| name == subfolder) {
            let (files, _) = list(&folder.join(subfolder)?).await?;
            if files.iter().any(|file| name(&file.location).contains(sign)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Those who may create a table need not be able to read its neighbours.
fn if_visible<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    match found {
        Err(error) if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Io) => Ok(None),
        found => found,
    }
}

/// One HDFS goes by several names: with its port, without, and as a name service.
fn is_same_folder(one: &Location, other: &Location) -> bool {
    let is_on_hdfs = |folder: &Location| folder.store_key().0 == Service::Hdfs;
    one == other || (is_on_hdfs(one) && is_on_hdfs(other) && one.path() == other.path())
}

fn hive_folder(warehouse: &Location, schema: &str) -> Result<Location> {
    child(warehouse, &format!("{schema}.db"))
}

fn child(parent: &Location, name: &str) -> Result<Location> {
    if matches!(name, "." | "..") || name.contains(['/', '\\']) {
        let problem = format!("`{name}` cannot name a folder in the warehouse");
        return Err(Error::invalid(problem));
    }
    parent.join(name)
}
