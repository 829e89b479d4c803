//! The table options that change what a query returns.

use lakelet_core::{Error, Result};
use paimon::spec::TableSchema;

/// Options that the library ignores, each with the values that make no difference to a batch read.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("type", &["table", "materialized-table"]),
    ("branch", &["main"]),
    ("chain-table.enabled", &["false"]),
    ("query-auth.enabled", &["false"]),
    ("incremental-between", &[]),
    ("incremental-between-timestamp", &[]),
    ("incremental-to-auto-tag", &[]),
    ("scan.bucket", &[]),
    ("scan.creation-time-millis", &[]),
    ("scan.file-creation-time-millis", &[]),
    (
        "scan.mode",
        &[
            "default",
            "full",
            "latest",
            "latest-full",
            "from-snapshot",
            "from-snapshot-full",
            "from-timestamp",
        ],
    ),
    ("sequence.snapshot-ordering", &["false"]),
    (
        "merge-engine",
        &["deduplicate", "partial-update", "aggregation", "first-row"],
    ),
];

/// The settings that choose a version. Without `paimon.`, each is also a table option.
pub(crate) const VERSION_SETTINGS: &[&str] = &[
    "paimon.scan.snapshot-id",
    "paimon.scan.tag-name",
    "paimon.scan.timestamp",
    "paimon.scan.timestamp-millis",
    "paimon.scan.version",
    "paimon.scan.watermark",
];

/// The table options that choose a version.
pub(crate) fn version_keys() -> impl Iterator<Item = &'static str> {
    let settings = VERSION_SETTINGS.iter();
    settings.map(|key| key.trim_start_matches("paimon."))
}

/// Refuses a table whose rows would come out differently from Paimon's.
pub(crate) fn check(schema: &TableSchema) -> Result<()> {
    for (key, harmless) in UNSUPPORTED {
        if let Some(value) = schema.options().get(*key)
            && !harmless.iter().any(|one| one.eq_ignore_ascii_case(value))
        {
            let problem = format!("the option `{key}` = '{value}' is not supported");
            return Err(Error::unsupported(problem));
        }
    }
    Ok(())
}

pub(crate) fn is_on(schema: &TableSchema, key: &str) -> bool {
    let value = schema.options().get(key);
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(crate) fn is_off(schema: &TableSchema, key: &str) -> bool {
    let value = schema.options().get(key);
    value.is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

pub(crate) fn merges_by(schema: &TableSchema, engine: &str) -> bool {
    let chosen = schema.options().get("merge-engine");
    let chosen = chosen.map_or("deduplicate", String::as_str);
    !schema.primary_keys().is_empty() && chosen.eq_ignore_ascii_case(engine)
}

/// Whether Paimon skips stored deletes where the library applies them.
pub(crate) fn skips_stored_deletes(schema: &TableSchema) -> bool {
    merges_by(schema, "deduplicate") && schema.core_options().ignore_delete()
}
