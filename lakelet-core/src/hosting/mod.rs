//! What Lakelet's own server and command line need of the engine. They are released with it, and
//! nothing here is promised to other programs.

pub mod browse;
pub mod cluster;
pub mod editing;

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};

use self::cluster::Spreader;
pub use crate::config::ServerConfig;
use crate::format::Notices;
use crate::optimizer::Spreading;
pub use crate::session::{HealthCheck, Progress, check_health};
pub use crate::sql::{MAX_STATEMENT_BYTES, check_syntax, message_without_values, without_values};
use crate::sql::{Statement, located};
use crate::{Config, Engine, Result, Rows, Session, without_panic};

/// The `[server]` section.
pub fn server_config(config: &Config) -> &ServerConfig {
    &config.server
}

/// Opens a session for a client, which is confined unless `server.trust_clients` is set.
pub fn client_session(engine: &Engine, spreader: Option<Arc<dyn Spreader>>) -> Result<Session> {
    let (session, server) = (engine.session()?, &engine.config().server);
    session.update(|scope| {
        scope.allowed_paths = (!server.trust_clients).then(|| server.allowed_paths.clone().into());
        if let Some(spreader) = spreader {
            let config = scope.datafusion.config_mut();
            config.set_extension(Arc::new(Spreading(spreader)));
        }
    });
    Ok(session)
}

/// What a statement takes and gives, as far as that is known without values for its parameters.
#[derive(Debug, Default)]
pub struct Description {
    /// The columns of a query.
    pub columns: Option<SchemaRef>,
    /// The type that each parameter should have.
    pub parameters: Vec<Option<DataType>>,
}

/// Plans a statement, and changes nothing.
pub async fn describe(session: &Session, sql: &str) -> Result<Description> {
    without_panic(Box::pin(async {
        match Statement::parse(sql)? {
            Some(statement) => statement.describe(session).await,
            None => Ok(Description::default()),
        }
    }))
    .await
    .map_err(|error| located(error, sql))
}

/// How many rows a statement inserted. It is set by the commit, even if the statement is cancelled.
pub type Inserted = Arc<OnceLock<u64>>;

/// [`Session::execute`], with a column of values for each parameter, and with notices of its own,
/// since a client may run several statements at once.
pub async fn execute(
    session: &Session,
    sql: &str,
    parameters: Option<RecordBatch>,
    inserted: Inserted,
    notices: Notices,
) -> Result<Option<Rows>> {
    let mut scope = session.scope();
    scope.parameters = parameters;
    scope.inserted = inserted;
    // What preparing and browsing have left belongs to no statement.
    scope.notices.take();
    scope.notices = notices.clone();
    (scope.datafusion.config_mut()).set_extension(Arc::new(notices));
    session.execute_in(scope, sql).await
}

/// The notices of a statement that has ended, which SHOW NOTICES then gives too.
pub fn conclude(session: &Session, notices: &Notices) -> Vec<String> {
    session.conclude(notices)
}

/// How far the session's latest statement has come.
pub fn progress(session: &Session) -> Arc<Progress> {
    session.update(|scope| Arc::clone(&scope.progress))
}

/// How many bytes of the memory limit queries hold now.
pub fn memory_in_use(engine: &Engine) -> usize {
    engine.runtime().memory_pool.reserved()
}

/// How many bytes the engine has fetched from all of its stores.
pub fn bytes_read(engine: &Engine) -> usize {
    engine.storage().all_bytes_fetched()
}
