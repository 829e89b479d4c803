//! The lines of a log file.
//!
//! delta-rs has types for them too, but spells a path anew as it writes it. Readers match a `remove` to
//! its `add` by that text.

use std::collections::BTreeMap;

use chrono::Utc;
use delta_kernel::Version;
use lakelet_core::metastore::Properties;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// By the columns' physical names.
pub(super) type PartitionValues = BTreeMap<String, Option<String>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    CommitInfo(CommitInfo),
    Protocol(Protocol),
    MetaData(Metadata),
    Add(Add),
    Remove(Remove),
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CommitInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) in_commit_timestamp: Option<i64>,
    pub(super) timestamp: i64,
    operation: &'static str,
    pub(super) operation_parameters: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) operation_metrics: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) read_version: Option<Version>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) is_blind_append: Option<bool>,
    engine_info: &'static str,
    /// Makes the file's bytes this commit's alone.
    txn_id: String,
    /// Lakelet's own.
    #[serde(flatten)]
    pub(super) marks: BTreeMap<&'static str, bool>,
}

impl CommitInfo {
    pub(crate) fn new(operation: &'static str) -> Self {
        Self {
            timestamp: Utc::now().timestamp_millis(),
            operation,
            engine_info: concat!("lakelet/", env!("CARGO_PKG_VERSION")),
            txn_id: uuid::Uuid::new_v4().to_string(),
            ..Self::default()
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub(crate) min_reader_version: u32,
    pub(crate) min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reader_features: Option<Vec<&'static str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writer_features: Option<Vec<&'static str>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) format: Format,
    pub(crate) schema_string: String,
    pub(crate) partition_columns: Vec<String>,
    pub(crate) configuration: Properties,
    pub(crate) created_time: i64,
}

#[derive(Serialize)]
pub(crate) struct Format {
    pub(crate) provider: &'static str,
    pub(crate) options: Properties,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    pub(super) path: String,
    pub(super) partition_values: PartitionValues,
    pub(super) size: u64,
    pub(super) modification_time: i64,
    pub(super) data_change: bool,
    pub(super) stats: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    pub(super) path: String,
    pub(super) deletion_timestamp: i64,
    pub(super) data_change: bool,
    pub(super) extended_file_metadata: bool,
    pub(super) partition_values: PartitionValues,
    pub(super) size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<VectorDescriptor>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VectorDescriptor {
    storage_type: String,
    path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    size_in_bytes: i64,
    cardinality: i64,
}

pub(crate) fn commit_file(root: &Location, version: Version) -> Result<Location> {
    root.join(&format!("_delta_log/{version:020}.json"))
}

pub(crate) fn lines(actions: impl IntoIterator<Item = Action>) -> Result<String> {
    let line = |action| Ok(serde_json::to_string(&action).map_err(Error::internal)? + "\n");
    actions.into_iter().map(line).collect()
}
