//! Locations in object stores, where one that is misspelt would read as an empty folder.

use futures::FutureExt;

use super::{Location, Storage};
use crate::{Context, Error, ErrorKind, Result};

impl Storage {
    /// Whether a location in an object store has no object at it or below it, and no folder's marker.
    pub(crate) async fn is_unused_prefix(&self, location: &Location) -> Result<bool> {
        if !location.is_in_object_store() || location.path().is_root() {
            return Ok(false);
        }
        let prefix = format!("{}/", location.path());
        if self.has_key_starting(location, prefix).await? || self.as_file(location).await?.is_some()
        {
            return Ok(false);
        }
        // The marker of EMR and of old Hadoop.
        let marker = Location::parse(&format!("{location}_$folder$"))?;
        Ok(self.as_file(&marker).await?.is_none())
    }

    /// Hadoop takes `a//b` for `a/b`, and so do we, but Trino and Athena keep such keys as they are
    /// spelled. Fails if there are any, since they cannot be read and `a/b` holds other rows or none.
    pub async fn refuse_unreadable_keys(&self, location: &Location) -> Result<()> {
        let Some(key) = location.irregular_key() else {
            return Ok(());
        };
        let is_used = self.has_key_starting(location, key.to_owned()).boxed();
        match is_used.await {
            Ok(true) => {
                let bucket = location.with_path(Default::default());
                Err(Error::unsupported(format!(
                    "the keys under {bucket}{key} have a part that is empty, `.` or `..`, \
                     and cannot be read"
                ))
                .with_help("copy the files to a location without such parts"))
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            // A store that allows no such key refuses the question.
            Ok(false) | Err(_) => Ok(()),
        }
    }

    async fn has_key_starting(&self, location: &Location, start: String) -> Result<bool> {
        self.check_reach(location)?;
        let store = self.remote_store(location)?;
        (store.has_key_starting(start).await).context(|| format!("cannot list folder {location}"))
    }
}
