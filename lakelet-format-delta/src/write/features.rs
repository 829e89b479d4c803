//! Which tables Lakelet can write.
//!
//! Protocols list features that a table never came to use, so most are judged by their use.

use lakelet_core::format::parse_deep_json;
use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::snapshot::Snapshot;

const HIGHEST_WRITER_VERSION: i64 = 7;

/// Those that ask nothing of a write that adds and removes whole files, or that ours honour.
const HONOURED: [&str; 16] = [
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "inCommitTimestamp",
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

/// Those that matter only where a column has metadata whose key starts so.
const OF_COLUMNS: [(&str, &str); 4] = [
    ("allowColumnDefaults", "CURRENT_DEFAULT"),
    ("generatedColumns", "delta.generationExpression"),
    ("identityColumns", "delta.identity."),
    ("invariants", "delta.invariants"),
];

/// Properties that ask a writer to keep a second list of the table's files, each with the value that
/// asks for none. Other engines would go on reading the old list.
const MIRRORS: [(&str, &str); 2] = [
    ("delta.compatibility.symlinkFormatManifest.enabled", "false"),
    ("delta.universalFormat.enabledFormats", ""),
];

pub(super) fn check(table: &Snapshot) -> Result<()> {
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
    needed.retain(|name| !HONOURED.contains(name) && OF_COLUMNS.iter().all(|(of, _)| of != name));

    let schema = table.metadata["schemaString"].as_str().unwrap_or_default();
    let schema = parse_deep_json(schema.as_bytes()).map_err(Error::corrupt)?;
    for (feature, prefix) in OF_COLUMNS {
        needed.extend(has_metadata(&schema, prefix).then_some(feature));
    }
    let mut keys = table.properties().keys();
    let has_constraint = keys.any(|key| key.starts_with("delta.constraints."));
    needed.extend(has_constraint.then_some("checkConstraints"));
    if needed.is_empty() {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "it needs Delta writer features that are not supported: `{}`",
        needed.join("`, `")
    )))
}

fn has_metadata(json: &Value, prefix: &str) -> bool {
    match json {
        Value::Array(items) => items.iter().any(|item| has_metadata(item, prefix)),
        Value::Object(members) => {
            let mut notes = json["metadata"].as_object().into_iter().flatten();
            notes.any(|(key, _)| key.starts_with(prefix))
                || members.values().any(|member| has_metadata(member, prefix))
        }
        _ => false,
    }
}
