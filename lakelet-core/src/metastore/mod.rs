//! Where tables are recorded. A [`Metastore`] deals in neutral records and knows no table format.

pub mod contract;
mod filter;
mod keeper;
mod mirror;
mod partition_name;
mod records;
mod spark_schema;
mod updates;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::filter::{Comparison, KeyCondition, KeyValue, PartitionFilter};
pub use self::keeper::{Enclosure, MetadataKeeper};
pub use self::mirror::alter_mirror;
pub use self::partition_name::{NULL_PARTITION, parse_partition_name, partition_name};
pub use self::records::{
    AWAITS_PARTITIONS, CREATED, CREATION_ID, Column, DatabaseRecord, LINK_TARGET, NOT_NULL,
    OWNED_FOLDER, PartitionRecord, Properties, StorageDescriptor, TableKind, TableRecord,
    VIEW_CATALOG, VIEW_DIALECT, VIEW_SCHEMA, remove_statistics,
};
pub use self::spark_schema::{set_spark_schema_json, spark_columns, spark_schema_json};
use crate::storage::Storage;
use crate::{Error, Result};

/// A catalog of databases, tables and partitions.
///
/// Database and table names are given in lower case. Listings may come in any order. A missing
/// record is `Ok(None)` where the method returns an `Option`, and otherwise an error of kind
/// `NotFound`; an unreachable server or a denied request is always an error. Nothing is cached:
/// each call sees the latest state.
///
/// Only four methods are required. Those that write refuse by default, and never touch data files.
#[async_trait]
pub trait Metastore: Debug + Send + Sync {
    /// The names of all databases.
    async fn list_databases(&self) -> Result<Vec<String>>;

    /// One database.
    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>>;

    /// The names of a database's tables and views. A missing database has none.
    async fn list_tables(&self, database: &str) -> Result<Vec<String>>;

    /// One table or view. A missing database has none.
    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>>;

    /// The partitions of a table that pass the filter.
    ///
    /// Apply the filter before fetching whole records where the protocol allows it.
    async fn get_partitions(
        &self,
        _table: &TableRecord,
        _filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        Err(refusal("list partitions"))
    }

    /// The values of every partition of a table, for when the rest of the record is not needed.
    async fn list_partitions(&self, table: &TableRecord) -> Result<Vec<Vec<String>>> {
        let partitions = self.get_partitions(table, &PartitionFilter::all()).await?;
        let values = partitions.into_iter().map(|partition| partition.values);
        Ok(values.collect())
    }

    /// Whether a table has any partition.
    async fn has_partitions(&self, table: &TableRecord) -> Result<bool> {
        Ok(!self.list_partitions(table).await?.is_empty())
    }

    /// The name of the one format that its tables can have, if there is only one.
    fn only_format(&self) -> Option<&'static str> {
        None
    }

    /// If it places its tables and writes their metadata itself.
    fn keeper(&self) -> Option<&dyn MetadataKeeper> {
        None
    }

    /// For one that consists of files: the same catalog, reached with a session's secrets.
    fn with_storage(&self, _storage: &Storage) -> Option<Arc<dyn Metastore>> {
        None
    }

    /// Where managed tables go when the catalog has no `warehouse_location`.
    fn default_warehouse(&self) -> Option<String> {
        None
    }

    /// The folders in which the metastore itself places a database that is created without a
    /// location, as `<name>.db`. None, if it leaves such a database without one.
    async fn own_warehouses(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Fails if a database's tables must not be changed, as when it is a link to someone else's. The
    /// engine asks before it writes any file. A missing database passes.
    async fn require_writable(&self, _database: &str) -> Result<()> {
        Ok(())
    }

    /// Whether a database may have tables that the caller is not shown, and that would go with it.
    async fn may_hide_tables(&self, _database: &str) -> Result<bool> {
        Ok(false)
    }

    /// Creates a database, or fails with `AlreadyExists`.
    async fn create_database(&self, _database: &DatabaseRecord) -> Result<()> {
        Err(refusal("create schemas"))
    }

    /// Drops a database that has no tables, or fails with `Invalid`.
    async fn drop_database(&self, _name: &str) -> Result<()> {
        Err(refusal("drop schemas"))
    }

    /// Creates a table, or fails with `AlreadyExists`.
    async fn create_table(&self, _table: &TableRecord) -> Result<()> {
        Err(refusal("create tables"))
    }

    /// Drops a table's record and its partitions' records.
    async fn drop_table(&self, _database: &str, _name: &str) -> Result<()> {
        Err(refusal("drop tables"))
    }

    /// Updates a table's parameters if its stored parameter `key` still equals `expected`.
    ///
    /// It stores `table`'s value of `key`, and the parameters that were added, changed or removed
    /// since `table` was read. If another writer has changed one of those, that is a conflict too. All
    /// else stays as it is stored now. [`TableRecord::swapped_parameters`] works this out.
    ///
    /// An error means that the record is certainly unchanged. Some servers check only under
    /// [`Metastore::lock_table`], so take that first.
    async fn swap_table(
        &self,
        _table: &TableRecord,
        _key: &str,
        _expected: &str,
    ) -> Result<SwapOutcome> {
        Err(refusal("update tables"))
    }

    /// As [`Metastore::swap_table`], but it also stores the data columns if those were edited, and the
    /// key and its expected value may be left out. [`TableRecord::updated`] works this out.
    async fn alter_table(
        &self,
        _table: &TableRecord,
        _guard: Option<(&str, &str)>,
    ) -> Result<SwapOutcome> {
        Err(refusal("alter tables"))
    }

    /// Gives a table the kind, the storage descriptor and the parameters of `new` in one step, if its record
    /// is still as it was `read`. Its partitions stay as they are, and no file moves.
    async fn replace_table(&self, _read: &TableRecord, _new: &TableRecord) -> Result<SwapOutcome> {
        Err(refusal("convert tables"))
    }

    /// Gives a table and its partitions another name, or fails with `AlreadyExists`. No file moves.
    async fn rename_table(&self, _table: &TableRecord, _database: &str, _name: &str) -> Result<()> {
        Err(refusal("rename tables"))
    }

    /// Waits for the exclusive lock that other engines take on a table. `None` if this metastore
    /// has no locks.
    async fn lock_table(&self, _database: &str, _name: &str) -> Result<Option<Box<dyn TableLock>>> {
        Ok(None)
    }

    /// Whether other engines take the lock of [`Metastore::lock_table`], and not only Lakelet.
    fn shares_locks(&self) -> bool {
        false
    }

    /// Whether the engines that use this database know the type `timestamp with local time zone`,
    /// which came with Hive 3.
    async fn has_zoned_timestamps(&self, _database: &str) -> Result<bool> {
        Ok(false)
    }

    /// Registers partitions. Those that exist already are left as they are.
    async fn add_partitions(
        &self,
        _table: &TableRecord,
        _partitions: &[PartitionRecord],
    ) -> Result<()> {
        Err(refusal("add partitions"))
    }

    /// Gives each of these partitions its [`PartitionRecord::updated_parameters`], and leaves the rest
    /// of its record as it is stored. Those that no longer exist are passed over.
    async fn set_partition_parameters(
        &self,
        _table: &TableRecord,
        _partitions: &[PartitionRecord],
    ) -> Result<()> {
        Err(refusal("update partitions"))
    }

    /// Gives each of these partitions the table's data columns.
    async fn set_partition_columns(
        &self,
        _table: &TableRecord,
        _partitions: &[PartitionRecord],
    ) -> Result<()> {
        Err(refusal("alter partitions"))
    }

    /// Drops the record of the partition with these values.
    async fn drop_partition(&self, _table: &TableRecord, _values: &[String]) -> Result<()> {
        Err(refusal("drop partitions"))
    }
}

fn refusal(action: &str) -> Error {
    Error::unsupported(format!("this metastore cannot {action}"))
}

/// How a [`Metastore::swap_table`] ended.
#[derive(Clone, Debug)]
#[must_use]
pub enum SwapOutcome {
    /// The record was updated.
    Applied,
    /// Another writer changed it first; nothing was written.
    Conflict,
    /// The reply was lost. Read the record again, and delete nothing meanwhile.
    Unknown(Error),
}

/// An exclusive lock on a table, kept alive until it is released or dropped.
#[async_trait]
pub trait TableLock: Debug + Send + Sync {
    /// Fails if the lock has been lost, as after a long pause.
    async fn ensure_held(&self) -> Result<()>;

    /// Gives the lock up.
    async fn release(self: Box<Self>) -> Result<()>;
}
