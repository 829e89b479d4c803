//! Watches the claims of other statements on a folder, and clears up after those that died.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use object_store::ObjectMeta;

use super::LEASE;
use super::markers::{Marker, Markers};
use crate::Result;
use crate::storage::changes::is_content;
use crate::storage::{Location, Storage};

pub(super) struct Rivals {
    storage: Storage,
    folder: Location,
    /// By their ids, as last seen.
    claims: BTreeMap<String, Sighting>,
}

struct Sighting {
    markers: Vec<(Marker, ObjectMeta)>,
    unchanged_since: Instant,
}

impl Sighting {
    fn markers(&self) -> impl Iterator<Item = Marker> {
        self.markers.iter().map(|(marker, _)| *marker)
    }

    fn has(&self, wanted: Marker) -> bool {
        self.markers().any(|marker| marker == wanted)
    }
}

impl Rivals {
    pub(super) fn new(storage: &Storage, folder: &Location) -> Self {
        Self {
            storage: storage.clone(),
            folder: folder.clone(),
            claims: BTreeMap::new(),
        }
    }

    /// Looks again. No two machines' clocks are compared: a claim must be seen to stand still.
    pub(super) async fn is_any_alive(&mut self, own: Option<&Markers>) -> Result<bool> {
        let asked = Instant::now();
        self.look(own).await?;
        let claims = self.claims.iter();
        for (id, claim) in claims.filter(|(_, claim)| claim.has(Marker::Held)) {
            let is_recent = asked.saturating_duration_since(claim.unchanged_since) < LEASE;
            if self.markers(id).is_locked().await.unwrap_or(is_recent) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Once none is alive.
    pub(super) fn has_any_died(&self) -> bool {
        !self.claims.is_empty()
    }

    /// Deletes what dead statements wrote, once none is alive. If the folder holds any other file,
    /// someone has put it to use since, and all of it stays.
    pub(super) async fn clear_leftovers(&mut self, own: &Markers) -> Result<()> {
        if self.claims.is_empty() {
            return Ok(());
        }
        let dead = Vec::from_iter(self.claims.keys().cloned());
        for id in &dead {
            self.markers(id).delete(Marker::Held).await?;
        }
        // One that only stood still has now either sealed its files, or will find its claim gone.
        self.look(Some(own)).await?;
        self.claims.retain(|id, _| dead.contains(id));

        let mut abandoned = HashSet::new();
        let claims = self.claims.iter();
        for (id, claim) in claims.filter(|(_, claim)| !claim.has(Marker::Sealed)) {
            let is_list = |marker: &Marker| matches!(marker, Marker::Files(_));
            for list in claim.markers().filter(is_list) {
                for path in self.markers(id).listed_files(list).await? {
                    abandoned.insert(self.folder.join(&path)?.path().clone());
                }
            }
        }
        let files = self.storage.list(&self.folder).await?.into_iter();
        let (leftovers, others): (Vec<_>, Vec<_>) =
            files.partition(|file| abandoned.contains(&file.location));
        // That took time, in which this statement could itself have been taken for dead.
        if others.iter().any(is_content) || !own.is_held().await? {
            return Ok(());
        }
        let located = |file: ObjectMeta| self.folder.with_path(file.location);
        let leftovers = leftovers.into_iter().map(located).collect();
        self.storage.delete(leftovers).await?;
        for (id, claim) in std::mem::take(&mut self.claims) {
            let markers = self.markers(&id);
            for marker in claim.markers().filter(|marker| *marker != Marker::Sealed) {
                markers.delete(marker).await?;
            }
            markers.delete(Marker::Sealed).await?;
        }
        Ok(())
    }

    async fn look(&mut self, own: Option<&Markers>) -> Result<()> {
        let mut files = self.storage.list_top(&self.folder).await?.objects;
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        let mut found = BTreeMap::<String, Vec<_>>::new();
        for file in files {
            if let Some((id, marker)) = file.location.filename().and_then(Marker::parse)
                && own.is_none_or(|own| own.id != id)
            {
                found.entry(id.to_owned()).or_default().push((marker, file));
            }
        }
        let mut earlier = std::mem::take(&mut self.claims);
        for (id, markers) in found {
            let unchanged = earlier.remove(&id).filter(|seen| seen.markers == markers);
            let sighting = unchanged.unwrap_or(Sighting {
                markers,
                unchanged_since: Instant::now(),
            });
            self.claims.insert(id, sighting);
        }
        Ok(())
    }

    fn markers(&self, id: &str) -> Markers {
        Markers::with_id(&self.storage, &self.folder, id)
    }
}
