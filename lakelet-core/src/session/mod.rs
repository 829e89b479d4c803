//! An engine, its sessions, and the results of their statements.

mod confinement;
mod engine;
mod health;
mod memory;
mod progress;
mod rows;
mod scope;

use std::sync::Arc;

use chrono::SubsecRound;
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use parking_lot::Mutex;

pub(crate) use self::confinement::folder_of;
pub use self::engine::Engine;
pub use self::health::{HealthCheck, check_health};
pub use self::progress::Progress;
pub use self::rows::Rows;
pub(crate) use self::scope::Scope;
use crate::catalog::providers;
use crate::format::Notices;
use crate::sql::{self, Statement};
use crate::{Result, without_panic};

/// One user's attached catalogs, current schema and settings. Clones share them.
#[derive(Clone, Debug)]
pub struct Session {
    scope: Arc<Mutex<Scope>>,
}

impl Session {
    /// Runs one statement, or plans it if it is a query, whose rows it then returns.
    ///
    /// For a script, see [`split_statements`](crate::split_statements). Dropping the future cancels
    /// the statement; see [`Session::finish_writes`].
    pub async fn execute(&self, sql: &str) -> Result<Option<Rows>> {
        self.execute_in(self.scope(), sql).await
    }

    /// Adds this session's catalogs to a DataFusion context, in place of any of the same names.
    ///
    /// Its queries can then read their tables and views, each as it is at that time, in DataFusion's
    /// own SQL and with its optimizer. Column names are in lower case. They cannot write.
    ///
    /// DataFusion's listings cannot wait for a metastore, so they show the names as they were at
    /// this call. A catalog that is down lists nothing, and leaves a [notice](Self::take_notices).
    pub async fn register_catalogs(&self, context: &SessionContext) {
        providers::register(self, context).await;
    }

    /// Waits until every cancelled write has ended. One that had begun to commit goes on, and then
    /// says so in a notice; any other deletes its files.
    pub async fn finish_writes(&self) {
        let writes = Arc::clone(&self.scope.lock().writes);
        drop(writes.write().await);
    }

    /// What the user should know beside the results so far. Reading rows may add to it.
    pub fn take_notices(&self) -> Vec<String> {
        let notices = self.scope.lock().notices.clone();
        self.conclude(&notices)
    }

    /// The catalog and the schema in which bare names are looked up.
    pub fn current_schema(&self) -> (Option<String>, String) {
        let scope = self.scope.lock();
        (scope.current_catalog.clone(), scope.current_schema.clone())
    }

    pub(crate) async fn execute_in(&self, scope: Scope, sql: &str) -> Result<Option<Rows>> {
        tracing::debug!("running {}", sql::without_values(sql));
        scope.progress.reset();
        let run = async {
            match Statement::parse(sql)? {
                Some(statement) => statement.run(self, scope).await,
                None => Ok(None),
            }
        };
        (without_panic(run.boxed()).await).map_err(|error| sql::located(error, sql))
    }

    /// The state as it is now, which one statement works with from start to end.
    pub(crate) fn scope(&self) -> Scope {
        let mut scope = self.scope.lock().clone();
        if let Some(allowed) = &scope.allowed_paths {
            scope.storage = scope.storage.fenced(allowed);
        }
        scope.datafusion.mark_start_execution();
        // So that `now()` fits a table's timestamps.
        let start = &mut scope
            .datafusion
            .execution_props_mut()
            .query_execution_start_time;
        *start = start.map(|time| time.trunc_subsecs(6));
        scope
    }

    /// Takes a statement's notices, and keeps them for SHOW NOTICES.
    pub(crate) fn conclude(&self, notices: &Notices) -> Vec<String> {
        let lines = notices.take();
        self.scope.lock().last_notices = lines.as_slice().into();
        lines
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Scope) -> T) -> T {
        change(&mut self.scope.lock())
    }
}
