//! Tables for files that people save: those made `WITH (format = 'csv')` or `'json'`.
//!
//! A file is read as it was meant, or refused with the line and the cause. So every value is checked,
//! whichever columns a query wants, and nothing that has two readings is guessed at.
//!
//! To other engines such a table is one of OpenCSVSerde or HCatalog's JsonSerDe. What any
//! engine's INSERT adds is written and read by the rules of those, and is known by its name.

mod columns;
mod csv;
mod dates;
mod inference;
mod json;
mod names;
mod numbers;
mod pending;
mod scalars;

use std::sync::{Arc, LazyLock};

use lakelet_core::Result;
use lakelet_core::format::TableDefinition;
use regex::Regex;

pub(crate) use self::inference::inspect;
use super::{Settings, Syntax, TextKind};

pub(crate) const STRICT: &str = "lakelet.strict";

/// Set for a file that a query names by its path. For CSV, it is how the rows were found to lie.
pub(super) const INFERRED: &str = "lakelet.inferred";

/// OpenCSVSerde must have an escape. With this one, which no text holds, it keeps backslashes.
pub(super) const DATA_LINK_ESCAPE: char = '\u{10}';

pub(crate) fn make_strict(definition: &mut TableDefinition) {
    let is_csv = definition.format_is("csv");
    let properties = &mut definition.properties;
    let strict = properties.entry(STRICT.into()).or_insert("true".into());
    if !is_csv || !strict.eq_ignore_ascii_case("true") {
        return;
    }
    // A backslash escapes nothing in WITH, and the SerDe would take it for the separator.
    if let Some(tab) = (properties.get_mut("separatorChar")).filter(|given| *given == r"\t") {
        *tab = "\t".into();
    }
    // The SerDe takes a quote for the default, which is the backslash.
    properties.retain(|key, value| key != "escapeChar" || value != "\"");
    if !properties.contains_key("escapeChar") {
        (definition.serde_properties).insert("escapeChar".into(), DATA_LINK_ESCAPE.into());
    }
}

/// What the names of inserted files end in, if the table is strict.
pub(super) fn own_extension(kind: TextKind, settings: Settings<'_, '_>) -> Option<&'static str> {
    let extension = match kind {
        TextKind::OpenCsv => "lakelet.csv",
        TextKind::HCatalogJson => "lakelet.json",
        _ => return None,
    };
    is_set(settings).then_some(extension)
}

/// Whether a file has the name that Lakelet, Trino, Hive or Spark gives to those of an INSERT.
pub(super) fn is_inserted(file: &str, own_extension: &str) -> bool {
    static OF_OTHERS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let trino = "[0-9]{8}_[0-9]{6}_[0-9]{5}_[a-z0-9]{5}_[0-9a-f-]{36}";
        let hive = "0[0-9]{5}_[0-9]+(_copy_[0-9]+)?";
        let spark = "part-[0-9]{5}-[0-9a-f-]{36}[.-]c[0-9]{3}";
        let codec = "gz|bz2|zst|deflate|lz4|snappy";
        Regex::new(&format!(r"(^|/)({trino}|{hive}|{spark})(\.({codec}))?$")).ok()
    });
    file.ends_with(&format!(".{own_extension}"))
        || OF_OTHERS.as_ref().is_some_and(|names| names.is_match(file))
}

pub(super) fn is_set(settings: Settings<'_, '_>) -> bool {
    settings.is(STRICT, "true")
}

pub(super) fn syntax(kind: TextKind, settings: Settings<'_, '_>) -> Result<Arc<dyn Syntax>> {
    let spelling = scalars::Spelling::new(settings)?;
    Ok(match kind {
        TextKind::OpenCsv => Arc::new(csv::StrictCsv::new(spelling, settings)?),
        _ => Arc::new(json::StrictJson(spelling)),
    })
}
