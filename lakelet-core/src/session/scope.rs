//! A session's state, and how names resolve in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionState;

use super::{Engine, Progress};
use crate::catalog::{Catalog, SchemaName, TableName};
use crate::format::{Notices, TableContext};
use crate::hosting::Inserted;
use crate::settings::Settings;
use crate::sql::counted;
use crate::storage::{Location, Storage};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) engine: Engine,
    /// The engine's, under this session's secrets.
    pub(crate) storage: Storage,
    pub(crate) catalogs: BTreeMap<String, Arc<Catalog>>,
    pub(crate) current_catalog: Option<String>,
    pub(crate) current_schema: String,
    pub(crate) settings: Arc<Settings>,
    pub(crate) notices: Notices,
    /// Those of the statement before, for SHOW NOTICES.
    pub(crate) last_notices: Arc<[String]>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) datafusion: SessionState,
    /// Each write holds it for reading until it has committed or cleaned up.
    pub(crate) writes: Arc<tokio::sync::RwLock<()>>,
    /// Set for a server's client, which is confined to these and its catalogs' own folders.
    pub(crate) allowed_paths: Option<Arc<[Location]>>,
    /// A column of values for each parameter of the statement.
    pub(crate) parameters: Option<RecordBatch>,
    pub(crate) inserted: Inserted,
}

impl Scope {
    /// The named catalog, or the current one. Names are in lower case here and below.
    pub(crate) fn catalog(&self, name: Option<&str>) -> Result<Arc<Catalog>> {
        let name = name.or(self.current_catalog.as_deref()).ok_or_else(|| {
            Error::invalid("no catalog is in use").with_help("name one, or choose one with USE")
        })?;
        self.catalogs.get(name).cloned().ok_or_else(|| {
            Error::not_found(format!("catalog {name} does not exist"))
                .suggesting(name, self.catalogs.keys())
        })
    }

    /// `[[catalog.]schema]`; with no parts, the current schema.
    pub(crate) fn schema(&self, parts: &[String]) -> Result<SchemaName> {
        let (catalog, schema) = match parts {
            [] => (None, &self.current_schema),
            [schema] => (None, schema),
            [catalog, schema] => (Some(catalog.as_str()), schema),
            _ => {
                return Err(Error::invalid(format!(
                    "{} has too many parts for a schema",
                    parts.join(".")
                )));
            }
        };
        Ok(SchemaName {
            catalog: self.catalog(catalog)?,
            name: schema.clone(),
        })
    }

    /// `[[catalog.]schema.]table`.
    pub(crate) fn table(&self, parts: &[String]) -> Result<TableName> {
        match parts {
            [schema @ .., name] if schema.len() <= 2 => Ok(TableName {
                schema: self.schema(schema)?,
                name: name.clone(),
            }),
            _ => Err(Error::invalid(format!(
                "{} has too many parts for a table",
                parts.join(".")
            ))),
        }
    }

    /// The time zone.
    pub(crate) fn zone(&self) -> &str {
        let options = self.datafusion.config_options();
        options.execution.time_zone.as_deref().unwrap_or("UTC")
    }

    pub(crate) fn table_context(&self, table: &TableName) -> TableContext {
        TableContext {
            name: table.to_string().into(),
            storage: self.storage.counting_apart(),
            metastore: Arc::clone(table.metastore()),
            settings: Arc::clone(&self.settings),
            time_zone: self.zone().into(),
            notices: self.notices.clone(),
            progress: Arc::clone(&self.progress),
        }
    }

    /// For the commit of an insert to call.
    pub(crate) fn report_inserted(&self, rows: u64, table: &TableName) {
        self.inserted.get_or_init(|| rows);
        let rows = counted(rows, "row");
        self.notices.push(format!("{rows} inserted into {table}"));
    }

    /// For statements that describe tables. A format's settings steer its scans, and one that
    /// chooses an old version must not change what a table is said to be.
    pub(crate) fn for_describing(&self) -> Self {
        Self {
            settings: Arc::new(self.settings.without_those_of_formats()),
            ..self.clone()
        }
    }

    pub(crate) fn enter(&mut self, schema: &SchemaName) {
        self.current_catalog = Some(schema.catalog.name.clone());
        self.current_schema.clone_from(&schema.name);
    }

    pub(crate) fn enter_default_catalog(&mut self) {
        let catalog = self
            .engine
            .config()
            .default_catalog
            .as_ref()
            .and_then(|name| self.catalogs.get(name));
        self.current_catalog = catalog.map(|catalog| catalog.name.clone());
        self.current_schema = catalog
            .map_or(Catalog::DEFAULT_SCHEMA, |catalog| &catalog.default_schema)
            .to_owned();
    }
}
