//! The options of one catalog, which are the same words in a config file and in ATTACH.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{check_key, values};
use crate::metastore::Metastore;
use crate::plugin::MetastorePlugin;
use crate::storage::Location;
use crate::{Context, Error, Result};

const COMMON_KEYS: [&str; 4] = ["type", "warehouse_location", "default_schema", "read_only"];

/// A catalog's options. Every key is one that its plugin declared, or one that all catalogs take.
#[derive(Clone)]
pub struct CatalogOptions {
    name: String,
    plugin: &'static MetastorePlugin,
    values: BTreeMap<String, String>,
    data_dir: Option<PathBuf>,
}

impl CatalogOptions {
    /// Checks the keys, which are in lower case and include `type`.
    pub fn new(
        name: &str,
        values: BTreeMap<String, String>,
        data_dir: Option<PathBuf>,
    ) -> Result<Self> {
        let named = values
            .get("type")
            .ok_or_else(|| Error::config("it has no `type`"))?;
        let plugin = MetastorePlugin::named(named)?;
        plugin.builder()?;
        let known = [&COMMON_KEYS, plugin.options].concat();
        values.keys().try_for_each(|key| check_key(key, &known))?;
        let options = Self {
            name: name.to_lowercase(),
            plugin,
            values,
            data_dir,
        };
        options.flag("read_only")?;
        options.parsed("warehouse_location", Location::from_user)?;
        Ok(options)
    }

    /// The catalog's name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder where embedded catalogs keep their data, if the user has one.
    pub fn data_dir(&self) -> Option<&Path> {
        self.data_dir.as_deref()
    }

    /// An option as text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// An option that is a list, or text with commas. Empty if it is not set.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.text(key)
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// An option that is `true` or `false`.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, values::flag)
    }

    /// An option such as `30s`, `500ms` or `2m`. A bare number is seconds.
    pub fn duration(&self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, values::duration)
    }

    /// The metastore that these options describe, not yet connected.
    pub fn build_metastore(&self) -> Result<Arc<dyn Metastore>> {
        self.plugin.builder()?(self)
    }

    fn parsed<T>(&self, key: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(key)
            .map(parse)
            .transpose()
            .context(|| format!("bad option `{key}`"))
    }
}

/// Leaves the values out, since some are secrets.
impl fmt::Debug for CatalogOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} catalog `{}` with {:?}",
            self.plugin.name(),
            self.name,
            self.values.keys()
        )
    }
}
