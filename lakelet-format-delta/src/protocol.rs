//! Which tables Lakelet can read. The kernel accepts features that our scan knows nothing of.

use std::collections::BTreeSet;

use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

const HIGHEST_READER_VERSION: i64 = 3;

const READER_FEATURES: [&str; 12] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "timestampWithoutTimezone",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    // It asks nothing of readers.
    "vacuumProtocolCheck",
    // They concern only variant columns, which are refused one by one.
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// What a `protocol` action asks of readers.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReaderProtocol {
    min_reader_version: i64,
    #[serde(default)]
    reader_features: Vec<String>,
}

impl ReaderProtocol {
    pub(crate) fn check(&self) -> Result<()> {
        let version = self.min_reader_version;
        if version > HIGHEST_READER_VERSION {
            return Err(Error::unsupported(format!(
                "it needs Delta reader version {version}, and the highest supported is \
                 {HIGHEST_READER_VERSION}"
            )));
        }
        let unknown: Vec<_> = (self.reader_features.iter())
            .filter(|feature| !READER_FEATURES.contains(&feature.as_str()))
            .map(|feature| format!("`{feature}`"))
            .collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "it needs Delta reader features that are not supported: {}",
            unknown.join(", ")
        );
        Err(Error::unsupported(cause)
            .with_help("use ALTER TABLE ... DROP FEATURE in the engine that writes the table"))
    }

    /// A whole `protocol` action that reads the same. The kernel refuses one whose parts disagree, and
    /// a table that uses a type without listing its feature, both of which early writers made.
    pub(crate) fn for_kernel(&self) -> Value {
        let mut features = BTreeSet::from(["timestampNtz", "variantType"]);
        features.extend(self.reader_features.iter().map(String::as_str));
        features.remove("timestampWithoutTimezone");
        features.extend((self.min_reader_version == 2).then_some("columnMapping"));
        json!({
            "minReaderVersion": HIGHEST_READER_VERSION,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": features,
        })
    }
}
