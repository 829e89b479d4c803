//! The folders of a warehouse. Their names keep their case, and are found in any.

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::storage::{FolderClaim, Location, Storage};
use lakelet_core::{Error, Result};

const DATABASE_ENDING: &str = ".db";
pub(crate) const SCHEMA_FOLDER: &str = "schema";
const CONCURRENT_LISTINGS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Warehouse {
    pub(crate) root: Location,
    pub(crate) storage: Storage,
}

impl Warehouse {
    /// Each by its name in lower case.
    pub(crate) async fn databases(&self) -> Result<Vec<(String, Location)>> {
        let named = |(name, folder): (String, _)| {
            Some((name.strip_suffix(DATABASE_ENDING)?.to_owned(), folder))
        };
        Ok(self
            .folders_in(&self.root)
            .await?
            .into_iter()
            .filter_map(named)
            .collect())
    }

    pub(crate) async fn database(&self, name: &str) -> Result<Option<Location>> {
        only_named(name, self.databases().await?, self.folder_for(name))
    }

    /// Where a database is that has this very name. `None` if no folder can have it.
    pub(crate) fn folder_for(&self, database: &str) -> Option<Location> {
        child(&self.root, &format!("{database}{DATABASE_ENDING}"))
    }

    pub(crate) async fn tables(&self, database: &Location) -> Result<Vec<(String, Location)>> {
        self.only_tables(self.folders_in(database).await?).await
    }

    pub(crate) async fn table(&self, database: &str, name: &str) -> Result<Option<Location>> {
        let usual = self
            .folder_for(database)
            .and_then(|folder| child(&folder, name));
        if let Some(usual) = &usual
            && self.is_table(usual).await?
        {
            return Ok(Some(usual.clone()));
        }
        let Some(database) = self.database(database).await? else {
            return Ok(None);
        };
        let mut alike = self.folders_in(&database).await?;
        alike.retain(|(other, _)| other == name);
        only_named(name, self.only_tables(alike).await?, child(&database, name))
    }

    async fn only_tables(
        &self,
        folders: Vec<(String, Location)>,
    ) -> Result<Vec<(String, Location)>> {
        let check = |named: (String, Location)| async move {
            Ok(Vec::from_iter(
                self.is_table(&named.1).await?.then_some(named),
            ))
        };
        stream::iter(folders)
            .map(check)
            .buffered(CONCURRENT_LISTINGS)
            .try_concat()
            .await
    }

    /// One that Lakelet is still creating is none.
    async fn is_table(&self, folder: &Location) -> Result<bool> {
        let listing = self.storage.list_top(folder).await?;
        let files = listing
            .objects
            .iter()
            .filter_map(|file| file.location.filename());
        let mut folders = listing.common_prefixes.iter();
        Ok(
            folders.any(|folder| folder.filename() == Some(SCHEMA_FOLDER))
                && !FolderClaim::is_unfinished(files),
        )
    }

    async fn folders_in(&self, parent: &Location) -> Result<Vec<(String, Location)>> {
        let paths = self
            .storage
            .list_top(parent)
            .await?
            .common_prefixes
            .into_iter();
        let folders = paths.map(|path| parent.with_path(path));
        Ok(folders
            .map(|folder| (folder.file_name().to_lowercase(), folder))
            .collect())
    }
}

fn child(parent: &Location, name: &str) -> Option<Location> {
    let is_plain = !matches!(name, "" | "." | "..") && !name.contains(['/', '\\']);
    parent.join(name).ok().filter(|_| is_plain)
}

/// Of several that differ only in case, the `exact` one.
fn only_named(
    name: &str,
    mut folders: Vec<(String, Location)>,
    exact: Option<Location>,
) -> Result<Option<Location>> {
    folders.retain(|(other, _)| other == name);
    match folders.as_slice() {
        all if all.iter().any(|(_, folder)| Some(folder) == exact.as_ref()) => Ok(exact),
        [(_, one), (_, other), ..] => Err(Error::unsupported(format!(
            "the folders {one} and {other} differ only in case"
        ))),
        _ => Ok(folders.pop().map(|(_, folder)| folder)),
    }
}
