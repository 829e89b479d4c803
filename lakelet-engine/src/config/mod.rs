//! An engine's settings: gathered from layers, then checked without connecting to anything.

mod layers;
mod server;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use datafusion::arrow::array::timezone::Tz;
use lakelet_core::config::{CatalogOptions, check_key, flag};
use lakelet_core::plugin::Plugins;
use lakelet_core::storage::Secret;
use lakelet_core::{Context, Error, Result};

pub use self::layers::ConfigBuilder;
use self::layers::Setting;
pub use self::server::ServerConfig;
pub(crate) use self::values::MAX_THREADS;

const TOP_KEYS: [&str; 7] = [
    "default_catalog",
    "default_schema",
    "read_only",
    "engine",
    "catalogs",
    "secrets",
    "server",
];
const ENGINE_KEYS: [&str; 4] = ["memory_limit", "threads", "spill_dir", "time_zone"];

/// Checked settings, from which an engine is built.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) default_catalog: Option<String>,
    pub(crate) default_schema: Option<String>,
    pub(crate) read_only: bool,
    pub(crate) memory_limit: usize,
    pub(crate) threads: usize,
    pub(crate) spill_dir: Option<PathBuf>,
    pub(crate) time_zone: String,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) catalogs: Vec<CatalogOptions>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) server: ServerConfig,
    pub(crate) plugins: Plugins,
    entries: Vec<ConfigEntry>,
}

/// One effective setting, fit to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its dotted key, such as `catalogs.prod.uri`.
    pub key: String,
    /// Its value, masked if it is a secret.
    pub value: String,
    /// The file, variable or flag that set it, or `default`.
    pub origin: String,
}

impl Config {
    /// Starts from the defaults alone. [`ConfigBuilder::standard`] also reads files and the environment.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// Every effective setting, by key.
    pub fn entries(&self) -> &[ConfigEntry] {
        &self.entries
    }

    /// How many bytes all queries may hold together.
    pub fn memory_limit(&self) -> usize {
        self.memory_limit
    }

    /// How many threads a query may keep busy.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The folder where embedded catalogs keep their data, if the user has one.
    pub fn data_dir(&self) -> Option<&std::path::Path> {
        self.data_dir.as_deref()
    }

    /// The `[server]` section.
    pub fn server(&self) -> &ServerConfig {
        &self.server
    }

    fn check(settings: &[Setting], data_dir: Option<PathBuf>, plugins: Plugins) -> Result<Self> {
        let mut config = Self {
            plugins,
            data_dir,
            entries: settings.iter().map(Setting::entry).collect(),
            ..Self::default()
        };
        let mut catalogs = BTreeMap::<&str, Vec<&Setting>>::new();
        let mut secrets = catalogs.clone();
        for setting in settings {
            match setting.path.as_slice() {
                [section, name, _] if section == "catalogs" => {
                    catalogs.entry(name).or_default().push(setting)
                }
                [section, name, _] if section == "secrets" => {
                    secrets.entry(name).or_default().push(setting)
                }
                _ => config.apply(setting).context(|| setting.describe())?,
            }
        }
        for (name, settings) in catalogs {
            config.catalogs.push(section(&settings, |values| {
                let options = CatalogOptions::new(name, values, config.data_dir.clone())?;
                config.plugins.build_metastore(&options).map(|_| options)
            })?);
        }
        for (name, settings) in secrets {
            (config.secrets).push(section(&settings, |values| Secret::new(name, &values))?);
        }
        let is_default = |setting: &&Setting| setting.path == ["default_catalog"];
        if let Some(default) = settings.iter().find(is_default) {
            let names = || config.catalogs.iter().map(CatalogOptions::name);
            if !names().any(|name| name.eq_ignore_ascii_case(&default.value)) {
                let error = Error::config(format!("no catalog is named `{}`", default.value));
                let error = error.suggesting(&default.value, names());
                return Err(error.context(default.describe()));
            }
        }
        Ok(config)
    }

    fn apply(&mut self, setting: &Setting) -> Result<()> {
        let value = setting.value.as_str();
        match Vec::from_iter(setting.path.iter().map(String::as_str)).as_slice() {
            ["default_catalog"] => self.default_catalog = Some(value.to_lowercase()),
            ["default_schema"] => self.default_schema = Some(value.to_lowercase()),
            ["read_only"] => self.read_only = flag(value)?,
            ["engine", "memory_limit"] => self.memory_limit = values::memory(value)?,
            ["engine", "threads"] => self.threads = values::count(value, 1..=MAX_THREADS)?,
            ["engine", "spill_dir"] => self.spill_dir = Some(value.into()),
            ["engine", "time_zone"] if value.parse::<Tz>().is_ok() => self.time_zone = value.into(),
            ["engine", "time_zone"] => {
                return Err(Error::config(format!("'{value}' is not a time zone")));
            }
            ["server", rest @ ..] => self.server.apply(rest, setting)?,
            ["engine", key, ..] => check_key(key, &ENGINE_KEYS).and_then(|()| Err(misplaced()))?,
            [key, ..] => check_key(key, &TOP_KEYS).and_then(|()| Err(misplaced()))?,
            [] => {}
        }
        Ok(())
    }
}

/// What `build` makes of the keys of one `[catalogs.NAME]` or `[secrets.NAME]`.
fn section<T>(
    settings: &[&Setting],
    build: impl FnOnce(BTreeMap<String, String>) -> Result<T>,
) -> Result<T> {
    let values = (settings.iter()).map(|setting| (setting.path[2].clone(), setting.value.clone()));
    build(values.collect()).context(|| {
        let origins = BTreeSet::from_iter(settings.iter().map(|setting| setting.origin.as_str()));
        let origins = Vec::from_iter(origins).join(" and ");
        let name = settings[0].path[..2].join(".");
        format!("bad settings for `{name}` in {origins}")
    })
}

/// The settings that hold unless a layer says otherwise.
fn defaults(plugins: &Plugins) -> Vec<(String, String)> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut defaults = vec![
        ("read_only".into(), "false".into()),
        ("engine.memory_limit".into(), "70%".into()),
        ("engine.threads".into(), threads.to_string()),
        ("engine.time_zone".into(), "UTC".into()),
    ];
    for plugin in plugins.metastores() {
        if plugin.is_always_attached() {
            let name = plugin.name();
            defaults.push((format!("catalogs.{name}.type"), name.into()));
            defaults.push(("default_catalog".into(), name.into()));
        }
    }
    defaults
}

fn misplaced() -> Error {
    Error::config("it is at the wrong depth").with_help(
        "the sections are [engine], [server], [catalogs.NAME] and [secrets.NAME], and they hold plain values",
    )
}
