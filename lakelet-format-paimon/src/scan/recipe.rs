//! Describes a split that needs merging to a worker, which then reads no metadata of its own.

use std::sync::Arc;

use lakelet_core::format::parse_deep_json;
use lakelet_core::scan::{FileReader, ReaderRecipe};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result};
use paimon::DataSplit;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FileSchemas;
use super::merged::MergedFiles;
use crate::branch::Branch;
use crate::schema::Schema;
use crate::snapshot::Snapshot;
use crate::version::Version;

#[derive(Deserialize, Serialize)]
struct Recipe {
    root: String,
    branch: String,
    snapshot: Value,
    schema: Arc<Schema>,
    file_schemas: FileSchemas,
    split: DataSplit,
}

pub(super) fn of(
    version: &Version,
    schemas: &FileSchemas,
    split: &DataSplit,
) -> Option<ReaderRecipe> {
    let mut file_schemas = schemas.clone();
    file_schemas.retain(|id, _| split.data_files().iter().any(|file| file.schema_id == *id));
    let recipe = Recipe {
        root: version.branch.root.to_string(),
        branch: version.branch.name.clone(),
        snapshot: version.snapshot.as_ref()?.json.clone(),
        schema: Arc::clone(&version.schema),
        file_schemas,
        split: split.clone(),
    };
    let text = serde_json::to_string(&recipe).ok()?;
    Some(ReaderRecipe::new("paimon", text))
}

pub(crate) fn reader_from(recipe: &ReaderRecipe, storage: &Storage) -> Result<Arc<dyn FileReader>> {
    let recipe: Recipe = parse_deep_json(recipe.text.as_bytes()).map_err(Error::internal)?;
    let branch = Branch::unlisted(storage, &Location::parse(&recipe.root)?, &recipe.branch)?;
    let snapshot = Snapshot::parse(recipe.snapshot.to_string().as_bytes())?;
    let version = Version::of(&Arc::new(branch), recipe.schema, Arc::new(snapshot));
    let merged = MergedFiles::new(&Arc::new(version), Arc::new(recipe.file_schemas), None);
    Ok(merged.of_split(&recipe.split)?.reader)
}
