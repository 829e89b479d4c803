//! From names to records. Only what a statement names is fetched, and afresh.

mod pending;

use std::fmt;
use std::sync::Arc;

use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Metastore, TableRecord};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, ErrorKind, Result};

pub(crate) use self::pending::PendingTable;
use crate::config::Config;

/// How many tables a listing opens at once.
pub(crate) const LISTING_CONCURRENCY: usize = 8;

/// The schema that every catalog has, and its tables in order.
pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";
pub(crate) const INFORMATION_TABLES: [&str; 4] = ["columns", "schemata", "tables", "views"];

/// A metastore under a name.
#[derive(Clone, Debug)]
pub(crate) struct Catalog {
    pub(crate) name: String,
    pub(crate) default_schema: String,
    pub(crate) metastore: Arc<dyn Metastore>,
    warehouse_location: Option<String>,
    read_only: bool,
}

impl Catalog {
    pub(crate) const DEFAULT_SCHEMA: &str = "default";

    pub(crate) fn new(options: &CatalogOptions, config: &Config) -> Result<Self> {
        let schema = options.text("default_schema");
        Ok(Self {
            name: options.name().to_owned(),
            default_schema: schema.unwrap_or(Self::DEFAULT_SCHEMA).to_lowercase(),
            metastore: config.plugins.build_metastore(options)?,
            warehouse_location: options.text("warehouse_location").map(str::to_owned),
            read_only: config.read_only || options.flag("read_only")? == Some(true),
        })
    }

    /// If it consists of files: the same catalog, reached through this storage.
    pub(crate) fn with_storage(&self, storage: &Storage) -> Option<Arc<Self>> {
        let metastore = self.metastore.with_storage(storage)?;
        Some(Arc::new(Self {
            metastore,
            ..self.clone()
        }))
    }

    /// The metastore, for a statement that changes it.
    pub(crate) fn writable(&self) -> Result<&dyn Metastore> {
        if self.read_only {
            let problem = format!("catalog {} is read-only", self.name);
            return Err(Error::new(ErrorKind::Denied, problem));
        }
        Ok(self.metastore.as_ref())
    }

    /// Where the tables of a schema usually are, if that is known.
    pub(crate) async fn warehouse(&self, schema: &str) -> Result<Option<String>> {
        match self.own_warehouse() {
            Some(folder) => Ok(Some(folder)),
            None => {
                Ok((self.metastore.get_database(schema).await?).and_then(|schema| schema.location))
            }
        }
    }

    pub(crate) fn warehouse_folder(&self) -> Option<Location> {
        Location::from_user(&self.own_warehouse()?).ok()
    }

    fn own_warehouse(&self) -> Option<String> {
        (self.warehouse_location.clone()).or_else(|| self.metastore.default_warehouse())
    }

    /// In order.
    pub(crate) async fn schema_names(&self) -> Result<Vec<String>> {
        let names = self.metastore.list_databases().await;
        let mut names = names.context(|| format!("cannot list the schemas of {}", self.name))?;
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) fn schema(self: &Arc<Self>, name: &str) -> SchemaName {
        SchemaName {
            catalog: Arc::clone(self),
            name: name.to_owned(),
        }
    }
}

/// A schema that may or may not exist.
#[derive(Clone, Debug)]
pub(crate) struct SchemaName {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) name: String,
}

impl SchemaName {
    pub(crate) fn is_information_schema(&self) -> bool {
        self.name == INFORMATION_SCHEMA
    }

    pub(crate) async fn exists(&self) -> Result<bool> {
        if self.is_information_schema() {
            return Ok(true);
        }
        let record = self.catalog.metastore.get_database(&self.name).await;
        let record = record.context(|| format!("cannot read schema {self}"))?;
        Ok(record.is_some())
    }

    pub(crate) async fn require(&self) -> Result<()> {
        if self.exists().await? {
            return Ok(());
        }
        let others = self.catalog.schema_names().await.unwrap_or_default();
        Err(Error::not_found(format!("schema {self} does not exist"))
            .suggesting(&self.name, others))
    }

    /// For a statement that changes one of its tables, before that touches any file.
    pub(crate) async fn require_writable(&self) -> Result<()> {
        self.catalog.writable()?.require_writable(&self.name).await
    }

    /// In order. A missing schema is an error.
    pub(crate) async fn table_names(&self) -> Result<Vec<String>> {
        if self.is_information_schema() {
            return Ok(INFORMATION_TABLES.map(str::to_owned).into());
        }
        let names = self.catalog.metastore.list_tables(&self.name).await;
        let mut names = names.context(|| format!("cannot list the tables of {self}"))?;
        if names.is_empty() {
            self.require().await?;
        }
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) fn table(&self, name: &str) -> TableName {
        TableName {
            schema: self.clone(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.catalog.name, self.name)
    }
}

/// A table that may or may not exist.
#[derive(Clone, Debug)]
pub(crate) struct TableName {
    pub(crate) schema: SchemaName,
    pub(crate) name: String,
}

impl TableName {
    pub(crate) fn metastore(&self) -> &Arc<dyn Metastore> {
        &self.schema.catalog.metastore
    }

    pub(crate) async fn find(&self) -> Result<Option<TableRecord>> {
        tracing::debug!(table = %self, "asking the metastore");
        let record = self.metastore().get_table(&self.schema.name, &self.name);
        record.await.context(|| self.cannot_read())
    }

    pub(crate) async fn record(&self) -> Result<TableRecord> {
        if let Some(record) = self.find().await? {
            return Ok(record);
        }
        let missing = Error::not_found(format!("table {self} does not exist"));
        Err(match self.schema.table_names().await {
            Ok(others) => missing.suggesting(&self.name, others),
            Err(cause) if cause.kind() == ErrorKind::NotFound => cause.context(missing),
            Err(_) => missing.about(&self.name),
        })
    }

    /// Runs the work under the metastore's lock of this name, if the metastore has locks.
    pub(crate) async fn while_locked<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let lock = match self
            .metastore()
            .lock_table(&self.schema.name, &self.name)
            .await
        {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Unavailable) => {
                return Err(error);
            }
            // A metastore that has only ever held Hive tables may lack the tables for its locks.
            lock => lock.unwrap_or_default(),
        };
        let outcome = work.await;
        if let Some(lock) = lock {
            // It expires by itself.
            let _ = lock.release().await;
        }
        outcome
    }

    pub(crate) fn cannot_read(&self) -> String {
        format!("cannot read table {self}")
    }
}

/// The files and partitions behind a link are someone else's.
pub(crate) fn refuse_link(record: &TableRecord) -> Result<()> {
    if record.is_link() {
        return Err(Error::unsupported(
            "it is a resource link, which is read-only",
        ));
    }
    Ok(())
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
