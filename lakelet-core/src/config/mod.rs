//! The options of one catalog, which are the same words in a config file and in ATTACH.

mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::values::{duration, flag, quantity, size};
use crate::{Context, Error, Result};

/// A catalog's options. A plugin is given only the keys that it declared, and those of every catalog.
#[derive(Clone)]
pub struct CatalogOptions {
    name: String,
    values: BTreeMap<String, String>,
    data_dir: Option<PathBuf>,
}

impl CatalogOptions {
    /// The keys are in lower case, and include `type`.
    pub fn new(
        name: &str,
        values: BTreeMap<String, String>,
        data_dir: Option<PathBuf>,
    ) -> Result<Self> {
        if !values.contains_key("type") {
            return Err(Error::config("it has no `type`"));
        }
        Ok(Self {
            name: name.to_lowercase(),
            values,
            data_dir,
        })
    }

    /// The same, with these values where it has none of its own.
    pub fn or(&self, mut values: BTreeMap<String, String>) -> Self {
        values.extend(self.values.clone());
        Self {
            values,
            ..self.clone()
        }
    }

    /// The value of `type`.
    pub(crate) fn catalog_type(&self) -> &str {
        self.text("type").unwrap_or_default()
    }

    pub(crate) fn check_keys(&self, known: &[&str]) -> Result<()> {
        self.values.keys().try_for_each(|key| check_key(key, known))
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

    /// An option without the spaces around it. An empty one counts as none.
    pub fn given(&self, key: &str) -> Option<&str> {
        self.text(key)
            .map(str::trim)
            .filter(|text| !text.is_empty())
    }

    /// An option that goes into a header. The error does not quote it.
    pub fn token(&self, key: &str) -> Result<Option<String>> {
        match self.given(key) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::config(format!(
                    "`{key}` has a space or another character that no key has"
                )))
            }
            value => Ok(value.map(str::to_owned)),
        }
    }

    /// An option that is a list, or text with commas. Empty if it is not set.
    pub fn list(&self, key: &str) -> Vec<&str> {
        let items = self.text(key).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).collect()
    }

    /// An option that is `true` or `false`.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, values::flag)
    }

    /// An option such as `30s`, `500ms` or `2m`. A bare number is seconds.
    pub fn duration(&self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, values::duration)
    }

    pub(crate) fn parsed<T>(&self, key: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let parsed = self.text(key).map(parse).transpose();
        parsed.context(|| format!("bad option `{key}`"))
    }
}

/// Leaves the values out, since some are secrets.
impl fmt::Debug for CatalogOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.catalog_type();
        let keys = self.values.keys();
        write!(f, "{kind} catalog `{}` with {keys:?}", self.name)
    }
}

/// Refuses an unknown key, and suggests the nearest.
pub fn check_key(key: &str, known: &[&str]) -> Result<()> {
    if known.contains(&key) {
        return Ok(());
    }
    let error = Error::config(format!("unknown key `{key}`"))
        .with_help(format!("the keys are: {}", known.join(", ")));
    Err(error.suggesting(key, known))
}
