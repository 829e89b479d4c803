//! Fetches a table's record, and follows resource links to the table that they stand for.

use aws_sdk_glue::types::{Table, TableIdentifier};
use lakelet_core::metastore::TableRecord;
use lakelet_core::network::is_aws_region;
use lakelet_core::{Context, Error, Result};

use crate::client::{Client, found};
use crate::connection;

const MAX_LINKS: usize = 8;

/// A name in a Data Catalog.
#[derive(Clone)]
pub(crate) struct Address<'a> {
    pub(crate) client: Client<'a>,
    pub(crate) database: String,
    pub(crate) table: String,
}

impl<'a> Address<'a> {
    pub(crate) fn new(client: Client<'a>, database: &str, table: &str) -> Self {
        Self {
            client,
            database: database.to_owned(),
            table: table.to_owned(),
        }
    }

    /// Where the partitions of a record are kept.
    pub(crate) async fn of_partitions(client: Client<'a>, table: &TableRecord) -> Result<Self> {
        let address = Self::new(client, &table.database, &table.name);
        if !table.is_link() {
            return Ok(address);
        }
        let stored = address.require().await?;
        Ok(address.follow(stored).await?.0)
    }

    pub(crate) fn name(&self) -> String {
        format!("{}.{}", self.database, self.table)
    }

    /// The record as it is stored, which may be a link.
    pub(crate) async fn find(&self) -> Result<Option<Table>> {
        let request = (self.client.glue.get_table())
            .set_catalog_id(self.client.catalog_id.clone())
            .database_name(&self.database)
            .name(&self.table);
        let reply = found(self.client.repeatable(|| request.clone().send()).await)?;
        let no_table = || Error::corrupt("Glue's answer has no table in it");
        let table = reply.map(|reply| reply.table.ok_or_else(no_table));
        table.transpose()
    }

    pub(crate) async fn require(&self) -> Result<Table> {
        let missing = || Error::not_found(format!("table `{}` does not exist", self.name()));
        self.find().await?.ok_or_else(missing)
    }

    /// The table that the record at this address stands for: itself, unless it is a link.
    pub(crate) async fn follow(mut self, mut stored: Table) -> Result<(Self, Table)> {
        for _ in 0..=MAX_LINKS {
            let Some(target) = stored.target_table.take() else {
                return Ok((self, stored));
            };
            self = self.moved_to(target)?;
            let reached = self.require().await;
            stored = reached.context(|| format!("it is a resource link to {}", self.name()))?;
        }
        Err(Error::corrupt(format!(
            "it is a resource link that reaches no table in {MAX_LINKS} steps"
        )))
    }

    fn moved_to(mut self, target: TableIdentifier) -> Result<Self> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        if let Some(region) = given(target.region) {
            if !is_aws_region(&region) {
                return Err(Error::corrupt("it is a resource link with a bad region"));
            }
            self.client.glue = connection::in_region(&self.client.glue, &region);
        }
        self.client.catalog_id = given(target.catalog_id).or(self.client.catalog_id);
        Ok(Self {
            client: self.client,
            database: given(target.database_name).unwrap_or(self.database),
            table: given(target.name).unwrap_or(self.table),
        })
    }
}
