//! Which tables Lakelet can write.

use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::snapshot::Snapshot;

const HIGHEST_WRITER_VERSION: i64 = 7;

/// Those that ask nothing of our writes, or that they honour.
const HONOURED: [&str; 21] = [
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
    "rowTracking",
    "timestampNtz",
    "timestampWithoutTimezone",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
    "variantType-preview",
];

/// Properties that ask a writer to keep a second list of the table's files, each with the value that
/// asks for none. Other engines would go on reading the old list.
const MIRRORS: [(&str, &str); 2] = [
    ("delta.compatibility.symlinkFormatManifest.enabled", "false"),
    ("delta.universalFormat.enabledFormats", ""),
];

pub(crate) fn check(table: &Snapshot) -> Result<()> {
    for (key, harmless) in MIRRORS {
        let value = table.property(key);
        if let Some(value) = value.filter(|value| !value.eq_ignore_ascii_case(harmless)) {
            return Err(Error::unsupported(format!(
                "it has `{key}` = '{value}', and Lakelet would leave that copy of its file list stale"
            ))
            .with_help("write it with Spark"));
        }
    }
    let version = table.protocol["minWriterVersion"].as_i64().unwrap_or(0);
    if version > HIGHEST_WRITER_VERSION {
        return Err(Error::unsupported(format!(
            "it needs Delta writer version {version}, and the highest supported is {HIGHEST_WRITER_VERSION}"
        )));
    }
    let listed = table.protocol["writerFeatures"].as_array();
    let mut needed = Vec::from_iter(listed.into_iter().flatten().filter_map(Value::as_str));
    needed.retain(|name| !HONOURED.contains(name));
    if needed.is_empty() {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "it needs Delta writer features that are not supported: `{}`",
        needed.join("`, `")
    )))
}
