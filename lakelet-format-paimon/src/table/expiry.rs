//! Which snapshots a VACUUM takes out, and the step that does it.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use lakelet_core::format::upkeep::Retention;
use lakelet_core::metastore::TableLock;
use lakelet_core::write::{Attempt, ChangeSet, Since, SwapOutcome, Transaction};
use lakelet_core::{Error, Result};

use super::PaimonTable;
use crate::travel;
use crate::version::Version;

const AGES: [&str; 2] = ["snapshot.time-retained", "changelog.time-retained"];
const COUNTS: [&str; 2] = ["snapshot.num-retained.min", "changelog.num-retained.min"];
const USUAL_COUNT: i64 = 10;

pub(super) struct Expiry {
    pub(super) cutoff: DateTime<Utc>,
    /// The oldest first. Those that stay follow without a gap.
    pub(super) snapshots: Vec<i64>,
}

impl Expiry {
    pub(super) async fn of(latest: &Version, retention: &Retention) -> Result<Self> {
        let options = latest.schema.table.options();
        let given = |key: &'static str| Some((key, options.get(key)?.trim()));
        let unknown = |key, text| {
            Error::unsupported(format!("its `{key}` is '{text}', which is not understood"))
        };
        let age = |(key, text): (&'static str, &str)| {
            let age = text
                .parse()
                .map(Duration::from_millis)
                .or_else(|_| humantime::parse_duration(&text.to_lowercase()));
            age.map(|age| (key, age))
                .map_err(|_| unknown(key, text.to_owned()))
        };
        let ages = AGES
            .into_iter()
            .filter_map(given)
            .map(age)
            .collect::<Result<Vec<_>>>()?;
        let cutoff = retention.cutoff(ages.into_iter().max_by_key(|(_, age)| *age))?;
        let count = |(key, text): (_, &str)| {
            text.parse::<i64>()
                .map_err(|_| unknown(key, text.to_owned()))
        };
        let counts = COUNTS
            .into_iter()
            .filter_map(given)
            .map(count)
            .collect::<Result<Vec<_>>>()?;
        let least =
            counts
                .into_iter()
                .max()
                .unwrap_or(if retention.is_forced { 1 } else { USUAL_COUNT });

        let branch = &latest.branch;
        let at_cutoff = travel::last_by(branch, cutoff.timestamp_millis())
            .await?
            .map_or(0, |snapshot| snapshot.commit.id());
        let unconsumed = branch.first_unconsumed().await?.unwrap_or(i64::MAX);
        let first_kept = at_cutoff
            .min(unconsumed)
            .min(latest.id().saturating_sub(least.max(1) - 1));
        Ok(Self {
            cutoff,
            snapshots: branch
                .snapshot_ids()
                .take_while(|id| *id < first_kept)
                .collect(),
        })
    }
}

/// Under the lock, no writer is between its look at the latest snapshot and its commit, and so none can
/// take the name of one that goes.
pub(super) struct Expiration {
    pub(super) table: PaimonTable,
    pub(super) snapshots: Vec<i64>,
}

#[async_trait]
impl Transaction for Expiration {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        self.table.lock().await
    }

    async fn refresh(&mut self) -> Result<Since> {
        let unconsumed = self
            .table
            .main
            .first_unconsumed()
            .await?
            .unwrap_or(i64::MAX);
        self.snapshots.retain(|id| *id < unconsumed);
        Ok(Since::Unchanged)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let main = &self.table.main;
        attempt.ensure_locked().await?;
        // One by one, since Java's readers take the snapshots to have no gap.
        for id in &self.snapshots {
            main.storage
                .delete(vec![main.path("snapshot", id)?])
                .await?;
        }
        if let Some(last) = self.snapshots.last() {
            // Readers look past it.
            let _ = main
                .storage
                .put(
                    &main.folder.join("snapshot/EARLIEST")?,
                    (last + 1).to_string().into(),
                )
                .await;
        }
        Ok(SwapOutcome::Applied)
    }
}
