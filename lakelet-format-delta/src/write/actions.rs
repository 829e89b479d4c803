//! The lines of a log file.
//!
//! delta-rs has types for them too, but spells a path anew as it writes it. Readers match a `remove` to
//! its `add` by that text.

use std::collections::BTreeMap;

use chrono::Utc;
use delta_kernel::Version;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::deletion_vector::VectorDescriptor;

/// By the columns' physical names.
pub(super) type PartitionValues = BTreeMap<String, Option<String>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    CommitInfo(CommitInfo),
    Protocol(Value),
    MetaData(Value),
    Add(Add),
    Remove(Remove),
    Cdc(ChangeFile),
    DomainMetadata(Domain),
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
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) tags: BTreeMap<&'static str, &'static str>,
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

/// What `add` and `remove` both say of a file, besides its path and size.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Constants {
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(super) partition_values: PartitionValues,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tags: Option<Value>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    pub(super) path: String,
    #[serde(flatten)]
    pub(super) constants: Constants,
    pub(super) size: u64,
    pub(super) modification_time: i64,
    pub(super) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<VectorDescriptor>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    path: String,
    deletion_timestamp: i64,
    data_change: bool,
    extended_file_metadata: bool,
    #[serde(flatten)]
    constants: Constants,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    deletion_vector: Option<VectorDescriptor>,
}

impl Remove {
    /// Readers match it to its `add` by the path's text and the deletion vector.
    pub(super) fn of(add: Add, deletion_timestamp: i64) -> Self {
        Self {
            path: add.path,
            deletion_timestamp,
            data_change: add.data_change,
            extended_file_metadata: true,
            constants: add.constants,
            size: add.size,
            deletion_vector: add.deletion_vector,
        }
    }
}

/// A file of the change data feed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChangeFile {
    path: String,
    partition_values: PartitionValues,
    size: u64,
    data_change: bool,
}

impl From<Add> for ChangeFile {
    fn from(add: Add) -> Self {
        Self {
            path: add.path,
            partition_values: add.constants.partition_values,
            size: add.size,
            data_change: false,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Domain {
    pub(super) domain: &'static str,
    pub(super) configuration: String,
    pub(super) removed: bool,
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(input: D) -> Result<PartitionValues, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub(crate) fn commit_file(root: &Location, version: Version) -> Result<Location> {
    root.join(&format!("_delta_log/{version:020}.json"))
}

pub(crate) fn lines(actions: impl IntoIterator<Item = Action>) -> Result<String> {
    let line = |action| Ok(serde_json::to_string(&action).map_err(Error::internal)? + "\n");
    actions.into_iter().map(line).collect()
}
