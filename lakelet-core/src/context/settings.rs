//! The session settings that are Lakelet's and its formats', rather than DataFusion's.

use std::collections::BTreeMap;

use crate::storage::Location;
use crate::{Error, Result, config};

const ANSI: &str = "spark.sql.ansi.enabled";
const PRUNING: &str = "lakelet.scan.pruning";
const READER: &str = "lakelet.scan.reader";
const TARGET_FILE_SIZE: &str = "lakelet.write.target_file_size";
const WAREHOUSE: &str = "hive.metastore.warehouse.dir";

const OWN: [(&str, Values); 6] = [
    (
        Settings::DIALECT,
        Values::OneOf(&["lakelet", "spark", "trino", "hive", "athena", "presto"]),
    ),
    (ANSI, Values::OneOf(&["true", "false"])),
    (PRUNING, Values::OneOf(&["true", "false"])),
    (READER, Values::OneOf(&["shared", "library"])),
    (TARGET_FILE_SIZE, Values::Size { default: "512MiB" }),
    (WAREHOUSE, Values::Folder),
];

/// What a setting takes.
#[derive(Clone, Copy)]
enum Values {
    /// The default first.
    OneOf(&'static [&'static str]),
    Size {
        default: &'static str,
    },
    Folder,
}

impl Values {
    fn of(key: &str) -> Option<Self> {
        Some(OWN.into_iter().find(|(known, _)| *known == key)?.1)
    }

    fn default(self) -> Option<&'static str> {
        match self {
            Self::OneOf(choices) => choices.first().copied(),
            Self::Size { default } => Some(default),
            Self::Folder => None,
        }
    }

    /// The value as it is kept.
    fn check(self, key: &str, value: &str) -> Result<String> {
        let refusal = |takes: String| {
            Error::invalid(format!("`{key}` cannot be '{value}'"))
                .with_help(format!("it takes {takes}"))
        };
        match self {
            Self::OneOf(choices) => (choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(value)))
            .map(|choice| (*choice).to_owned())
            .ok_or_else(|| refusal(choices.join(" or "))),
            Self::Size { default } => (config::size(value).map(|_| value.to_owned()))
                .ok_or_else(|| refusal(format!("a size such as '{default}'"))),
            Self::Folder => Ok(Location::from_user(value)?.to_string()),
        }
    }
}

/// The values that a session has set.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// The key of the setting that says whose SQL is typed.
    pub const DIALECT: &str = "lakelet.dialect";

    /// The keys that belong to no format.
    pub(crate) fn own_keys() -> [&'static str; 6] {
        OWN.map(|(key, _)| key)
    }

    /// A key's value, or else its default.
    pub fn get(&self, key: &str) -> Option<&str> {
        let chosen = self.0.get(key).map(String::as_str);
        chosen.or_else(|| Values::of(key)?.default())
    }

    /// Sets a key, or with `None` gives it its default again.
    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        match (value, Values::of(key)) {
            (None, _) => self.0.remove(key),
            (Some(value), None) => self.0.insert(key.to_owned(), value.to_owned()),
            (Some(value), Some(values)) => self.0.insert(key.to_owned(), values.check(key, value)?),
        };
        Ok(())
    }

    /// Only those whose keys belong to no format.
    pub fn without_those_of_formats(&self) -> Self {
        let mut own = self.0.clone();
        own.retain(|key, _| Values::of(key).is_some());
        Self(own)
    }

    /// For the target of a statement that changes rows: its latest version, through the shared scan.
    pub fn for_changing_rows(&self) -> Self {
        let mut own = self.without_those_of_formats();
        own.0.remove(READER);
        own
    }

    pub(crate) fn pruning(&self) -> bool {
        self.get(PRUNING) == Some("true")
    }

    pub(crate) fn library_reader(&self) -> bool {
        self.get(READER) == Some("library")
    }

    /// Whether Spark's dialect is in ANSI mode.
    pub fn is_ansi(&self) -> bool {
        self.get(ANSI) == Some("true")
    }

    /// In bytes.
    pub fn target_file_size(&self) -> usize {
        (self.get(TARGET_FILE_SIZE).and_then(config::size)).unwrap_or(usize::MAX)
    }

    /// Where managed tables go, if the session chose that.
    pub fn warehouse(&self) -> Option<&str> {
        self.get(WAREHOUSE)
    }
}
