//! Holds the reads of a file to the version that a listing showed.
//!
//! Each answer's ETag is compared here, since some stores ignore `If-Match`.

use std::sync::Arc;

use object_store::ObjectMeta;

use super::{Location, Storage};
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct ListedVersion {
    pub(super) file: Location,
    size: u64,
    e_tag: String,
}

impl Storage {
    /// Whether a listed file is still there, and still the last of its numbered series. For a long series
    /// this costs less than another listing.
    pub async fn is_still_last(&self, listed: &ObjectMeta, next: &Location) -> Result<bool> {
        let find = async |file: &Location| match self.head(file).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        };
        // In this order, since old files are deleted from the first on.
        if find(next).await?.is_some() {
            return Ok(false);
        }
        let found = find(&next.with_path(listed.location.clone())).await?;
        let tag = |file: &ObjectMeta| file.e_tag.as_deref().map(|e_tag| bare(e_tag).to_owned());
        Ok(found.is_some_and(|found| listed.e_tag.is_some() && tag(&found) == tag(listed)))
    }

    /// The same storage, in which reading this file fails once it has another ETag.
    pub(crate) fn at_version(&self, file: &Location, size: u64, e_tag: Option<&str>) -> Self {
        let version = e_tag.map(|e_tag| ListedVersion {
            file: file.clone(),
            size,
            e_tag: bare(e_tag).to_owned(),
        });
        Self {
            version: version.map(Arc::new),
            ..self.clone()
        }
    }
}

impl ListedVersion {
    pub(super) fn check(&self, found: &ObjectMeta) -> Result<()> {
        let has_same_tag = (found.e_tag.as_deref()).is_none_or(|e_tag| bare(e_tag) == self.e_tag);
        if has_same_tag && found.size == self.size {
            return Ok(());
        }
        Err(Error::conflict("it has changed since it was listed")
            .with_help("run the statement again"))
    }
}

/// Azure quotes an ETag in a header but not in a listing, and a proxy may mark it as weak.
fn bare(e_tag: &str) -> &str {
    e_tag.trim_start_matches("W/").trim_matches('"')
}
