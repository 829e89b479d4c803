//! SET and RESET.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::config::ConfigOptions;
use lakelet_core::context::Settings;
use lakelet_core::format::Notices;
use lakelet_core::plugin::Plugins;
use lakelet_core::{Context, Error, Result};
use lakelet_dialects::foreign::Dialect;

use super::cursor::Cursor;
use super::lexer::{Kind, Lexer};
use crate::config::MAX_THREADS;
use crate::scope::Scope;

const TIME_ZONE: &str = "datafusion.execution.time_zone";
const MAX_BATCH_SIZE: usize = 1 << 24;

/// DataFusion's settings for work that Lakelet does itself, which would have no effect.
const NOT_OFFERED: [&str; 3] = [
    "datafusion.catalog.",
    "datafusion.sql_parser.dialect",
    "datafusion.sql_parser.enable_ident_normalization",
];

/// Settings that only steer other engines, and that scripts written for those set.
const OF_OTHER_ENGINES: [&str; 5] = [
    "hive.cbo.enable",
    "hive.exec.dynamic.partition",
    "hive.exec.dynamic.partition.mode",
    "hive.execution.engine",
    "unsafe_enable_version_guessing",
];

#[derive(Debug)]
pub(crate) struct Set {
    key: String,
    /// `None` restores the default.
    value: Option<String>,
}

impl Set {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.take("reset") {
            return key(cursor).map(|key| Self { key, value: None });
        }
        cursor.take_any(&["set session", "set"]);
        let key = key(cursor)?;
        if !(cursor.take_sign('=') || cursor.take("to") || key == TIME_ZONE) {
            return Err(cursor.expected("`=`"));
        }
        let value = match (cursor.kind_at(0), cursor.kind_at(1)) {
            (None, _) => return Err(cursor.expected("a value")),
            (Some(Kind::Text | Kind::QuotedName), _) => Some(cursor.option_word()?),
            (_, None) if cursor.take_any(&["null", "default"]) => None,
            _ => Some(cursor.take_rest()),
        };
        Ok(Self { key, value })
    }

    pub(super) fn run(self, scope: &mut Scope, notices: &Notices) -> Result<()> {
        let Self { key, value } = self;
        if of_other_engines(scope.plugins()).any(|ignored| ignored == key) {
            let notice = format!("`{key}` steers another engine, and does nothing here");
            notices.push(notice);
            return Ok(());
        }
        let known = variables(scope);
        if !known.contains_key(&key) {
            return Err(unknown_setting(&key, &known));
        }
        if scope.plugins().settings().any(|ours| ours == key) {
            return Arc::make_mut(&mut scope.settings).set(&key, value.as_deref());
        }
        let mut config = scope.datafusion.config().clone();
        let default = || {
            let defaults = scope.engine.datafusion_defaults();
            datafusion_variables(defaults.options()).remove(&key)?
        };
        let changed = match value.or_else(default) {
            Some(value) => config.options_mut().set(&key, &value),
            None => datafusion::config::ConfigField::reset(config.options_mut(), &key),
        };
        changed
            .map_err(Error::from)
            .and_then(|()| check(config.options()))
            .context(|| format!("cannot set `{key}`"))?;
        scope.datafusion = scope.engine.datafusion_state(config);
        Ok(())
    }
}

/// `None` unless the statement sets the dialect.
pub(super) fn dialect_set_by(statement: &str) -> Option<Option<Dialect>> {
    let first = Lexer::new(statement).next()?.ok()?.value.to_lowercase();
    let set = Set::parse(
        &mut Cursor::new(Some(statement).filter(|_| first == "set" || first == "reset")?).ok()?,
    )
    .ok()?;
    (set.key == Settings::DIALECT).then(|| Dialect::named(&set.value?))
}

/// A setting's name, in lower case.
pub(super) fn key(cursor: &mut Cursor<'_>) -> Result<String> {
    if cursor.take_any(&["time zone", "timezone"]) {
        return Ok(TIME_ZONE.into());
    }
    Ok(cursor.option_word()?.to_lowercase())
}

/// Whether the text after a SET, in lower case, goes on with one of the settings that Lakelet takes.
pub fn starts_with_setting(text: &str) -> bool {
    let text = text.trim_start();
    let text = text.strip_prefix("session ").unwrap_or(text);
    let text = text.trim_start_matches([' ', '\'', '"', '`']);
    let others = ["datafusion.", "time zone", "timezone"];
    let plugins = Plugins::linked();
    let ignored = of_other_engines(&plugins);
    let mut known = plugins.settings().chain(ignored).chain(others);
    known.any(|key| text.starts_with(key))
}

fn of_other_engines(plugins: &Plugins) -> impl Iterator<Item = &'static str> {
    let formats = plugins.formats();
    let of_formats = formats.flat_map(|plugin| plugin.format.ignored_settings());
    of_formats.copied().chain(OF_OTHER_ENGINES)
}

/// Every setting, with its value in this session.
pub(super) fn variables(scope: &Scope) -> BTreeMap<String, Option<String>> {
    let mut variables = datafusion_variables(scope.datafusion.config().options());
    for key in scope.plugins().settings() {
        variables.insert(key.to_owned(), scope.settings.get(key).map(str::to_owned));
    }
    variables
}

pub(super) fn unknown_setting(key: &str, known: &BTreeMap<String, Option<String>>) -> Error {
    Error::invalid(format!("unknown setting `{key}`"))
        .with_help("SHOW VARIABLES lists them")
        .suggesting(key, known.keys())
}

fn datafusion_variables(options: &ConfigOptions) -> BTreeMap<String, Option<String>> {
    let mut entries = options.entries();
    entries.retain(|entry| !NOT_OFFERED.iter().any(|start| entry.key.starts_with(start)));
    BTreeMap::from_iter(entries.into_iter().map(|entry| (entry.key, entry.value)))
}

/// Values that DataFusion would take now, and panic or hang on later.
fn check(options: &ConfigOptions) -> Result<()> {
    let execution = &options.execution;
    for (value, most) in [
        (execution.batch_size, MAX_BATCH_SIZE),
        (execution.target_partitions, MAX_THREADS),
    ] {
        if !(1..=most).contains(&value) {
            return Err(Error::invalid(format!(
                "it takes a number from 1 to {most}"
            )));
        }
    }
    match execution.time_zone.as_deref() {
        Some(zone) if zone.parse::<Tz>().is_err() => {
            Err(Error::invalid(format!("'{zone}' is not a time zone")))
        }
        _ => Ok(()),
    }
}
