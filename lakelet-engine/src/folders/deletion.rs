//! Deletes what a dropped table or partition leaves in its folder, and nothing else that is there.

use std::collections::HashSet;

use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Location;
use lakelet_core::{ErrorKind, Result};
use object_store::ObjectMeta;

use crate::catalog::TableName;
use crate::scope::Scope;

/// What is to go from one folder.
pub(crate) struct Deletion {
    folder: Location,
    own: Vec<Location>,
    /// One of the files that stay, if any do.
    foreign_file: Option<Location>,
}

impl Deletion {
    /// For folders at or below the table's. Call it while the records are still there.
    pub(crate) async fn plan(
        table: &TableName,
        record: &TableRecord,
        folders: Vec<Location>,
        scope: &Scope,
    ) -> Result<Vec<Self>> {
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let mut listings = Vec::new();
        for folder in folders {
            let files = match scope.storage.list(&folder).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                listing => listing?,
            };
            let locate = |file: ObjectMeta| (folder.with_path(file.location), file.size);
            let files = Vec::from_iter(files.into_iter().map(locate));
            listings.push((folder, files));
        }
        let all = listings.iter().flat_map(|(_, files)| files);
        let all = all.map(|(file, _)| file.clone()).collect();
        let format = scope.plugins().format_of(record)?.format;
        let own = format.own_files(record, all, scope.table_context(table));
        let own: HashSet<_> = own.await?.into_iter().collect();

        let plan = |(folder, files): (Location, Vec<(Location, u64)>)| {
            let (own, others): (Vec<_>, Vec<_>) =
                files.into_iter().partition(|(file, _)| own.contains(file));
            let foreign_file = (others.into_iter()).find(|(file, size)| !is_marker(file, *size));
            Self {
                folder,
                own: own.into_iter().map(|(file, _)| file).collect(),
                foreign_file: foreign_file.map(|(file, _)| file),
            }
        };
        Ok(listings.into_iter().map(plan).collect())
    }

    pub(crate) async fn run(mut self, table: &TableName, scope: &Scope) -> Result<()> {
        let storage = &scope.storage;
        let folder = &self.folder;
        let Some(foreign_file) = self.foreign_file else {
            return storage.delete_folder(folder).await;
        };
        self.own.retain(|file| !is_behind_link(file, folder));
        storage.delete(self.own).await?;
        scope.notices.push(format!(
            "folder {folder} stays, since it holds files that are not those of {table}, such as {}",
            foreign_file.relative_to(folder).unwrap_or_default()
        ));
        Ok(())
    }
}

/// An empty file marks a folder or the end of a job, and a killed statement leaves hidden ones.
fn is_marker(file: &Location, size: u64) -> bool {
    size == 0 || file.file_name().starts_with(".lakelet-")
}

/// A listing of local disk follows symbolic links, to files that are not in the folder at all.
pub(super) fn is_behind_link(file: &Location, folder: &Location) -> bool {
    let (Some(file), Some(folder)) = (file.local_path(), folder.local_path()) else {
        return false;
    };
    let parents = file.ancestors().skip(1);
    parents
        .take_while(|parent| parent.starts_with(&folder))
        .any(|parent| parent.is_symlink())
}
