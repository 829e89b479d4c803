//! The plugins of a program, collected once.

use std::sync::Arc;

use super::{FormatPlugin, MetastorePlugin};
use crate::config::CatalogOptions;
use crate::context::Settings;
use crate::metastore::Metastore;
use crate::scan::{FileReader, FileType, ReaderRecipe};
use crate::storage::{Location, Storage};
use crate::{Error, Result};

const KEYS_OF_EVERY_CATALOG: [&str; 4] =
    ["type", "warehouse_location", "default_schema", "read_only"];

/// Plugins and their stand-ins, by name, so that nothing depends on the linker's order.
#[derive(Clone, Debug, Default)]
pub struct Plugins {
    pub(super) metastores: Vec<&'static MetastorePlugin>,
    pub(super) formats: Vec<&'static FormatPlugin>,
}

impl Plugins {
    /// Those that this program's crates have registered.
    pub fn linked() -> Self {
        let mut metastores = Vec::from_iter(inventory::iter::<MetastorePlugin>);
        metastores.sort_by_key(|plugin| plugin.name);
        let mut formats = Vec::from_iter(inventory::iter::<FormatPlugin>);
        formats.sort_by_key(|plugin| plugin.name);
        Self {
            metastores,
            formats,
        }
    }

    /// Without the stand-ins.
    pub fn metastores(&self) -> impl Iterator<Item = &'static MetastorePlugin> {
        let all = self.metastores.iter().copied();
        all.filter(|plugin| plugin.build.is_some())
    }

    /// Without the stand-ins.
    pub fn formats(&self) -> impl Iterator<Item = &'static FormatPlugin> {
        let all = self.formats.iter().copied();
        all.filter(|plugin| !plugin.left_out)
    }

    /// The keys that SET takes besides DataFusion's.
    pub fn settings(&self) -> impl Iterator<Item = &'static str> {
        let of_formats = self.formats().flat_map(|plugin| plugin.format.settings());
        Settings::own_keys().into_iter().chain(of_formats.copied())
    }

    /// The type of catalog that a bare URI selects.
    pub fn type_of_uri(&self, uri: &str) -> Option<&'static str> {
        let (scheme, _) = uri.split_once("://")?;
        let mut all = self.metastores.iter();
        Some(
            all.find(|plugin| {
                plugin.uri_scheme == Some(scheme) || plugin.aliases.contains(&scheme)
            })?
            .name,
        )
    }

    /// Checks a catalog's options, and makes its metastore, which is not yet connected.
    pub fn build_metastore(&self, options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        let plugin = self.metastore_named(options.catalog_type())?;
        let build = plugin.builder()?;
        options.check_keys(&[&KEYS_OF_EVERY_CATALOG, plugin.options].concat())?;
        options.flag("read_only")?;
        options.parsed("warehouse_location", Location::from_user)?;
        build(options)
    }

    /// The reader that a recipe describes, for a worker.
    pub fn reader_from(
        &self,
        recipe: &ReaderRecipe,
        storage: &Storage,
    ) -> Result<Arc<dyn FileReader>> {
        if let Some(file_type) = FileType::of_recipe(recipe) {
            return file_type.reader();
        }
        let name = &recipe.format;
        let missing = || Error::unsupported(format!("the worker has no format `{name}`"));
        let plugin = self.formats().find(|plugin| plugin.name == name);
        let plugin = plugin.ok_or_else(missing)?;
        plugin.format.reader_from(recipe, storage)
    }

    fn metastore_named(&self, name: &str) -> Result<&'static MetastorePlugin> {
        let names =
            |plugin: &'static MetastorePlugin| plugin.aliases.iter().copied().chain([plugin.name]);
        let all = self.metastores.iter().copied();
        let found = all
            .clone()
            .find(|plugin| names(plugin).any(|known| known.eq_ignore_ascii_case(name)));
        found.ok_or_else(|| {
            let built = Vec::from_iter(self.metastores().map(MetastorePlugin::name));
            Error::config(format!("unknown catalog type `{name}`"))
                .with_help(format!("this build has: {}", built.join(", ")))
                .suggesting(name, all.flat_map(names))
        })
    }
}

impl CatalogOptions {
    /// [`Plugins::build_metastore`] among the linked plugins, for a metastore's tests.
    pub fn build_metastore(&self) -> Result<Arc<dyn Metastore>> {
        Plugins::linked().build_metastore(self)
    }
}
