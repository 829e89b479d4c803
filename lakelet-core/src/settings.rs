//! The session settings that are Lakelet's and its formats', rather than DataFusion's.

use std::collections::BTreeMap;

use crate::plugin::FormatPlugin;
use crate::{Error, Result};

const PRUNING: &str = "lakelet.scan.pruning";
const READER: &str = "lakelet.scan.reader";

/// Each key with the values that it takes, the default first.
const CHOICES: [(&str, &[&str]); 2] = [
    (PRUNING, &["true", "false"]),
    (READER, &["shared", "library"]),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
        let of_formats = FormatPlugin::all()
            .into_iter()
            .flat_map(|plugin| plugin.format.settings());
        CHOICES
            .into_iter()
            .map(|(key, _)| key)
            .chain(of_formats.copied())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0
            .get(key)
            .map(String::as_str)
            .or_else(|| choices(key)?.first().copied())
    }

    /// Sets one of [`Self::keys`], or with `None` gives it its default again.
    pub(crate) fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let Some(mut value) = value else {
            self.0.remove(key);
            return Ok(());
        };
        if let Some(choices) = choices(key) {
            value = choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(value))
                .ok_or_else(|| {
                    Error::invalid(format!("`{key}` cannot be '{value}'"))
                        .with_help(format!("it takes {}", choices.join(" or ")))
                })?;
        }
        self.0.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub(crate) fn without_those_of_formats(&self) -> Self {
        let mut own = self.0.clone();
        own.retain(|key, _| choices(key).is_some());
        Self(own)
    }

    pub(crate) fn pruning(&self) -> bool {
        self.get(PRUNING) == Some("true")
    }

    pub(crate) fn library_reader(&self) -> bool {
        self.get(READER) == Some("library")
    }
}

fn choices(key: &str) -> Option<&'static [&'static str]> {
    CHOICES
        .into_iter()
        .find(|(known, _)| *known == key)
        .map(|(_, choices)| choices)
}
