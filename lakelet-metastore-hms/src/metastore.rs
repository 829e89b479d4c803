//! Implements [`Metastore`] with the calls that Hive 2, 3 and 4 have in common.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use hive_metastore as hms;
use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{
    DatabaseRecord, Metastore, PartitionFilter, PartitionRecord, SwapOutcome, TableLock,
    TableRecord, parse_partition_name,
};
use lakelet_core::{Context, Error, ErrorKind, Result};
use pilota::FastStr;

use crate::client::{Client, Failure};
use crate::lock::HmsLock;
use crate::options::HmsOptions;
use crate::thrift::calls::{self, Call, Thrown};
use crate::thrift::verbatim::{REPLY, RawStruct, Verbatim};
use crate::{records, updates};

/// Hive's own clients fetch and add this many at a time.
const PARTITIONS_PER_CALL: usize = 300;
const PARALLEL_CALLS: usize = 4;
/// Without this capability Hive 3 hides such tables, and we could not say why they are refused.
const INSERT_ONLY_TABLES: i32 = 2;

/// The field of a `GetTableResult` that holds the table.
const TABLE_IN_RESULT: i16 = 1;
/// The argument of `get_table_req`, and the field that Hive 3 adds to it.
const REQUEST: i16 = 1;
const CATALOG_IN_REQUEST: i16 = 4;
/// The settings that name the server's warehouses. Hive 2 has only the first.
const WAREHOUSE_SETTINGS: [&str; 2] = [
    "hive.metastore.warehouse.dir",
    "hive.metastore.warehouse.external.dir",
];

#[derive(Debug)]
pub(crate) struct HmsMetastore {
    client: Arc<Client>,
    /// Servers before 2.3 lack `get_table_req`, and those from 4.0.1 lack `get_table`.
    lacks_get_table_req: AtomicBool,
}

impl HmsMetastore {
    pub(crate) fn build(options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        Ok(Arc::new(Self {
            client: Arc::new(Client::new(HmsOptions::new(options)?)),
            lacks_get_table_req: AtomicBool::new(false),
        }))
    }

    async fn fetch_database(&self, name: &str) -> Result<Option<hms::Database>> {
        let name = self.client.qualified(name);
        found(self.client.read(&calls::GetDatabase { name }).await)
    }

    async fn fetch_table(&self, database: &str, name: &str) -> Result<Option<RawStruct>> {
        let is_old = self.lacks_get_table_req.load(Ordering::Relaxed);
        found(match self.fetch_table_as(is_old, database, name).await {
            Err(failure) if failure.is(Thrown::UnknownMethod) => {
                self.lacks_get_table_req.store(!is_old, Ordering::Relaxed);
                self.fetch_table_as(!is_old, database, name).await
            }
            outcome => outcome,
        })
    }

    async fn fetch_table_as(
        &self,
        is_old: bool,
        database: &str,
        name: &str,
    ) -> Result<RawStruct, Failure> {
        let tbl_name = FastStr::new(name);
        if is_old {
            let call = Verbatim::new(&calls::GetTable {
                dbname: self.client.qualified(database),
                tbl_name,
            })
            .await?;
            return Ok(self.client.read(&call).await?.child(REPLY).await?);
        }
        let values = vec![INSERT_ONLY_TABLES.into()];
        let req = hms::GetTableRequest {
            db_name: FastStr::new(database),
            tbl_name,
            capabilities: Some(hms::ClientCapabilities { values }),
        };
        let mut call = Verbatim::new(&calls::GetTableReq { req }).await?;
        let catalog = self.client.catalog();
        if let Some(catalog) = &catalog {
            let mut request = call.arguments.child(REQUEST).await?;
            request.set_text(CATALOG_IN_REQUEST, catalog);
            call.arguments.set_child(REQUEST, &request);
        }
        let table = self
            .client
            .read(&call)
            .await?
            .child(REPLY)
            .await?
            .child(TABLE_IN_RESULT)
            .await?;
        // Hive 2 passes over the field, and would give another table.
        if catalog.is_some() && table.decoded::<hms::Table>().await?.cat_name != catalog {
            return Err(Failure::NotSent(
                Error::config("the server has no catalogs, which came with Hive 3")
                    .with_help("leave `hive_catalog` out"),
            ));
        }
        Ok(table)
    }

    async fn require_table(&self, table: &TableRecord) -> Result<RawStruct> {
        let TableRecord { database, name, .. } = table;
        let stored = self.fetch_table(database, name).await?;
        stored.ok_or_else(|| Error::not_found(format!("table `{database}.{name}` does not exist")))
    }

    /// Makes a write that needs a database. Hive has several ways of saying that it is missing,
    /// among them a `NullPointerException`.
    async fn write_in<C: Call>(&self, database: &str, call: &C) -> Result<C::Reply> {
        let outcome = self.client.write(call).await;
        if matches!(outcome, Err(Failure::Exception(_)))
            && matches!(self.get_database(database).await, Ok(None))
        {
            let message = format!("schema `{database}` does not exist");
            return Err(Error::not_found(message));
        }
        Ok(outcome?)
    }

    /// Each partition's name, as the server spells it, with the values in it.
    async fn partition_names(&self, table: &TableRecord) -> Result<Vec<(FastStr, Vec<String>)>> {
        let names = self.client.read(&names_call(&self.client, table, -1)).await;
        // For a missing table, one version lists nothing and another throws.
        if matches!(names.as_deref(), Ok([]) | Err(Failure::Exception(_))) {
            self.require_table(table).await?;
        }
        let with_values = |name: FastStr| match parse_partition_name(&name) {
            Some(pairs) if pairs.len() == table.partition_keys.len() => {
                Ok((name, pairs.into_iter().map(|(_, value)| value).collect()))
            }
            _ => Err(Error::corrupt(format!(
                "the partition '{name}' does not match the table's partition columns"
            ))),
        };
        names?.into_iter().map(with_values).collect()
    }
}

#[async_trait]
impl Metastore for HmsMetastore {
    async fn list_databases(&self) -> Result<Vec<String>> {
        let names = match self.client.catalog() {
            Some(_) => {
                self.client
                    .read(&calls::GetDatabases {
                        pattern: self.client.qualified(""),
                    })
                    .await?
            }
            None => self.client.read(&calls::GetAllDatabases {}).await?,
        };
        Ok(records::read_list(names))
    }

    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>> {
        let stored = self.fetch_database(name).await?;
        Ok(stored.map(|stored| records::read_database(name, stored)))
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        let db_name = self.client.qualified(database);
        match self.client.read(&calls::GetAllTables { db_name }).await {
            Err(Failure::Exception(_)) if self.get_database(database).await?.is_none() => {
                Ok(Vec::new())
            }
            names => Ok(records::read_list(names?)),
        }
    }

    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        let Some(stored) = self.fetch_table(database, name).await? else {
            return Ok(None);
        };
        let stored = stored.decoded().await.map_err(Failure::from)?;
        Ok(Some(records::read_table(database, name, stored)))
    }

    /// Filters by name, here. The server's own filters compare by its database's collation, and
    /// would lose partitions.
    async fn get_partitions(
        &self,
        table: &TableRecord,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        let mut wanted = self.partition_names(table).await?;
        filter.retain(&mut wanted, |(_, values)| values);
        let batches: Vec<_> = wanted
            .chunks(PARTITIONS_PER_CALL)
            .map(|batch| calls::GetPartitionsByNames {
                db_name: self.client.qualified(&table.database),
                tbl_name: FastStr::new(&table.name),
                names: batch.iter().map(|(name, _)| name.clone()).collect(),
            })
            .collect();
        let fetch = |call| async move {
            let stored: Vec<_> = self.client.read(&call).await?;
            Ok(stored.into_iter().map(records::read_partition).collect())
        };
        let fetches = stream::iter(batches).map(fetch);
        fetches.buffered(PARALLEL_CALLS).try_concat().await
    }

    async fn list_partitions(&self, table: &TableRecord) -> Result<Vec<Vec<String>>> {
        let names = self.partition_names(table).await?;
        Ok(names.into_iter().map(|(_, values)| values).collect())
    }

    async fn has_partitions(&self, table: &TableRecord) -> Result<bool> {
        Ok(!self
            .client
            .read(&names_call(&self.client, table, 1))
            .await?
            .is_empty())
    }

    /// The schema `default` has the warehouse for its location, as that was set at the first start.
    async fn own_warehouses(&self) -> Result<Vec<String>> {
        let mut folders = Vec::new();
        match self.get_database("default").await {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            default => folders.extend(default.ok().flatten().and_then(|default| default.location)),
        }
        for setting in WAREHOUSE_SETTINGS {
            let call = calls::GetConfigValue {
                name: setting.into(),
                default_value: FastStr::empty(),
            };
            match self.client.read(&call).await {
                // A server may keep its settings to itself.
                Err(Failure::Exception(_)) => {}
                folder => folders.push(folder?.into()),
            }
        }
        folders.retain(|folder| !folder.is_empty());
        Ok(folders)
    }

    async fn create_database(&self, database: &DatabaseRecord) -> Result<()> {
        let database = records::write_database(database, &self.client);
        let call = calls::CreateDatabase { database };
        Ok(self.client.write(&call).await?)
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let call = calls::DropDatabase {
            name: self.client.qualified(name),
            delete_data: false,
            cascade: false,
        };
        self.write_in(name, &call).await
    }

    async fn create_table(&self, table: &TableRecord) -> Result<()> {
        let tbl = records::write_table(table, &self.client);
        let call = calls::CreateTable { tbl };
        self.write_in(&table.database, &call).await
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let call = calls::DropTable {
            dbname: self.client.qualified(database),
            name: FastStr::new(name),
            delete_data: false,
        };
        Ok(self.client.write(&call).await?)
    }

    async fn swap_table(
        &self,
        table: &TableRecord,
        key: &str,
        expected: &str,
    ) -> Result<SwapOutcome> {
        let stored = self.require_table(table).await?;
        Ok(
            updates::update_table(&self.client, stored, table, Some((key, expected)), false)
                .await?,
        )
    }

    async fn alter_table(
        &self,
        table: &TableRecord,
        guard: Option<(&str, &str)>,
    ) -> Result<SwapOutcome> {
        let stored = self.require_table(table).await?;
        Ok(updates::update_table(&self.client, stored, table, guard, true).await?)
    }

    async fn replace_table(&self, read: &TableRecord, new: &TableRecord) -> Result<SwapOutcome> {
        let stored = self.require_table(read).await?;
        Ok(updates::convert_table(&self.client, stored, read, new).await?)
    }

    async fn rename_table(&self, table: &TableRecord, database: &str, name: &str) -> Result<()> {
        if self.fetch_table(database, name).await?.is_some() {
            return Err(Error::already_exists(format!(
                "table `{database}.{name}` already exists"
            )));
        }
        let stored = self.require_table(table).await?;
        match updates::rename_table(&self.client, stored, table, database, name).await? {
            SwapOutcome::Applied => Ok(()),
            SwapOutcome::Conflict => Err(Error::conflict("another writer has changed it")),
            SwapOutcome::Unknown(error) => Err(Error::unknown_outcome(error.summary())),
        }
    }

    async fn lock_table(&self, database: &str, name: &str) -> Result<Option<Box<dyn TableLock>>> {
        let lock = HmsLock::acquire(&self.client, database, name).await;
        let lock = lock.context(|| format!("cannot lock table `{database}.{name}`"))?;
        Ok(Some(Box::new(lock)))
    }

    fn shares_locks(&self) -> bool {
        true
    }

    /// No call tells Hive 2 from Hive 3, but only the later puts a database in a catalog.
    async fn has_zoned_timestamps(&self, database: &str) -> Result<bool> {
        let stored = self.fetch_database(database).await?;
        Ok(stored.is_some_and(|stored| stored.catalog_name.is_some()))
    }

    async fn add_partitions(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        partitions
            .iter()
            .try_for_each(|partition| table.check_partition(partition))?;
        // The server refuses a request that names a partition twice.
        let mut seen = HashSet::new();
        let mut distinct: Vec<_> = partitions.iter().collect();
        distinct.retain(|partition| seen.insert(&partition.values));
        for batch in distinct.chunks(PARTITIONS_PER_CALL) {
            let write = |partition: &&PartitionRecord| {
                records::write_partition(table, partition, &self.client)
            };
            let request = hms::AddPartitionsRequest {
                db_name: FastStr::new(&table.database),
                tbl_name: FastStr::new(&table.name),
                parts: batch.iter().map(write).collect(),
                if_not_exists: true,
                need_result: Some(false),
                cat_name: self.client.catalog(),
            };
            let call = calls::AddPartitionsReq { request };
            if let Err(failure) = self.client.write(&call).await {
                if failure.is(Thrown::Invalid) {
                    self.require_table(table).await?;
                }
                return Err(failure.into());
            }
        }
        Ok(())
    }

    async fn set_partition_parameters(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        for batch in partitions.chunks(PARTITIONS_PER_CALL) {
            updates::update_partitions(&self.client, table, batch, false).await?;
        }
        Ok(())
    }

    async fn set_partition_columns(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        for batch in partitions.chunks(PARTITIONS_PER_CALL) {
            updates::update_partitions(&self.client, table, batch, true).await?;
        }
        Ok(())
    }

    async fn drop_partition(&self, table: &TableRecord, values: &[String]) -> Result<()> {
        let call = calls::DropPartition {
            db_name: self.client.qualified(&table.database),
            tbl_name: FastStr::new(&table.name),
            part_vals: records::write_list(values),
            delete_data: false,
        };
        self.client.write(&call).await?;
        Ok(())
    }
}

fn names_call(client: &Client, table: &TableRecord, max_parts: i16) -> calls::GetPartitionNames {
    calls::GetPartitionNames {
        db_name: client.qualified(&table.database),
        tbl_name: FastStr::new(&table.name),
        max_parts,
    }
}

fn found<T>(outcome: Result<T, Failure>) -> Result<Option<T>> {
    match outcome {
        Err(failure) if failure.is(Thrown::NoSuchObject) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
