//! A session's state, and how names resolve in it.

mod confinement;
mod tables;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use chrono::SubsecRound;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryReservation;
use lakelet_core::context::{Progress, Settings};
use lakelet_core::format::{Notices, TableContext};
use lakelet_core::metastore::{Metastore, TableRecord};
use lakelet_core::plugin::Plugins;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result};
use lakelet_dialects::foreign::{Dialect, Language};
use parking_lot::Mutex;

use crate::catalog::{Catalog, SchemaName, TableName};
use crate::engine::Engine;

/// How many rows a statement inserted, updated or deleted. It is set by the commit, even if the statement is cancelled.
pub(crate) type Changed = Arc<OnceLock<u64>>;

/// A session's state between its statements.
#[derive(Clone, Debug)]
pub(crate) struct SharedScope(Arc<Mutex<Scope>>);

impl SharedScope {
    /// In the default catalog and schema.
    pub(crate) fn new(engine: &Engine) -> Self {
        let mut scope = Scope {
            engine: engine.clone(),
            storage: engine.storage().clone(),
            catalogs: engine.catalogs().clone(),
            current_catalog: None,
            current_schema: String::new(),
            settings: Arc::default(),
            notices: Notices::default(),
            last_notices: Arc::default(),
            progress: Arc::default(),
            writes: Arc::default(),
            allowed_paths: None,
            parameters: None,
            named_parameters: BTreeMap::new(),
            temporary: BTreeMap::new(),
            changed: Arc::default(),
            datafusion: engine.datafusion_state(engine.datafusion_defaults()),
        };
        scope.enter_default_catalog();
        if let Some(schema) = &engine.config().default_schema {
            scope.current_schema.clone_from(schema);
        }
        Self(Arc::new(Mutex::new(scope)))
    }

    /// The state as it is now, which one statement works with from start to end.
    pub(crate) fn snapshot(&self) -> Scope {
        let mut scope = self.0.lock().clone();
        for catalog in scope.catalogs.values_mut() {
            if let Some(reached) = catalog.with_storage(&scope.storage) {
                *catalog = reached;
            }
        }
        scope.storage = scope.storage.of_statement();
        if let Some(allowed) = &scope.allowed_paths {
            scope.storage = scope.storage.fenced(allowed);
        }
        scope.datafusion.mark_start_execution();
        // So that `now()` fits a table's timestamps.
        let properties = scope.datafusion.execution_props_mut();
        let start = &mut properties.query_execution_start_time;
        *start = start.map(|time| time.trunc_subsecs(6));
        scope
    }

    pub(crate) fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Scope) -> T) -> T {
        change(&mut self.0.lock())
    }
}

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
    /// By their names in lower case.
    pub(crate) named_parameters: BTreeMap<String, ScalarValue>,
    pub(crate) temporary: BTreeMap<String, Temporary>,
    pub(crate) changed: Changed,
}

#[derive(Clone, Debug)]
pub(crate) enum Temporary {
    /// Their memory is their owner's.
    Rows(Arc<dyn TableProvider>),
    Held(
        Arc<dyn TableProvider>,
        #[expect(dead_code, reason = "it is freed with the rows")] Arc<MemoryReservation>,
    ),
    View(Arc<TemporaryView>),
}

#[derive(Debug)]
pub(crate) struct TemporaryView {
    /// For its columns.
    pub(crate) record: TableRecord,
    pub(crate) text: String,
    pub(crate) dialect: Option<Dialect>,
    /// The catalog and the schema.
    pub(crate) created_in: (Option<String>, String),
}

impl Scope {
    pub(crate) fn plugins(&self) -> &Plugins {
        self.engine.plugins()
    }

    /// Gives values to parameters such as `$day`.
    pub(crate) fn bind(&mut self, values: impl IntoIterator<Item = (String, ScalarValue)>) {
        for (name, value) in values {
            self.named_parameters.insert(name.to_lowercase(), value);
        }
    }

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
            _ => return Err(too_many_parts(parts, "schema")),
        };
        Ok(self.catalog(catalog)?.schema(schema))
    }

    /// `[[catalog.]schema.]table`.
    pub(crate) fn table(&self, parts: &[String]) -> Result<TableName> {
        match parts {
            // A statement must not reach a stored table that a query would not.
            [name] if self.temporary.contains_key(name) => Err(Error::unsupported(format!(
                "{name} is temporary, and can only be read, replaced or dropped"
            ))),
            [schema @ .., name] if schema.len() <= 2 => Ok(self.schema(schema)?.table(name)),
            _ => Err(too_many_parts(parts, "table")),
        }
    }

    /// That of typed SQL, unless it is Lakelet's own.
    pub(crate) fn dialect(&self) -> Option<Dialect> {
        Dialect::named(self.settings.get(Settings::DIALECT)?)
    }

    pub(crate) fn language(&self, dialect: Option<Dialect>) -> Language {
        Language::new(dialect, self.settings.is_ansi(), &self.datafusion)
    }

    /// The time zone.
    pub(crate) fn zone(&self) -> &str {
        let options = self.datafusion.config_options();
        options.execution.time_zone.as_deref().unwrap_or("UTC")
    }

    pub(crate) fn table_context(&self, table: &TableName) -> TableContext {
        self.context(&table.to_string(), Arc::clone(table.metastore()))
    }

    pub(crate) fn context(&self, name: &str, metastore: Arc<dyn Metastore>) -> TableContext {
        TableContext::new(
            name,
            self.storage.counting_apart(),
            metastore,
            Arc::clone(&self.settings),
            self.zone(),
            self.notices.clone(),
            Arc::clone(&self.progress),
        )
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
        let name = self.engine.config().default_catalog.as_ref();
        let catalog = name.and_then(|name| self.catalogs.get(name));
        self.current_catalog = catalog.map(|catalog| catalog.name.clone());
        self.current_schema = catalog
            .map_or(Catalog::DEFAULT_SCHEMA, |catalog| &catalog.default_schema)
            .to_owned();
    }
}

fn too_many_parts(parts: &[String], noun: &str) -> Error {
    let name = parts.join(".");
    Error::invalid(format!("{name} has too many parts for a {noun}"))
}
