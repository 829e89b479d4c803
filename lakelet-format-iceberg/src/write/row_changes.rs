//! How a table takes a change of its rows, and which entries of its manifests that takes out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakelet_core::scan::{ColumnSource, DataFile};
use lakelet_core::storage::Location;
use lakelet_core::write::{Lineage, Operation, Removal, RowChanges, RowEdits, conflict};
use lakelet_core::{Error, Result};

use super::layout::{IcebergLayout, LINEAGE};
use super::partitions;
use crate::deletes::only_data_file;
use crate::manifest::{self, Content, ListedFile};
use crate::paths::{is_same_file, within_store};
use crate::table::IcebergTable;

const COPY_ON_WRITE: &str = "copy-on-write";
const MERGE_ON_READ: &str = "merge-on-read";
const MODES: [&str; 3] = ["write.delete.mode", "write.update.mode", "write.merge.mode"];

/// Passes any other property.
pub(super) fn check_mode(key: &str, value: &str) -> Result<()> {
    if MODES.contains(&key)
        && ![COPY_ON_WRITE, MERGE_ON_READ].contains(&value.to_lowercase().as_str())
    {
        let problem = format!("`{key}` cannot be '{value}'");
        return Err(Error::invalid(problem)
            .with_help(format!("it takes '{COPY_ON_WRITE}' or '{MERGE_ON_READ}'")));
    }
    Ok(())
}

/// Where the table does not choose, deleting positions is cheaper.
pub(super) fn of(table: &IcebergTable, operation: Operation) -> Result<RowChanges> {
    let metadata = &table.metadata;
    let key = match operation {
        Operation::Update => MODES[1],
        Operation::Merge => MODES[2],
        _ => MODES[0],
    };
    let mode = metadata.property(key).unwrap_or(MERGE_ON_READ);
    check_mode(key, mode)?;
    let deletes_positions = metadata.format_version > 1
        && mode.eq_ignore_ascii_case(MERGE_ON_READ)
        && metadata
            .partition_specs
            .iter()
            .all(|spec| partitions::bind_old(metadata, spec).is_ok());
    let mut changes = RowChanges::by(if deletes_positions {
        Removal::DeletePositions
    } else {
        Removal::RewriteFiles
    });
    if metadata.format_version > 2 {
        let source = |(id, name): (i32, &str)| {
            let mut source = ColumnSource::default();
            source.field_id = Some(id);
            source.names = vec![name.to_owned()];
            source
        };
        changes.lineage = Some(Lineage {
            sources: LINEAGE.map(source),
            layout: Arc::new(IcebergLayout::new(table, &LINEAGE)?),
        });
    }
    Ok(changes)
}

/// The current snapshot's entries for some planned files, in their order.
pub(super) async fn entries_of(
    table: &IcebergTable,
    files: &[&DataFile],
) -> Result<Vec<ListedFile>> {
    let wanted: HashSet<_> = files.iter().map(|file| &file.location).collect();
    let mut found = HashMap::<Location, ListedFile>::new();
    for entry in manifest::entries(table, &manifest::current(table).await?, false).await? {
        let location = table.paths.resolve(&entry.path)?;
        if wanted.contains(&location) {
            found.insert(location, entry);
        }
    }
    let entry = |file: &&DataFile| found.get(&file.location).cloned();
    let entries = files.iter().map(entry).collect::<Option<_>>();
    entries.ok_or_else(|| conflict("removed a file that the statement changes"))
}

/// The data files that go, and the delete files that nothing needs afterwards.
pub(super) struct Superseded {
    /// By the path [`within_store`]: the path of each changed data file, and whether it goes.
    changed: HashMap<String, Vec<(String, bool)>>,
    drops_all: bool,
}

impl Superseded {
    pub(super) async fn of(
        edits: &RowEdits,
        table: &IcebergTable,
        data_files: u64,
    ) -> Result<Self> {
        let dropped = edits.dropped.iter().map(Arc::as_ref);
        let files = Vec::from_iter(
            dropped.chain(edits.thinned.iter().map(|thinned| thinned.file.as_ref())),
        );
        let mut changed = HashMap::<_, Vec<_>>::new();
        for (place, entry) in entries_of(table, &files).await?.iter().enumerate() {
            let same = changed
                .entry(within_store(&entry.path).to_owned())
                .or_default();
            same.push((entry.path.to_string(), place < edits.dropped.len()));
        }
        let drops_all = edits.dropped.len() as u64 == data_files;
        Ok(Self { changed, drops_all })
    }

    /// A thinned file's new deletes include those that it had.
    pub(super) fn includes(&self, entry: &ListedFile) -> bool {
        let find = |path: &str| {
            self.changed
                .get(within_store(path))?
                .iter()
                .find(|(own, _)| is_same_file(own, path))
        };
        match entry.content {
            Content::Data => find(&entry.path).is_some_and(|(_, is_dropped)| *is_dropped),
            _ => self.drops_all || only_data_file(entry).and_then(find).is_some(),
        }
    }
}
