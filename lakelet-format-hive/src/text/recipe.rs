//! Describes a text reader to a worker, by the settings that it was made from.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::Fields;
use lakelet_core::scan::ReaderRecipe;
use lakelet_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Settings, TextKind, TextReader};

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Recipe {
    pub(super) kind: TextKind,
    /// Only those that the reader asked for: a table's other properties may hold secrets.
    pub(super) settings: BTreeMap<String, String>,
}

impl Recipe {
    pub(super) fn with_columns(&self, columns: &Fields) -> Option<ReaderRecipe> {
        let mut recipe = ReaderRecipe::new("hive", serde_json::to_string(self).ok()?);
        recipe.columns = columns.clone();
        Some(recipe)
    }
}

impl TextReader {
    pub(crate) fn from_recipe(recipe: &ReaderRecipe) -> Result<Self> {
        let Recipe { kind, settings } =
            serde_json::from_str(&recipe.text).map_err(Error::internal)?;
        let setting = |key: &str| settings.get(key).map(String::as_str);
        let columns = recipe.columns.clone();
        Self::new(kind, columns, Settings(&setting), &recipe.notices)
    }
}
