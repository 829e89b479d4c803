//! What all sessions share: memory, storage, caches and the configured catalogs.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use lakelet_core::memory::Memory;
use lakelet_core::plugin::Plugins;
use lakelet_core::storage::Storage;
use lakelet_core::{Context, Result, operators};
use lakelet_dialects::functions;

use crate::bounded::Pool;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::{optimizer, upstream};

/// The cache of footers and table metadata may take this part of the memory limit, up to a cap.
const CACHE_DIVISOR: usize = 8;
const MAX_CACHE_BYTES: usize = 1 << 30;

/// The bytes of remote data files that were read may take this part.
const KEPT_RANGES_DIVISOR: usize = 6;

/// A query engine. Clones share everything.
#[derive(Clone, Debug)]
pub struct Engine(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    config: Config,
    storage: Storage,
    runtime: Arc<RuntimeEnv>,
    catalogs: BTreeMap<String, Arc<Catalog>>,
}

impl Engine {
    /// Builds an engine. Catalogs connect on first use, so this reaches none of them.
    pub fn new(config: Config) -> Result<Self> {
        let cache_bytes = (config.memory_limit / CACHE_DIVISOR).min(MAX_CACHE_BYTES);
        let storage = Storage::new(cache_bytes as u64)
            .keeping_ranges((config.memory_limit / KEPT_RANGES_DIVISOR) as u64)
            .with_secrets(config.secrets.clone());
        let pool = Arc::new(Pool::new(config.memory_limit, storage.clone()));
        let spill_dir = (config.spill_dir.clone()).unwrap_or_else(std::env::temp_dir);
        let storage = storage.charging(Memory::new(pool.clone(), &spill_dir));
        let mut runtime = RuntimeEnvBuilder::new().with_memory_pool(pool);
        if let Some(folder) = &config.spill_dir {
            std::fs::create_dir_all(folder)
                .context(|| format!("cannot use spill_dir {}", folder.display()))?;
            runtime = runtime.with_temp_file_path(folder);
        }
        let catalogs = config.catalogs.iter().map(|options| {
            let catalog = Catalog::new(options, &config)?;
            Ok((catalog.name.clone(), Arc::new(catalog)))
        });
        Ok(Self(Arc::new(Shared {
            storage,
            runtime: runtime.build_arc()?,
            catalogs: catalogs.collect::<Result<_>>()?,
            config,
        })))
    }

    /// How many bytes of the memory limit queries hold now.
    pub fn memory_in_use(&self) -> usize {
        self.0.runtime.memory_pool.reserved()
    }

    /// How many bytes it has fetched from all of its stores.
    pub fn bytes_read(&self) -> usize {
        self.0.storage.all_bytes_fetched()
    }

    /// The metastores and formats that it has.
    pub fn plugins(&self) -> &Plugins {
        &self.0.config.plugins
    }

    pub(crate) fn catalogs(&self) -> &BTreeMap<String, Arc<Catalog>> {
        &self.0.catalogs
    }

    /// The way to every file.
    pub fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    /// Its memory and spill space.
    pub fn runtime(&self) -> &Arc<RuntimeEnv> {
        &self.0.runtime
    }

    pub(crate) fn spill_dir(&self) -> std::path::PathBuf {
        self.0.storage.memory().spill_dir().to_owned()
    }

    /// DataFusion's settings before any SET.
    pub(crate) fn datafusion_defaults(&self) -> SessionConfig {
        let mut defaults = SessionConfig::new()
            .with_target_partitions(self.0.config.threads)
            .with_create_default_catalog_and_schema(false);
        let options = defaults.options_mut();
        options.execution.time_zone = Some(self.0.config.time_zone.clone());
        options.sql_parser.parse_float_as_decimal = true;
        upstream::set_defaults(options);
        optimizer::set_defaults(options);
        // Each thread of a sort sets this much aside for merging, which must leave room to sort in.
        let reserved = &mut options.execution.sort_spill_reservation_bytes;
        *reserved = (*reserved).min(self.0.config.memory_limit / self.0.config.threads / 4);
        defaults
    }

    /// Some functions take the time zone when they are registered, so a SET builds this anew.
    pub(crate) fn datafusion_state(&self, config: SessionConfig) -> SessionState {
        let builder = SessionStateBuilder::new()
            .with_config(config.with_extension(Arc::new(self.storage().memory().clone())))
            .with_runtime_env(Arc::clone(&self.0.runtime));
        let mut builder = builder.with_default_features();
        functions::install(&mut builder);
        operators::install(&mut builder);
        optimizer::install(upstream::install(builder), self.0.config.memory_limit).build()
    }
}
