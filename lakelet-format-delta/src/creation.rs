//! Writes version 0 of a new table, and describes a table as CREATE TABLE would.

use deltalake::kernel::MetadataValue;
use lakelet_core::format::TableContext;
use lakelet_core::format::upkeep::{Adoptable, AdoptionRules};
use lakelet_core::format::{Partitioning, TableDefinition, writable};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::FileType;
use lakelet_core::storage::Location;
use lakelet_core::storage::Storage;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use std::collections::HashSet;

use crate::definition::{Definition, is_kept_by_writers};
use crate::own_files;
use crate::record;
use crate::snapshot::Snapshot;
use crate::snapshot::configure;
use crate::write::actions::{Action, CommitInfo, commit_file, lines};
use crate::write::additions;
use crate::write::logical_field;

const ADOPTION_RULES: AdoptionRules = AdoptionRules {
    file_types: &[FileType::Parquet],
    widens_types: false,
    maps_names: false,
    needs_all_bounds: true,
};

pub(crate) async fn create(
    mut definition: TableDefinition,
    storage: &Storage,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    let root = (definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let is_writable = writable::take(&mut definition.properties)?;
    let (protocol, metadata) = Definition::new(definition.clone(), None)?.into_actions();
    storage.require_empty(&root).await?;
    write_first_version(
        &root,
        "CREATE TABLE",
        [Action::Protocol(protocol), Action::MetaData(metadata)],
        staged,
    )
    .await?;
    definition.properties.retain(|key, _| key == "comment");
    Ok(record::of(definition, &root, is_writable))
}

/// Makes a table of files that exist.
pub(crate) async fn adopt(
    source: Adoptable,
    context: &TableContext,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    let root =
        (source.definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let storage = context.storage();
    require_only_own_files(&source, &root, storage).await?;
    let (protocol, metadata) = Definition::new(source.definition.clone(), None)?.into_actions();
    let (_, schema) = configure(0, &protocol, &metadata).map_err(Error::invalid)?;
    let mut actions = vec![Action::Protocol(protocol), Action::MetaData(metadata)];
    for file in source.inspect(ADOPTION_RULES, context).await?.files {
        actions.push(Action::Add(additions::add(&file, &root, &schema)?));
    }
    // The old table is not read beside any log but that of a conversion that did not finish.
    storage.delete(vec![commit_file(&root, 0)?]).await?;
    write_first_version(&root, "CONVERT", actions, staged).await?;
    Ok(record::of(source.definition, &root, None))
}

async fn require_only_own_files(
    source: &Adoptable,
    root: &Location,
    storage: &Storage,
) -> Result<()> {
    let own = HashSet::<_>::from_iter(source.files.iter().map(|(file, _)| &file.location));
    if let Some(file) = own
        .iter()
        .find(|file| file.relative_to(root).is_none_or(str::is_empty))
    {
        return Err(Adoptable::refusal(format!(
            "file {file} is not below its folder, where some readers of Delta Lake need it"
        )));
    }
    for listed in storage.list(root).await? {
        let file = root.with_path(listed.location);
        let is_data = file
            .relative_to(root)
            .is_some_and(|path| own_files::is_data(path, 0));
        if is_data
            && listed.size > 0
            && !file.file_name().starts_with(['.', '_'])
            && !own.contains(&file)
        {
            return Err(Error::unsupported(format!(
                "file {file} is in none of its partitions, and a VACUUM would delete it"
            ))
            .with_help("move it away, or register its partition with MSCK REPAIR TABLE"));
        }
    }
    Ok(())
}

async fn write_first_version(
    root: &Location,
    operation: &'static str,
    actions: impl IntoIterator<Item = Action>,
    staged: &StagedFiles,
) -> Result<()> {
    let text = lines(
        [Action::CommitInfo(CommitInfo::new(operation))]
            .into_iter()
            .chain(actions),
    )?;
    if !staged.put_if_absent(&commit_file(root, 0)?, text).await? {
        return Err(Error::invalid(format!(
            "another writer has just created a table at {root}"
        )));
    }
    Ok(())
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
