//! VACUUM: expires old versions, and then deletes the files that no version needs.

use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use lakelet_core::format::upkeep::{ListedFile, Retention, Survey};
use lakelet_core::storage::Location;
use lakelet_core::{ErrorKind, Result};

use super::report::Counts;
use super::{open_to_change, upkeep_of};
use crate::catalog::TableName;
use crate::folders::garbage::Garbage;
use crate::folders::neighbours::Neighbours;
use crate::scope::Scope;
use crate::sql::counted;
use crate::write::{commit_alone, until_it_lands};

pub(super) const HEADINGS: &[&str] = &["versions_expired", "files_deleted", "bytes_deleted"];

const FILES_PER_STEP: usize = 1000;

#[derive(Debug)]
pub(super) struct Vacuum {
    pub(super) retain: Option<Duration>,
    pub(super) is_forced: bool,
    pub(super) is_dry_run: bool,
}

impl Vacuum {
    pub(super) async fn run(
        &self,
        table: &TableName,
        neighbours: &Neighbours,
        scope: &Scope,
    ) -> Result<Counts> {
        let folder = upkeep_of(open_to_change(table, scope).await?.as_ref())?.folder()?;
        let sweep = || {
            self.sweep(table, folder.as_ref(), neighbours, scope)
                .boxed()
        };
        if self.is_dry_run {
            return sweep().await;
        }
        deletions_of(table)
            .while_locked(until_it_lands(scope, sweep))
            .await
    }

    async fn sweep(
        &self,
        table: &TableName,
        folder: Option<&Location>,
        neighbours: &Neighbours,
        scope: &Scope,
    ) -> Result<Counts> {
        let retention = Retention {
            now: Utc::now(),
            asked: self.retain,
            is_forced: self.is_forced,
        };
        scope
            .progress
            .begin_step(format!("reading the metadata of {table}"), 0.0..0.0);
        // First, so that whatever is committed of the listed files is in the metadata.
        let listing = list(folder, scope).await?;
        let mut survey = survey_of(table, &retention, &listing, scope).await?;
        let mut garbage = Garbage::default();
        if let Some(folder) = folder {
            if survey.latest.is_some() {
                neighbours.refuse_in(table, folder, &listing, scope).await?;
            }
            garbage = Garbage::of(&survey, folder, &listing, &scope.storage).await?;
        }
        let expired = survey.expiring as u64;
        if self.is_dry_run {
            return Ok(counts(expired, &garbage.into_files()));
        }

        if let Some(expiry) = survey.expiry.take() {
            commit_alone(scope, |_| async { Ok(expiry) }).await?;
        }
        if !garbage.is_empty() {
            // A tag, a rollback or a write under way may have claimed some since.
            garbage.outwait_quick_writes().await;
            let again = survey_of(table, &retention, &listing, scope).await?;
            garbage.spare_needed(&again);
            if again.latest != survey.latest
                && let spared @ 1.. = garbage.spare_young()
            {
                let spared = counted(spared as u64, "new file");
                scope.notices.push(format!(
                    "{table} is being written, so it keeps {spared} that no version has yet"
                ));
            }
        }
        let files = garbage.into_files();
        for (step, some) in files.chunks(FILES_PER_STEP).enumerate() {
            let done = (step * FILES_PER_STEP) as f64 / files.len() as f64;
            scope
                .progress
                .begin_step(format!("deleting old files of {table}"), done..done);
            scope
                .storage
                .delete(some.iter().map(|file| file.location.clone()).collect())
                .await?;
        }
        Ok(counts(expired, &files))
    }
}

/// Its lock keeps a RESTORE from bringing back files that a VACUUM is deleting, and holds up no other
/// write. No table can have this name.
pub(super) fn deletions_of(table: &TableName) -> TableName {
    table.schema.table(&format!("{:.100}$vacuum", table.name))
}

async fn list(folder: Option<&Location>, scope: &Scope) -> Result<Vec<ListedFile>> {
    let Some(folder) = folder else {
        return Ok(Vec::new());
    };
    let files = match scope.storage.list(folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listing => listing?,
    };
    Ok(files
        .into_iter()
        .map(|file| ListedFile::of(folder, file))
        .collect())
}

async fn survey_of(
    table: &TableName,
    retention: &Retention,
    listing: &[ListedFile],
    scope: &Scope,
) -> Result<Survey> {
    upkeep_of(open_to_change(table, scope).await?.as_ref())?
        .survey(retention, listing)
        .await
}

fn counts(expired: u64, files: &[ListedFile]) -> Counts {
    vec![
        expired,
        files.len() as u64,
        files.iter().map(|file| file.size).sum(),
    ]
}
