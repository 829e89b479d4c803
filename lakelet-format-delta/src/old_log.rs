//! The files of a log that only expired versions need.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use delta_kernel::Version;
use lakelet_core::format::upkeep::Retention;
use lakelet_core::storage::Location;
use lakelet_core::{ErrorKind, Result};

use crate::file_actions::FileActions;
use crate::history::History;
use crate::log::Log;
use crate::snapshot::Snapshot;
use crate::uri;

const RETENTION: &str = "delta.logRetentionDuration";
const DAY: Duration = Duration::from_secs(86_400);
const USUAL_DAYS: u32 = 30;
const SIDECARS: &str = "_sidecars";

/// The newest checkpoint from which every version can be read that was the latest within the log's own
/// retention, or since the cutoff.
pub(crate) async fn first_kept(
    log: &Log,
    latest: &Snapshot,
    retention: &Retention,
    cutoff: DateTime<Utc>,
) -> Result<Version> {
    if latest
        .property("delta.enableExpiredLogCleanup")
        .is_some_and(|flag| flag.eq_ignore_ascii_case("false"))
    {
        return Ok(0);
    }
    let cutoff = cutoff.min(retention.ago(latest.duration(RETENTION)?.unwrap_or(USUAL_DAYS * DAY)));
    match History::new(log, latest).version_at(cutoff).await {
        Ok(version) => Ok(log
            .checkpoints
            .range(..=version)
            .next_back()
            .map_or(0, |(at, _)| *at)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error),
    }
}

/// The oldest first.
pub(crate) async fn files_before(log: &Log, first: Version) -> Result<Vec<Location>> {
    if first == 0 {
        return Ok(Vec::new());
    }
    // From now on only that checkpoint has its files, so it must be whole.
    FileActions::of_segment(&log.segment(first)?, "remove").await?;
    let listing = log.storage.list(&log.folder).await?;
    let all = Vec::from_iter(
        listing
            .into_iter()
            .map(|file| log.folder.with_path(file.location)),
    );
    let paths = || {
        all.iter()
            .filter_map(|file| Some((file, file.relative_to(&log.folder)?)))
    };
    let is_old = |path: &str| {
        path.split_once('.')
            .is_some_and(|(number, _)| number.parse().is_ok_and(|version: Version| version < first))
    };
    let mut old = Vec::from_iter(
        paths()
            .filter(|(_, path)| is_old(path))
            .map(|(file, _)| file.clone()),
    );
    if paths().any(|(_, path)| path.starts_with(SIDECARS)) {
        let (going, staying): (Vec<_>, _) = log
            .checkpoints
            .keys()
            .partition(|version| **version < first);
        old.extend(&sidecars_of(log, going).await? - &sidecars_of(log, staying).await?);
    }
    Ok(old)
}

async fn sidecars_of(log: &Log, checkpoints: Vec<&Version>) -> Result<HashSet<Location>> {
    let folder = log.folder.join(SIDECARS)?;
    let mut files = HashSet::new();
    for version in checkpoints {
        for sidecar in FileActions::of_segment(&log.segment(*version)?, "sidecar")
            .await?
            .sidecars
        {
            files.insert(uri::resolve(
                &folder,
                sidecar.path.rsplit('/').next().unwrap_or_default(),
            )?);
        }
    }
    Ok(files)
}

/// After a checkpoint, if the table sets a retention for its log. A slow writer would take the name of a
/// commit that has just gone, and be lost; so those of the last day stay.
pub(crate) async fn trim(log: &Log) -> Result<()> {
    let latest = Snapshot::latest(log).await?;
    if latest.property(RETENTION).is_none() {
        return Ok(());
    }
    let retention = Retention::usual();
    let first = first_kept(log, &latest, &retention, retention.ago(DAY)).await?;
    log.storage.delete(files_before(log, first).await?).await
}
