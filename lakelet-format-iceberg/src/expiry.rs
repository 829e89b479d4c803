//! Which snapshots a VACUUM takes out.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::MAIN_BRANCH;
use lakelet_core::Result;
use lakelet_core::format::upkeep::Retention;

use crate::metadata::Metadata;

const MAX_AGE: &str = "history.expire.max-snapshot-age-ms";

pub(crate) struct Expiry {
    pub(crate) cutoff: DateTime<Utc>,
    pub(crate) snapshots: HashSet<i64>,
}

impl Expiry {
    /// Unlike Java's, it goes by when a snapshot was last current, not by when it was made: a query may
    /// still be reading an old one that has only just been replaced.
    pub(crate) fn of(metadata: &Metadata, retention: &Retention) -> Result<Self> {
        let cutoff = retention.cutoff(
            metadata
                .number(MAX_AGE)?
                .map(|millis| (MAX_AGE, Duration::from_millis(millis))),
        )?;
        let since = cutoff.timestamp_millis();
        let least = metadata
            .number("history.expire.min-snapshots-to-keep")?
            .unwrap_or(1);
        let old = metadata
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.timestamp_ms <= since);
        let mut snapshots = HashSet::from_iter(old.map(|snapshot| snapshot.snapshot_id));

        let main = metadata
            .current_snapshot()?
            .map(|current| (current.snapshot_id, metadata.refs.get(MAIN_BRANCH)));
        let others = metadata
            .refs
            .values()
            .map(|reference| (reference.snapshot_id, Some(reference)));
        for (head, reference) in others.chain(main) {
            snapshots.remove(&head);
            if reference.is_some_and(|reference| !reference.is_branch()) {
                continue;
            }
            let least = reference
                .and_then(|branch| branch.min_snapshots_to_keep)
                .unwrap_or(least);
            let age = reference.and_then(|branch| branch.max_snapshot_age_ms);
            let since = age.map_or(since, |age| {
                since.min(retention.ago(Duration::from_millis(age)).timestamp_millis())
            });
            for (younger, pair) in (1..).zip(metadata.ancestry(head).windows(2)) {
                if younger < least || pair[0].timestamp_ms > since {
                    snapshots.remove(&pair[1].snapshot_id);
                }
            }
        }
        // After a rollback, these are no ancestors.
        for pair in metadata
            .snapshot_log
            .windows(2)
            .filter(|pair| pair[1].timestamp_ms > since)
        {
            snapshots.remove(&pair[0].snapshot_id);
        }
        Ok(Self { cutoff, snapshots })
    }
}
