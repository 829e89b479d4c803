//! A snapshot file, or a tag file, which is a copy of one.

use lakelet_core::{Error, Result};
use serde_json::{Map, Value, json};

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) commit: paimon::spec::Snapshot,
    /// The whole file, for the fields that the library drops.
    pub(crate) json: Value,
}

impl Snapshot {
    pub(crate) fn parse(file: &[u8]) -> Result<Self> {
        let mut json: Map<String, Value> = serde_json::from_slice(file).map_err(Error::corrupt)?;
        // The first versions of Paimon wrote none.
        json.entry("version").or_insert(json!(1));
        let json = Value::Object(json);
        let commit = serde_json::from_value(json.clone()).map_err(Error::corrupt)?;
        Ok(Self { commit, json })
    }

    /// When it was committed, in milliseconds since the epoch.
    pub(crate) fn millis(&self) -> i64 {
        self.commit.time_millis().try_into().unwrap_or(i64::MAX)
    }
}
