//! Implements [`Metastore`] on a warehouse's folders.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::config::CatalogOptions;
use lakelet_core::format::writable;
use lakelet_core::metastore::{DatabaseRecord, Metastore, SwapOutcome, TableKind, TableRecord};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};

use crate::warehouse::{SCHEMA_FOLDER, Warehouse};

/// An object store has no empty folders.
const DATABASE_MARKER: &str = ".lakelet-schema";

#[derive(Debug)]
pub(crate) struct PaimonMetastore {
    warehouse: Warehouse,
    /// For all of its tables, which have no records to keep it in.
    writable: Option<bool>,
}

impl PaimonMetastore {
    pub(crate) fn build(options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        let uri = options
            .given("uri")
            .ok_or_else(|| Error::config("it needs the warehouse's folder as its `uri`"))?;
        let root = Location::from_user(uri).context(|| "bad option `uri`")?;
        Ok(Arc::new(Self {
            warehouse: Warehouse {
                root,
                storage: Storage::new(0),
            },
            writable: options.flag("writable")?,
        }))
    }

    async fn require_database(&self, name: &str) -> Result<Location> {
        let found = self.warehouse.database(name).await?;
        found.ok_or_else(|| Error::not_found(format!("schema `{name}` does not exist")))
    }
}

#[async_trait]
impl Metastore for PaimonMetastore {
    async fn list_databases(&self) -> Result<Vec<String>> {
        self.warehouse.databases().await.map(names)
    }

    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>> {
        Ok(self.warehouse.database(name).await?.map(|folder| {
            let mut database = DatabaseRecord::default();
            database.name = name.to_owned();
            database.location = Some(folder.to_string());
            database
        }))
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        match self.warehouse.database(database).await? {
            Some(folder) => self.warehouse.tables(&folder).await.map(names),
            None => Ok(Vec::new()),
        }
    }

    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        Ok(self.warehouse.table(database, name).await?.map(|folder| {
            let mut table = TableRecord::default();
            table.database = database.to_owned();
            table.name = name.to_owned();
            table.kind = TableKind::Managed;
            table.storage.location = Some(folder.to_string());
            table
                .parameters
                .insert("table_type".into(), "PAIMON".into());
            writable::set(&mut table, self.writable);
            table
        }))
    }

    fn only_format(&self) -> Option<&'static str> {
        Some("paimon")
    }

    fn with_storage(&self, storage: &Storage) -> Option<Arc<dyn Metastore>> {
        let warehouse = Warehouse {
            root: self.warehouse.root.clone(),
            storage: storage.clone(),
        };
        Some(Arc::new(Self { warehouse, ..*self }))
    }

    fn default_warehouse(&self) -> Option<String> {
        Some(self.warehouse.root.to_string())
    }

    async fn create_database(&self, database: &DatabaseRecord) -> Result<()> {
        let DatabaseRecord {
            name,
            location,
            comment,
            parameters,
            ..
        } = database;
        if location.is_some() || comment.is_some() || !parameters.is_empty() {
            return Err(Error::unsupported(
                "a schema of its catalog has no location, comment or properties of its own",
            ));
        }
        if self.warehouse.database(name).await?.is_some() {
            return Err(Error::already_exists(format!(
                "schema `{name}` already exists"
            )));
        }
        let folder = self.warehouse.folder_for(name);
        let folder =
            folder.ok_or_else(|| Error::invalid(format!("`{name}` cannot name a folder")))?;
        self.warehouse
            .storage
            .put(&folder.join(DATABASE_MARKER)?, Default::default())
            .await
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let folder = self.require_database(name).await?;
        let storage = &self.warehouse.storage;
        let emptiness = storage.require_empty(&folder).await;
        emptiness.map_err(|error| error.with_help("add CASCADE to drop its tables"))?;
        storage.delete_folder(&folder).await
    }

    /// The format has written its files, which are all that there is to it.
    async fn create_table(&self, table: &TableRecord) -> Result<()> {
        let own = self
            .require_database(&table.database)
            .await?
            .join(&table.name)?;
        if table.folder()? != own {
            return Err(Error::unsupported(format!(
                "its catalog would find it only in {own}"
            )));
        }
        Ok(())
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let folder = self.warehouse.table(database, name).await?;
        let folder = folder
            .ok_or_else(|| Error::not_found(format!("table `{database}.{name}` does not exist")))?;
        self.warehouse
            .storage
            .delete_folder(&folder.join(SCHEMA_FOLDER)?)
            .await
    }

    async fn swap_table(&self, _: &TableRecord, _: &str, _: &str) -> Result<SwapOutcome> {
        Err(
            Error::unsupported("its catalog has no record to keep that in")
                .with_help("give the catalog itself the option `writable`"),
        )
    }

    /// The table's own files have the change, and there is no copy to keep in step.
    async fn alter_table(&self, _: &TableRecord, _: Option<(&str, &str)>) -> Result<SwapOutcome> {
        Ok(SwapOutcome::Applied)
    }

    async fn rename_table(&self, _: &TableRecord, _: &str, _: &str) -> Result<()> {
        Err(Error::unsupported(
            "its name is that of its folder, which is not moved under other engines' writers",
        )
        .with_help("copy it with CREATE TABLE ... AS SELECT"))
    }
}

fn names(folders: Vec<(String, Location)>) -> Vec<String> {
    BTreeSet::from_iter(folders.into_iter().map(|(name, _)| name))
        .into_iter()
        .collect()
}
