//! Writes version 0 of a new table, and describes a table as CREATE TABLE would.

use deltalake::kernel::MetadataValue;
use lakelet_core::format::{Partitioning, TableDefinition, writable};
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Storage;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use crate::definition::{Definition, is_kept_by_writers};
use crate::record;
use crate::snapshot::Snapshot;
use crate::write::actions::{Action, CommitInfo, commit_file, lines};
use crate::write::logical_field;

pub(crate) async fn create(
    mut definition: TableDefinition,
    storage: &Storage,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    let root = (definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let is_writable = writable::take(&mut definition.properties)?;
    let (protocol, metadata) = Definition::new(definition.clone(), None)?.into_actions();
    let actions = [
        Action::CommitInfo(CommitInfo::new("CREATE TABLE")),
        Action::Protocol(protocol),
        Action::MetaData(metadata),
    ];

    storage.require_empty(&root).await?;
    let file = commit_file(&root, 0)?;
    if !staged.put_if_absent(&file, lines(actions)?).await? {
        let problem = format!("another writer has just created a table at {root}");
        return Err(Error::invalid(problem));
    }
    definition.properties.retain(|key, _| key == "comment");
    Ok(record::of(definition, &root, is_writable))
}

/// The reverse of [`create`].
pub(crate) fn definition_of(table: &Snapshot) -> Result<TableDefinition> {
    let mut definition = TableDefinition::default();
    for column in table.schema.fields() {
        let comment = match column.metadata.get("comment") {
            Some(MetadataValue::String(text)) => Some(text.as_str()),
            _ => None,
        };
        definition.add_column(&logical_field(column)?, comment)?;
    }
    let key = |column: &usize| Partitioning::by(table.schema.arrow.field(*column).name());
    definition.partitioning = table.schema.partition_columns.iter().map(key).collect();
    definition.properties.extend(table.properties().clone());
    definition
        .properties
        .retain(|key, _| !is_kept_by_writers(key));
    let comment = table.metadata["description"].as_str();
    let comment = comment.map(|text| ("comment".into(), text.into()));
    definition.properties.extend(comment);
    Ok(definition)
}
