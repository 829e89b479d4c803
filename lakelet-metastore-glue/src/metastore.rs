//! Implements [`Metastore`] with Glue's calls.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_glue::types::{Database, PartitionError, TableAttributes};
use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{
    DatabaseRecord, LINK_TARGET, Metastore, PartitionFilter, PartitionRecord, SwapOutcome,
    TableKind, TableRecord,
};
use lakelet_core::{Error, ErrorKind, Result};

use crate::client::{Client, Connector, found};
use crate::options::GlueOptions;
use crate::tables::Address;
use crate::updates::link_refusal;
use crate::{lake_formation, partitions, records, updates};

/// The most that Glue lists in a page of databases or tables.
const NAMES_PER_PAGE: i32 = 100;
/// The most that `BatchCreatePartition` takes.
const NEW_PARTITIONS_PER_CALL: usize = 100;

#[derive(Debug)]
pub(crate) struct GlueMetastore {
    connector: Connector,
}

impl GlueMetastore {
    pub(crate) fn build(options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        let connector = Connector::new(GlueOptions::new(options)?);
        Ok(Arc::new(Self { connector }))
    }

    async fn fetch_database(&self, name: &str) -> Result<Option<Database>> {
        let client = self.connector.client().await?;
        let request = (client.glue.get_database())
            .set_catalog_id(client.catalog_id.clone())
            .name(name);
        let reply = found(client.repeatable(|| request.clone().send()).await)?;
        let no_database = || Error::corrupt("Glue's answer has no database in it");
        let database = reply.map(|reply| reply.database.ok_or_else(no_database));
        database.transpose()
    }

    async fn require_database(&self, name: &str) -> Result<Database> {
        let missing = || Error::not_found(format!("schema `{name}` does not exist"));
        self.fetch_database(name).await?.ok_or_else(missing)
    }

    /// A client for changing what a database holds. Through a link, that would be someone else's.
    async fn writer_in(&self, database: &str) -> Result<Client<'_>> {
        match self.require_database(database).await?.target_database {
            Some(_) => Err(link_refusal(&format!("schema `{database}`"))),
            None => self.connector.client().await,
        }
    }

    async fn writer_of(&self, table: &TableRecord) -> Result<Client<'_>> {
        match table.parameter(LINK_TARGET) {
            Some(_) => Err(link_refusal("it")),
            None => self.writer_in(&table.database).await,
        }
    }
}

#[async_trait]
impl Metastore for GlueMetastore {
    async fn list_databases(&self) -> Result<Vec<String>> {
        let client = self.connector.client().await?;
        let request = (client.glue.get_databases())
            .set_catalog_id(client.catalog_id.clone())
            .max_results(NAMES_PER_PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = client.pages(send, |page| (page.database_list, page.next_token));
        let databases = listed.await?.into_iter();
        Ok(databases.map(|database| database.name).collect())
    }

    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>> {
        let stored = self.fetch_database(name).await?;
        Ok(stored.map(|stored| records::read_database(name, stored)))
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        let client = self.connector.client().await?;
        let request = (client.glue.get_tables())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(database)
            .attributes_to_get(TableAttributes::Name)
            .max_results(NAMES_PER_PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = client.pages(send, |page| {
            (page.table_list.unwrap_or_default(), page.next_token)
        });
        let tables = found(listed.await)?.unwrap_or_default();
        Ok(tables.into_iter().map(|table| table.name).collect())
    }

    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        let address = Address::new(self.connector.client().await?, database, name);
        let Some(stored) = address.find().await? else {
            return Ok(None);
        };
        let is_link = stored.target_table.is_some();
        let (target, stored) = address.follow(stored).await?;
        lake_formation::require_whole(&target, &stored).await?;
        let mut table = records::read_table(database, name, stored);
        if is_link {
            table.parameters.insert(LINK_TARGET.into(), target.name());
            // Dropping a link must leave its target's data.
            if table.kind == TableKind::Managed {
                table.kind = TableKind::External;
            }
        }
        table.mark_as_read();
        Ok(Some(table))
    }

    async fn get_partitions(
        &self,
        table: &TableRecord,
        filter: &PartitionFilter,
    ) -> Result<Vec<PartitionRecord>> {
        let address = Address::of_partitions(self.connector.client().await?, table).await?;
        let stored = partitions::matching(&address, &table.partition_keys, filter).await?;
        let read = |stored| records::read_partition(table, stored);
        Ok(stored.into_iter().map(read).collect())
    }

    async fn list_partitions(&self, table: &TableRecord) -> Result<Vec<Vec<String>>> {
        let address = Address::of_partitions(self.connector.client().await?, table).await?;
        partitions::values(&address).await
    }

    async fn has_partitions(&self, table: &TableRecord) -> Result<bool> {
        let address = Address::of_partitions(self.connector.client().await?, table).await?;
        partitions::any_exists(&address).await
    }

    async fn require_writable(&self, database: &str) -> Result<()> {
        found(self.writer_in(database).await).map(drop)
    }

    async fn may_hide_tables(&self, database: &str) -> Result<bool> {
        let stored = self.require_database(database).await?;
        Ok(stored.target_database.is_none() && lake_formation::may_hide_tables(&stored))
    }

    async fn create_database(&self, database: &DatabaseRecord) -> Result<()> {
        let client = self.connector.client().await?;
        let request = (client.glue.create_database())
            .set_catalog_id(client.catalog_id.clone())
            .database_input(records::write_database(database)?);
        client.once(|| request.clone().send()).await?;
        Ok(())
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        // Glue would drop the tables too. Those that a link shows are not its own, and stay.
        let is_link = self.require_database(name).await?.target_database.is_some();
        if !is_link && !self.list_tables(name).await?.is_empty() {
            return Err(Error::invalid("it still has tables"));
        }
        let client = self.connector.client().await?;
        let request = (client.glue.delete_database())
            .set_catalog_id(client.catalog_id.clone())
            .name(name);
        client.once(|| request.clone().send()).await?;
        Ok(())
    }

    async fn create_table(&self, table: &TableRecord) -> Result<()> {
        let client = self.writer_in(&table.database).await?;
        let request = (client.glue.create_table())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(&table.database)
            .table_input(records::write_table(table)?);
        client.once(|| request.clone().send()).await?;
        Ok(())
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let client = self.writer_in(database).await?;
        let request = (client.glue.delete_table())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(database)
            .name(name);
        client.once(|| request.clone().send()).await?;
        Ok(())
    }

    async fn swap_table(
        &self,
        table: &TableRecord,
        key: &str,
        expected: &str,
    ) -> Result<SwapOutcome> {
        let address = Address::new(self.writer_of(table).await?, &table.database, &table.name);
        updates::update_table(&address, table, Some((key, expected)), false).await
    }

    async fn alter_table(
        &self,
        table: &TableRecord,
        guard: Option<(&str, &str)>,
    ) -> Result<SwapOutcome> {
        let address = Address::new(self.writer_of(table).await?, &table.database, &table.name);
        updates::update_table(&address, table, guard, true).await
    }

    async fn replace_table(&self, read: &TableRecord, new: &TableRecord) -> Result<SwapOutcome> {
        let address = Address::new(self.writer_of(read).await?, &read.database, &read.name);
        updates::replace_table(&address, read, new).await
    }

    async fn rename_table(&self, table: &TableRecord, database: &str, name: &str) -> Result<()> {
        let from = Address::new(self.writer_of(table).await?, &table.database, &table.name);
        let to = Address::new(self.writer_in(database).await?, database, name);
        updates::rename_table(&from, &to).await
    }

    async fn add_partitions(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        let mut inputs = Vec::new();
        let mut seen = HashSet::new();
        for partition in partitions {
            table.check_partition(partition)?;
            if seen.insert(&partition.values) {
                inputs.push(records::write_partition(partition)?);
            }
        }
        let client = self.writer_of(table).await?;
        for batch in inputs.chunks(NEW_PARTITIONS_PER_CALL) {
            let request = (client.glue.batch_create_partition())
                .set_catalog_id(client.catalog_id.clone())
                .database_name(&table.database)
                .table_name(&table.name)
                .set_partition_input_list(Some(batch.to_vec()));
            let reply = client.repeatable(|| request.clone().send()).await?;
            // A call that succeeds may still have failed for some of its items.
            for failed in reply.errors() {
                forgive_existing(&client, failed)?;
            }
        }
        Ok(())
    }

    async fn set_partition_parameters(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        updates::update_partitions(&self.writer_of(table).await?, table, partitions, false).await
    }

    async fn set_partition_columns(
        &self,
        table: &TableRecord,
        partitions: &[PartitionRecord],
    ) -> Result<()> {
        updates::update_partitions(&self.writer_of(table).await?, table, partitions, true).await
    }

    async fn drop_partition(&self, table: &TableRecord, values: &[String]) -> Result<()> {
        let client = self.writer_of(table).await?;
        let request = (client.glue.delete_partition())
            .set_catalog_id(client.catalog_id.clone())
            .database_name(&table.database)
            .table_name(&table.name)
            .set_partition_values(Some(values.to_vec()));
        client.once(|| request.clone().send()).await?;
        Ok(())
    }
}

fn forgive_existing(client: &Client<'_>, failed: &PartitionError) -> Result<()> {
    let detail = failed.error_detail();
    let code = detail.and_then(|detail| detail.error_code());
    let message = detail.and_then(|detail| detail.error_message());
    let parties = client.parties();
    let failure = parties.exception(code.unwrap_or_default(), message.unwrap_or_default(), false);
    let values = failed.partition_values();
    match Error::from(failure) {
        error if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        error => Err(error.context(format!("cannot add the partition {values:?}"))),
    }
}
