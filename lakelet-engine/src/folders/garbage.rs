//! The files that a VACUUM may delete: a listing, less what the table's versions need.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::{ListedFile, Need, Survey};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::write::QUICK_WRITE;
use lakelet_core::{Error, ErrorKind, Result};

use super::deletion::is_behind_link;
use super::placement::RENAMED;

const CONCURRENT_LOOKS: usize = 16;
/// A file that no version refers to may be of a write under way until it is so old.
const YOUTH: TimeDelta = TimeDelta::days(1);
/// What the request that commits may take.
const COMMIT_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Garbage {
    /// Only expired versions refer to them.
    released: Vec<ListedFile>,
    /// No version does.
    orphans: Vec<ListedFile>,
    /// Hadoop keeps one beside each file on local disk. They go with their files.
    checksums: HashMap<Location, ListedFile>,
}

impl Garbage {
    pub(crate) async fn of(
        survey: &Survey,
        folder: &Location,
        listing: &[ListedFile],
        storage: &Storage,
    ) -> Result<Self> {
        let mut garbage = Self::default();
        for file in listing {
            let name = file.location.file_name();
            let is_work_file = name.starts_with(".lakelet-") && name != RENAMED;
            let is_own = || {
                file.location
                    .relative_to(folder)
                    .is_some_and(|path| !name.starts_with(['.', '_']) && (survey.is_own)(path))
            };
            match survey.need_of(&file.location) {
                Some(Need::Released) => garbage.released.push(file.clone()),
                Some(Need::Kept | Need::Current) => {}
                None if let Some(checked) = name
                    .strip_prefix('.')
                    .and_then(|name| name.strip_suffix(".crc")) =>
                {
                    garbage
                        .checksums
                        .insert(file.location.join(&format!("../{checked}"))?, file.clone());
                }
                None if file.modified <= survey.cutoff && (is_work_file || is_own()) => {
                    garbage.orphans.push(file.clone())
                }
                None => {}
            }
        }
        for files in [&mut garbage.released, &mut garbage.orphans] {
            files.retain(|file| !is_behind_link(&file.location, folder));
        }

        // Without its seal, what is left of a claim would give the table's files away. The next run takes it.
        let is_seal = |file: &ListedFile| file.location.file_name().ends_with(".sealed");
        let is_of_claim =
            |file: &&ListedFile| file.location.file_name().starts_with(".lakelet-claim-");
        if !listing.iter().filter(is_of_claim).all(is_seal) {
            garbage.orphans.retain(|file| !is_seal(file));
        }

        let listed = HashSet::<_>::from_iter(listing.iter().map(|file| &file.location));
        let unlisted = Vec::from_iter(survey.noted().filter(|(file, _)| !listed.contains(file)));
        garbage.refuse_other_spellings(&unlisted, folder)?;
        let mut looks = Vec::new();
        for (file, need) in unlisted {
            let is_in = |folder| file.relative_to(folder).is_some();
            match need {
                Need::Current if is_in(folder) => looks.push(look(file, need, storage)),
                Need::Released if !is_in(folder) && survey.other_folders.iter().any(is_in) => {
                    looks.push(look(file, need, storage))
                }
                _ => {}
            }
        }
        let elsewhere: Vec<_> = stream::iter(looks)
            .buffered(CONCURRENT_LOOKS)
            .try_collect()
            .await?;
        garbage.released.extend(elsewhere.into_iter().flatten());
        Ok(garbage)
    }

    /// A path may lead to a listed file by another scheme, host or link.
    fn refuse_other_spellings(
        &self,
        unlisted: &[(&Location, Need)],
        folder: &Location,
    ) -> Result<()> {
        let doomed = self.orphans.iter().map(|file| &file.location);
        let by_name = HashMap::<_, _>::from_iter(doomed.map(|file| (file.file_name(), file)));
        let by_path = HashMap::<_, _>::from_iter(
            self.released
                .iter()
                .map(|file| (file.location.path(), &file.location)),
        );
        for (file, need) in unlisted.iter().filter(|(_, need)| *need != Need::Released) {
            let may_be_alias = *need == Need::Current || file.relative_to(folder).is_none();
            if let Some(listed) = by_name
                .get(file.file_name())
                .or(by_path.get(file.path()))
                .filter(|_| may_be_alias)
            {
                return Err(doubt(format!(
                    "its metadata names {file}, which may be another spelling of {listed}"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.released.is_empty() && self.orphans.is_empty()
    }

    /// Afterwards, a write that made one of the orphans has committed, or will look whether they are there.
    pub(crate) async fn outwait_quick_writes(&self) {
        if let Some(newest) = self.orphans.iter().map(|file| file.modified).max() {
            let age = (Utc::now() - newest).to_std().unwrap_or_default();
            tokio::time::sleep((QUICK_WRITE + COMMIT_TIME).saturating_sub(age)).await;
        }
    }

    /// For a survey that came after the expiry. Any version that it would expire is still there.
    pub(crate) fn spare_needed(&mut self, survey: &Survey) {
        let goes = |file: &ListedFile| {
            survey
                .need_of(&file.location)
                .is_none_or(|need| need == Need::Released && survey.expiry.is_none())
        };
        self.released.retain(goes);
        self.orphans.retain(goes);
    }

    /// Returns how many there were.
    pub(crate) fn spare_young(&mut self) -> usize {
        let now = Utc::now();
        self.orphans
            .extract_if(.., |file| now - file.modified < YOUTH)
            .count()
    }

    pub(crate) fn into_files(mut self) -> Vec<ListedFile> {
        let mut files = self.released;
        files.append(&mut self.orphans);
        let checksums = Vec::from_iter(
            files
                .iter()
                .filter_map(|file| self.checksums.remove(&file.location)),
        );
        files.extend(checksums);
        files
    }
}

/// Gives a released file that is there. A current one may have been written since the listing, and must be there.
async fn look(file: &Location, need: Need, storage: &Storage) -> Result<Option<ListedFile>> {
    match (storage.head(file).await, need) {
        (Ok(found), _) => Ok((need == Need::Released).then(|| ListedFile::of(file, found))),
        (Err(error), _) if error.kind() != ErrorKind::NotFound => Err(error),
        (Err(_), Need::Released) => Ok(None),
        (Err(_), _) => Err(Error::corrupt(format!(
            "its latest version needs {file}, which is not there"
        ))
        .with_help("nothing was deleted")),
    }
}

pub(super) fn doubt(cause: String) -> Error {
    Error::unsupported(cause)
        .with_help("nothing was deleted, since that could take files that are still needed")
}
