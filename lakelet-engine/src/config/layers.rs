//! Merges files, the environment and flags, remembering where each value came from.

use std::path::{Path, PathBuf};

use figment::providers::{Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};
use lakelet_core::plugin::Plugins;
use lakelet_core::{Error, Result, redaction};

use super::{Config, ConfigEntry, TOP_KEYS};

const FILE_NAME: &str = "lakelet.toml";

/// Layers of settings, each winning over those before it. Errors wait for [`ConfigBuilder::build`].
#[must_use]
pub struct ConfigBuilder {
    layers: Result<Figment>,
    data_dir: Option<PathBuf>,
    plugins: Plugins,
}

impl Default for ConfigBuilder {
    fn default() -> Self {
        let mut builder = Self {
            layers: Ok(Figment::new()),
            data_dir: dirs::data_dir().map(|dir| dir.join("lakelet")),
            plugins: Plugins::linked(),
        };
        for (key, value) in super::defaults(&builder.plugins) {
            builder = builder.set(&key, value, "default");
        }
        builder
    }
}

impl ConfigBuilder {
    /// The layers that the command line reads: the system's and the user's `lakelet.toml` (or the one
    /// in `LAKELET_HOME`), then `file` (or `LAKELET_CONFIG`), then the environment.
    pub fn standard(file: Option<&Path>) -> Self {
        let variable = |name| {
            let value = std::env::var_os(name)?;
            (!value.is_empty()).then(|| PathBuf::from(value))
        };
        let mut builder = Self::default();
        let mut folders = vec![PathBuf::from("/etc/lakelet")];
        folders.extend(dirs::config_dir().map(|dir| dir.join("lakelet")));
        if let Some(home) = variable("LAKELET_HOME") {
            builder = builder.data_dir(&home);
            folders = vec![home];
        }
        let usual = folders.iter().map(|folder| folder.join(FILE_NAME));
        let chosen = file.map(Path::to_owned).or(variable("LAKELET_CONFIG"));
        for path in usual.filter(|path| path.exists()).chain(chosen) {
            builder = builder.file(&path);
        }
        let text = |text: std::ffi::OsString| text.into_string().ok();
        let variables = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value)));
        builder.environment(variables)
    }

    /// Where embedded catalogs keep their data, in place of the user's data folder.
    pub fn data_dir(self, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        Self {
            data_dir: Some(std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned())),
            ..self
        }
    }

    /// Adds a TOML file, which must exist.
    pub fn file(self, path: &Path) -> Self {
        let origin = path.display().to_string();
        match std::fs::read(path).map_err(Error::config).and_then(decode) {
            Ok(text) => self.toml(&text, &origin),
            Err(error) => self.add(Err(error.context(format!("cannot read {origin}"))), &origin),
        }
    }

    /// Adds TOML text. Errors and listings name it `origin`.
    pub fn toml(self, text: &str, origin: &str) -> Self {
        let parsed = Toml::from_str::<Dict>(text.trim_start_matches('\u{feff}')).map_err(|error| {
            // The error's own text quotes the line, which may hold a secret.
            let start = error.span().map_or(0, |span| span.start);
            let before = text.as_bytes().get(..start).unwrap_or_default();
            let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
            Error::config(error.message().trim().replace('\n', ", "))
                .context(format!("{origin} is not valid TOML at line {line}"))
        });
        self.add(parsed, origin)
    }

    /// Sets one dotted key, such as `engine.threads`. Errors and listings name `origin` as its source.
    pub fn set(self, key: &str, value: impl Into<String>, origin: &str) -> Self {
        let nested = figment::util::nest(key, Value::from(value.into()));
        self.add(Ok(nested.into_dict().unwrap_or_default()), origin)
    }

    /// Attaches the metastore at a URI such as `thrift://host:9083`, under the name of its type, as the
    /// default catalog.
    pub fn metastore_uri(self, uri: &str, origin: &str) -> Self {
        let Some(name) = self.plugins.type_of_uri(uri) else {
            let problem = format!("'{uri}' is not the URI of a metastore that this build knows");
            return self.add(Err(Error::config(problem)), origin);
        };
        self.set(&format!("catalogs.{name}.type"), name, origin)
            .set(&format!("catalogs.{name}.uri"), uri, origin)
            .set("default_catalog", name, origin)
    }

    /// Merges the layers and checks every key and value. It connects to nothing.
    pub fn build(self) -> Result<Config> {
        let layers = self.layers?;
        let mut settings = Vec::new();
        let merged = layers.find_value("").map_err(Error::config)?;
        flatten(&layers, Vec::new(), &merged, &mut settings);
        Config::check(&settings, self.data_dir, self.plugins)
    }

    /// Every value stays text, so that an id of digits keeps its leading zeros.
    fn environment(mut self, variables: impl Iterator<Item = (String, String)>) -> Self {
        for (name, value) in variables {
            let key = name.strip_prefix("LAKELET_").unwrap_or_default();
            let key = key.to_lowercase().replace("__", ".");
            // Scripts have their own LAKELET_ variables, so only what looks like a setting counts.
            let is_near = |known| known != "server" && strsim::levenshtein(known, &key) <= 2;
            if key.contains('.') || TOP_KEYS.into_iter().any(is_near) {
                self = self.set(&key, value, &name);
            }
        }
        self
    }

    fn add(self, values: Result<Dict>, origin: &str) -> Self {
        let merged = |layers: Figment| {
            Ok(layers.merge(Layer {
                origin: origin.to_owned(),
                values: lower_keys(values?),
            }))
        };
        Self {
            layers: self.layers.and_then(merged),
            ..self
        }
    }
}

/// The text of a file in UTF-8, or in the UTF-16 that Windows tools write, with lines that end in LF.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (units, rest) = bytes.as_chunks();
        let units: Vec<_> = units.iter().copied().map(unit).collect();
        let text = String::from_utf16(&units).ok().filter(|_| rest.is_empty());
        text.ok_or_else(|| "it is not valid UTF-16".to_owned())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(&bytes).map(str::to_owned).map_err(|error| {
            let lines = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n');
            format!("it is not valid UTF-8 at line {}", lines.count())
        }),
    };
    let text = text.map_err(|cause| Error::config(cause).with_help("save it as UTF-8"))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

struct Layer {
    origin: String,
    values: Dict,
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.origin.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.values.clone()))
    }
}

/// Names ignore case, so `LAKELET_CATALOGS__PROD__URI` must reach `[catalogs.Prod]`.
fn lower_keys(values: Dict) -> Dict {
    let lower = |value| match value {
        Value::Dict(tag, inner) => Value::Dict(tag, lower_keys(inner)),
        other => other,
    };
    values
        .into_iter()
        .map(|(key, value)| (key.to_lowercase(), lower(value)))
        .collect()
}

/// One value after merging. It has no `Debug`, since it may be a secret.
pub(super) struct Setting {
    pub(super) path: Vec<String>,
    pub(super) value: String,
    /// If it was written as a list.
    list: Option<Vec<String>>,
    pub(super) origin: String,
}

impl Setting {
    /// Those of a list, or of text with commas.
    pub(super) fn items(&self) -> impl Iterator<Item = &str> {
        let items: Vec<_> = match &self.list {
            Some(items) => items.iter().map(String::as_str).collect(),
            None => self.value.split(',').map(str::trim).collect(),
        };
        items.into_iter()
    }

    pub(super) fn describe(&self) -> String {
        format!("bad setting `{}` in {}", self.path.join("."), self.origin)
    }

    pub(super) fn entry(&self) -> ConfigEntry {
        let is_hash = self.path.starts_with(&["server".into(), "users".into()]);
        let value = match self.path.last() {
            Some(name) if !is_hash => redaction::property(name, &self.value),
            _ => redaction::MASK.into(),
        };
        ConfigEntry {
            key: self.path.join("."),
            value,
            origin: self.origin.clone(),
        }
    }
}

fn flatten(layers: &Figment, path: Vec<String>, value: &Value, settings: &mut Vec<Setting>) {
    if let Value::Dict(_, inner) = value {
        for (key, value) in inner {
            let inner_path = [path.as_slice(), std::slice::from_ref(key)].concat();
            flatten(layers, inner_path, value, settings);
        }
    } else {
        let metadata = layers.get_metadata(value.tag());
        let origin = metadata.map(|metadata| metadata.name.to_string());
        settings.push(Setting {
            path,
            value: as_text(value),
            list: (value.as_array()).map(|items| items.iter().map(as_text).collect()),
            origin: origin.unwrap_or_default(),
        });
    }
}

/// A list becomes comma-separated, as it would be written in the environment or in ATTACH.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(_, text) => text.clone(),
        Value::Bool(_, flag) => flag.to_string(),
        Value::Array(_, items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        _ => (value.to_i128().map(|whole| whole.to_string()))
            .or_else(|| value.to_f64().map(|number| number.to_string()))
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(config: &Config, key: &str) -> (String, String) {
        let entry = config
            .entries()
            .iter()
            .find(|entry| entry.key == key)
            .unwrap();
        (entry.value.clone(), entry.origin.clone())
    }

    #[test]
    fn later_layers_win_and_digits_stay_text() {
        let variables = [
            ("LAKELET_SECRETS__S__KEY_ID", "00123"),
            ("LAKELET_ENGINE__THREADS", "3"),
            ("LAKELET_BIN", "x"),
        ];
        let config = Config::builder()
            .toml("[engine]\nthreads = 5\nmemory_limit = '1GiB'\n[secrets.S]\ntype = 's3'\nkey_id = 'a'\nsecret = 'hush'", "a.toml")
            .environment(variables.into_iter().map(|(name, value)| (name.into(), value.into())))
            .build()
            .unwrap();
        assert_eq!(config.threads(), 3);
        assert_eq!(
            entry(&config, "engine.memory_limit"),
            ("1GiB".into(), "a.toml".into())
        );
        assert_eq!(
            entry(&config, "secrets.s.key_id"),
            ("00123".into(), "LAKELET_SECRETS__S__KEY_ID".into())
        );
        assert!(!format!("{config:?}").contains("hush"));
    }

    #[test]
    fn an_unknown_key_names_its_file_and_the_nearest_key() {
        let error = Config::builder()
            .toml("[engine]\nthread = 5", "a.toml")
            .build()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("`engine.thread` in a.toml")
                && error.contains("did you mean `threads`?"),
            "{error}"
        );
    }

    #[test]
    fn a_syntax_error_gives_the_line_but_not_its_text() {
        let error = Config::builder()
            .toml("[secrets.s]\nsecret = hush", "a.toml")
            .build()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("line 2") && !error.contains("hush"),
            "{error}"
        );
    }
}
