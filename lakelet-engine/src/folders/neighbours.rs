//! Finds other tables in a table's folder, whose files a VACUUM would take for orphans.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::ListedFile;
use lakelet_core::storage::{Location, Service};
use lakelet_core::{Context, ErrorKind, Result};
use tokio::sync::OnceCell;

use super::garbage::doubt;
use super::ownership;
use crate::catalog::TableName;
use crate::scope::Scope;

const CONCURRENT_RECORDS: usize = 16;

/// Every place that the records of one catalog name, with the table that names it. They are read once.
#[derive(Default)]
pub(crate) struct Neighbours(OnceCell<Vec<(String, Location)>>);

impl Neighbours {
    pub(crate) async fn refuse_in(
        &self,
        table: &TableName,
        folder: &Location,
        listing: &[ListedFile],
        scope: &Scope,
    ) -> Result<()> {
        if ownership::is_shared(folder, table, scope).await? {
            return Err(doubt(format!(
                "its folder {folder} is, or holds, that of a schema or a warehouse"
            )));
        }
        let own_format = scope.plugins().format_of(&table.record().await?)?.name();
        for path in listing
            .iter()
            .filter_map(|file| file.location.relative_to(folder))
        {
            for plugin in scope.plugins().formats() {
                if plugin
                    .format
                    .table_marked_by(path)
                    .is_some_and(|below| !below.is_empty() || plugin.name() != own_format)
                {
                    return Err(doubt(format!(
                        "its folder {folder} holds another table, as the file {path} shows"
                    )));
                }
            }
        }

        let places = self.0.get_or_try_init(|| places_in(table, scope)).await;
        let places = places.context(|| "cannot tell whether other tables are in its folder")?;
        let (own_name, own_folder) = (table.to_string(), plain(folder.clone()));
        match places
            .iter()
            .find(|(name, place)| *name != own_name && place.relative_to(&own_folder).is_some())
        {
            Some((name, _)) => Err(doubt(format!(
                "table {name} shares its folder {folder}, or lies in it"
            ))),
            None => Ok(()),
        }
    }
}

async fn places_in(table: &TableName, scope: &Scope) -> Result<Vec<(String, Location)>> {
    let catalog = &table.schema.catalog;
    let mut lookups = Vec::new();
    for schema in catalog.schema_names().await? {
        for name in unless_hidden(catalog.metastore.list_tables(&schema).await)? {
            lookups.push(places_of(catalog.schema(&schema).table(&name), scope).boxed());
        }
    }
    stream::iter(lookups)
        .buffered(CONCURRENT_RECORDS)
        .try_concat()
        .await
}

/// A parameter may send a table's files elsewhere than its folder.
async fn places_of(table: TableName, scope: &Scope) -> Result<Vec<(String, Location)>> {
    let Some(record) = unless_hidden(table.find().await)?.filter(|record| !record.is_link()) else {
        return Ok(Vec::new());
    };
    let named = record
        .parameters
        .values()
        .chain(&record.storage.location)
        .flat_map(|text| Location::parse(text));
    let places = named.chain(scope.plugins().folder_of(&record));
    Ok(places
        .map(|place| (table.to_string(), plain(place)))
        .collect())
}

fn unless_hidden<T: Default>(found: Result<T>) -> Result<T> {
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::NotFound) => {
            Ok(T::default())
        }
        found => found,
    }
}

/// Without what can differ between two names of one place: symbolic links, and the host of an HDFS.
fn plain(place: Location) -> Location {
    let text = match place.local_path() {
        Some(path) => path
            .canonicalize()
            .ok()
            .map(|path| path.display().to_string()),
        None => (place.service() == Service::Hdfs).then(|| format!("hdfs:///{}", place.path())),
    };
    text.and_then(|text| Location::parse(&text).ok())
        .unwrap_or(place)
}
