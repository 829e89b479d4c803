//! Points the table's record at a new metadata file, if it still points where that file started from.

use std::sync::Arc;
use std::time::Duration;

use lakelet_core::format::parse_deep_json;
use lakelet_core::metastore::{SwapOutcome, TableRecord, remove_statistics};
use lakelet_core::storage::Location;
use lakelet_core::write::{CommitLock, Draft, Retries, overtaken};
use lakelet_core::{Context, Error, Result};

use super::Change;
use super::snapshot::NextSnapshot;
use crate::metadata::{self, Metadata};
use crate::paths::Paths;
use crate::registration::METADATA_LOCATION;
use crate::table::IcebergTable;

/// After a lost reply: how long to wait before each look for the commit, which may be on its way.
const LOOKS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(500),
    Duration::from_secs(2),
];

impl Change {
    pub(super) async fn commit(&self, draft: Draft) -> Result<()> {
        let lock = CommitLock::acquire(&self.writer.base.context, self.writer.record()).await?;
        let outcome = self.commit_under(&lock, &draft).await;
        lock.release().await;
        outcome
    }

    async fn commit_under(&self, lock: &CommitLock, draft: &Draft) -> Result<()> {
        let (metastore, mark) = (self.writer.base.context.metastore(), draft.mark());
        let (mut table, mut json) = self.latest().await?;
        let mut retries = Retries::default();
        loop {
            self.check(&table).await?;
            let file = NextSnapshot::new(self, &table, json, draft)?
                .write()
                .await?;
            let expected = table
                .record
                .parameter(METADATA_LOCATION)
                .unwrap_or_default();
            let record = pointing_to(&table.record, &file);
            lock.ensure_held().await?;
            draft.keep();
            let swap = metastore
                .swap_table(&record, METADATA_LOCATION, expected)
                .await;
            match swap.inspect_err(|_| draft.reopen())? {
                SwapOutcome::Applied => return Ok(()),
                SwapOutcome::Unknown(error) => return self.look_for_commit(error).await,
                SwapOutcome::Conflict => retries.pause().await?,
            }
            // The conflict may be with our own request, if something on the way sent it twice.
            (table, json) =
                (self.latest().await).map_err(|it| Error::unknown_outcome(it.summary()))?;
            if self.is_in(&table) {
                return Ok(());
            }
            draft.reopen();
            draft.roll_back(mark).await;
        }
    }

    /// With its metadata as JSON.
    async fn latest(&self) -> Result<(IcebergTable, serde_json::Value)> {
        let (context, base) = (&self.writer.base.context, self.writer.record());
        let record = context
            .metastore()
            .get_table(&base.database, &base.name)
            .await?;
        let pointer = record
            .as_ref()
            .and_then(|it| it.parameter(METADATA_LOCATION));
        let (pointer, record) = (pointer.map(Location::parse).zip(record))
            .ok_or_else(|| overtaken("dropped the table"))?;
        let metadata_file = pointer?;
        let bytes = metadata::read_json(context.storage(), &metadata_file).await?;
        let table = IcebergTable {
            context: context.clone(),
            record: Arc::new(record),
            metadata: Arc::new(
                Metadata::parse(&bytes).context(|| metadata::cannot_read(&metadata_file))?,
            ),
            paths: Paths::AsWritten {
                metadata_file: metadata_file.clone(),
            },
            metadata_file,
        };
        Ok((table, parse_deep_json(&bytes).map_err(Error::corrupt)?))
    }

    async fn check(&self, latest: &IcebergTable) -> Result<()> {
        let shape = |of: &Metadata| {
            let ids = (of.current_schema()?.schema_id, of.default_spec()?.spec_id);
            Ok::<_, Error>((ids, of.format_version))
        };
        let base = &self.writer.base.metadata;
        if latest.metadata.table_uuid != base.table_uuid {
            return Err(overtaken("replaced the table"));
        } else if shape(&latest.metadata)? != shape(base)? {
            return Err(overtaken(
                "changed the table's columns, partitioning or format version",
            ));
        }
        match &self.overwrite {
            Some(overwrite) => overwrite.check(latest).await,
            None => Ok(()),
        }
    }

    fn is_in(&self, table: &IcebergTable) -> bool {
        (table.metadata.snapshots.iter()).any(|it| it.snapshot_id == self.snapshot_id)
    }

    async fn look_for_commit(&self, cause: Error) -> Result<()> {
        for wait in LOOKS {
            tokio::time::sleep(wait).await;
            if self
                .latest()
                .await
                .is_ok_and(|(table, _)| self.is_in(&table))
            {
                return Ok(());
            }
        }
        Err(Error::unknown_outcome(cause.summary()))
    }
}

fn pointing_to(record: &TableRecord, metadata_file: &Location) -> TableRecord {
    let mut record = record.clone();
    let parameters = &mut record.parameters;
    // Java copies these from the metadata, and they would now be stale.
    remove_statistics(parameters);
    parameters.retain(|key, _| !key.starts_with("current-snapshot-") && key != "snapshot-count");
    if let Some(previous) = parameters.insert(METADATA_LOCATION.into(), metadata_file.to_string()) {
        parameters.insert("previous_metadata_location".into(), previous);
    }
    record
}
