//! What VACUUM keeps, and which files that takes.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use object_store::ObjectMeta;

use crate::storage::Location;
use crate::write::Transaction;
use crate::{Error, Result};

const HOUR: u64 = 3600;
const LEAST_RETENTION: Duration = Duration::from_secs(7 * 24 * HOUR);

/// How far back a VACUUM is told to keep versions.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// When the statement began.
    pub now: DateTime<Utc>,
    /// From RETAIN.
    pub asked: Option<Duration>,
    /// From FORCE.
    pub is_forced: bool,
}

impl Retention {
    /// That of a VACUUM without clauses.
    pub fn usual() -> Self {
        Self {
            now: Utc::now(),
            asked: None,
            is_forced: false,
        }
    }

    /// Each version that was the latest at this time or since must stay. `own` is the table's own
    /// retention, with the key that sets it.
    pub fn cutoff(&self, own: Option<(&str, Duration)>) -> Result<DateTime<Utc>> {
        let (source, least) = match own.filter(|(_, own)| *own > LEAST_RETENTION) {
            Some((key, own)) => (format!("its `{key}` asks for"), own),
            None => (
                "running queries and writes may need".into(),
                LEAST_RETENTION,
            ),
        };
        let kept = self.asked.unwrap_or(least);
        if kept < least && !self.is_forced {
            let hours = least.as_secs().div_ceil(HOUR);
            let problem = format!("the retention is shorter than the {hours} hours that {source}");
            return Err(
                Error::invalid(problem).with_help("add FORCE, once nothing else uses the table")
            );
        }
        Ok(self.ago(kept))
    }

    /// The time so long before the statement began.
    pub fn ago(&self, age: Duration) -> DateTime<Utc> {
        let time = TimeDelta::from_std(age)
            .ok()
            .and_then(|age| self.now.checked_sub_signed(age));
        time.unwrap_or(DateTime::<Utc>::MIN_UTC)
    }
}

/// A file in a table's folder.
#[derive(Clone, Debug)]
pub struct ListedFile {
    /// Where it is.
    pub location: Location,
    /// Its length in bytes.
    pub size: u64,
    /// By its store's clock.
    pub modified: DateTime<Utc>,
}

impl ListedFile {
    /// From what the store of this location says of it.
    pub fn of(store: &Location, file: ObjectMeta) -> Self {
        Self {
            location: store.with_path(file.location),
            size: file.size,
            modified: file.last_modified,
        }
    }
}

/// Which versions refer to a file. Of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Only those that expire, so it goes whatever its age.
    Released,
    /// One that stays.
    Kept,
    /// The latest, so it must be there.
    Current,
}

/// What a table's metadata says of its files.
#[non_exhaustive]
pub struct Survey {
    /// A file that no version refers to goes only if it is older.
    pub cutoff: DateTime<Utc>,
    /// Whether a path below the table's folder is one that its writers give their files.
    pub is_own: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// Tells the latest version from any other. `None` if the format has no versions.
    pub latest: Option<String>,
    /// How many versions expire.
    pub expiring: usize,
    /// What must be committed before their files can go, if anything.
    pub expiry: Option<Box<dyn Transaction>>,
    /// Where else its settings have writers put files. Only released ones are deleted there.
    pub other_folders: Vec<Location>,
    by_location: HashMap<Location, Need>,
    by_name: HashMap<String, Need>,
}

impl Survey {
    /// One that knows of no file yet.
    pub fn new(
        cutoff: DateTime<Utc>,
        is_own: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            cutoff,
            is_own: Box::new(is_own),
            latest: None,
            expiring: 0,
            expiry: None,
            other_folders: Vec::new(),
            by_location: HashMap::new(),
            by_name: HashMap::new(),
        }
    }

    /// Notes that a version refers to a file.
    pub fn note(&mut self, file: Location, need: Need) {
        let known = self.by_location.entry(file).or_insert(need);
        *known = need.max(*known);
    }

    /// The same, for a file whose name is unique, in whichever of the table's own folders it is.
    pub fn note_name(&mut self, name: &str, need: Need) {
        match self.by_name.get_mut(name) {
            Some(known) => *known = need.max(*known),
            None => drop(self.by_name.insert(name.to_owned(), need)),
        }
    }

    /// `None` if no version refers to it.
    pub fn need_of(&self, file: &Location) -> Option<Need> {
        self.by_location
            .get(file)
            .max(self.by_name.get(file.file_name()))
            .copied()
    }

    /// The files that were noted by their location.
    pub fn noted(&self) -> impl Iterator<Item = (&Location, Need)> {
        self.by_location.iter().map(|(file, need)| (file, *need))
    }
}
