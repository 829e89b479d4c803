//! Creates the next log file, after checking what other writers have done since the statement began.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::Utc;
use lakelet_core::Result;
use lakelet_core::write::{Draft, Replaced, Retries, WrittenFile, overtaken};
use serde_json::{Value, json};

use super::{DeltaWriter, actions, checkpoint, features, removals};
use crate::history::History;
use crate::log::Log;
use crate::snapshot::Snapshot;
use crate::writers::{self, FOLLOWS_SAFE_WRITERS};

pub(super) struct Change {
    pub(super) writer: Arc<DeltaWriter>,
    pub(super) added: Vec<WrittenFile>,
    pub(super) replaced: Option<Replaced>,
    /// The files of the replaced partitions when the statement began.
    pub(super) removed: Vec<Value>,
}

impl Change {
    pub(super) async fn commit(&self, draft: Draft) -> Result<()> {
        let (context, root) = (&self.writer.context, &self.writer.log.root);
        let adds = self
            .added
            .iter()
            .map(|file| actions::add(file, root, &self.writer.base.schema));
        let adds = actions::lines(adds.collect::<Result<Vec<_>>>()?);
        let mut retries = Retries::default();
        let (version, latest) = loop {
            let log = Log::list(context.storage(), root.clone()).await?;
            let latest = Snapshot::load(&log, log.latest_version()).await?;
            self.check(&log, &latest).await?;
            let version = log.latest_version() + 1;
            let text = actions::lines(self.other_actions(&log, &latest).await?) + &adds;
            if draft
                .commit_file(&actions::commit_file(root, version)?, text)
                .await?
            {
                break (version, latest);
            }
            retries.pause().await?;
        };
        if checkpoint::is_due(&latest, version)
            && let Err(error) = checkpoint::write(context.storage(), root, version).await
        {
            let cause = error.summary();
            context.notices().push(format!(
                "version {version} is committed, but has no checkpoint: {cause}"
            ));
        }
        Ok(())
    }

    pub(super) fn report_replaced(&self) {
        let partitions = self.removed.iter().map(|file| &file["partitionValues"]);
        let partitions = HashSet::<_>::from_iter(partitions).len();
        let is_partitioned = !self.writer.base.schema.partition_columns.is_empty();
        let context = &self.writer.context;
        context.report_replaced(self.removed.len(), is_partitioned.then_some(partitions));
    }

    async fn check(&self, log: &Log, latest: &Arc<Snapshot>) -> Result<()> {
        let base = &self.writer.base;
        let is_same = |key: &&str| latest.metadata[key] == base.metadata[key];
        if !["id", "schemaString", "partitionColumns"]
            .iter()
            .all(is_same)
            || latest.properties() != base.properties()
        {
            return Err(overtaken("changed the table's columns or properties"));
        }
        features::check(latest)?;
        let identity = |file: &Value| (file["path"].clone(), file["deletionVector"].clone());
        if let Some(replaced) = self
            .replaced
            .as_ref()
            .filter(|_| latest.kernel.version() != base.kernel.version())
        {
            let now = removals::of(log, latest, replaced, self.writer.context.time_zone()).await?;
            if !now
                .iter()
                .map(identity)
                .eq(self.removed.iter().map(identity))
            {
                return Err(overtaken("changed the rows to be replaced"));
            }
        }
        Ok(())
    }

    /// The `commitInfo`, which must come first, and the removals.
    async fn other_actions(&self, log: &Log, latest: &Snapshot) -> Result<Vec<Value>> {
        let (now, appends) = (Utc::now().timestamp_millis(), self.replaced.is_none());
        let mut info = actions::commit_info(
            "WRITE",
            json!({"mode": if appends { "Append" } else { "Overwrite" }}),
        );
        let details = &mut info["commitInfo"];
        details["readVersion"] = self.writer.base.kernel.version().into();
        details["isBlindAppend"] = appends.into();
        details["operationMetrics"] = json!({
            "numFiles": self.added.len().to_string(),
            "numOutputRows": self.added.iter().map(|file| file.rows).sum::<u64>().to_string(),
        });
        // Again, since a writer that is not safe may have come while the statement ran.
        if writers::require_safe(log, &self.writer.record).await? {
            details[FOLLOWS_SAFE_WRITERS] = true.into();
        }
        if latest.is_on("delta.enableInCommitTimestamps") {
            let previous = History::new(log, latest).latest_time().await?;
            details["inCommitTimestamp"] = now.max(previous.saturating_add(1)).into();
        }
        let removals = self.removed.iter().map(|file| {
            let mut action = json!({"remove": file});
            action["remove"]["deletionTimestamp"] = now.into();
            action
        });
        Ok([info].into_iter().chain(removals).collect())
    }
}
