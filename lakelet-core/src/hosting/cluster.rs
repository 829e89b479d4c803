//! Plans and sessions for queries that run on several machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;

use crate::format::Notices;
pub use crate::optimizer::{Spreader, portable, with_key_filters};
pub use crate::scan::parts::{
    KeysPart, Piece, ScanPart, deleted_in, reader_from, scanned_bytes, shares, with_deletes_loaded,
};
pub use crate::upstream::ForgetExec;
use crate::{Engine, Result};

/// The settings of a session that a worker must share.
pub fn settings(options: &ConfigOptions) -> BTreeMap<String, String> {
    let defaults = ConfigOptions::default().entries();
    let entries = options.entries().into_iter();
    let changed = entries.filter(|it| it.key.starts_with("datafusion.") && !defaults.contains(it));
    changed.filter_map(|it| Some((it.key, it.value?))).collect()
}

/// The notices of the statement that runs in this state.
pub fn notices(state: &SessionState) -> Notices {
    let notices = state.config().get_extension::<Notices>();
    notices.map(Arc::unwrap_or_clone).unwrap_or_default()
}

/// A state with Lakelet's functions, in which a worker runs part of a query.
pub fn worker_state(
    engine: &Engine,
    mut config: SessionConfig,
    settings: &BTreeMap<String, String>,
) -> Result<SessionState> {
    for (key, value) in settings {
        config.options_mut().set(key, value)?;
    }
    Ok(engine.datafusion_state(config))
}

/// The engine's memory and spill space.
pub fn runtime(engine: &Engine) -> Arc<RuntimeEnv> {
    Arc::clone(engine.runtime())
}
