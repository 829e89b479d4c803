//! One of several statements that a session may run at once.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use lakelet_core::context::Notices;
use tokio::sync::RwLock;

use crate::scope::{Changed, Scope};

/// A statement's parameters, and what it leaves beside its rows. Clones share the latter.
#[derive(Clone, Debug, Default)]
pub struct Call {
    positional: Option<RecordBatch>,
    named: Vec<(String, ScalarValue)>,
    notices: Notices,
    changed: Changed,
    writes: Arc<RwLock<()>>,
}

impl Call {
    /// With a column of values for each `?`, and values for parameters such as `$day`.
    pub fn new(
        positional: Option<RecordBatch>,
        named: Vec<(String, ScalarValue)>,
        notices: Notices,
    ) -> Self {
        Self {
            positional,
            named,
            notices,
            ..Self::default()
        }
    }

    /// How many rows it inserted, updated or deleted. The commit sets it, even if the statement is cancelled.
    pub fn changed_rows(&self) -> Option<u64> {
        self.changed.get().copied()
    }

    /// As [`Session::finish_writes`](crate::Session::finish_writes), for this statement alone.
    pub async fn finish_writes(&self) {
        drop(self.writes.write().await);
    }

    pub(super) fn enter(&self, scope: &mut Scope) {
        scope.parameters.clone_from(&self.positional);
        scope.bind(self.named.iter().cloned());
        scope.changed = Arc::clone(&self.changed);
        scope.writes = Arc::clone(&self.writes);
        // What preparing and browsing have left belongs to no statement.
        scope.notices.take();
        scope.notices = self.notices.clone();
        let config = scope.datafusion.config_mut();
        config.set_extension(Arc::new(self.notices.clone()));
    }
}
