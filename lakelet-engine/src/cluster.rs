//! Plans and sessions for queries that run on several machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use lakelet_core::Result;
use lakelet_core::format::Notices;

use crate::engine::Engine;
pub use crate::optimizer::{DistributedPlanner, completed, portable};
pub use crate::upstream::ForgetExec;

/// The settings of a session that a worker must share.
pub fn settings(options: &ConfigOptions) -> BTreeMap<String, String> {
    let defaults = ConfigOptions::default().entries();
    let entries = options.entries().into_iter();
    let changed =
        entries.filter(|entry| entry.key.starts_with("datafusion.") && !defaults.contains(entry));
    changed
        .filter_map(|entry| Some((entry.key, entry.value?)))
        .collect()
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
