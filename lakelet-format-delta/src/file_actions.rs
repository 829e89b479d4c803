//! The actions that name files, as single commits and checkpoints have them.

use std::collections::BTreeMap;

use delta_kernel::Engine;
use delta_kernel::actions::get_all_actions_schema;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use lakelet_core::storage::Storage;
use lakelet_core::{Context, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::deletion_vector::VectorDescriptor;
use crate::engine;
use crate::log::{LogFile, Segment};
use crate::snapshot::kernel_segment;

/// An `add`, a `remove`, a `cdc` or a `sidecar`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FileAction {
    pub(crate) path: String,
    /// Early writers left this and the size out of a `remove`.
    pub(crate) partition_values: Option<BTreeMap<String, Value>>,
    pub(crate) size: Option<u64>,
    pub(crate) data_change: Option<bool>,
    pub(crate) deletion_timestamp: Option<i64>,
    pub(crate) deletion_vector: Option<VectorDescriptor>,
    pub(crate) stats: Option<String>,
}

#[derive(Deserialize)]
struct Line {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<FileAction>,
    sidecar: Option<FileAction>,
}

#[derive(Default)]
pub(crate) struct FileActions {
    pub(crate) added: Vec<FileAction>,
    pub(crate) removed: Vec<FileAction>,
    pub(crate) feed: Vec<FileAction>,
    pub(crate) sidecars: Vec<FileAction>,
}

impl FileActions {
    pub(crate) async fn of_commit(file: &LogFile, storage: &Storage) -> Result<Self> {
        let bytes = file.read(storage).await?;
        let damaged = || format!("log file {} is damaged", file.location);
        if bytes.trim_ascii().is_empty() {
            return Err(Error::corrupt("it is empty").context(damaged()));
        }
        let mut actions = Self::default();
        for line in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            actions.push(line.map_err(Error::corrupt).context(damaged)?);
        }
        Ok(actions)
    }

    /// Those of one kind, in a checkpoint and the commits after it.
    pub(crate) async fn of_segment(segment: &Segment, kind: &'static str) -> Result<Self> {
        let own = segment.clone();
        let read = move |engine: &dyn Engine| {
            let mut actions = Self::default();
            for batch in kernel_segment(&own)?
                .read_actions(engine, get_all_actions_schema().project(&[kind])?)?
            {
                engine::rows_of(&batch?.actions.try_into_record_batch()?)?
                    .into_iter()
                    .for_each(|line| actions.push(line));
            }
            Ok(actions)
        };
        engine::run(segment, read).await
    }

    fn push(&mut self, line: Line) {
        self.added.extend(line.add);
        self.removed.extend(line.remove);
        self.feed.extend(line.cdc);
        self.sidecars.extend(line.sidecar);
    }
}
