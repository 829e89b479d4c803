//! Finds the tables that a view names.

use datafusion::common::TableReference;
use lakelet_core::{Error, Result};
use lakelet_dialects::foreign::untranslatable;
use lakelet_dialects::view::View;

use crate::catalog::TableName;
use crate::scope::Scope;

/// What engines call a catalog that is the metastore itself.
const OWN_CATALOG_NAMES: [&str; 7] = [
    "awsdatacatalog",
    "delta",
    "delta_lake",
    "hive",
    "hive_metastore",
    "iceberg",
    "spark_catalog",
];

/// Names are the view's own, whatever the session's current schema is.
pub(super) fn resolve(
    reference: &TableReference,
    view: &TableName,
    parsed: &View,
    scope: &Scope,
) -> Result<TableName> {
    let (first_catalog, first_schema) = parsed.created_in();
    let schema = reference.schema().or(first_schema);
    let is_own = |catalog: &str| {
        let was_created_in_it =
            first_catalog == Some(catalog) && first_schema == Some(&view.schema.name);
        was_created_in_it || OWN_CATALOG_NAMES.contains(&catalog)
    };
    let catalog = match reference.catalog().or(first_catalog) {
        Some(other) if !is_own(other) => scope.catalogs.get(other).ok_or_else(|| {
            let problem =
                format!("it reads {reference} from catalog {other}, which is not attached");
            Error::not_found(problem).with_help(format!("ATTACH that catalog AS {other}"))
        })?,
        _ => &view.schema.catalog,
    };
    let schema = catalog.schema(schema.unwrap_or(&view.schema.name));
    if schema.is_information_schema() || reference.table().contains('$') {
        return Err(untranslatable(format!("the metadata table {reference}")));
    }
    Ok(schema.table(reference.table()))
}
