//! What a query reads by its path: a file, a folder, a glob, or a lake table that no catalog holds.

mod columns;
mod listing;
mod loose;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use lakelet_core::format::{TableContext, TableDefinition, TableFormat, TableVersion};
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

use self::listing::Found;
use crate::catalog::PendingTable;
use crate::scope::Scope;

#[derive(Debug, Default)]
pub(crate) struct Request {
    pub(crate) path: String,
    /// Unless the files' names are to say.
    pub(crate) format: Option<String>,
    pub(crate) version: Option<TableVersion>,
    pub(crate) options: BTreeMap<String, String>,
}

pub(crate) async fn open(request: Request, scope: &Scope) -> Result<Arc<dyn TableProvider>> {
    let place = Location::from_user(&request.path)?;
    if scope.allowed_paths.is_some() {
        let catalog = scope.catalog(None)?;
        scope.require_allowed(&catalog, &place)?;
        scope.admit(&catalog, None);
    }
    let no_metastore = Arc::new(PendingTable::new(TableRecord::default()));
    let context = scope.context(&place.to_string(), no_metastore);
    match listing::find(&place, request.format.is_some(), scope).await? {
        Found::Table(format, definition) => table(format, *definition, request, context).await,
        Found::Files(_) if request.version.is_some() => Err(Error::invalid(
            "it is no lake table, and so has no versions",
        )),
        Found::Files(files) => loose::open(files, request, context, scope).await,
    }
}

async fn table(
    format: &dyn TableFormat,
    definition: TableDefinition,
    request: Request,
    context: TableContext,
) -> Result<Arc<dyn TableProvider>> {
    if let Some(option) = request.options.keys().next() {
        return Err(Error::invalid(format!(
            "it is a lake table, and takes no option `{option}`"
        )));
    }
    let record = format.register(definition, context.clone()).await?;
    let context = context.with_metastore(Arc::new(PendingTable::new(record.clone())));
    let table = format.open(record, context).await?;
    table.provider(request.version.as_ref()).await
}
