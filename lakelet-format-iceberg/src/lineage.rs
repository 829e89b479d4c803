//! What a metadata file says of other such files, and of whose it is.

use lakelet_core::storage::{Location, Storage};
use lakelet_core::{ErrorKind, Result};
use serde::Deserialize;

use crate::metadata::read_json;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Lineage {
    pub(crate) table_uuid: Option<String>,
    pub(crate) last_updated_ms: Option<i64>,
    /// See [`IS_REGISTERED`](crate::registration::IS_REGISTERED).
    #[serde(rename = "lakelet-registered")]
    pub(crate) is_registered: Option<bool>,
    metadata_log: Option<Vec<Named>>,
    statistics: Option<Vec<Named>>,
    partition_statistics: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "metadata-file", alias = "statistics-path")]
    path: String,
    #[serde(rename = "timestamp-ms")]
    time: Option<i64>,
}

impl Lineage {
    /// `None` if the file is missing or damaged, so that no table can be read from it.
    pub(crate) async fn read(storage: &Storage, file: &Location) -> Result<Option<Self>> {
        match read_json(storage, file).await {
            Ok(json) => Ok(serde_json::from_slice(&json).ok()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The metadata files that led to it, the oldest first.
    pub(crate) fn earlier_files(&self) -> Vec<Location> {
        self.metadata_log
            .iter()
            .flatten()
            .flat_map(|named| Location::parse(&named.path))
            .collect()
    }

    /// When the first of those was written.
    pub(crate) fn earliest_time(&self) -> i64 {
        let times = self
            .metadata_log
            .iter()
            .flatten()
            .flat_map(|named| named.time);
        times.chain(self.last_updated_ms).min().unwrap_or(0)
    }

    /// Its statistics files too.
    pub(crate) fn files(self) -> impl Iterator<Item = Location> {
        let lists = [
            self.metadata_log,
            self.statistics,
            self.partition_statistics,
        ];
        lists
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|named| Location::parse(&named.path))
    }
}

pub(crate) fn is_metadata_file(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}
