//! Sessions, which run statements.

mod call;
mod health;
mod providers;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use lakelet_core::cancellation::off_thread;
use lakelet_core::context::{Notices, Progress};
use lakelet_core::storage::Location;
use lakelet_core::{Result, without_panic};
use lakelet_dialects::foreign::Dialect;

pub use self::call::Call;
pub use self::health::HealthCheck;
use crate::engine::Engine;
use crate::optimizer::{DistributedPlanner, Distribution};
use crate::rows::Rows;
use crate::scope::{Scope, SharedScope, Temporary};
use crate::sql::{self, Description, Statement, Statements};

impl Engine {
    /// Opens a session in the default catalog and schema.
    pub fn session(&self) -> Result<Session> {
        Ok(Session {
            shared: SharedScope::new(self),
        })
    }

    /// Opens a session for a server's client, which is confined unless `server.trust_clients` is set.
    pub fn client_session(&self, cluster: Option<Arc<dyn DistributedPlanner>>) -> Session {
        let server = &self.config().server;
        let shared = SharedScope::new(self);
        shared.update(|scope| {
            scope.allowed_paths =
                (!server.trust_clients).then(|| server.allowed_paths.clone().into());
            if let Some(planner) = cluster {
                let config = scope.datafusion.config_mut();
                config.set_extension(Arc::new(Distribution(planner)));
            }
        });
        Session { shared }
    }
}

/// One user's attached catalogs, current schema and settings. Clones share them.
#[derive(Clone, Debug)]
pub struct Session {
    shared: SharedScope,
}

impl Session {
    /// Runs one statement, or plans it if it is a query, whose rows it then returns.
    ///
    /// For a script, see [`split_statements`](crate::split_statements). Dropping the future cancels
    /// the statement; see [`Session::finish_writes`].
    pub async fn execute(&self, sql: &str) -> Result<Option<Rows>> {
        self.execute_in(self.scope(), sql).await
    }

    /// [`Self::execute`], for a caller that may run several statements at once. End it with [`Self::conclude`].
    pub async fn execute_with(&self, sql: &str, call: &Call) -> Result<Option<Rows>> {
        let mut scope = self.scope();
        call.enter(&mut scope);
        self.execute_in(scope, sql).await
    }

    /// Whether a [`Call`] may bind several rows of parameters for the statement, which are then one commit.
    pub async fn takes_many_rows(&self, sql: &str) -> Result<bool> {
        Ok(match parse(sql, self.scope().dialect()).await? {
            Some(Statement::Insert(insert)) => insert.takes_many_rows(),
            _ => false,
        })
    }

    /// [`Self::execute`], with values for parameters such as `$day`. They are never pasted into the text.
    pub async fn execute_named(
        &self,
        sql: &str,
        values: impl IntoIterator<Item = (String, ScalarValue)>,
    ) -> Result<Option<Rows>> {
        let mut scope = self.scope();
        scope.bind(values);
        self.execute_in(scope, sql).await
    }

    /// Cuts a script into statements, as [`split_statements`](crate::split_statements) does, in this session's dialect.
    pub fn split<'a>(&self, script: &'a str) -> Statements<'a> {
        sql::split_in(script, self.shared.update(|scope| scope.dialect()))
    }

    /// Makes rows a temporary table, in place of any of that name.
    pub fn register(&self, name: &str, rows: Arc<dyn TableProvider>) {
        self.shared.update(|scope| {
            scope
                .temporary
                .insert(name.to_lowercase(), Temporary::Rows(rows))
        });
    }

    /// Forgets a temporary table or view. False if there is none of that name.
    pub fn unregister(&self, name: &str) -> bool {
        let removed = (self.shared).update(|scope| scope.temporary.remove(&name.to_lowercase()));
        removed.is_some()
    }

    /// Copies a local file to a store, under this session's secrets.
    pub async fn upload(&self, file: &std::path::Path, target: &Location) -> Result<()> {
        let scope = self.scope();
        scope.require_operator("an upload")?;
        scope.storage.upload(file, target).await
    }

    /// Another session, which starts as this one is now.
    pub fn fork(&self) -> Self {
        Self {
            shared: self.shared.fork(),
        }
    }

    /// Plans a statement, and changes nothing.
    pub async fn describe(&self, sql: &str) -> Result<Description> {
        let plan = async {
            match parse(sql, self.scope().dialect()).await? {
                Some(statement) => statement.describe(&self.shared).await,
                None => Ok(Description::default()),
            }
        };
        let described = without_panic(plan.boxed()).await;
        described.map_err(|error| sql::located(error, sql))
    }

    /// How far the latest statement has come.
    pub fn progress(&self) -> Arc<Progress> {
        self.shared.update(|scope| Arc::clone(&scope.progress))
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
    /// says so in a notice. Any other deletes its files, and is waited for only a second and a half.
    pub async fn finish_writes(&self) {
        let writes = self.shared.update(|scope| Arc::clone(&scope.writes));
        drop(writes.write().await);
    }

    /// What the user should know beside the results so far. Reading rows may add to it.
    pub fn take_notices(&self) -> Vec<String> {
        let notices = self.shared.update(|scope| scope.notices.clone());
        self.conclude(&notices)
    }

    /// The catalog and the schema in which bare names are looked up.
    pub fn current_schema(&self) -> (Option<String>, String) {
        self.shared
            .update(|scope| (scope.current_catalog.clone(), scope.current_schema.clone()))
    }

    pub(crate) fn scope(&self) -> Scope {
        self.shared.snapshot()
    }

    async fn execute_in(&self, scope: Scope, sql: &str) -> Result<Option<Rows>> {
        tracing::debug!("running {}", sql::without_values(sql));
        scope.progress.reset();
        let run = async {
            match parse(sql, scope.dialect()).await? {
                Some(statement) => statement.run(&self.shared, scope).await,
                None => Ok(None),
            }
        };
        (without_panic(run.boxed()).await).map_err(|error| sql::located(error, sql))
    }

    /// Takes a statement's notices, and keeps them for SHOW NOTICES.
    pub fn conclude(&self, notices: &Notices) -> Vec<String> {
        let lines = notices.take();
        self.shared
            .update(|scope| scope.last_notices = lines.as_slice().into());
        lines
    }
}

async fn parse(sql: &str, dialect: Option<Dialect>) -> Result<Option<Statement>> {
    let sql = sql.to_owned();
    off_thread(async move { Statement::parse(&sql, dialect) }).await
}
