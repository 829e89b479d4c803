//! The files that a table's log refers to.

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::upkeep::{Need, Retention, Survey};
use lakelet_core::format::writable;

use super::DeltaTable;
use crate::file_actions::{FileAction, FileActions};
use crate::log::{CONCURRENT_READS, LogFile};
use crate::snapshot::Snapshot;
use crate::write::features;
use crate::{old_log, own_files, uri};

const RETENTION: &str = "delta.deletedFileRetentionDuration";

impl DeltaTable {
    pub(super) async fn survey_files(&self, retention: &Retention) -> Result<Survey> {
        writable::is_risk_accepted(&self.record)?;
        let log = &self.log;
        let latest = Snapshot::latest(log).await?;
        features::check(&latest)?;
        let cutoff = retention.cutoff(latest.duration(RETENTION)?.map(|own| (RETENTION, own)))?;
        let prefix_length = own_files::prefix_length(&latest);
        let mut survey = Survey::new(cutoff, move |path| own_files::is_data(path, prefix_length));
        survey.latest = Some(log.latest.to_string());

        let files = self.latest_files().await?;
        let vectors = files
            .list
            .iter()
            .filter_map(|file| file.deletion_vector.as_ref()?.file().cloned());
        for file in files.locate(files.list.iter())?.into_iter().chain(vectors) {
            survey.note(file, Need::Current);
        }
        let need_at = |millis: i64| {
            if millis > cutoff.timestamp_millis() {
                Need::Kept
            } else {
                Need::Released
            }
        };
        for removed in FileActions::of_segment(&log.segment(log.latest)?, "remove")
            .await?
            .removed
        {
            self.note(
                &mut survey,
                &removed,
                removed.deletion_timestamp.map_or(Need::Released, need_at),
            )?;
        }
        // A checkpoint forgets tombstones by the table's own retention, which may be the shorter.
        let read = |file| {
            FileActions::of_commit(file, &log.storage).map_ok(move |actions| (file, actions))
        };
        let mut commits =
            stream::iter(Vec::from_iter(log.commits.values().map(read))).buffered(CONCURRENT_READS);
        while let Some((LogFile { meta, .. }, actions)) = commits.try_next().await? {
            for file in actions.removed.iter().chain(&actions.feed) {
                let time = file
                    .deletion_timestamp
                    .unwrap_or(i64::MIN)
                    .max(meta.last_modified.timestamp_millis());
                self.note(&mut survey, file, need_at(time))?;
            }
        }

        let first = old_log::first_kept(log, &latest, retention, cutoff).await?;
        survey.expiring = log.commits.range(..first).count();
        for file in old_log::files_before(log, first).await? {
            survey.note(file, Need::Released);
        }
        Ok(survey)
    }

    fn note(&self, survey: &mut Survey, action: &FileAction, need: Need) -> Result<()> {
        let root = &self.log.root;
        survey.note(uri::resolve(root, &action.path)?, need);
        let vector = action
            .deletion_vector
            .as_ref()
            .map(|vector| vector.resolve(root))
            .transpose()?;
        if let Some(file) = vector.as_ref().and_then(|vector| vector.file()) {
            survey.note(file.clone(), need);
        }
        Ok(())
    }
}
