//! Keeps an overwrite from deleting other tables, and other partitions, that lie in its folders.

use std::collections::HashSet;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::metastore::{Metastore, PartitionFilter};
use lakelet_core::storage::Location;
use lakelet_core::{Error, ErrorKind, Result};

use crate::listing::Folder;
use crate::table::HiveTable;
use crate::{folders, layout};

/// Most tables have no files in subfolders, and cost no request here.
pub(super) async fn refuse_in(replaced: &[Folder], table: &HiveTable) -> Result<()> {
    let mut subfolders = HashSet::new();
    let mut parents = HashSet::new();
    for folder in replaced {
        for (file, _) in &folder.files {
            let relative = file.relative_to(&folder.location).unwrap_or_default();
            for (end, _) in relative.match_indices('/') {
                if !relative.starts_with("HIVE_UNION_SUBDIR_") {
                    subfolders.insert(folder.location.join(&relative[..end])?);
                    parents.insert(&folder.location);
                }
            }
        }
    }
    if subfolders.is_empty() {
        return Ok(());
    }
    let refusal = |folder: &Location, owner: &str| {
        let problem = format!("an overwrite would delete the files of {owner}, in folder {folder}");
        Error::invalid(problem).with_help("give the table a folder of its own")
    };
    if table.is_partitioned() {
        let going: HashSet<_> = replaced.iter().map(|old| &old.record.values).collect();
        for partition in table.partitions(&PartitionFilter::all()).await? {
            let folder = table.folder_of(&partition)?;
            if subfolders.contains(&folder) && !going.contains(&partition.values) {
                let name = table.name_of(&partition.values);
                return Err(refusal(&folder, &format!("partition {name}")));
            }
        }
    }
    let metastore = table.context.metastore().as_ref();
    for schema in metastore.list_databases().await? {
        let record = unless_denied(metastore.get_database(&schema).await)?;
        let folder = record.and_then(|record| Location::parse(&record.location?).ok());
        let is_hit = |folder: &Location| subfolders.contains(folder) || parents.contains(folder);
        if let Some(folder) = folder.filter(is_hit) {
            return Err(refusal(&folder, &format!("schema {schema}")));
        }
        for (name, folder) in table_folders(metastore, &schema).await? {
            if subfolders.contains(&folder) {
                return Err(refusal(&folder, &format!("table {schema}.{name}")));
            }
        }
    }
    Ok(())
}

async fn table_folders(metastore: &dyn Metastore, schema: &str) -> Result<Vec<(String, Location)>> {
    let folder_of = |name: String| async move {
        let record = unless_denied(metastore.get_table(schema, &name).await)?;
        let folder = record.and_then(|record| Location::parse(layout::location(&record)?).ok());
        Ok::<_, Error>(Vec::from_iter(folder.map(|folder| (name, folder))))
    };
    let names = unless_denied(metastore.list_tables(schema).await)?;
    let lookups = Vec::from_iter(names.into_iter().map(|name| folder_of(name).boxed()));
    let folders = stream::iter(lookups).buffered(folders::CONCURRENCY);
    folders.try_concat().await
}

fn unless_denied<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(T::default()),
        outcome => outcome,
    }
}
