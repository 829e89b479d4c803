//! Keeps a folder for the one statement that is creating a table in it.
//!
//! Until its record is stored, a new table is only files. So its statement puts hidden markers beside
//! them, which say that it is at work and which files it writes. Another statement waits for it, or, if
//! it has died, deletes exactly those files. A marker is placed first and the others are looked for
//! afterwards, so of two rivals at least one sees the other, and no store needs a conditional write.

mod markers;
mod rivals;

use std::collections::HashSet;
use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use parking_lot::Mutex;

use self::markers::{Marker, Markers};
use self::rivals::Rivals;
use super::{Location, Storage};
use crate::retry::Retries;
use crate::{Context, Error, Result};

/// A statement that has shown no sign of life for this long has died.
const LEASE: Duration = Duration::from_secs(15);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// After a longer pause, a statement makes sure that its claim stands before it writes again.
const LONGEST_PAUSE: Duration = Duration::from_secs(6);

/// One statement's claim. It is taken when the first file is about to appear.
pub struct FolderClaim {
    /// Without this claim.
    storage: Storage,
    folder: Location,
    must_be_empty: bool,
    files: Mutex<Files>,
    state: tokio::sync::Mutex<State>,
}

/// By their paths below the folder.
#[derive(Default)]
struct Files {
    known: HashSet<String>,
    unlisted: Vec<String>,
}

enum State {
    Open,
    Held(Box<Held>),
    Released,
}

struct Held {
    markers: Markers,
    lists: usize,
    /// By the wall clock, which runs on while a machine sleeps.
    confirmed: SystemTime,
    _lock: Option<File>,
    _heartbeat: SpawnedTask<()>,
}

impl Storage {
    /// The same storage, which writes in a folder only under the claim that comes with it.
    pub fn claiming(&self, folder: &Location, must_be_empty: bool) -> (Self, Arc<FolderClaim>) {
        let claim = Arc::new(FolderClaim {
            storage: self.clone(),
            folder: folder.clone(),
            must_be_empty,
            files: Mutex::default(),
            state: tokio::sync::Mutex::new(State::Open),
        });
        let storage = Self {
            claim: Some(Arc::clone(&claim)),
            ..self.clone()
        };
        (storage, claim)
    }

    /// Comes before every request that makes a file appear.
    pub(crate) async fn announce(&self, file: &Location) -> Result<()> {
        match &self.claim {
            Some(claim) if claim.expect(file) => claim.list_files().boxed().await,
            _ => Ok(()),
        }
    }
}

impl FolderClaim {
    /// Whether the files in a folder, by these names, are of a table that is not yet made, or never will be.
    pub fn is_unfinished<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
        let markers = Vec::from_iter(names.into_iter().filter_map(Marker::parse));
        let lacks_seal = |id| !markers.contains(&(id, Marker::Sealed));
        markers
            .iter()
            .any(|(id, marker)| matches!(marker, Marker::Files(_)) && lacks_seal(*id))
    }

    /// Notes a file that is to appear, so that one list names many. False if it is outside the folder.
    pub(super) fn expect(&self, file: &Location) -> bool {
        let Some(path) = file.relative_to(&self.folder) else {
            return false;
        };
        let mut files = self.files.lock();
        if files.known.insert(path.to_owned()) {
            files.unlisted.push(path.to_owned());
        }
        true
    }

    /// Waits for the statements that are creating a table in the folder, and clears up after dead ones.
    pub(super) async fn outlast_rivals(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock().await;
        if !matches!(*state, State::Open) {
            return Ok(());
        }
        let mut rivals = self.rivals();
        let mut retries = Retries::default();
        while rivals.is_any_alive(None).await? {
            self.pause(&mut retries).await?;
        }
        if rivals.has_any_died() {
            self.take(&mut state, rivals).await?;
        }
        Ok(())
    }

    /// Takes the claim now, where the folder is to be this table's alone.
    pub async fn hold(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock().await;
        if self.must_be_empty && matches!(*state, State::Open) {
            self.take(&mut state, self.rivals()).boxed().await?;
        }
        Ok(())
    }

    /// Fails if the statement was taken for dead. A name that it wrote may be another table's by now.
    pub(super) async fn confirm(&self) -> Result<()> {
        match &*self.state.lock().await {
            State::Held(held) => held.confirm().await,
            State::Open | State::Released => Ok(()),
        }
    }

    /// From now on no other statement deletes the files. Call it before a record may refer to them.
    pub async fn seal(&self) -> Result<()> {
        if let State::Held(held) = &*self.state.lock().await {
            held.markers.put(Marker::Sealed, String::new()).await?;
            held.confirm().await?;
        }
        Ok(())
    }

    /// A marker that cannot be deleted is hidden, and is cleared by the next statement that meets it.
    pub async fn release(&self) {
        let mut state = self.state.lock().await;
        if let State::Held(held) = std::mem::replace(&mut *state, State::Released) {
            let _ = held.markers.delete_all(held.lists).await;
        }
    }

    async fn list_files(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock().await;
        if matches!(*state, State::Open) {
            self.take(&mut state, self.rivals()).boxed().await?;
        }
        let State::Held(held) = &mut *state else {
            return Err(Error::internal("the write has been given up"));
        };
        let unlisted = self.files.lock().unlisted.clone();
        if !unlisted.is_empty() {
            let list = Marker::Files(held.lists);
            let count = unlisted.len();
            held.lists += 1;
            let json = serde_json::Value::from(unlisted).to_string();
            held.markers.put(list, json).await?;
            self.files.lock().unlisted.drain(..count);
        }
        if held.confirmed.elapsed().unwrap_or(Duration::MAX) > LONGEST_PAUSE {
            held.renew().await?;
        }
        Ok(())
    }

    /// Leaves `state` open if it fails.
    async fn take(self: &Arc<Self>, state: &mut State, mut rivals: Rivals) -> Result<()> {
        let mut retries = Retries::default();
        loop {
            let markers = Markers::new(&self.storage, &self.folder);
            let confirmed = SystemTime::now();
            match self.try_to_take(&markers, &mut rivals).await {
                Ok(Attempt::Won { lock }) => {
                    *state = State::Held(Box::new(Held {
                        markers,
                        lists: 0,
                        confirmed,
                        _lock: lock,
                        _heartbeat: SpawnedTask::spawn(keep_alive(Arc::downgrade(self))),
                    }));
                    return Ok(());
                }
                lost => {
                    let _ = markers.delete(Marker::Held).await;
                    lost?;
                }
            }
            self.pause(&mut retries).await?;
            while rivals.is_any_alive(None).await? {
                self.pause(&mut retries).await?;
            }
        }
    }

    async fn try_to_take(&self, markers: &Markers, rivals: &mut Rivals) -> Result<Attempt> {
        markers.put(Marker::Held, String::new()).await?;
        let lock = markers.lock().await;
        if rivals.is_any_alive(Some(markers)).await? {
            return Ok(Attempt::Lost);
        }
        rivals.clear_leftovers(markers).await?;
        // Before it was locked, a rival may have taken the marker for a dead statement's.
        if !markers.is_held().await? {
            return Ok(Attempt::Lost);
        }
        if self.must_be_empty {
            self.storage.refuse_files_in(&self.folder).await?;
        }
        Ok(Attempt::Won { lock })
    }

    fn rivals(&self) -> Rivals {
        Rivals::new(&self.storage, &self.folder)
    }

    async fn pause(&self, retries: &mut Retries) -> Result<()> {
        retries.pause().await.map_err(|_| {
            let folder = &self.folder;
            let problem = format!("another statement is still creating a table in {folder}");
            Error::conflict(problem).with_help("run this one again when it has ended")
        })
    }
}

enum Attempt {
    Won { lock: Option<File> },
    Lost,
}

impl Held {
    async fn confirm(&self) -> Result<()> {
        if self.markers.is_held().await? {
            return Ok(());
        }
        Err(Error::conflict(
            "the statement stood still for so long that another has taken its folder",
        ))
    }

    async fn renew(&mut self) -> Result<()> {
        let now = SystemTime::now();
        let sign_of_life = self.markers.put(Marker::Alive, format!("{now:?}"));
        sign_of_life.await.context(|| "cannot keep its folder")?;
        self.confirm().await?;
        self.confirmed = now;
        Ok(())
    }
}

/// A failure needs no report: the next write meets it too.
async fn keep_alive(claim: Weak<FolderClaim>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        if let Some(claim) = claim.upgrade()
            && let State::Held(held) = &mut *claim.state.lock().await
        {
            let _ = held.renew().await;
        }
    }
}
