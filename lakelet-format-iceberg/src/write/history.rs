//! Changes which snapshots a metadata file has, and what points to them.

use std::collections::HashSet;

use iceberg::TableUpdate;
use iceberg::spec::MAIN_BRANCH;
use lakelet_core::Result;
use lakelet_core::format::upkeep::ReferenceChange;
use serde_json::{Value as Json, json};

use super::MetadataDocument;
use crate::metadata::{Metadata, Snapshot};

impl MetadataDocument {
    /// The main branch goes back to the snapshot itself. A new one with the same files would not do: Java's
    /// expiry deletes the files that an ancestor of the current snapshot has removed.
    pub(super) fn restore(&mut self, snapshot: &Snapshot, metadata: &Metadata) -> Result<()> {
        if let Some(id) = snapshot.schema_id {
            self.go_back_to_schema(id, metadata)?;
        }
        let reference = self.main_at(snapshot.snapshot_id);
        self.apply(
            vec![TableUpdate::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference,
            }],
            metadata,
        )
    }

    pub(super) fn name(
        &mut self,
        change: &ReferenceChange,
        snapshot: Option<&Snapshot>,
        metadata: &Metadata,
    ) -> Result<()> {
        let reference = |kind: String, snapshot: &Snapshot| json!({"snapshot-id": snapshot.snapshot_id, "type": kind});
        match snapshot {
            Some(snapshot) => self.refs.insert(
                change.name.clone(),
                reference(change.kind.to_string(), snapshot),
            ),
            None => self.refs.remove(&change.name),
        };
        // Early writers left it out.
        if let Some(current) = metadata.current_snapshot()? {
            self.refs
                .entry(MAIN_BRANCH)
                .or_insert_with(|| reference("branch".into(), current));
        }
        Ok(())
    }

    pub(crate) fn expire(&mut self, ids: &HashSet<i64>) -> Result<()> {
        let has_expired = |item: &Json| {
            item["snapshot-id"]
                .as_i64()
                .is_some_and(|id| ids.contains(&id))
        };
        self.snapshots.removed.extend(ids);
        self.snapshots.edit_stored(|snapshots| {
            snapshots.retain(|snapshot| !has_expired(snapshot));
            Ok(())
        })?;
        // A log with a gap would give a time in that gap to the wrong snapshot.
        let gap_end = self
            .snapshot_log
            .iter()
            .rposition(has_expired)
            .map_or(0, |last| last + 1);
        self.snapshot_log.drain(..gap_end);
        for key in ["statistics", "partition-statistics"] {
            if let Some(files) = self.rest.get_mut(key).and_then(Json::as_array_mut) {
                files.retain(|file| !has_expired(file));
            }
        }
        Ok(())
    }

    /// Each text that could be a path, outside its snapshots: that of a file which no known key names too.
    pub(crate) fn paths(&self) -> Vec<&str> {
        let mut open = Vec::from_iter(self.metadata_log.iter().chain([&self.rest]));
        let mut texts = Vec::new();
        while let Some(json) = open.pop() {
            match json {
                Json::String(text) if text.contains('/') => texts.push(text.as_str()),
                Json::Array(items) => open.extend(items),
                Json::Object(members) => open.extend(members.values()),
                _ => {}
            }
        }
        texts
    }
}
