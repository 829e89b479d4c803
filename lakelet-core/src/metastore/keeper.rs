//! Catalogs that hold a table's metadata itself, and not only a pointer to it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

use super::{SwapOutcome, TableRecord};
use crate::Result;
use crate::storage::Loan;

/// The requests are in the terms of the catalog's [format](super::Metastore::only_format), which makes them.
#[async_trait]
pub trait MetadataKeeper: Send + Sync {
    /// Makes an empty table, or fails with `AlreadyExists`. If asked, and if it can, it only
    /// [stages](Enclosure::is_staged) it.
    async fn create(
        &self,
        database: &str,
        name: &str,
        request: Value,
        stages: bool,
    ) -> Result<TableRecord>;

    /// Changes a table if the request's conditions hold. An error means that it is certainly unchanged.
    async fn commit(&self, table: &TableRecord, request: Value) -> Result<SwapOutcome>;

    /// Drops a table, and has the catalog delete its files.
    async fn purge(&self, database: &str, name: &str) -> Result<()>;

    /// Whether it drops no table without its files.
    fn always_purges(&self) -> bool;
}

/// What a catalog sends along with a record. It is no part of the record's value.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Enclosure {
    /// The table's metadata, so that no file need be read for it.
    pub metadata: Option<Bytes>,
    /// The keys to the table's files.
    pub loan: Option<Arc<Loan>>,
    /// Whether the table comes to exist only with its first commit.
    pub is_staged: bool,
}

impl PartialEq for Enclosure {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Enclosure {}

impl fmt::Debug for Enclosure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enclosure").finish_non_exhaustive()
    }
}
