//! Keeps from acting on what Lake Formation shows only in part.
//!
//! Lakelet reads files with the caller's own access, and applies no filters. And Glue lists only the
//! columns that were granted, so a text file's fields would shift into other columns.

use aws_sdk_glue::operation::get_unfiltered_table_metadata::GetUnfilteredTableMetadataOutput as Grant;
use aws_sdk_glue::types::{Column, Database, Permission, PermissionType, Table};
use lakelet_core::{Error, ErrorKind, Result};

use crate::tables::Address;

/// The principal that stands for everyone whom IAM allows.
const IAM_PRINCIPALS: &str = "IAM_ALLOWED_PRINCIPALS";

/// Fails if Lake Formation governs a table, unless it grants the caller every column and every row.
pub(crate) async fn require_whole(address: &Address<'_>, shown: &Table) -> Result<()> {
    if !shown.is_registered_with_lake_formation {
        return Ok(());
    }
    let grant = fetch_grant(address, shown).await.map_err(|error| {
        let error = error.context("cannot find out what Lake Formation grants of it");
        if error.kind() != ErrorKind::Denied {
            return error;
        }
        error.with_help(
            "it takes a grant of the whole table, and Lake Formation's application integration \
             settings must let this caller use GetUnfilteredTableMetadata",
        )
    })?;
    let withheld = if !grants_all_columns(&grant, shown) {
        "columns"
    } else if !grants_all_rows(&grant) {
        "rows"
    } else {
        return Ok(());
    };
    let problem =
        format!("Lake Formation hides some of its {withheld}, and Lakelet applies no filters");
    Err(Error::new(ErrorKind::Denied, problem)
        .with_help("use credentials that are granted the whole table, or an engine such as Athena"))
}

/// Whether Lake Formation decides which of a database's tables are listed. An emulator says nothing.
pub(crate) fn may_hide_tables(database: &Database) -> bool {
    let Some(defaults) = &database.create_table_default_permissions else {
        return false;
    };
    !defaults.iter().any(|grant| {
        let principal = grant.principal();
        let principal = principal.and_then(|to| to.data_lake_principal_identifier());
        principal == Some(IAM_PRINCIPALS) && grant.permissions().contains(&Permission::All)
    })
}

async fn fetch_grant(address: &Address<'_>, shown: &Table) -> Result<Grant> {
    let client = &address.client;
    // Behind a link to a database, only the record says whose table it is.
    let (catalog_id, database) = match (&shown.catalog_id, &shown.database_name) {
        (Some(owner), Some(database)) => (Some(owner.clone()), database),
        (owner, _) => (
            client.catalog_id.clone().or(owner.clone()),
            &address.database,
        ),
    };
    // With a filter on nested fields, which is neither of these types, Glue refuses the call.
    let request = (client.glue.get_unfiltered_table_metadata())
        .set_catalog_id(catalog_id)
        .database_name(database)
        .name(&address.table)
        .supported_permission_types(PermissionType::ColumnPermission)
        .supported_permission_types(PermissionType::CellFilterPermission);
    client.repeatable(|| request.clone().send()).await
}

fn grants_all_columns(grant: &Grant, shown: &Table) -> bool {
    let is_granted = |column: &Column| {
        let is_named = |name: &String| name.eq_ignore_ascii_case(&column.name);
        grant.authorized_columns().iter().any(is_named)
            && columns(shown).iter().any(|shown| is_named(&shown.name))
    };
    (grant.table()).is_some_and(|whole| columns(whole).iter().all(is_granted))
}

fn grants_all_rows(grant: &Grant) -> bool {
    let permissions = grant.permissions();
    let may_select = permissions.is_empty()
        || permissions.contains(&Permission::Select)
        || permissions.contains(&Permission::All);
    let cells = grant.cell_filters().iter();
    let of_cells = cells.map(|cell| cell.row_filter_expression());
    let filters = of_cells.chain([grant.row_filter()]);
    let mut filters = filters.flatten().map(str::trim);
    may_select && filters.all(|filter| filter.is_empty() || filter.eq_ignore_ascii_case("true"))
}

fn columns(table: &Table) -> &[Column] {
    let storage = table.storage_descriptor();
    storage.map_or(&[], |storage| storage.columns())
}
